# @package _global_
condition_of: transfer_placebo
arm: atomic_placebo
