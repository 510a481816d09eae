# @package _global_
defaults:
  - /experiment/opm/quick
  - /withheld: three
  - _self_

description: Withheld accuracy as training examples fall, and as more pairs are withheld.

grid:
  - {condition: "opm_shared,domain_generalist", withheld: three, coverage: "125,500,2000,8000", seed: range(3)}
  - {condition: "opm_shared,domain_generalist", withheld: "five,eight", coverage: 8000, seed: range(3)}

data:
  seed: 20270107

study:
  analyse: {_target_: opm.coverage.analyse}
  report: {_target_: opm.results.coverage_report.report}
  claims: []
  figures: [coverage]

plan:
  interpolation_peers: []
