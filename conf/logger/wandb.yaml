name: wandb
project: withheld
entity: null
mode: null  # online or offline; null follows WANDB_MODE
deadline_s: 60  # the longest that a grid waits for the server, in all
