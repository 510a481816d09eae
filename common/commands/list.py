"""`withheld list`: each experiment, and what its recorded result cost."""

import json
import sys
from typing import Any

from common.commands.request import Request
from common.experiment.recorded import Record, is_current, recorded

SHOWN = ("confirmatory", "commit", "finished", "hardware", "worker_seconds")


def main(request: Request) -> None:
    compose = request.compose
    rows: list[dict[str, Any]] = []
    for name, description in compose.experiments().items():
        if record := recorded(compose, name):
            record = {key: record[key] for key in SHOWN} | {"current": is_current(compose, record)}
        rows.append({"experiment": name, "description": description, "recorded": record})
    for file in compose.misnamed_experiments():
        print(f"warning: {file} is left out until its name ends in .yaml.", file=sys.stderr)
    if request.command.as_json:
        print(json.dumps(rows, indent=1))
        return
    width = max(len(row["experiment"]) for row in rows)
    for row in rows:
        line = f"{row['experiment']:<{width}}  {row['description']}"
        print(f"{line} [{_in_brief(row['recorded'])}]" if row["recorded"] else line)


def _in_brief(record: Record) -> str:
    seconds = record["worker_seconds"]
    cost = f"{seconds / 60:,.0f} worker-minutes" if seconds > 90 else f"{seconds} worker-seconds"
    code = "today's code" if record["current"] else "other code or settings"
    standing = "" if record["confirmatory"] else " as exploratory"
    return f"Recorded{standing} by {code}: {cost} on {record['hardware']}"
