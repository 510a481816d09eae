# @package _global_
condition_of: owner_field
fork:
  replay: 8
trainer:
  lr: 1.5e-3
  final_lr: 0.0
  warmup_steps: 20
