# @package _global_
condition_of: transfer_placebo
arm: worked_traces
