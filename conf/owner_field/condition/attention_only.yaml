# @package _global_
condition_of: owner_field
fork:
  tune: [attention]
trainer:
  lr: 3.0e-3  # as in `fast`, its baseline; at the published rate such forks acquire too little
