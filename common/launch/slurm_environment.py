"""The environment that `sbatch` is called in, which every task inherits."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from submitit.helpers import clean_env

# These say which cluster to ask, or are the user's own defaults. They describe no allocation.
SITE_SETTINGS = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SBATCH_")
ALLOCATED_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# An option's variable is SBATCH_ and its name in capitals, except for these.
VARIABLES = {"time": ("TIMELIMIT",), "mem": ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")}
SET_BY_SUBMITIT = ("array_inx", "output", "error", "open_mode", "signal")


@contextmanager
def submitting_environment(options: Iterable[str]) -> Iterator[None]:
    """Hide the allocation that this process runs in, if any, from the jobs that it submits.

    `sbatch` prefers a variable such as SBATCH_PARTITION to the script's own line, so the variables
    of the given `options` are hidden too.
    """
    overridden = {
        f"SBATCH_{suffix}"
        for option in (*options, *SET_BY_SUBMITIT)
        for suffix in VARIABLES.get(option, (option.upper().replace("-", "_"),))
    }
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(SITE_SETTINGS) and name not in overridden
    }
    # Many sites give each job a TMPDIR, which is deleted when that job ends.
    scratch = ("TMPDIR",) if "SLURM_JOB_ID" in os.environ else ()
    with clean_env(extra_names=(*ALLOCATED_GPUS, *scratch)):
        os.environ.update(kept)
        yield
