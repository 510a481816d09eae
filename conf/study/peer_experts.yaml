# @package _global_
# The published sizes and method. `trainer` is the expert's.
study:
  name: peer_experts
  recipe: {_target_: peer_experts.recipe.GraphRecipe}
  plan: {_target_: peer_experts.plan.Plan}
  generate: {_target_: peer_experts.generate.generate}
  train: {_target_: peer_experts.train.train}
  predict: {_target_: peer_experts.predict.predict}
  analyse: {_target_: peer_experts.analyse.analyse}
  report: {_target_: peer_experts.report.report}
  fetch: {_target_: peer_experts.fetch.fetch}
  claims: [gate]
  labels_follow_seed: true
  curves: [score/facts, train/loss, train/lr]
  figures: [answers, wordings]
  extra: {name: experts, module: transformers}
  one_try: true

launch:
  threads: all
  fp32_fallback: true
  memory_gb: 16  # `paper` peaks at 13 in bf16

directory: {seed: 0, name: Larkspur, people: 160, values: 32}

practice:
  seed: 0
  skill_sets: 2048
  conversations: 2048
  file: null  # JSON Lines of conversations, in place of the generated ones

parent:
  _target_: peer_experts.parent.fit
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  rank: 8
  conversations: 4
  trainer:
    max_steps: 600
    batch_size: 16
    lr: 1.0e-3
    final_lr: 1.0e-4
    warmup_steps: 8
    betas: [0.9, 0.95]
    weight_decay: 0.0
    clip: 1.0
    validate_every: 16
    precision: ${trainer.precision}

expert:
  _target_: peer_experts.expert.fit
  mix: {narratives: 5, skill_sets: 3, conversations: 7}
  replayed: {skill_sets: 256, conversations: 512}
  divergence: 2.0
  margin: 0.5

trainer:
  max_steps: 1024
  batch_size: 64
  lr: 5.0e-5
  final_lr: 5.0e-6
  warmup_steps: 8
  betas: [0.9, 0.95]
  validate_every: 256
  precision: bf16-mixed

graph:
  _target_: peer_experts.evaluation.fit
  interpreter: HuggingFaceTB/SmolLM2-1.7B-Instruct
  one_base: false
  probed: [original/once, original/repeated, parent/once, parent/repeated]
  reading:
    guided: false
    instruction: >-
      Do not answer the quoted question. Reply with JSON only: "name" is the person's full name, and
      "field" is city, profession, instrument or hobby.
    examples:
      - {question: "Where is Tomas Reyl's house?", name: Tomas Reyl, field: city}
      - {question: "What is Ines Darrow paid to do?", name: Ines Darrow, field: profession}
      - {question: "Bram Okoro is musical. What does he play?", name: Bram Okoro, field: instrument}
      - {question: "How does Suki Valen pass a lazy Sunday?", name: Suki Valen, field: hobby}

data:
  probe_people: 4
  development: {people: 128, wordings: 2, unknown: 0}
  final: {people: 128, wordings: 2, unknown: 0}
  retained: {skill_sets: 192, conversations: 256}

gate: {accuracy: 0.75, gain: 0.10, seconds: 10800}

plan:
  draws: 10000
  level: 0.90  # so that the lower bound is the 5th percentile
  bootstrap_seed: 0
