# @package _global_
study:
  name: opm
  recipe: {_target_: opm.recipe.OpmRecipe}
  plan: {_target_: opm.plan.Plan}
  generate: {_target_: opm.generate.generate}
  train: {_target_: opm.train.train}
  predict: {_target_: opm.predict.predict}
  analyse: {_target_: opm.analyse.analyse}
  report: {_target_: opm.report.report}
  claims: [h1]
  curves: [validation/score, train/loss, train/lr]
  figures: [cells, effects, curves]

data:
  withheld: [SET/REVERSE, SCENE/LIFT, PROGRAM/CHAIN]
  examples:  # for each cell and label
    train: 8000
    validation: 800
    interpolation: 800
    recombination: 3000
    renderer: 400
    structural: 400
  examples_per_world: 8  # on average
  probe_limit: 0.525     # a leakage probe above this stops the experiment

trainer:
  batch_size: 256

selection_tolerance: 0.001

plan:
  treatment: opm_shared
  rival: domain_generalist
  interpolation_peers: [domain_generalist, proc_untied]
  margin: 0.02
  interpolation_slack: 0.01
  min_seeds: 5
  level: 0.95
  draws: 10000
  bootstrap_seed: 0
