# @package _global_
condition_of: addition
symmetric: true
