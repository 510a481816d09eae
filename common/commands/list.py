"""`withheld list`: the experiments, one line each."""

import json
import sys

from common.commands.request import Request


def main(request: Request) -> None:
    descriptions = request.compose.experiments()
    for file in request.compose.misnamed_experiments():
        print(f"warning: {file} is left out until its name ends in .yaml.", file=sys.stderr)
    if request.command.as_json:
        print(
            json.dumps(
                [{"experiment": n, "description": d} for n, d in descriptions.items()], indent=1
            )
        )
        return
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        print(f"{name:<{width}}  {description}")
