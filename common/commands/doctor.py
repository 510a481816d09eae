"""`withheld doctor`: run the checks that come before work, here or in a Slurm task."""

import json
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from common.commands.request import Request
from common.errors import MachineFault
from common.experiment.options import Options
from common.files import check_writable, read_record, write_record
from common.launch.diagnosis import Diagnosis, diagnose
from common.settings import checked

SLURM = "common.launch.slurm.SlurmLauncher"
SLURM_MINUTES = 10  # a short job is scheduled sooner
POLL_SECONDS = 2
LATE_FILE_SECONDS = 30  # a network file system may show another machine's file late


def main(request: Request) -> None:
    config = request.config
    values: Any = OmegaConf.to_container(
        OmegaConf.masked_copy(config, [*Options.model_fields]), resolve=True
    )
    options = checked(Options, values)
    launch, root = options.launch, Path(options.root)
    largest = max(launch.largest_pack.cpu, launch.largest_pack.cuda)
    pack_size = largest if launch.pack_size == "auto" else launch.pack_size
    launcher: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    if launcher.pop("_target_") == SLURM:
        diagnosis = _through_slurm(launcher, root, pack_size, options.logger.name)
    else:
        diagnosis = diagnose(root, pack_size, options.logger.name)
    print(json.dumps(diagnosis, indent=1) if request.command.as_json else _as_text(diagnosis))
    if failed := [check["name"] for check in diagnosis["checks"] if check["status"] == "failed"]:
        raise MachineFault(f"These checks failed on {diagnosis['host']}: {', '.join(failed)}.")


def _through_slurm(settings: dict[str, Any], root: Path, pack_size: int, logger: str) -> Diagnosis:
    """Submit one task as `run` would, and wait for its answer. `sacct` is not needed."""
    from common.launch.slurm import SlurmLauncher

    launcher = checked(SlurmLauncher, settings, "hydra.launcher")
    launcher.capacity(threads=1)  # which refuses bad settings
    check_writable(root)
    brief = {"timeout_min": min(launcher.timeout_min, SLURM_MINUTES), "signal_delay_s": 1}
    answer = root / "slurm" / f"doctor-{uuid.uuid4().hex[:8]}.json"
    with launcher.model_copy(update=brief).executor(root, "doctor") as executor:
        task = executor.submit(_diagnose_into, answer, root, pack_size, logger, launcher.cuda)
    print(f"Waiting for Slurm job {task.job_id}.", file=sys.stderr)
    try:
        _wait_for(answer, task.job_id)
    except BaseException:
        task.cancel(check=False)
        raise
    if not answer.exists():
        log = task.paths.stdout
        raise MachineFault(
            f"Slurm job {task.job_id} ended without an answer. "
            + (f"Its log is {log}." if log.exists() else f"The compute nodes may not see {root}.")
        )
    diagnosis: Diagnosis = read_record(answer)["diagnosis"]
    answer.unlink()
    return diagnosis


def _diagnose_into(answer: Path, root: Path, pack_size: int, logger: str, needs_gpu: bool) -> None:
    write_record(answer, {"diagnosis": diagnose(root, pack_size, logger, needs_gpu)})


def _wait_for(answer: Path, job: str) -> None:
    """Return once the answer is there, or when the job has been out of the queue for a while."""
    command = ["squeue", "--noheader", "--all", "--format=%i", f"--jobs={job}"]
    last_seen = time.monotonic()
    while not answer.exists() and time.monotonic() < last_seen + LATE_FILE_SECONDS:
        time.sleep(POLL_SECONDS)
        if subprocess.run(command, capture_output=True, text=True).stdout.strip():
            last_seen = time.monotonic()


def _as_text(diagnosis: Diagnosis) -> str:
    rows = (f"{c['status']:<8} {c['name']:<11} {c['detail']}" for c in diagnosis["checks"])
    return "\n".join([f"On {diagnosis['host']}:", *rows])
