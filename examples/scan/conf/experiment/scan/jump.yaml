# @package _global_
description: SCAN's add-jump split, whose training file has "jump" only by itself.

study:
  name: scan
  recipe: {_target_: scan.settings.Recipe}
  plan: {_target_: scan.settings.Plan}
  generate: {_target_: scan.data.generate}
  train: {_target_: scan.stages.train}
  predict: {_target_: scan.stages.predict}
  analyse: {_target_: scan.analysis.analyse}
  report: {_target_: scan.analysis.report}
  claims: [best]
  curves: [validation/exact_match, train/loss]
  figures: []

grid:
  - {condition: "plain,copy_head,best", seed: range(5)}

data:
  seed: 100            # draws the validation commands
  folder: SCAN         # a copy of github.com/brendenlake/SCAN
  split: addprim_jump  # any tasks_train_<split>.txt in it; "addprim_" may be left out
  validation: 0.05     # the share of the training file's commands that is held out

model: {width: 128, layers: 2, heads: 8, feed_forward: 128, deviation: 0.08, copy_head: false, frozen_tokens: false}
lexicon: false         # whether a verb and its action share one token
spare_verbs: null      # how many made-up verbs stand in for the lexicon's in training
copies: 10             # of the training rows, each with other made-up verbs
trainer: {max_steps: 4000, batch_size: 32, lr: 2.0e-3, warmup_steps: 100, final_lr: 0, validate_every: 1000}
plan: {target: 0.99, min_seeds: 5}
