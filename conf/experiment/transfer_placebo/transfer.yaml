# @package _global_
defaults:
  - /study/transfer_placebo
  - override /model: placebo_small

description: Worked traces with a copy head, more lessons and several source domains, against placebos.

# Every setting here was chosen on the worlds of data.seed=1, and frozen before these were drawn.
grid:
  # The contrast to confirm.
  - condition: worked_traces,unchained_placebo,no_lessons
    data.domains: 6
    model.copy_head: true
    seed: range(16)
  # Traces × copy head × source domains. It describes, and carries no verdict.
  - condition: worked_traces,unchained_placebo,source_structure,atomic_placebo
    data.domains: 1,3,6
    model.copy_head: true,false
    seed: range(4)

data:
  seed: 20270113
  lessons: 120

model:
  width: 64
  feed_forward: 128
  frozen_tokens: true

shares: {target_fact: 1, source_fact: 4, lesson: 3}

trainer:
  max_steps: 3072

launch:
  largest_pack: {cpu: 8}

study:
  claims: [transfer]

plan:
  contrasts:
    transfer:
      treatment: worked_traces
      control: unchained_placebo
      setting: {data.domains: 6, model.copy_head: true}
