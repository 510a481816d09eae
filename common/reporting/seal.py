"""Deciding whether a finished grid may open its sealed labels, and recording that it did."""

import functools
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import pandas as pd

from common.code.loaded import loaded_by
from common.code.reach import code_of
from common.errors import UsageError, WithheldError, describe
from common.experiment.compose import Experiment
from common.experiment.generate import ensure_data
from common.experiment.plans import other_plans
from common.files import digest
from common.reporting.findings import Findings
from common.store.data import Dataset, sealed_file
from common.store.finished import FinishedRun, LabelsShut
from common.store.labels import hashed_table, same_labels
from common.store.ledger import Ledger, Opening
from common.store.provenance import commit


class Labels:
    """Identifies the sealed labels of some datasets, without revealing their values.

    With `by_value`, labels are also compared by their hashed values, not only by seed and
    fingerprint.
    """

    def __init__(self, seeds: Collection[int], data: Iterable[Dataset], by_value: bool) -> None:
        self.seeds, self.by_value = set(seeds), by_value
        self.splits = {
            dataset.manifest["splits"][name]["fingerprint"]: (dataset, name)
            for dataset in data
            for name in dataset.sealed_splits
        }
        # Under "spends", a generator may name other test material that an opening uses up.
        spends = (
            dataset.manifest["evidence"].get("spends", ()) for dataset, _ in self.splits.values()
        )
        self.keys = set(self.splits).union(*spends)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        if not self.by_value:
            return {}
        return {key: hashed_table(*split) for key, split in self.splits.items()}

    def share_values(self, tables: Iterable[pd.DataFrame]) -> bool:
        if not self.by_value:
            return False
        return any(same_labels(ours, theirs) for theirs in tables for ours in self.tables.values())

    def were_opened_by(self, opening: Opening, ledger: Ledger) -> bool:
        return (
            not self.keys.isdisjoint(opening["labels"])
            or not self.seeds.isdisjoint(ledger.seeds(opening))
            or self.share_values(ledger.tables(opening))
        )


class Seal:
    """Guards the test labels for one report, and enters their opening in the ledger."""

    def __init__(self, experiment: Experiment, runs: Sequence[FinishedRun]) -> None:
        self.experiment = experiment
        self.ledger = Ledger.of(experiment.root, experiment.study.name)
        self.code = digest(sorted({finished.run.code for finished in runs}))[:12]
        data = {finished.data for finished in runs}
        self.present = all(
            (d.folder / sealed_file(s)).exists() for d in data for s in d.sealed_splits
        )
        by_value = self.present and not experiment.study.labels_follow_seed
        self.labels = Labels(experiment.data_seeds, data, by_value)
        self.shut_for: str | None = None  # the unreported plan whose labels these are
        self.openings = self.ledger.openings()
        self.opening: Opening | None = None  # this report's, once it has opened the labels

    @property
    def identity(self) -> str:
        """The plan's identity, as the ledger first recorded it."""
        known = (
            opening["plan"] for opening in self.openings if self.experiment.is_plan_of(opening)
        )
        return next(known, self.experiment.identity)

    def earlier(self) -> list[Opening]:
        """List the openings of any of these labels, oldest first, up to this plan's first."""
        earlier = []
        for opening in self.openings:
            if self.labels.were_opened_by(opening, self.ledger):
                earlier.append(opening)
                if self.experiment.is_plan_of(opening):
                    break
        if earlier and self.experiment.is_plan_of(earlier[-1]) and earlier[-1]["format"] == 1:
            # In format 1 only equal tables were equal labels, and such a plan keeps its standing.
            return [entry for entry in earlier if not self.labels.keys.isdisjoint(entry["labels"])]
        return earlier

    def open(self) -> None:
        """Record the opening, or raise `LabelsShut` if the labels must stay sealed."""
        experiment = self.experiment
        if not self.present:  # an archive of a report that left them shut
            if experiment.options.unseal:
                raise UsageError(
                    "This archive holds no test labels, since they were shut when it was made, so "
                    "unseal=true cannot open them. Export it again from its store with unseal=true."
                )
            self.shut_for = self._find_unreported_plan() or "a plan"
        elif not (experiment.confirms or experiment.options.unseal or experiment.options.archive):
            self.shut_for = self._find_unreported_plan()
        if self.shut_for:
            raise LabelsShut
        with self.ledger.locked():
            self.openings = self.ledger.openings()
            self.opening = self.ledger.add(self._describe_opening(), self.labels.tables)

    def _describe_opening(self) -> Opening:
        experiment = self.experiment
        return {
            "experiment": experiment.name,
            "plan": self.identity,
            "whole_plan": experiment.whole_plan,
            "declared": experiment.confirms,
            "committed": experiment.confirms and experiment.is_committed(),
            "commit": commit(experiment.home),
            "code": self.code,
            "analysis": self.analysis(),
            "labels": sorted(self.labels.keys),
            "seeds": sorted(self.labels.seeds),
        }

    def analysis(self) -> str:
        """Hash the code that turns labels into verdicts, with all that it has loaded."""
        study = self.experiment.study
        code = code_of((study.analyse.target, study.plan.target, study.recipe.target))
        loads = loaded_by(study.analyse.target, code).values()
        return digest([code.hash, sorted(seen.hash for seen in loads)])[:12]

    def remember(self, findings: Findings) -> None:
        """Add the verdicts to this report's opening, and the metrics if it is the plan's first."""
        if self.opening is not None:
            self.opening["analysis"] = self.analysis()
            self.opening["verdicts"] = {k: v.outcome.value for k, v in findings.verdicts.items()}
            if not any(self.experiment.is_plan_of(o) and "metrics" in o for o in self.openings):
                self.opening["metrics"] = {k: float(v) for k, v in findings.metrics.items()}
            self.ledger.update(self.opening)

    def _find_unreported_plan(self) -> str | None:
        """Name a plan that has some of these labels and could still be confirmed, if one exists."""
        by_seed = self.experiment.study.labels_follow_seed
        for plan in other_plans(self.experiment, self.labels.seeds if by_seed else None):
            if plan.exploratory or self._is_spent(Labels(plan.data_seeds, (), False), plan):
                continue
            shared = not self.labels.seeds.isdisjoint(plan.data_seeds)
            if self.labels.by_value:
                theirs = self._labels_of(plan)
                shared |= self.labels.share_values(theirs.tables.values())
                shared = shared and not self._is_spent(theirs, plan)
            if shared:
                return plan.name
        return None

    def _is_spent(self, labels: Labels, plan: Experiment) -> bool:
        """Whether the plan was already reported, or its labels were already opened."""
        opened = functools.partial(labels.were_opened_by, ledger=self.ledger)
        return any(plan.is_plan_of(opening) or opened(opening) for opening in self.openings)

    def _labels_of(self, plan: Experiment) -> Labels:
        """Return another plan's labels, generating its data if necessary."""
        cells = {cell.data_folder: cell for cell in plan.leaf_cells}
        try:
            for cell in cells.values():
                ensure_data(cell)
        except Exception as error:
            raise WithheldError(
                f"These may be the test labels of {plan.name}, whose data cannot be generated to "
                f"compare them: {describe(error)}\n"
                "Mend that plan, or put `exploratory: true` in it."
            ) from error
        return Labels(plan.data_seeds, map(Dataset, cells), by_value=True)
