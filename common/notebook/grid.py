"""An experiment's grid, for the person at the notebook."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from common.errors import UsageError, WithheldError
from common.experiment.cell import Cell
from common.experiment.compose import Experiment
from common.experiment.grid import axis, quoted
from common.experiment.scores import run_with_history, scores_of
from common.experiment.study import Study
from common.notebook.session import compose, split_config_dirs
from common.settings import AnalysisPlan
from common.store.history import read_history
from common.store.runs import Run, State
from common.turns import exclusively

if TYPE_CHECKING:
    from common.reporting.document import Report
    from common.reporting.findings import Findings


@dataclass(frozen=True, eq=False, repr=False)
class GridCell(Cell):
    grid: ExperimentGrid = field(kw_only=True)

    def __repr__(self) -> str:
        return f"<cell {self.label}: {self.shown_state()}>"

    def history(self) -> pd.DataFrame:
        """A row for each validation so far."""
        return pd.DataFrame(read_history(run_with_history(self._current())))

    def predictions(self, step: int | None = None) -> pd.DataFrame:
        """The predictions of the stored weights, or of the snapshot at `step`, without labels."""
        from common.experiment.audit import verify_runs

        cell = self._current()
        return verify_runs([(cell, _require_finished(cell, cell.result()))])[0].predictions(step)

    def model(self, step: int | None = None, device: str = "cpu") -> Any:
        """The study's module in eval mode, with its stored weights or its snapshot at `step`."""
        from common.launch.restore import stored_model  # it imports torch

        with exclusively():
            cell = self._current()
            run = _require_finished(cell, cell.result() or cell.run_with_weights())
            return stored_model(cell, run, step, device)

    def _current(self) -> Cell:
        """The same recipe under today's code, which may have been edited since this was made."""
        experiments = self.grid.experiments()
        today = next(e for e in experiments if e.study.name == self.study.name).cells[0]
        record = {"axes": self.axes, **self.description()}
        with exclusively():
            return Cell.from_record(today.identities, record, accept_stale=self.accept_stale)


def _require_finished(cell: Cell, run: Run | None) -> Run:
    if run is None:
        stale = cell.state() is State.STALE
        raise WithheldError(
            f"{cell.label} is {cell.state()}. `withheld run` trains it"
            + ('; experiment(..., "accept_stale=true") uses its old run.' if stale else ".")
        )
    return run


