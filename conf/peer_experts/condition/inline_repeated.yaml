# @package _global_
condition_of: peer_experts
label: Published prompt, one message, repeated
graph:
  probed: [original/inline_repeated]
