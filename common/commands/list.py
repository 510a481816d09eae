"""`withheld list`: the experiments, one line each."""

import json

from common.commands.request import Request


def main(request: Request) -> None:
    found = request.compose.experiments()
    if request.command.as_json:
        print(json.dumps([{"experiment": n, "description": d} for n, d in found.items()], indent=1))
        return
    width = max(map(len, found))
    for name, description in found.items():
        print(f"{name:<{width}}  {description}")
