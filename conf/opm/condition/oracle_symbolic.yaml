# @package _global_
condition_of: opm
model:
  _target_: opm.oracle.Oracle
