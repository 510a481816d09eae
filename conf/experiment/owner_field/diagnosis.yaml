# @package _global_
defaults:
  - /study/owner_field

description: Interventions on five suspected causes, on development owners.
exploratory: true

grid:
  - foundation: narrow
    condition:
      [symbolic, many_owners, pairs_new_bytes, pairs_seen_bytes, embeddings_only, attention_only,
       mlps_only, long_run, replay, frozen_embeddings, low_rank, fast]
    seed: range(5)
  - {foundation: "broad,wide,gentle", condition: symbolic, seed: range(5)}

data:
  seed: 20270120
  sealed_seed: 20260920
  inspected: 128

study:
  claims: [owners, byte_dynamics, location, run_length, full_update]
  figures: [curves, probes, bytes]

plan:
  diagnosis:
    effect: 0.125
    suspects:
      owners:
        description: how owners are built
        interventions: {many_owners: coverage_64, pairs_seen_bytes: pairs_new_bytes}
      byte_dynamics:
        description: that the Foundation never copied those bytes
        interventions: {broad/coverage_64: coverage_64}
      location:
        description: which part of the network takes up the rule
        interventions: {embeddings_only: fast, attention_only: fast, mlps_only: fast}
      run_length:
        description: too short a run
        interventions: {long_run: coverage_64}
      full_update:
        description: the cost of updating everything
        interventions: {replay: coverage_64, frozen_embeddings: fast, low_rank: fast}
