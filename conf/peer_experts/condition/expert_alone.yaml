# @package _global_
condition_of: peer_experts
label: Expert alone
method: expert
