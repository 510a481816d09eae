defaults: [adamw, _self_]

weight_decay: 0.0
optimizer:
  _target_: torch.optim.SGD
  momentum: 0.0
  nesterov: false
