name: wandb
project: withheld
entity: null
mode: null  # online or offline; null follows WANDB_MODE
