# @package _global_
defaults:
  - /experiment/transfer_placebo/paper
  - _self_

description: The two primary arms on 256 fresh worlds, and the positive control on 64.

grid:
  - condition: source_structure,atomic_placebo
    seed: range(256)
  - condition: target_structure,target_placebo
    seed: range(64)

data:
  seed: 20270112
