"""What a report is worth: why it is not confirmatory, and what else a reader must be told."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from common.reporting.findings import Findings
from common.reporting.seal import Seal
from common.store.ledger import Opening


class Standing:
    """`kept` holds the summaries of the experiment's confirmatory reports so far."""

    def __init__(self, seal: Seal, findings: Findings, kept: Sequence[Mapping[str, Any]]) -> None:
        self.seal, self.experiment, self.findings = seal, seal.experiment, findings
        # A second try that stops short of the labels is still one.
        looks = seal.opening is not None or self.experiment.study.one_try
        self.earlier = seal.earlier() if looks and self.experiment.confirms else []
        self.openings = [_completed(opening, kept) for opening in seal.openings]
        self.own = [each for each in self.openings if self.experiment.is_plan_of(each) and looks]
        self.judged = next((each for each in self.own if "verdicts" in each), None)

    def objection(self) -> str | None:
        return next(self._objections(), None)

    def _objections(self) -> Iterator[str]:
        experiment, seal = self.experiment, self.seal
        if not experiment.confirms:
            typed = textwrap.shorten(" ".join(experiment.overrides), 200, placeholder=" ...")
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
                text = "another plan ({experiment}, {plan}) opened its labels first, on {time:.10}"
                yield text.format(**first)
            elif experiment.study.one_try and first["code"] != seal.code:
                yield "it is a second try at labels that other code opened first"
        if self.judged and seal.opening:
            yield from self._other_results(self.judged, seal.opening)

    def _other_results(self, first: Opening, now: Opening) -> Iterator[str]:
        since = f"when its labels were first opened, on {first['time']:.10}"
        names = first["verdicts"] if first["format"] == 1 else first["verdicts"] | now["verdicts"]
        for name in names:
            then, present = (each["verdicts"].get(name, "absent") for each in (first, now))
            if then != present:
                cause = "the analysis" if first["code"] == now["code"] else "the code"
                yield f"'{name}' was {then.replace('_', ' ')} {since}, and {cause} has changed"
        if self._analysis_changed() and (first["code"] == now["code"] or "analysis" in first):
            for name, then in first.get("metrics", {}).items():
                if not math.isclose(self.findings.metrics.get(name, math.nan), then, abs_tol=1e-9):
                    yield f"'{name}' was {then:.6g} {since}, and the analysis has changed"

    def _analysis_changed(self) -> bool:
        now = self.seal.opening
        return bool(self.own and now and self.own[0].get("analysis") != now["analysis"])

    def remarks(self) -> Iterator[str]:
        """Code can be tuned to a test set as well as settings can, so a reader is told."""
        if not self.experiment.confirms:
            return
        for first in self.own[:1]:
            if first["code"] != self.seal.code:
                text = "Its labels were first opened on {time:.10}, at commit {commit}, "
                yield text.format(**first) + "for runs of other code."
            if self._analysis_changed() and "analysis" in first and not self.objection():
                ending = (
                    "its verdicts have not" if "verdicts" in first else "that try gave no verdict"
                )
                yield f"Its analysis has been edited since its labels were first opened; {ending}."
        tries: dict[str, Opening] = {}
        for each in self.openings:
            same = each["experiment"] == self.experiment.name and each["declared"]
            told = "verdicts" in tries.get(each["plan"], ())
            if same and not (told or self.experiment.is_plan_of(each)):
                tries[each["plan"]] = each
        if tries:
            yield f"Earlier tries of this experiment: {'; '.join(map(_told, tries.values()))}."


def _told(opening: Opening) -> str:
    verdicts = opening.get("verdicts", {})
    main = [f"{k} {v.replace('_', ' ')}" for k, v in verdicts.items() if "/" not in k]
    return f"plan {opening['plan']} on {opening['time']:.10} ({', '.join(main) or 'no verdict'})"


def _completed(opening: Opening, kept: Sequence[Mapping[str, Any]]) -> Opening:
    """Format 1 left what an opening found to its report."""
    if opening["format"] > 1:
        return opening
    for report in kept:
        if report["format"] == 1 and report["provenance"]["Plan"] == opening["plan"]:
            return opening | {"declared": True} | {k: report[k] for k in ("verdicts", "metrics")}
    return opening | {"declared": False}
