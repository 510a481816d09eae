# @package _global_
defaults:
  - /experiment/peer_experts/paper
  - _self_

description: The same expert behind a guided interpreter, with one base model, on 64 wordings.

grid:
  - {condition: guided_interpreter, seed: 0}

data:
  seed: 20270132
  sealed_seed: 20270132
  sealed_wordings: improved
  development: {people: 16, wordings: 8, unknown: 16}
  final: {people: 128, wordings: 16, unknown: 64}
  retained: {skill_sets: 32, conversations: 64}

study:
  claims: [gate, aim]

plan:
  aim: 0.9765  # 1,000 of 1,024
