"""The report of a grid whose test labels stay shut: validation scores and nothing else."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from common.experiment.study import Study
from common.reporting.document import Document, Table
from common.reporting.findings import Findings, Outcome, Verdict
from common.store.finished import FinishedRun


def validation_only(runs: Sequence[FinishedRun], study: Study) -> tuple[Findings, Document]:
    scores, main = defaultdict(list), study.curves[0]
    for run in runs:
        history = run.history().set_index("step")
        if main in history:
            setting = "/".join(str(value) for key, value in run.axes.items() if key != "seed")
            scores[setting].append(float(history[main][run.run.manifest["selected_step"]]))
    means = {setting: statistics.fmean(values) for setting, values in scores.items()}
    table = Table(
        "validation",
        "Validation scores",
        ["Setting", "Seeds", "Mean", "Lowest", "Highest"],
        [
            [
                setting,
                str(len(values)),
                *(f"{v:.4f}" for v in (means[setting], min(values), max(values))),
            ]
            for setting, values in scores.items()
        ],
        f"The {main} of each run's stored weights. Unit: the seed. The range is not an interval.",
    )
    shut = Verdict(
        "A claim about the test data", Outcome.NOT_EVALUABLE, "The test labels are shut."
    )
    findings = Findings(
        {f"validation/{setting}": mean for setting, mean in means.items()},
        dict.fromkeys(study.claims, shut),
    )
    return findings, Document("Validation only", [table])
