# @package _global_
condition_of: opm
model:
  _target_: common.models.dense.DenseTransformer
interchange: 0.5
# Tuned on observed pairs of the strict task, which it fails to learn at the modular models' rate.
trainer:
  lr: 1.0e-3
  final_lr: 5.0e-5
  max_steps: 5000
