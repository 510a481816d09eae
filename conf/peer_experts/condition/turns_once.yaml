# @package _global_
condition_of: peer_experts
label: Published prompt, chat turns, instruction once
graph:
  probed: [original/once]
