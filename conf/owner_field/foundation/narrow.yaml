name: narrow
seed: 0
data:
  seed: 0
  copy_alphabet: abcdefgh
  copy_family: word
  examples: 8000
model:
  width: 64
  layers: 2
  heads: 4
  feed_forward: 128
  deviation: 0.05
  copy_head: false
  frozen_tokens: false
  window: null
trainer:
  max_steps: 2500
  batch_size: 32
  lr: 2.0e-3
  final_lr: 1.0e-4
  warmup_steps: 100
  betas: [0.9, 0.98]
  weight_decay: 0.1
  clip: 1.0
  validate_every: 500
  precision: 32-true
