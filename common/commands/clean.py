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
from common.experiment.compose import OUTSIDE_RECIPE, compose_experiments, declared_studies
from common.experiment.grid import Axis, axis
from common.experiment.options import Options
from common.experiment.stale import Named, Unused, unused
from common.store.runs import Run


def main(request: Request) -> None:
    command, found = request.command, _found(request)
    sizes = {each: each.size for each in found}
    doomed = [each for each in found if command.only_copies or not each.only_copy]
    total, confirmed = decimal(sum(sizes[each] for each in doomed)), command.confirmed
    if not command.as_json:
        for each, size in sizes.items():
            print(f"{decimal(size):>10}  {each.path}  ({each.why})")
        if doomed and not confirmed and sys.stdin.isatty():
            question = f"Delete {len(doomed)} of these, {total}? [y/N] "
            confirmed = input(question).lower() in ("y", "yes")
    deleted = []
    if confirmed:
        still = set(_found(request))  # a run may have started while the question stood
        for each in (deleted := [each for each in doomed if each in still]):
            each.delete()
    if command.as_json:
        rows = [
            {"path": str(e.path), "why": e.why, "bytes": sizes[e]}
            | {"only_copy": e.only_copy, "deleted": e in deleted}
            for e in found
        ]
        print(json.dumps(rows, indent=1))
        return
    flag = " --only-copies" * command.only_copies
    if not found:
        print("Nothing is stale or left over.")
    elif confirmed:
        print(f"Deleted {len(deleted)}, {decimal(sum(sizes[each] for each in deleted))}.")
    elif doomed:
        print(f"Nothing was deleted. To free {total}: {command.retyped('clean')}{flag} --yes")
    if spared := len(found) - len(doomed):
        print(f"Only copies are kept ({spared}). `run` replaces them; --only-copies deletes them.")


def _found(request: Request) -> list[Unused]:
    only_copies = request.command.only_copies
    if request.config.hydra.runtime.choices.experiment:
        found = []
        for experiment in compose_experiments(request.compose, request.arguments):
            names = {cell.name for cell in experiment.cells}
            named: Named = lambda run, _, names=names: run.name in names  # type: ignore[misc]  # noqa: E731
            found += unused(experiment.root, experiment.study, named, only_copies)
        return [*dict.fromkeys(found)]
    typed = {text: axis(text) for text in request.arguments}
    options = [text for text, own in typed.items() if _head(own) in Options.model_fields]
    narrowing = [own for text, own in typed.items() if text not in options]
    if odd := [own.key for own in narrowing if _head(own) in OUTSIDE_RECIPE]:
        raise UsageError(f"'{odd[0]}' picks no runs by itself. Name the experiment too.")
    return [
        each
        for study, own in declared_studies(request.compose, options)
        for each in unused(Path(own.root), study, _matching(narrowing), only_copies)
    ]


def _head(own: Axis) -> str:
    return own.key.partition(".")[0]


def _matching(narrowing: Sequence[Axis]) -> Named | None:
    """The runs whose recipes hold one of the given values at each of these keys."""
    if not narrowing:
        return None
    parser = OverridesParser.create()
    wanted = {
        own.key: [
            getattr(v := o.value(), "text", v) for o in parser.parse_overrides(own.overrides())
        ]
        for own in narrowing
    }

    def named(run: Run, recipe: Mapping[str, Any]) -> bool:
        return all(_at(recipe, key) in values for key, values in wanted.items())

    return named


def _at(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part, ...) if isinstance(values, Mapping) else ...
    return values
