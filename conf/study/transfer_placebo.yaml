# @package _global_
study:
  name: transfer_placebo
  recipe: {_target_: transfer_placebo.recipe.PlaceboRecipe}
  plan: {_target_: transfer_placebo.plan.Plan}
  generate: {_target_: transfer_placebo.generate.generate}
  train: {_target_: transfer_placebo.train.train}
  predict: {_target_: transfer_placebo.predict.predict}
  analyse: {_target_: transfer_placebo.analyse.analyse}
  report: {_target_: transfer_placebo.report.report}
  claims: [primary, positive_control]
  labels_follow_seed: true
  curves: [train/mastery, train/loss, train/lr]
  figures: [worlds, mastery]

data:
  domains: 1
  lessons: 48  # for each source domain

shares: {target_fact: 16, source_fact: 75, lesson: 48}  # of a batch; here, as in the curriculum
score_punctuation: true  # in traced arms, the loss covers a fact's punctuation as well as its result

trainer:
  max_steps: 2048
  batch_size: 32
  lr: 3.0e-3
  final_lr: 0.0
  warmup_steps: 64
  validate_every: 512

launch:
  pack_of_one: true
  largest_pack: {cpu: 32, cuda: 256}
  compile_from: {cpu: 120000}

plan:
  alpha: 0.05
  equivalence: 0.05
  min_worlds: 5  # with fewer, no sign test can reach 0.05
  win_rates: [0.6, 0.7]
