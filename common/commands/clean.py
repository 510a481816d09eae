"""`withheld clean`: list stale runs and leftovers, and delete them once that is confirmed."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from rich.filesize import decimal

from common.commands.request import Request
from common.errors import UsageError
from common.experiment.compose import compose_experiments, declared_studies
from common.experiment.grid import Axis, axis
from common.experiment.options import Options
from common.experiment.points import OUTSIDE_RECIPE
from common.experiment.stale import RunFilter, Unused, find_unused
from common.store.runs import Run


def main(request: Request) -> None:
    command, entries = request.command, _find_entries(request)
    sizes = {entry: entry.size for entry in entries}
    to_delete = [entry for entry in entries if command.only_copies or not entry.only_copy]
    total, confirmed = decimal(sum(sizes[entry] for entry in to_delete)), command.confirmed
    if not command.as_json:
        for entry, size in sizes.items():
            print(f"{decimal(size):>10}  {entry.path}  ({entry.why})")
        if to_delete and not confirmed and sys.stdin.isatty():
            question = f"Delete {len(to_delete)} of these, {total}? [y/N] "
            confirmed = input(question).lower() in ("y", "yes")
    deleted = []
    if confirmed:
        still_unused = set(
            _find_entries(request)
        )  # a run may have started while the question stood
        deleted = [entry for entry in to_delete if entry in still_unused]
        for entry in deleted:
            entry.delete()
    if command.as_json:
        rows = [
            {"path": str(item.path), "why": item.why, "bytes": sizes[item]}
            | {"only_copy": item.only_copy, "deleted": item in deleted}
            for item in entries
        ]
        print(json.dumps(rows, indent=1))
        return
    flag = " --only-copies" * command.only_copies
    if not entries:
        print("Nothing is stale or left over.")
    elif confirmed:
        print(f"Deleted {len(deleted)}, {decimal(sum(sizes[entry] for entry in deleted))}.")
    elif to_delete:
        print(f"Nothing was deleted. To free {total}: {command.with_verb('clean')}{flag} --yes")
    if spared := len(entries) - len(to_delete):
        print(f"Only copies are kept ({spared}). `run` replaces them; --only-copies deletes them.")


def _find_entries(request: Request) -> list[Unused]:
    only_copies = request.command.only_copies
    if request.config.hydra.runtime.choices.experiment:
        entries = []
        for experiment in compose_experiments(request.compose, request.arguments):
            names = {cell.name for cell in experiment.cells}
            in_grid: RunFilter = lambda run, _, names=names: run.name in names  # type: ignore[misc]  # noqa: E731
            entries += find_unused(experiment.root, experiment.study, in_grid, only_copies)
        return [*dict.fromkeys(entries)]
    typed = {argument: axis(argument) for argument in request.arguments}
    options = [
        argument
        for argument, parsed in typed.items()
        if _top_level_key(parsed) in Options.model_fields
    ]
    filters = [parsed for argument, parsed in typed.items() if argument not in options]
    if misplaced := [parsed.key for parsed in filters if _top_level_key(parsed) in OUTSIDE_RECIPE]:
        raise UsageError(f"'{misplaced[0]}' picks no runs by itself. Name the experiment too.")
    return [
        entry
        for study, study_options in declared_studies(request.compose, options)
        for entry in find_unused(
            Path(study_options.root), study, _recipe_filter(filters), only_copies
        )
    ]


def _top_level_key(override: Axis) -> str:
    return override.key.partition(".")[0]


def _recipe_filter(filters: Sequence[Axis]) -> RunFilter | None:
    """Build a filter for the runs whose recipes have one of the given values at every key."""
    if not filters:
        return None
    parser = OverridesParser.create()
    wanted = {
        override.key: [
            getattr(v := o.value(), "text", v) for o in parser.parse_overrides(override.overrides())
        ]
        for override in filters
    }

    def matches(run: Run, recipe: Mapping[str, Any]) -> bool:
        return all(_value_at(recipe, key) in values for key, values in wanted.items())

    return matches


def _value_at(values: Any, key: str) -> Any:
    for name in key.split("."):
        values = values.get(name, ...) if isinstance(values, Mapping) else ...
    return values
