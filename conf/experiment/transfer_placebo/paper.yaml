# @package _global_
defaults:
  - /study/transfer_placebo
  - override /model: placebo_small

description: The published design on 16 worlds, with a positive control. Minutes on a laptop.

grid:
  - condition: source_structure,atomic_placebo,target_structure,target_placebo
    seed: range(16)

data:
  seed: 20270111

plan:
  contrasts:
    primary: {treatment: source_structure, control: atomic_placebo}
    positive_control: {treatment: target_structure, control: target_placebo}
