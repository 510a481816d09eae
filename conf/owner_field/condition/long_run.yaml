# @package _global_
condition_of: owner_field
trainer:
  max_steps: 10000
score_at: [40, 80, 120, 200, 300, 400, 2000]
