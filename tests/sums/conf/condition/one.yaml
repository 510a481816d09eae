# @package _global_
condition_of: sums
