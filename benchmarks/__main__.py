"""`python -m benchmarks [group ...]`: time each item beside its baseline; write `bench.json`."""

import argparse
import dataclasses
import importlib
import json
from pathlib import Path

GROUPS = ("opm_step", "placebo_grid", "owner_field_grid", "experts_answer")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--out", type=Path, default=Path("outputs/bench.json"))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()!r}; choose from {', '.join(GROUPS)}")

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    print(f"{'name':<22}{'ours (s)':>10}{'baseline (s)':>14}{'ratio':>8}")
    for group in arguments.groups or GROUPS:
        for result in importlib.import_module(f"benchmarks.{group}").measure():
            times = f"{result.ours_s:>10.4f}{result.baseline_s:>14.4f}"
            print(f"{result.name:<22}{times}{result.ratio:>8.1f}", flush=True)
            rows.append(dataclasses.asdict(result) | {"ratio": result.ratio})
            arguments.out.write_text(json.dumps(rows, indent=1) + "\n")
    print(f"Written to {arguments.out}")


if __name__ == "__main__":
    main()
