# @package _global_
defaults:
  - /experiment/opm/quick
  - _self_

description: The six-setting search with the small model, on validation alone.

grid:
  - condition: opm_shared,domain_generalist,proc_untied,proc_clone
    trainer.lr: 5e-4,1.5e-3,3e-3  # the published rates, times five for the small model
    model.dropout: 0.0,0.1
    seed: 1101

data:
  seed: 20270104

study:
  analyse: {_target_: opm.pilot.analyse}
  report: {_target_: opm.results.pilot_report.report}
  claims: []
  figures: []

plan:
  tuned: [trainer.lr, model.dropout]
