# Copies fields rather than words, by pointing, from local context rather than from positions.
defaults: [broad, _self_]
name: lookup
data:
  copy_family: field
  examples: 20000
model:
  copy_head: true
  frozen_tokens: true
  window: {bytes: 8, byte_width: 16}
trainer:
  max_steps: 3000
  lr: 3.0e-3
