# @package _global_
description: A toy.

study:
  name: toy
  recipe: {_target_: toy_study.recipe.ToyRecipe}
  plan: {_target_: toy_study.recipe.Plan}
  generate: {_target_: toy_study.stages.generate}
  train: {_target_: toy_study.stages.train}
  predict: {_target_: toy_study.stages.predict}
  analyse: {_target_: toy_study.analysis.analyse}
  report: {_target_: toy_study.analysis.report}
  claims: [learns]
  curves: [validation/score, train/loss]
  figures: [bar]

grid:
  - condition: narrow
    seed: 0,1

data: {seed: 7, examples: 200}
dropout: 0.1
forked: false
trainer: {max_steps: 50, validate_every: 20, lr: 0.05, final_lr: 0.001, warmup_steps: 5, clip: 0.2}
plan: {threshold: 0.6}
