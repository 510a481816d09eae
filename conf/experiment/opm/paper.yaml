# @package _global_
defaults:
  - /study/opm
  - override /model: opm_published

description: The published protocol, unchanged. Meant for a GPU.

grid:
  - condition: oracle_symbolic,opm_shared,domain_generalist,proc_untied,proc_clone
    seed: 1101,2202,3303,4404,5505

data:
  seed: 20270102

trainer:
  max_steps: 50000
  lr: 6.0e-4
  final_lr: 3.0e-5
  warmup_steps: 2000
  validate_every: 500

launch:
  compile_from: {cpu: null}  # compiled, large fp32 products would lose oneDNN
  most_threads: 4
