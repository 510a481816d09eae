"""Whether a finished grid may open its sealed labels, and what its report is then worth."""

import textwrap
from collections.abc import Sequence
from typing import Any

from common.experiment.compose import Experiment
from common.store.files import digest
from common.store.finished import FinishedRun, LabelsShut
from common.store.ledger import Ledger, first_openings


class Seal:
    def __init__(self, experiment: Experiment, runs: Sequence[FinishedRun]) -> None:
        self.experiment, self.runs = experiment, runs
        self.ledger = Ledger.of(experiment.root, experiment.study.name)
        self.code = digest(sorted({each.run.code for each in runs}))[:12]
        self.shut_for: str | None = None  # the unreported plan whose labels these are
        manifests = [data.manifest for data in {each.data for each in runs}]
        # A generator may name what else an opening spends, which other data could hold too.
        self.labels = {
            label
            for own in manifests
            for split in own["splits"].values()
            if split["sealed"]
            for label in (split["fingerprint"], *own["evidence"].get("spends", ()))
        }
        self.firsts: list[dict[str, Any]] = []  # the first opening of each of these labels
        if experiment.study.one_try:  # a second try that stops short of the labels is still one
            self.firsts = first_openings(self.labels, self.ledger.openings())

    def open(self) -> None:
        experiment = self.experiment
        if not (experiment.follows_plan or experiment.options.unseal):
            self.shut_for = self._unreported_owner()
            if self.shut_for:
                raise LabelsShut
        self.firsts = self.ledger.open(self.labels, experiment.identity, experiment.name, self.code)

    def _unreported_owner(self) -> str | None:
        seeds = self.experiment.data_seeds
        for plan in self.experiment.plans_with_data(seeds):
            if not self.ledger.has_opened(plan.identity):
                return plan.name
        return None

    def objection(self) -> str | None:
        """Why the report is not confirmatory."""
        if not self.experiment.follows_plan:
            typed = textwrap.shorten(" ".join(self.experiment.overrides), 200, placeholder=" ...")
            departure = f"it departs from its plan ({typed})"
            if not self.shut_for:
                return departure
            return (
                f"{departure}. Its test labels are those of {self.shut_for}, which has not been "
                "reported yet, so they stay shut. A data.seed that no plan names gives development "
                "data, whose labels open freely; unseal=true opens these, and that plan can then "
                "no longer be confirmed"
            )
        for first in self.firsts:
            if first["plan"] != self.experiment.identity:
                text = "another plan ({experiment}, {plan}) opened its labels first, on {time:.10}"
                return text.format(**first)
            if self.experiment.study.one_try and first["code"] != self.code:
                return "it is a second try at labels that other code opened first"
        return None

    def caveat(self) -> str:
        """Code can be tuned to a test set as well as settings can, so a reader is told."""
        for first in self.firsts:
            if first["plan"] == self.experiment.identity and first["code"] != self.code:
                text = " Its labels were first opened on {time:.10}, at commit {commit}, "
                return text.format(**first) + "for runs of other code."
        return ""
