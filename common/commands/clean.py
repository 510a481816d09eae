"""`withheld clean`: list stale runs and leftovers, and delete them once that is confirmed."""

import json
import sys
from pathlib import Path

from rich.filesize import decimal

from common.cli import Request
from common.experiment.compose import compose_experiments, declared_studies
from common.store.stale import Unused, unused


def main(request: Request) -> None:
    found = _found(request)
    sizes = {each: each.size for each in found}
    total, confirmed = decimal(sum(sizes.values())), request.command.confirmed
    if not request.command.as_json:
        for each, size in sizes.items():
            print(f"{decimal(size):>10}  {each.path}  ({each.why})")
        if found and not confirmed and sys.stdin.isatty():
            confirmed = input(f"Delete these {len(found)}, {total}? [y/N] ").lower() in ("y", "yes")
    if confirmed:
        still = set(_found(request))  # a run may have started while the question stood
        for each in (found := [each for each in found if each in still]):
            each.delete()
    if request.command.as_json:
        rows = [{"path": str(e.path), "why": e.why, "bytes": sizes[e]} for e in found]
        print(json.dumps([row | {"deleted": confirmed} for row in rows], indent=1))
    elif not found:
        print("Nothing is stale or left over.")
    elif confirmed:
        print(f"Deleted {len(found)}, {decimal(sum(sizes[each] for each in found))}.")
    else:
        print(f"Nothing was deleted. To free {total}: {request.command.retyped('clean')} --yes")


def _found(request: Request) -> list[Unused]:
    if not request.config.hydra.runtime.choices.experiment:
        studies = declared_studies(request.compose, request.arguments)
        return [each for study, own in studies for each in unused(Path(own.root), study, None)]
    experiments = compose_experiments(request.compose, request.arguments)
    found = (unused(e.root, e.study, {cell.name for cell in e.cells}) for e in experiments)
    return [*dict.fromkeys(each for own in found for each in own)]
