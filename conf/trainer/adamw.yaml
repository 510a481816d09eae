max_steps: 1000
batch_size: 32
lr: 1.0e-3
final_lr: null  # where the cosine ends; null keeps the rate constant
warmup_steps: 0
betas: [0.9, 0.98]
weight_decay: 0.01
clip: 1.0       # the largest norm of the gradient, or null
validate_every: 500  # also the interval between checkpoints
snapshot_every: null # also keep weights and predictions after every so many steps
precision: 32-true   # or bf16-mixed
accumulate_grad_batches: 1
max_epochs: null     # for a loader: stop after so many epochs, if that comes before max_steps
optimizer:           # any torch optimiser; further keys are its arguments
  _target_: torch.optim.AdamW
