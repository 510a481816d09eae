# @package _global_
defaults:
  - /experiment/opm/paper
  - _self_

description: The shared model and the generalist at the published size, on five seeds, in bf16.

grid:
  - condition: opm_shared,domain_generalist
    seed: 1101,2202,3303,4404,5505

data:
  seed: 20270103

trainer:
  precision: bf16-mixed

launch:
  fp32_fallback: true
  compile_from: {cpu: 5000}

plan:
  interpolation_peers: [domain_generalist]
