# @package _global_
defaults:
  - /experiment/opm/strict
  - _self_

description: The strict task from its text alone, with no operation, ids or evidence positions.

# Each condition has the same reader, decoys, interchange and search. Frozen after data.seed=1.
grid:
  - condition: oracle_symbolic,shared_interchange,generalist_interchange,dense_interchange
    seed: range(5)

data:
  seed: 20270109
  # The search judges 128 candidates for each example, or 288 in larger worlds.
  examples: {validation: 200, interpolation: 100, recombination: 500, renderer: 20, structural: 20}

unaided: true

study:
  claims: [aim, beats_shortcut, each_kind, h1, beats/dense_interchange]

plan:
  min_seeds: 5
  controls: [dense_interchange]
  aim: {accuracy: 0.95, each_kind: 0.9}  # a shortcut that ignores order also reaches 0.95
