# Slurm job arrays for each phase, with one task for each pack.
_target_: common.launch.slurm.SlurmLauncher
partition: null
account: null
qos: null
constraint: null
timeout_min: 240
gpus_per_node: 1        # 1, or 0 for a CPU partition
gres: null              # in place of gpus_per_node, such as gpu:h100:1
cpus_per_task: 2
mem_gb: auto            # the study's launch.memory_gb; or a number, or null for the site's default
array_parallelism: 64   # tasks of one phase that run at once
signal_delay_s: 120     # time before the limit at which a task saves and requeues itself
max_requeues: 20
setup: []               # shell lines to run first, such as "module load cuda"
additional_parameters: {}
