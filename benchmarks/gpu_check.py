"""`make gpu-check`: run the checks and timings that need a card, and write one JSON file.

Each step is a process of its own, with a time limit. A step that fails or runs out of time stops no
other, and the file is written again after each.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from benchmarks.timing import COMMAND
from common.errors import exit_status
from common.launch.devices import visible_gpus, why_no_gpus
from common.store.provenance import versions, withheld_commit

CHECKOUT = Path(__file__).parents[1]
WHOLE_RUNS = "tests/test_on_a_card.py"
STAND_IN = "GPU_CHECK_ON_CPU"  # the variable that makes the whole runs take the CPU for a card
MARGIN = 0.95  # of the time, which the steps share; the rest is for starting and stopping them
TAIL_CHARACTERS = 6000  # of a failed step's output


class Step(NamedTuple):
    name: str
    share: float  # of the time, relative to the other steps'
    command: Sequence[str]  # `{folder}` is a folder for its own files


def _tests(name: str, share: float, *selection: str) -> Step:
    options = ("--tb=short", "-v", "--junitxml={folder}/tests.xml", "-o", "junit_family=legacy")
    return Step(name, share, [sys.executable, "-m", "pytest", "-m", "gpu", *options, *selection])


def all_steps(on_cpu: bool) -> list[Step]:
    """The steps that compile come last, so that they get the time that the others leave."""
    studies = {"opm": 40, "transfer_placebo": 40, "owner_field": 40, "peer_experts": 90}
    timing = [sys.executable, "-m", "benchmarks.gpu_steps", *["--tiny"] * on_cpu]
    return [
        Step("doctor", 30, [str(COMMAND), "doctor", "--json"]),
        *(
            _tests(f"grid_{study}", share, f"{WHOLE_RUNS}::test_a_tiny_grid_runs[{study}]")
            for study, share in studies.items()
        ),
        _tests("exact_resume", 60, WHOLE_RUNS, "-k", "resumes"),
        Step("bench_packs", 50, [*timing, "packs"]),
        _tests("cuda_tests", 110, f"--ignore={WHOLE_RUNS}"),
        Step("bench_opm", 110, [*timing, "opm"]),
    ]


def run_steps(steps: Sequence[Step], seconds: float, out: Path, report: dict[str, Any]) -> bool:
    """Run the steps within `seconds` in all. Return whether none failed or ran out of time."""
    per_share = MARGIN * seconds / sum(step.share for step in steps)
    started = deadline = time.monotonic()
    results: dict[str, dict[str, Any]] = {step.name: {"status": "not run"} for step in steps}
    out.parent.mkdir(parents=True, exist_ok=True)
    for step in steps:
        deadline += per_share * step.share
        result = results[step.name] = _run_step(step, deadline - time.monotonic())
        print(f"{step.name:<24}{result['status']:<12}{result['seconds']:>6.0f} s", flush=True)
        ok = all(entry["status"] in ("passed", "skipped") for entry in results.values())
        whole = {"ok": ok, **report, "seconds": round(time.monotonic() - started), "steps": results}
        out.write_text(json.dumps(whole, indent=1) + "\n")
    return ok


def _run_step(step: Step, limit: float) -> dict[str, Any]:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        status = _run_process(
            [word.replace("{folder}", name) for word in step.command], folder, limit
        )
        out, err = ((folder / stream).read_text(errors="replace") for stream in ("out", "err"))
        tests = _test_results(folder / "tests.xml")
    if status == "passed" and tests and all(test["status"] == "skipped" for test in tests):
        status = "skipped"
    seconds = round(time.monotonic() - started, 1)
    result = {"status": status, "seconds": seconds, "limit_seconds": round(limit)}
    result["results"] = tests or _json_values(out)
    return (
        result
        if status in ("passed", "skipped")
        else result | {"output": (out + err)[-TAIL_CHARACTERS:]}
    )


def _run_process(command: Sequence[str], folder: Path, limit: float) -> str:
    """Run `command` with its output in `folder`, and end whatever processes it leaves."""
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=CHECKOUT,
                env=os.environ | {"PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"},
                start_new_session=True,
            )
        except OSError as error:
            print(error, file=err)
            return "failed"
    try:
        return "failed" if process.wait(limit) else "passed"
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver does not die
            process.wait(2)


def _json_values(output: str) -> list[Any]:
    """Read the output as one JSON value, or else as one on each line that has one."""
    with suppress(ValueError):
        return [json.loads(output)]
    values = []
    for line in output.splitlines():
        with suppress(ValueError):
            values.append(json.loads(line))
    return values


def _test_results(junit: Path) -> list[dict[str, Any]]:
    statuses = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    results = []
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
        result: dict[str, Any] = {"test": case.get("name"), "status": "passed"}
        result |= {p.attrib["name"]: json.loads(p.attrib["value"]) for p in case.iter("property")}
        for outcome in (child for child in case if child.tag in statuses):
            result |= {"status": statuses[outcome.tag], "message": outcome.get("message")}
        results.append(result)
    return results


def main(arguments: Sequence[str] | None = None) -> int:
    names = [step.name for step in all_steps(on_cpu=False)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="step", help=f"of {', '.join(names)}")
    parser.add_argument("--minutes", type=float, default=10, help="in all (default: 10)")
    parser.add_argument("--out", type=Path, default=Path("outputs/gpu-check.json"))
    parser.add_argument(
        "--on-cpu", action="store_true", help="rehearse at a tiny scale, with no card"
    )
    options = parser.parse_args(arguments)
    if unknown := set(options.steps) - set(names):
        parser.error(f"unknown step {unknown.pop()!r}; choose from {', '.join(names)}")
    if not options.minutes > 0:
        parser.error("--minutes must be more than 0")
    if options.on_cpu:
        os.environ.update({STAND_IN: "1", "CUDA_VISIBLE_DEVICES": ""})
    elif visible_gpus():
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
        os.environ["CUDA_VISIBLE_DEVICES"] = first
    else:
        reason = why_no_gpus() or "Run it on a machine that has one."
        print(f"No GPU is visible, so nothing was checked. {reason}", file=sys.stderr)
        return 1
    steps = [step for step in all_steps(options.on_cpu) if step.name in (options.steps or names)]
    report = {"on_cpu": options.on_cpu, "commit": withheld_commit(), "versions": versions()}
    outcome: list[bool] = []
    # `exit_status` turns SIGTERM and Ctrl-C into exceptions, so the running step is ended too.
    stopped = exit_status(
        lambda: outcome.append(run_steps(steps, 60 * options.minutes, options.out, report))
    )
    if not stopped:
        print(f"Written to {options.out}")
    return stopped or int(not outcome[0])


if __name__ == "__main__":
    sys.exit(main())
