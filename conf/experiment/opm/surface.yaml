# @package _global_
defaults:
  - /experiment/opm/quick
  - _self_

description: A task that needs the notation, over 20 seeds, with and without interchange training.

# Interchange training was tried on data.seed=1, and frozen before this data was drawn.
grid:
  - condition: opm_shared,domain_generalist,bindings_only,shared_interchange,generalist_interchange
    seed: range(20)

data:
  seed: 20270106
  relation_corruptions: true

trainer:
  max_steps: 2500  # at 2,000 the generalist had barely reached 0.98 on observed pairs

study:
  claims: [h1, helped, aim]

plan:
  mechanism: null
  min_seeds: 20
  h1_needs_learning: true
  interpolation_peers: [domain_generalist]
  help: {treatment: shared_interchange, rival: generalist_interchange, aim: 0.99}
