# @package _global_
defaults:
  - /study/opm
  - override /model: opm_small

description: The published task and analysis with a small model. Minutes on a laptop.

grid:
  - condition: oracle_symbolic,opm_shared,domain_generalist,proc_untied,proc_clone
    seed: 1101,2202,3303,4404,5505

data:
  seed: 20270101

trainer:
  max_steps: 2000
  lr: 3.0e-3
  final_lr: 1.5e-4
  warmup_steps: 100
  validate_every: 250

launch:
  largest_pack: {cpu: 10}  # so small a step is largely overhead, which a pack shares
