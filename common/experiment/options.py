"""The keys that say where and how a grid runs. None of them is part of a run's name."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool

from common.settings import Count, Settings, Text

MEMORY_GB = 8


def _folder(path: str) -> str:
    if not path:
        raise ValueError("it should name a folder")
    folder = Path(os.path.expanduser(path)).absolute()
    if folder.is_file():
        raise ValueError("it should be a folder, not a file")
    return str(folder)


class LargestPack(Settings):
    cpu: Count
    cuda: Count


class CompileFrom(Settings):
    """The steps of one model shape, for each worker, from which compiling pays. None: never."""

    cpu: Count | None
    cuda: Count | None


class Launch(Settings):
    pack_size: Annotated[Count, Field(le=512)] | Literal["auto"]
    largest_pack: LargestPack
    pack_of_one: StrictBool
    compile: StrictBool | Literal["auto"]
    compile_from: CompileFrom
    threads: Annotated[Count, Field(le=1024)] | Literal["all"]
    most_threads: Annotated[Count, Field(le=1024)] = 1
    fp32_fallback: StrictBool = False
    memory_gb: Count = MEMORY_GB

    @property
    def cores(self) -> int:
        """The threads of a worker on this machine."""
        if self.threads != "all":
            return self.threads
        from joblib import cpu_count  # knows affinity masks and container quotas

        return cpu_count()


class Logger(Settings):
    name: Literal["none", "wandb", "csv", "tensorboard"]
    project: Text = "withheld"
    entity: Text | None = None
    mode: Literal["online", "offline"] | None = None
    deadline_s: Count = 60

    @property
    def offline(self) -> bool:
        return (self.mode or os.environ.get("WANDB_MODE")) == "offline"


class Options(Settings):
    root: Annotated[Text, AfterValidator(_folder)]
    accept_stale: StrictBool
    unseal: StrictBool
    archive: Text | None = None
    launch: Launch
    logger: Logger
