# @package _global_
defaults:
  - /experiment/peer_experts/quick
  - _self_

description: The matching interpreter and two cheap baselines, on 64 wordings as people type them.

grid:
  - {condition: matching_interpreter, seed: 0}

# The published directory and updates, on the 135M expert.
directory: {people: 160, values: 32}
trainer: {max_steps: 1024, batch_size: 48, validate_every: 256}

graph:
  baseline_encoder: sentence-transformers/all-MiniLM-L6-v2

data:
  seed: 20270134
  sealed_seed: 20270134
  sealed_wordings: typed
  development: {people: 16, wordings: 16, unknown: 16}
  final: {people: 128, wordings: 16, unknown: 64}

study:
  claims: [gate, aim]

plan:
  aim: 0.9765  # 1,000 of 1,024
