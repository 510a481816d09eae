# @package _global_
condition_of: owner_field
# The rule comes from the Foundation that the experiment names. Replay and a low rate keep its skills.
fork:
  replay: 4
trainer:
  lr: 3.0e-5
