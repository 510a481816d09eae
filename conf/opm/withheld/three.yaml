# @package _global_
data:
  withheld: [SET/REVERSE, SCENE/LIFT, PROGRAM/CHAIN]
