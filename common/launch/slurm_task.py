"""One task of a Slurm array, on its compute node.

A kill for memory leaves a process no time to react, but it spares the batch script. So the task
keeps a file of the packs that it has yet to finish, and the script starts it again whenever that
file outlives it. It then goes on with the halves of the pack that it died in.
"""

import os
import shlex
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import submitit

from common.errors import Interrupted, WithheldError, describe
from common.files import read_note, write_record
from common.launch.job import halve_written_job, launched_runs
from common.launch.slurm_losses import MORE_MEMORY, OUT_OF_MEMORY, log_tail
from common.launch.slurm_queue import ask_slurm, set_released
from common.store.runs import Run, State

MAX_KILLS_IN_A_ROW = 12  # enough to halve the largest pack down to single cells, and try three
OUT_OF_TIME = (
    "Its Slurm task reached the time limit, and {why}. The same command resumes it; "
    "a higher hydra.launcher.timeout_min needs fewer requeues."
)


def restart_loop(root: Path) -> tuple[list[str], list[str]]:
    """Return the batch script's lines before and after the command that runs the task."""
    stem = f'{shlex.quote(str(root / "slurm"))}/"$SLURM_JOB_ID"'
    after = ["status=$?", f"mv {stem}.training {stem}.killed 2>/dev/null || exit $status", "done"]
    return ["set +e", "while true; do"], after


def run_task(path: Path, cuda: bool, max_requeues: int) -> None:
    """Run the job at `path`. Both signals are taken over from submitit, so that it saves first.

    USR2 warns of the time limit: save, then requeue. TERM is a preemption, after which Slurm itself
    requeues, or a `scancel`: save, then exit. The exit status is nonzero only if no cell is left
    that a child could start from, since Slurm then cancels the children's tasks.
    """
    runs, out_of_time = launched_runs(path), False

    def stop(number: int, _frame: object) -> NoReturn:
        raise Interrupted(number)

    def on_time_warning(*_: object) -> None:
        nonlocal out_of_time
        out_of_time = True
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGUSR2, on_time_warning)
    try:
        set_released(runs, False)
        _train(path, runs[0].root, "cuda:0" if cuda else "cpu")
    except Interrupted:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which a requeue itself sends
        if out_of_time:
            _requeue(runs, max_requeues)
        else:
            set_released(runs, True)
        raise
    except Exception as error:
        _fail(runs, describe(error), traceback.format_exc())
        raise
    if not any(run.folder_state() in (State.DONE, State.RUNNING) for run in runs):
        sys.exit(1)


def _train(path: Path, root: Path, device: str) -> None:
    from common.launch.worker import run_job

    stem = root / "slurm" / os.environ["SLURM_JOB_ID"]
    training, killed = stem.with_suffix(".training"), stem.with_suffix(".killed")
    jobs, kills = [path], 0
    if note := read_note(killed):
        killed.unlink()
        kills = note["kills"] + 1
        jobs = _after_kill([*map(Path, note["jobs"])], kills)
    try:
        while jobs:
            write_record(training, {"jobs": [*map(str, jobs)], "kills": kills})
            for name, cause in run_job(jobs.pop(0), device).items():
                print(f"{name}: {cause}", file=sys.stderr)
            kills = 0
    finally:
        training.unlink(missing_ok=True)


def _after_kill(jobs: Sequence[Path], kills: int) -> list[Path]:
    """Return the jobs to go on with, after the process was killed in the first of `jobs`."""
    log = str(submitit.JobEnvironment().paths.stdout)
    cause = "Its process was killed, and Slurm's log may say why."
    if OUT_OF_MEMORY.search(log_tail(log) or ""):
        cause = f"Its process was killed for want of memory. {MORE_MEMORY}"
    if kills >= MAX_KILLS_IN_A_ROW:
        _fail([run for job in jobs for run in launched_runs(job)], cause)
        return []
    if len(runs := launched_runs(jobs[0])) == 1:
        _fail(runs, cause)
        return [*jobs[1:]]
    for run in runs:
        if not run.done:
            run.log(f"its pack of {len(runs)} is split, since its process was killed")
    return [*halve_written_job(jobs[0]), *jobs[1:]]


def _requeue(runs: Sequence[Run], max_requeues: int) -> None:
    if int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= max_requeues:
        _fail(runs, OUT_OF_TIME.format(why=f"has used its {max_requeues} requeues"))
        return
    try:
        ask_slurm("scontrol", "requeue", submitit.JobEnvironment().job_id)
    except WithheldError as error:
        _fail(runs, OUT_OF_TIME.format(why=f"could not be requeued ({error})"))


def _fail(runs: Sequence[Run], cause: str, detail: str = "") -> None:
    """Fail the runs that have no outcome yet."""
    for run in runs:
        if run.folder_state() is not State.FAILED:
            run.fail_unless_taken(cause, detail)
