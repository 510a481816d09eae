"""`withheld paper`: train what a list of experiments still lacks, and combine their reports."""

import json

from omegaconf import OmegaConf

from common.commands.request import Request
from common.commands.run import train_missing
from common.errors import UsageError
from common.experiment.compose import compose_experiments
from common.reporting.assemble import assemble
from common.reporting.folder import write_report
from common.reporting.paper import Paper, write_paper
from common.settings import checked
from common.tracking.deadline import wait_at_end_of_command
from common.tracking.summary import publish


def main(request: Request) -> None:
    choice = request.config.hydra.runtime.choices.paper or "laptop"
    if request.config.hydra.runtime.choices.experiment:
        raise UsageError(
            "`withheld paper` takes its experiments from paper=<name>, not experiment=."
        )
    others = [argument for argument in request.arguments if not argument.startswith("paper=")]
    values = OmegaConf.to_container(request.compose((f"paper={choice}",)).paper, resolve=True)
    paper = checked(Paper, values, "paper")  # type: ignore[arg-type]
    experiments = []
    for name, overrides in paper.experiments.items():
        composed = compose_experiments(request.compose, [f"experiment={name}", *overrides, *others])
        if len(composed) > 1:
            raise UsageError("A paper holds one report of each experiment, so it sweeps only axes.")
        experiments += composed
    for experiment in experiments:
        if any(cell.result() is None for cell in experiment.cells):
            experiment.study.check_installed()
    # One at a time, since each has launch settings of its own.
    if not all([train_missing(request, [experiment]) for experiment in experiments]):  # noqa: C419
        return
    reports = [assemble(experiment) for experiment in experiments]
    for experiment, report in zip(experiments, reports, strict=True):
        write_report(report)
        publish(experiment, report)
    files = write_paper(paper, reports, experiments[0].root / "papers" / choice)
    if request.command.as_json:
        print(json.dumps({path.suffix[1:]: str(path) for path in files}, indent=1))
    else:
        print("Paper: {}\nLaTeX: {}".format(*files))
    wait_at_end_of_command(while_runs_arrive=False)
