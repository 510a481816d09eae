# @package _global_
defaults:
  - /experiment/peer_experts/quick
  - _self_

description: Every way of reading a question, on identical questions, over three small experts.

grid:
  - {condition: [expert_alone, paraphrased_expert], seed: [0, 1, 2]}
  - condition: [tfidf_reader, encoder_reader, turns_once, turns_repeated, inline_once,
                inline_repeated, unguided_reader, guided_reader, matching_reader]
    seed: 0

study:
  recipe: {_target_: peer_experts.comparison.recipe.ComparisonRecipe}
  analyse: {_target_: peer_experts.comparison.analyse.analyse}
  report: {_target_: peer_experts.comparison.report.report}
  claims: []
  figures: []

method: interpreter
label: Interpreter
roster: false
paraphrases: 0

graph:
  _target_: peer_experts.comparison.cells.fit
  baseline_encoder: sentence-transformers/all-MiniLM-L6-v2

# Retention is not measured here, so nothing is replayed. Each batch keeps its 24 questions.
expert:
  mix: {skill_sets: 0, conversations: 0}
trainer: {batch_size: 26}

data:
  seed: 20270133
  sealed_seed: 0
  sealed_wordings: typed  # whose exposed half is asked
  development: {people: 8, wordings: 16, unknown: 16}
