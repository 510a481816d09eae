# Pretrained to copy a named field of a record, so it follows the rule before any fork. It has a
# copy head, and sees a window of recent bytes in place of positions.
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
