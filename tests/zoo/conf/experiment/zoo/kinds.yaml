# @package _global_
description: One of many kinds of LightningModule, as other people write them.

study:
  name: zoo
  recipe: {_target_: zoo_study.stages.ZooRecipe}
  plan: {_target_: common.settings.AnalysisPlan}
  generate: {_target_: zoo_study.stages.generate}
  train: {_target_: zoo_study.stages.train}
  predict: {_target_: zoo_study.stages.predict}
  analyse: {_target_: zoo_study.stages.analyse}
  report: {_target_: zoo_study.stages.report}
  claims: []
  curves: [train/loss]
  figures: []

grid:
  - {condition: any, seed: "0,1"}

kind: Plain
data: {seed: 3, examples: 56}
trainer: {max_steps: 64, batch_size: 8, lr: 0.01, validate_every: 10, clip: 0.5}
