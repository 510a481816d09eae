"""A run's history, one row for each validation, whether the run is finished or still training."""

import json
import math
from collections.abc import Mapping, Sequence
from numbers import Real

from common.store.runs import HISTORY, Run

Row = dict[str, float]
_SO_FAR = "history.jsonl"  # in the work folder; each attempt writes it anew


def start_history(run: Run) -> None:
    (run.work / _SO_FAR).unlink(missing_ok=True)


def append_row(run: Run, row: Mapping[str, float]) -> None:
    with (run.work / _SO_FAR).open("a") as file:
        file.write(json.dumps(row, default=float) + "\n")


def read_history(run: Run) -> list[Row]:
    """The rows in order of step. A row leaves out what was not measured at its step."""
    if not run.done:
        try:
            # The last line may still be half written.
            *lines, _ = (run.work / _SO_FAR).read_text().split("\n")
            return [*{row["step"]: row for row in map(json.loads, lines)}.values()]
        except FileNotFoundError:
            if not run.done:  # it may have finished between the two looks
                return []
    import pyarrow.parquet  # here, since plain `status` has no use for it

    table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(run.content(HISTORY)))
    rows = table.read(use_threads=False).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def scores_at(history: Sequence[Row], step: float = math.inf) -> Row:
    """The latest value of each column up to `step`."""
    return {name: value for row in history if row["step"] <= step for name, value in row.items()}


def finite(scores: Mapping[str, float]) -> Row:
    """The scores as JSON can hold them."""
    numbers = {name: value for name, value in scores.items() if isinstance(value, Real)}
    return {
        name: value if isinstance(value, int) else float(value)
        for name, value in numbers.items()
        if math.isfinite(value)
    }
