"""Choosing, for a grid, one complete set of runs made by one version of the code."""

from collections.abc import Sequence

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.store.audit import listed
from common.store.runs import Run


def complete_runs(cells: Sequence[Cell], mix: bool) -> list[tuple[Cell, Run]]:
    """The present code's runs; else the newest complete older set; else, if `mix`, the newest."""
    if all(cell.run.done for cell in cells):
        return [(cell, cell.run) for cell in cells]
    # Sorting is stable: the present code first, then the newest.
    found = {cell: sorted(cell.run.versions(), key=cell.run.__ne__) for cell in cells}
    if absent := [cell for cell, runs in found.items() if not runs]:
        lines = [f"  {cell.label} is {cell.run.state()}: {cell.run.folder}" for cell in absent]
        raise WithheldError(
            f"{len(absent)} of {len(cells)} runs are missing. `withheld run` trains them.\n"
            + listed(lines)
        )
    for version in dict.fromkeys(map(_version, found[cells[0]])):
        if chosen := _of_version(found, version):
            return chosen
    if not mix:
        old = [f"  {cell.label} is stale" for cell in cells if not cell.run.done]
        raise WithheldError(
            "No one version of the code made all these runs. `withheld run` trains the stale ones "
            "again; accept_stale=true mixes the versions.\n" + listed(old)
        )
    return [(cell, runs[0]) for cell, runs in found.items()]


def is_mixed(runs: Sequence[tuple[Cell, Run]]) -> bool:
    """Whether the shared code, or any one condition's own, differs between the runs."""
    own = {(cell.run.code, cell.recipe.condition, run.code) for cell, run in runs}
    return len({_version(run) for _, run in runs}) > 1 or len({each[:2] for each in own}) < len(own)


def _version(run: Run) -> str:
    return run.code.partition("-")[0]


def _of_version(found: dict[Cell, list[Run]], version: str) -> list[tuple[Cell, Run]] | None:
    """Runs whose shared code is `version`, and whose own code is the same within each condition."""
    groups: dict[tuple[str, str], list[Cell]] = {}
    for cell in found:
        groups.setdefault((cell.run.code, cell.recipe.condition), []).append(cell)
    chosen: dict[Cell, Run] = {}
    for group in groups.values():
        by_code = [{run.code: run for run in found[cell]} for cell in group]
        codes = [c for c, run in by_code[0].items() if _version(run) == version]
        code = next((c for c in codes if all(c in own for own in by_code)), None)
        if code is None:
            return None
        chosen |= {cell: own[code] for cell, own in zip(group, by_code, strict=True)}
    return [(cell, chosen[cell]) for cell in found]
