"""Choosing, for a grid, one complete set of runs made by one version of the code."""

from collections.abc import Iterable, Iterator, Sequence

from common.errors import WithheldError
from common.experiment.audit import join_truncated
from common.experiment.cell import Cell
from common.grouping import group_by
from common.store.runs import WEIGHTS, Run

Chosen = list[tuple[Cell, Run]]
Fact = tuple[object, object]  # something about the code, and the value that it had for a run


def complete_runs(cells: Sequence[Cell], mix: bool) -> Chosen:
    """Choose one run for each cell.

    The current code's runs come first, then the newest complete set of one older version. Failing
    both, `mix` allows each cell's newest run, whatever its version.
    """
    if all(cell.run.done for cell in cells):
        current = [(cell, cell.run) for cell in cells]
        if not (mix and is_mixed(current)):
            return current
    # Sorting is stable: the current code first, then the newest.
    candidates = {cell: sorted(cell.versions(), key=cell.run.__ne__) for cell in cells}
    if absent := [cell for cell, runs in candidates.items() if not runs]:
        lines = [f"  {cell.label} is {cell.state()}: {cell.run.folder}" for cell in absent]
        raise WithheldError(
            f"{len(absent)} of {len(cells)} runs are missing. `withheld run` trains them.\n"
            + join_truncated(lines)
        )
    for first in candidates[cells[0]]:
        if chosen := _choose_consistent(candidates, _version_facts(cells[0], first)):
            return chosen
    if not mix:
        old = [f"  {cell.label} is stale" for cell in cells if not cell.run.done]
        raise WithheldError(
            "No one version of the code made all these runs. `withheld run` trains the stale ones "
            "again; accept_stale=true mixes the versions.\n" + join_truncated(old)
        )
    return [(cell, runs[0]) for cell, runs in candidates.items()]


def is_mixed(runs: Chosen) -> bool:
    """Whether more than one version of the code made these runs."""
    return not _merge_facts({}, (fact for cell, run in runs for fact in _version_facts(cell, run)))


def _version_facts(cell: Cell, run: Run) -> Iterator[Fact]:
    """Yield the facts on which all runs of one version of the code agree."""
    manifest, predictions = run.manifest, run.code.partition("_")[2]
    yield "shared code", run.code.partition("-")[0]
    yield "predictions", predictions
    yield ("own code", cell.run.code, cell.recipe.condition), run.code
    yield ("weights", cell.name), manifest["files"][WEIGHTS]
    if cell.parent and manifest["parent"]:
        yield ("weights", cell.parent.name), manifest["parent"]["weights"]
    if predictions:  # format 1 records nothing more
        data = manifest["data"]["folder"].rpartition("-")[2]
        yield ("data", cell.data_version.revision), data
        for load in cell.identities.revisions.record(run.weights_code).get("loaded", ()):
            yield (load["kind"], load["path"]), load["hash"]


def _merge_facts(known: dict[object, object], facts: Iterable[Fact]) -> bool:
    """Add `facts` to `known` and return True, unless one of them contradicts another."""
    new: dict[object, object] = {}
    if any(new.setdefault(key, known.get(key, value)) != value for key, value in facts):
        return False
    known |= new
    return True


def _choose_consistent(candidates: dict[Cell, list[Run]], facts: Iterable[Fact]) -> Chosen | None:
    """Choose a run for each cell that agrees with `facts` and with the other choices.

    Cells that share their code now also shared it earlier, so their runs are chosen together.
    """
    known, chosen = dict(facts), dict[Cell, Run]()
    for cells in group_by(candidates, lambda cell: (cell.run.code, cell.recipe.condition)):
        by_code = [{run.code: run for run in candidates[cell]} for cell in cells]
        for code in by_code[0]:
            if all(code in cell_runs for cell_runs in by_code):
                runs = {
                    cell: cell_runs[code] for cell, cell_runs in zip(cells, by_code, strict=True)
                }
                if _merge_facts(
                    known, (fact for pair in runs.items() for fact in _version_facts(*pair))
                ):
                    chosen |= runs
                    break
        else:
            return None
    return [(cell, chosen[cell]) for cell in candidates]
