# @package _global_
defaults:
  - /study/owner_field

description: Forks of a Foundation that follows the rule already, beside forks with replay of two that do not.

# Every setting here was chosen on development owners, and frozen before the sealed sets were drawn.
grid:
  - {foundation: lookup, condition: "repaired,symbolic", seed: range(5)}
  - {foundation: "narrow,broad", condition: fast_replay, seed: range(5)}
  - {foundation: narrow, condition: replay, seed: range(5)}

data:
  seed: 20270122
  sealed_seed: 20270122
  hard: 300

study:
  claims: [repair, hard_set]

plan:
  foundation: lookup
  repair: {variant: repaired, hard: 0.95}
