# @package _global_
description: A sum.

study:
  name: sums
  recipe: {_target_: sums_study.settings.SumsRecipe}
  plan: {_target_: sums_study.settings.Plan}
  generate: {_target_: sums_study.stages.generate}
  train: {_target_: sums_study.stages.train}
  predict: {_target_: sums_study.stages.predict}
  analyse: {_target_: sums_study.analysis.analyse}
  report: {_target_: sums_study.analysis.report}
  claims: [large]
  curves: [train/loss]
  figures: []

grid:
  - {condition: one, seed: "0,1"}

data: {seed: 100, file: input.txt, public: false}
added: 0
forked: false
trainer: {max_steps: 2, validate_every: 1, weight_decay: 0}
plan: {threshold: 0.5}
