# @package _global_
condition_of: transfer_placebo
arm: unchained_placebo
