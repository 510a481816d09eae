# @package _global_
condition_of: peer_experts
label: Published prompt, chat turns, repeated
graph:
  probed: [original/repeated]
