# @package _global_
defaults:
  - /study/peer_experts

description: The whole protocol with a 135M parent and expert and a small directory.

grid:
  - {condition: preserved_interpreter, seed: 0}

directory: {people: 32, values: 16}

parent:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  trainer: {max_steps: 64, batch_size: 6}
  conversations: 2

expert:
  mix: {narratives: 2, skill_sets: 1, conversations: 2}
  replayed: {skill_sets: 32, conversations: 64}

trainer: {max_steps: 300, batch_size: 32, lr: 1.0e-3, final_lr: 1.0e-4, validate_every: 100}

data:
  seed: 20270130
  sealed_seed: 20270130
  sealed_wordings: quick
  development: {people: 4}
  final: {people: 16}
  retained: {skill_sets: 16, conversations: 32}
