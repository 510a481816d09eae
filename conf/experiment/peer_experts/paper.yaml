# @package _global_
defaults:
  - /study/peer_experts

description: The published sizes and method, with a low-rank parent and less replay.

grid:
  - {condition: preserved_interpreter, seed: 0}

# Cut from the study's own values, so that two cores can finish. Each batch keeps its 40 questions.
parent:
  trainer: {max_steps: 64, batch_size: 6}
  conversations: 2
expert:
  mix: {skill_sets: 1, conversations: 2}
  replayed: {skill_sets: 32, conversations: 64}
trainer: {batch_size: 51}

data:
  seed: 20270131
  sealed_seed: 20270131
  sealed_wordings: paper
