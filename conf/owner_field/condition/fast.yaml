# @package _global_
condition_of: owner_field
trainer:
  lr: 3.0e-3
