"""Whether a finished grid may open its sealed labels, and which openings came before."""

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
    """The sealed labels of some data. Nothing here gives their values to anyone."""

    def __init__(self, seeds: Collection[int], data: Iterable[Dataset], by_value: bool) -> None:
        self.seeds, self.by_value = set(seeds), by_value
        self.splits = {
            own.manifest["splits"][name]["fingerprint"]: (own, name)
            for own in data
            for name in own.sealed_splits
        }
        # A generator may name what else an opening spends, which other data could hold too.
        spends = (own.manifest["evidence"].get("spends", ()) for own, _ in self.splits.values())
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
    def __init__(self, experiment: Experiment, runs: Sequence[FinishedRun]) -> None:
        self.experiment = experiment
        self.ledger = Ledger.of(experiment.root, experiment.study.name)
        self.code = digest(sorted({each.run.code for each in runs}))[:12]
        data = {each.data for each in runs}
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
        """The plan's, as the ledger first knew it."""
        known = (each["plan"] for each in self.openings if self.experiment.is_plan_of(each))
        return next(known, self.experiment.identity)

    def earlier(self) -> list[Opening]:
        """Those that opened any of these labels, oldest first, up to this plan's first."""
        found = []
        for opening in self.openings:
            if self.labels.were_opened_by(opening, self.ledger):
                found.append(opening)
                if self.experiment.is_plan_of(opening):
                    break
        if found and self.experiment.is_plan_of(found[-1]) and found[-1]["format"] == 1:
            # It keeps the standing that it had, when only equal tables counted as equal labels.
            return [each for each in found if not self.labels.keys.isdisjoint(each["labels"])]
        return found

    def open(self) -> None:
        experiment = self.experiment
        if not self.present:  # an archive of a report that left them shut
            if experiment.options.unseal:
                raise UsageError(
                    "This archive holds no test labels, since they were shut when it was made, so "
                    "unseal=true cannot open them. Export it again from its store with unseal=true."
                )
            self.shut_for = self._unreported_owner() or "a plan"
        elif not (experiment.confirms or experiment.options.unseal or experiment.options.archive):
            self.shut_for = self._unreported_owner()
        if self.shut_for:
            raise LabelsShut
        with self.ledger.locked():
            self.openings = self.ledger.openings()
            self.opening = self.ledger.add(self._description(), self.labels.tables)

    def _description(self) -> Opening:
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
        """The hash of the code that turns labels into verdicts, with all that it has loaded."""
        study = self.experiment.study
        code = code_of((study.analyse.target, study.plan.target, study.recipe.target))
        loads = loaded_by(study.analyse.target, code).values()
        return digest([code.hash, sorted(seen.hash for seen in loads)])[:12]

    def remember(self, findings: Findings) -> None:
        """Of the reports under one plan, only the first keeps its metrics."""
        if self.opening is not None:
            self.opening["analysis"] = self.analysis()
            self.opening["verdicts"] = {k: v.outcome.value for k, v in findings.verdicts.items()}
            if not any(self.experiment.is_plan_of(o) and "metrics" in o for o in self.openings):
                self.opening["metrics"] = {k: float(v) for k, v in findings.metrics.items()}
            self.ledger.update(self.opening)

    def _unreported_owner(self) -> str | None:
        """A plan that could still be confirmed, and has some of these labels."""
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
        opened = functools.partial(labels.were_opened_by, ledger=self.ledger)
        return any(plan.is_plan_of(opening) or opened(opening) for opening in self.openings)

    def _labels_of(self, plan: Experiment) -> Labels:
        """Its data is generated for this, if that has not been done."""
        cells = {cell.data_folder: cell for cell in plan.asked_cells}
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
