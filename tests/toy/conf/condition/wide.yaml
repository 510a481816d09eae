# @package _global_
condition_of: toy
width: 16
