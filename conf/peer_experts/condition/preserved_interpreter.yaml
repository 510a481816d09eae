# @package _global_
condition_of: peer_experts
