# @package _global_
defaults:
  - matching_interpreter
  - _self_

condition_of: peer_experts
label: Matching interpreter
