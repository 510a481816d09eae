# @package _global_
description: Sums that were seen only one way round.

study:
  name: addition
  recipe: {_target_: addition.settings.AdditionRecipe}
  plan: {_target_: addition.settings.Plan}
  generate: {_target_: addition.stages.generate}
  train: {_target_: addition.stages.train}
  predict: {_target_: addition.stages.predict}
  analyse: {_target_: addition.analysis.analyse}
  report: {_target_: addition.analysis.report}
  claims: [sharing]     # the names of its verdicts
  curves: [train/loss]  # for the W&B dashboard
  figures: []

grid:
  - {condition: "shared_table,two_tables", seed: range(5)}

data: {seed: 100, modulus: 13}
width: 32
trainer: {max_steps: 300, lr: 0.01, validate_every: 100, snapshot_every: 50}
launch: {largest_pack: {cpu: 5}}
plan: {margin: 0.1, min_seeds: 5}
