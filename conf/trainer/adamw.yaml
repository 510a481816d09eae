max_steps: 1000
batch_size: 32
lr: 1.0e-3
final_lr: null  # where the cosine ends; null keeps the rate constant
warmup_steps: 0
betas: [0.9, 0.98]
weight_decay: 0.01
clip: 1.0
validate_every: 500  # also the interval between checkpoints
precision: 32-true   # or bf16-mixed
