# @package _global_
condition_of: peer_experts
label: Published prompt, one message, instruction once
graph:
  probed: [original/inline_once]
