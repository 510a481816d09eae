"""`python -m benchmarks [group ...]`: time each item beside its baseline; write `bench.json`."""

import argparse
import importlib
import json
from pathlib import Path

from joblib import cpu_count

from benchmarks.steps import CPU
from benchmarks.timing import Result
from common.launch.cards import hardware
from common.store.provenance import withheld_commit

GROUPS = (
    "lone_cell",
    "opm_step",
    "opm_lone_cell",
    "opm_quick",
    "placebo_grid",
    "placebo_grid_joblib",
    "placebo_grid_jax",
    "owner_field_grid",
    "owner_field_grid_joblib",
    "experts_answer",
    "experts_train",
    "start_up",
    "notebook",
)
FIELDS = ("name", "ours_s", "baseline_s", "ratio", "spread", "ours", "baseline")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"of {', '.join(GROUPS)}")
    parser.add_argument(
        "--out", type=Path, default=Path("outputs/bench.json"), help="its other rows are kept"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()!r}; choose from {', '.join(GROUPS)}")

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    earlier = json.loads(arguments.out.read_text()) if arguments.out.exists() else []
    rows = {row["name"]: row for row in earlier}
    origin = {"hardware": hardware(CPU), "cores": cpu_count(), "commit": withheld_commit()}
    print(
        f"{'name':<24}{'ours (s)':>10}{'baseline (s)':>14}{'ratio':>8}{'by round':>14}{'GFLOP':>12}"
    )
    for group in arguments.groups or GROUPS:
        for result in importlib.import_module(f"benchmarks.{group}").measure():
            print(_format_row(result), flush=True)
            rows[result.name] = {field: getattr(result, field) for field in FIELDS} | origin
            arguments.out.write_text(json.dumps([*rows.values()], indent=1) + "\n")
    print(f"Written to {arguments.out}")


def _format_row(result: Result) -> str:
    line = f"{result.name:<24}{result.ours_s:>10.4f}{result.baseline_s:>14.4f}{result.ratio:>8.2f}"
    line += "{:.2f}–{:.2f}".format(*result.spread).rjust(14)
    if result.work:
        flops, peak = result.work
        share = flops / result.ours_s / peak
        line += f"{flops / 1e9:>12,.1f}  {share:.0%} of {peak / 1e9:.0f} GFLOP/s"
    return line


if __name__ == "__main__":
    main()
