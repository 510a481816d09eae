# @package _global_
condition_of: peer_experts
label: Sentence encoder
method: encoder
