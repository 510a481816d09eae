"""`withheld verify`: recheck every hash. It opens no label."""

import json

from common.commands.request import Request
from common.experiment.audit import verify_runs
from common.experiment.compose import compose_experiments
from common.experiment.versions import complete_runs
from common.store.ledger import Ledger


def main(request: Request) -> None:
    results = []
    for experiment in compose_experiments(request.compose, request.arguments):
        runs = verify_runs(complete_runs(experiment.cells, mix=True))
        openings = Ledger.of(experiment.root, experiment.study.name).openings()
        holders = {finished.run for finished in runs} | {finished.data for finished in runs}
        files = sum(len(holder.manifest["files"]) + 1 for holder in holders) + len(openings)
        results.append({"experiment": experiment.name, "runs": len(runs), "files": files})
    if request.command.as_json:
        print(json.dumps(results, indent=1))
        return
    for result in results:
        print("{experiment}: {runs} runs; all {files} files match their hashes.".format(**result))
