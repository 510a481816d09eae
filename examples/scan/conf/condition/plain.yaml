# @package _global_
# The shared decoder on the training file as it is.
condition_of: scan
