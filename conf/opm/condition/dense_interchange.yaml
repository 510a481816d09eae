# @package _global_
condition_of: opm
model:
  _target_: common.models.dense.DenseTransformer
interchange: 0.5
