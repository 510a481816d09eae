# @package _global_
defaults:
  - guided_interpreter
  - _self_

condition_of: peer_experts
label: Guided prompt, with its grammar
graph:
  one_base: false
