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
  claims:
    [h1, mechanism, mechanism/oracle, mechanism/recombination, mechanism/necessity,
     mechanism/specificity, mechanism/sentinels, mechanism/no_bypass, mechanism/no_leakage,
     mechanism/both_facts]
  labels_follow_seed: true
  curves: [validation/score, train/loss, train/lr]
  figures: [cells, effects, curves]

data:
  withheld: [SET/REVERSE, SCENE/LIFT, PROGRAM/CHAIN]
  examples:  # for each pair and label
    train: 8000
    validation: 800
    interpolation: 800
    recombination: 3000
    renderer: 400
    structural: 400
  examples_per_world: 8  # on average
  probe_limit: 0.525     # a leakage probe above this stops the experiment
  relation_corruptions: false
  strict: false          # each false example breaks exactly one link of its rule

trainer:
  batch_size: 256

launch:
  pack_of_one: true
  largest_pack: {cpu: 1, cuda: 32}
  compile_from: {cpu: 15000, cuda: 25000}

selection_tolerance: 0.001
coverage: null    # training examples for each pair and label; null uses all
interchange: 0.0  # the share of training facts that are written in another domain's notation
unaided: false    # test from the text alone, without the oracle; needs data.strict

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
  learned: 0.98
  tie: 0.001
  mechanism:
    recombination: 0.80
    necessity: 0.20
    specificity: 0.05
    sentinel_shift: 1.0e-7
    without_updates: 0.60
    leakage_probe: 0.525
    evidence_probe: 0.55
