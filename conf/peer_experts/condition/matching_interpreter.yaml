# @package _global_
condition_of: peer_experts
graph:
  probed: [original/matching]
