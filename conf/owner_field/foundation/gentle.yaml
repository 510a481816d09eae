defaults: [narrow, _self_]
name: gentle
trainer:
  lr: 3.0e-4
  final_lr: 1.5e-5
