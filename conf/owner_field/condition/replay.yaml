# @package _global_
condition_of: owner_field
fork:
  replay: 4