class ExperimentGrid:
    """Each call reads the configs, the code and the store as they are then, as a command would."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._config_dirs, self._overrides = split_config_dirs(arguments)
        roots = {experiment.root for experiment in self.experiments()}
        if len(roots) == 1:  # so that it outlasts a change of the working directory
            others = [override for override in self._overrides if axis(override).key != "root"]
            self._overrides = [*others, f"root={quoted(str(roots.pop()))}"]

    def __repr__(self) -> str:
        states = pd.Series([cell.shown_state().value for cell in self.cells]).value_counts()
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        return f"<{' '.join(self._overrides)}: {counts}>"

    def experiments(self) -> list[Experiment]:
        """One, or one for each value where a key outside the grid is swept."""
        with exclusively():
            return compose(self._config_dirs, self._overrides)

    @property
    def cells(self) -> list[GridCell]:
        """Parents come before their children. A swept key is one more of a cell's `axes`."""
        return [self._view(cell, axes) for cell, axes in self._cells()]

    @property
    def study(self) -> Study:
        return self.experiments()[0].study

    @property
    def plan(self) -> AnalysisPlan:
        return self._only_experiment().plan

    def cell(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> GridCell:
        """The one cell with these values. `lr=0.01` will do for `{"trainer.lr": 0.01}`."""
        cells = self._cells()
        keys = _axis_names(cells)
        wanted = {_key(name, keys): value for name, value in {**(values or {}), **named}.items()}
        matches = [
            pair for pair in cells if all(_same(pair[1].get(k), v) for k, v in wanted.items())
        ]
        matches = [pair for pair in matches if pair[1].keys() == wanted.keys()] or matches
        if len(matches) == 1:
            return self._view(*matches[0])
        among = matches or cells
        choices = {key: [*dict.fromkeys(str(a[key]) for _, a in among if key in a)] for key in keys}
        hint = "; ".join(
            f"{key}={','.join(options[:8])}{',...' * (len(options) > 8)}"
            for key, options in choices.items()
            if len(options) > bool(matches)
        )
        raise UsageError(f"{len(matches) or 'No'} cells have {wanted}. Choose from {hint}.")

    def runs(self) -> pd.DataFrame:
        """A row for each cell: its axes, its state, and its scores at `step`.

        That is the step of the stored weights, or for an unfinished run its latest validation.
        """
        cells, rows = self._cells(), []
        for cell, axes in cells:
            run, state = run_with_history(cell), cell.shown_state()
            facts = {"state": state.value, "seconds": run.manifest["seconds"] if run.done else None}
            scores = {"step": None} | scores_of(run)
            rows.append(
                {**axes, **facts, **_rename_clashes(scores, axes, facts), "dir": str(run.folder)}
            )
        table = pd.DataFrame(rows).astype({"step": "Int64", "seconds": float})
        first = [*_axis_names(cells), "state", "step"]
        return table[[*first, *table.columns.drop([*first, "dir"]), "dir"]]

    def histories(self) -> pd.DataFrame:
        """A row for each cell and validation, running cells included. Each score is a column."""
        cells = self._cells()
        rows = [
            {**axes, **_rename_clashes(row, axes)}
            for cell, axes in cells
            for row in read_history(run_with_history(cell))
        ]
        keys = [*_axis_names(cells), "step"]
        table = pd.DataFrame(rows, columns=None if rows else keys).astype({"step": int})
        return table.reindex(columns=[*keys, *(name for name in table if name not in keys)])

    def findings(self) -> Findings:
        """The metrics and verdicts, exactly as `withheld report` finds them and under its seal."""
        return self._assemble().findings

    def report(self) -> Report:
        """As `findings`, with the report's standing and tables. Its files are written too."""
        from common.reporting.folder import write_report

        report = self._assemble()
        write_report(report)
        return report

    def _assemble(self) -> Report:
        from common.reporting.assemble import assemble

        with exclusively():
            return assemble(self._only_experiment())

    def _only_experiment(self) -> Experiment:
        first, *others = self.experiments()
        if others:
            raise UsageError(
                "Each value of a sweep has a plan and findings of its own. Give one value to "
                f"{', '.join(first.swept) or 'experiment'}, or compare the values with `runs()`."
            )
        return first

    def _cells(self) -> list[tuple[Cell, dict[str, Any]]]:
        experiments, cells = self.experiments(), []
        several = len({experiment.name for experiment in experiments}) > 1
        for experiment in experiments:
            point = {"experiment": experiment.name} if several else {}
            cells += [
                (cell, {**point, **cell.axes, **experiment.swept}) for cell in experiment.cells
            ]
        return cells

    def _view(self, cell: Cell, axes: Mapping[str, Any]) -> GridCell:
        return GridCell(cell.identities, axes, cell.recipe, cell.accept_stale, grid=self)


def _same(value: Any, wanted: Any) -> bool:
    """A swept list or dict is held as it was typed, so the two are also compared as text."""
    return value == wanted or len({re.sub(r"[\s'\"]", "", str(v)) for v in (value, wanted)}) == 1


def _key(name: str, keys: Sequence[str]) -> str:
    matches = [name] if name in keys else [key for key in keys if key.endswith(f".{name}")]
    if len(matches) != 1:
        raise UsageError(f"'{name}' does not name one axis. The axes are {', '.join(keys)}.")
    return matches[0]


def _rename_clashes(scores: Mapping[str, Any], *taken: Mapping[str, Any]) -> dict[str, Any]:
    """A logged value that is named like an axis, such as `lr`, becomes `logged/lr`."""
    return {f"logged/{k}" if any(k in t for t in taken) else k: v for k, v in scores.items()}


def _axis_names(cells: Sequence[tuple[Cell, Mapping[str, Any]]]) -> list[str]:
    return [*dict.fromkeys(key for _, axes in cells for key in axes)]
