# @package _global_
defaults:
  - /experiment/opm/quick
  - _self_

description: Every link of every rule is tested, and the notation matters. Ten seeds.

# The width and the steps were chosen on data.seed=1, and frozen before this data was drawn.
grid:
  - condition: oracle_symbolic,shared_interchange,generalist_interchange,opm_shared
    seed: range(10)

data:
  seed: 20270108
  strict: true

model:
  hidden: 256

trainer:
  max_steps: 4000
  validate_every: 500

study:
  claims: [aim, beats_shortcut, each_kind, h1]

plan:
  treatment: shared_interchange
  rival: generalist_interchange
  interpolation_peers: [generalist_interchange]
  h1_needs_learning: true
  min_seeds: 10
  mechanism: null
  aim: {accuracy: 0.99, each_kind: 0.98}
