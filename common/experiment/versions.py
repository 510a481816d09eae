"""Choosing, for a grid, one complete set of runs made by one version of the code."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from common.errors import WithheldError
from common.experiment.audit import listed
from common.experiment.cell import Cell
from common.store.runs import WEIGHTS, Run

Chosen = list[tuple[Cell, Run]]
Fact = tuple[object, object]  # something about the code, and the value that it had for a run


def complete_runs(cells: Sequence[Cell], mix: bool) -> Chosen:
    """The present code's runs; else the newest complete older set; else, if `mix`, the newest."""
    if all(cell.run.done for cell in cells):
        present = [(cell, cell.run) for cell in cells]
        if not (mix and is_mixed(present)):
            return present
    # Sorting is stable: the present code first, then the newest.
    found = {cell: sorted(cell.versions(), key=cell.run.__ne__) for cell in cells}
    if absent := [cell for cell, runs in found.items() if not runs]:
        lines = [f"  {cell.label} is {cell.state()}: {cell.run.folder}" for cell in absent]
        raise WithheldError(
            f"{len(absent)} of {len(cells)} runs are missing. `withheld run` trains them.\n"
            + listed(lines)
        )
    for first in found[cells[0]]:
        if chosen := _agreeing(found, _facts(cells[0], first)):
            return chosen
    if not mix:
        old = [f"  {cell.label} is stale" for cell in cells if not cell.run.done]
        raise WithheldError(
            "No one version of the code made all these runs. `withheld run` trains the stale ones "
            "again; accept_stale=true mixes the versions.\n" + listed(old)
        )
    return [(cell, runs[0]) for cell, runs in found.items()]


def is_mixed(runs: Chosen) -> bool:
    return not _agree({}, (fact for cell, run in runs for fact in _facts(cell, run)))


def _facts(cell: Cell, run: Run) -> Iterator[Fact]:
    """Runs of one version agree on all of these."""
    manifest, predictions = run.manifest, run.code.partition("_")[2]
    yield "shared code", run.code.partition("-")[0]
    yield "predictions", predictions
    yield ("own code", cell.run.code, cell.recipe.condition), run.code
    yield ("weights", cell.name), manifest["files"][WEIGHTS]
    if cell.parent and manifest["parent"]:
        yield ("weights", cell.parent.name), manifest["parent"]["weights"]
    if predictions:  # format 1 has no more
        data = manifest["data"]["folder"].rpartition("-")[2]
        yield ("data", cell.data_version.revision), data
        for load in cell.identities.revisions.record(run.weights_code).get("loaded", ()):
            yield (load["kind"], load["path"]), load["hash"]


def _agree(known: dict[object, object], facts: Iterable[Fact]) -> bool:
    """Adds the facts to those that are `known`, unless one of them contradicts."""
    new: dict[object, object] = {}
    if any(new.setdefault(key, known.get(key, value)) != value for key, value in facts):
        return False
    known |= new
    return True


def _agreeing(found: dict[Cell, list[Run]], facts: Iterable[Fact]) -> Chosen | None:
    """Cells that have one code now are chosen for together, since they had one code then."""
    groups, known, chosen = defaultdict(list), dict(facts), dict[Cell, Run]()
    for cell in found:
        groups[cell.run.code, cell.recipe.condition].append(cell)
    for cells in groups.values():
        by_code = [{run.code: run for run in found[cell]} for cell in cells]
        for code in by_code[0]:
            if all(code in own for own in by_code):
                runs = {cell: own[code] for cell, own in zip(cells, by_code, strict=True)}
                if _agree(known, (fact for pair in runs.items() for fact in _facts(*pair))):
                    chosen |= runs
                    break
        else:
            return None
    return [(cell, chosen[cell]) for cell in found]
