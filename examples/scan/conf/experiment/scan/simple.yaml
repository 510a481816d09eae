# @package _global_
defaults: [/experiment/scan/jump, _self_]
description: SCAN's simple split, whose test commands are a random fifth of all.

grid:
  - {condition: "plain,best", seed: range(5)}

data: {seed: 101, split: simple}
