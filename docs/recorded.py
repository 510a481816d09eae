"""What the docs take from `results/`. Their `cog` blocks call these, and `make docs` runs them."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parents[1] / "results"


def metrics(experiment: str) -> dict[str, Any]:
    return json.loads((RESULTS / experiment / "report.json").read_text())["metrics"]


def verdicts(experiment: str) -> None:
    report = json.loads((RESULTS / experiment / "report.json").read_text())
    outcomes = (f"`{name}` is {v.replace('_', ' ')}" for name, v in report["verdicts"].items())
    standing = "confirmatory" if report["confirmatory"] else "exploratory"
    print(f"{'; '.join(outcomes)}. The run is {standing}.")


def table(experiment: str, name: str, source: bool = True) -> None:
    """Print a table of the experiment's report, and where it is from."""
    record = json.loads((RESULTS / experiment / "record.json").read_text())
    _title, _, rest = (RESULTS / experiment / f"tables/{name}.md").read_text().partition("\n\n")
    link = f"[`{experiment}`](../results/{experiment})"
    origin = f" From {link}, at commit {record['commit']}, on {record['hardware']}."
    print(rest.strip() + origin * source)


def benchmarks(*rows: tuple[str, str, float]) -> None:
    """Print the recorded timings. Each of `rows` is a name, a description and a target ratio."""
    timed = {row["name"]: row for row in json.loads((RESULTS / "bench.json").read_text())}
    print("| Name | Work and baseline | Ours, s | Baseline, s | Ratio | By round | Target |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, work, target in rows:
        row = timed[name]
        times = f"{row['ours_s']:.3g} | {row['baseline_s']:.3g} | **{row['ratio']:.2f}**"
        spread, missed = "{:.2f}–{:.2f}".format(*row["spread"]), row["ratio"] < target
        print(f"| `{name}` | {work} | {times} | {spread} | {target}{', missed' * missed} |")
    origin = "{cores} cores of {hardware}, at commit {commit}"
    print(f"\nFrom {'; '.join(sorted({origin.format(**timed[name]) for name, *_ in rows}))}.")
