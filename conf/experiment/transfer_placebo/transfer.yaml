# @package _global_
defaults:
  - /study/transfer_placebo
  - override /model: placebo_small

description: dev

grid:
  - condition: worked_traces
    seed: range(2)

data:
  seed: 20270113
  domains: 6

model:
  width: 64
  feed_forward: 128
  copy_head: true

shares: {target_fact: 1, source_fact: 4, lesson: 3}

trainer:
  max_steps: 3072

plan:
  contrasts:
    transfer: {treatment: worked_traces, control: unchained_placebo}
