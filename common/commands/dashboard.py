"""`withheld dashboard`: build a W&B workspace for each study, or for one experiment's study."""

import json

from common.commands.request import Request
from common.experiment.compose import declared_studies
from common.tracking.dashboard import save_workspace, workspace


def main(request: Request) -> None:
    results = {}
    for study, options in declared_studies(request.compose, request.arguments):
        if options.logger.offline:
            view = workspace(study, options.logger.entity or "", options.logger.project)
            titles = [panel.title for section in view.sections for panel in section.panels]
            results[study.name] = f"offline, so not saved; its panels are {', '.join(titles)}"
        else:
            results[study.name] = save_workspace(study, options)
    lines = "\n".join(f"{name}: {result}" for name, result in results.items())
    print(json.dumps(results, indent=1) if request.command.as_json else lines)
