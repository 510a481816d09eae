"""The way in from Python. docs/notebook.md describes what it returns."""

from common.notebook.grid import ExperimentGrid


def experiment(*arguments: str) -> ExperimentGrid:
    """Takes a command line without its verb: `experiment("experiment=opm/quick", "seed=1,2")`."""
    return ExperimentGrid(arguments)
