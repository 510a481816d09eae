# @package _global_
defaults:
  - /study/owner_field

description: The published ladder and controls, on two declared Foundations. Minutes on a laptop.

grid:
  - {foundation: "narrow,broad", condition: symbolic, coverage: "8,16,32,64", seed: "20260920,20260921,20260922"}
  - {foundation: "narrow,broad", condition: "no_decay,arithmetic", coverage: 64, seed: "20260920,20260921,20260922"}
  - {foundation: "narrow,broad", condition: arithmetic_small, coverage: 8, seed: "20260920,20260921,20260922"}

data:
  seed: 20260920
  sealed_seed: 20260920

study:
  claims: [memorisation, retention_collapse]

plan:
  min_seeds: 3
  reproduction: {variant: coverage_64, collapsed: 0.125}
