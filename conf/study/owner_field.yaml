# @package _global_
defaults:
  - /rule: owner
  - /foundation: narrow
  - _self_

study:
  name: owner_field
  recipe: {_target_: owner_field.recipe.ForkRecipe}
  plan: {_target_: owner_field.plan.Plan}
  generate: {_target_: owner_field.generate.generate}
  train: {_target_: owner_field.train.train}
  predict: {_target_: owner_field.predict.predict}
  analyse: {_target_: owner_field.analyse.analyse}
  report: {_target_: owner_field.report.report}
  claims: []
  labels_follow_seed: true
  curves: [score/acquisition, score/retention, train/loss]
  figures: [curves]

data:
  squares: null
  hard: 0
  inspected: 0

coverage: 64  # training examples
score_at: [40, 80, 120, 200, 300]  # steps, besides the first and the last

fork:
  tune: [embeddings, attention, mlps]
  rank: 0
  replay: 0

trainer:
  max_steps: 400
  batch_size: 16
  lr: 3.0e-4
  betas: [0.9, 0.999]
  weight_decay: 0.01
  validate_every: 20

launch:
  pack_of_one: true
  largest_pack: {cpu: 1, cuda: 32}

plan:
  foundation: narrow
  ladder: symbolic
  coverage: {arithmetic_small: 8, other: 64}
  min_seeds: 5
  acquired: 0.95      # below this a fork says nothing about generalisation
  memorised: 0.125    # a fork has memorised if its hidden score is at most this
  generalised: 0.875  # and has generalised if it is at least this
  level: 0.95
