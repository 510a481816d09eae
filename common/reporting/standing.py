"""Deciding whether a report is confirmatory, and what else its reader must be told."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from common.reporting.findings import Findings
from common.reporting.seal import Seal
from common.store.ledger import Opening


class Standing:
    """Judges a report by the ledger. `kept` has the experiment's earlier confirmatory summaries."""

    def __init__(self, seal: Seal, findings: Findings, kept: Sequence[Mapping[str, Any]]) -> None:
        self.seal, self.experiment, self.findings = seal, seal.experiment, findings
        # Where a study allows one try, a try counts even if it never opens the labels.
        counts_as_try = seal.opening is not None or self.experiment.study.one_try
        self.earlier = seal.earlier() if counts_as_try and self.experiment.confirms else []
        self.openings = [_fill_in_format_1(opening, kept) for opening in seal.openings]
        self.plan_openings = [
            entry for entry in self.openings if self.experiment.is_plan_of(entry) and counts_as_try
        ]
        self.first_judged = next(
            (entry for entry in self.plan_openings if "verdicts" in entry), None
        )

    def objection(self) -> str | None:
        """Return the first reason why the report is not confirmatory, or None if it is."""
        return next(self._objections(), None)

    def _objections(self) -> Iterator[str]:
        experiment, seal = self.experiment, self.seal
        if not experiment.confirms:
            typed = experiment.brief_overrides
            reason = f"it departs from its plan ({typed})"
            if experiment.follows_plan:
                reason = "its plan declares itself exploratory"
            if seal.shut_for:
                reason += (
                    f". Its test labels are those of {seal.shut_for}, which has not been reported "
                    "yet, so they stay shut. Development data has other labels, from a data.seed "
                    "that no plan names, and those open freely; unseal=true opens these, and that "
                    "plan can then no longer be confirmed"
                )
            yield reason
        for first in self.earlier:
            if not experiment.is_plan_of(first):
                template = (
                    "another plan ({experiment}, {plan}) opened its labels first, on {time:.10}"
                )
                yield template.format(**first)
            elif experiment.study.one_try and first["code"] != seal.code:
                yield "it is a second try at labels that other code opened first"
        if self.first_judged and seal.opening:
            yield from self._changed_results(self.first_judged, seal.opening)

    def _changed_results(self, first: Opening, now: Opening) -> Iterator[str]:
        since = f"when its labels were first opened, on {first['time']:.10}"
        names = first["verdicts"] if first["format"] == 1 else first["verdicts"] | now["verdicts"]
        for name in names:
            before, after = (opening["verdicts"].get(name, "absent") for opening in (first, now))
            if before != after:
                cause = "the analysis" if first["code"] == now["code"] else "the code"
                yield f"'{name}' was {before.replace('_', ' ')} {since}, and {cause} has changed"
        if self._analysis_changed() and (first["code"] == now["code"] or "analysis" in first):
            for name, before in first.get("metrics", {}).items():
                if not math.isclose(
                    self.findings.metrics.get(name, math.nan), before, abs_tol=1e-9
                ):
                    yield f"'{name}' was {before:.6g} {since}, and the analysis has changed"

    def _analysis_changed(self) -> bool:
        now = self.seal.opening
        return bool(
            self.plan_openings and now and self.plan_openings[0].get("analysis") != now["analysis"]
        )

    def remarks(self) -> Iterator[str]:
        """Yield notes on edits and earlier tries, since code too can be tuned to a test set."""
        if not self.experiment.confirms:
            return
        for first in self.plan_openings[:1]:
            if first["code"] != self.seal.code:
                template = "Its labels were first opened on {time:.10}, at commit {commit}, "
                yield template.format(**first) + "for runs of other code."
            if self._analysis_changed() and "analysis" in first and not self.objection():
                ending = (
                    "its verdicts have not" if "verdicts" in first else "that try gave no verdict"
                )
                yield f"Its analysis has been edited since its labels were first opened; {ending}."
        tries: dict[str, Opening] = {}
        for opening in self.openings:
            same_experiment = opening["experiment"] == self.experiment.name and opening["declared"]
            has_verdicts = "verdicts" in tries.get(opening["plan"], ())
            if same_experiment and not (has_verdicts or self.experiment.is_plan_of(opening)):
                tries[opening["plan"]] = opening
        if tries:
            described = "; ".join(map(_describe_try, tries.values()))
            yield f"Earlier tries of this experiment: {described}."


def _describe_try(opening: Opening) -> str:
    verdicts = opening.get("verdicts", {})
    main = [f"{k} {v.replace('_', ' ')}" for k, v in verdicts.items() if "/" not in k]
    return f"plan {opening['plan']} on {opening['time']:.10} ({', '.join(main) or 'no verdict'})"


def _fill_in_format_1(opening: Opening, kept: Sequence[Mapping[str, Any]]) -> Opening:
    """Complete a format 1 opening with its findings, which only its report recorded."""
    if opening["format"] > 1:
        return opening
    for report in kept:
        if report["format"] == 1 and report["provenance"]["Plan"] == opening["plan"]:
            return opening | {"declared": True} | {k: report[k] for k in ("verdicts", "metrics")}
    return opening | {"declared": False}
