# @package _global_
condition_of: owner_field
trainer:
  weight_decay: 0.0
