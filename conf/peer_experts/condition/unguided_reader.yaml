# @package _global_
defaults:
  - guided_interpreter
  - _self_

condition_of: peer_experts
label: Guided prompt and roster, without the grammar
roster: true
graph:
  one_base: false
  reading: {guided: false}
