"""What a study's `analyse` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd


class Outcome(StrEnum):
    SUPPORTED = "supported"
    NOT_SUPPORTED = "not_supported"
    INCONCLUSIVE = "inconclusive"
    NOT_EVALUABLE = "not_evaluable"

    @classmethod
    def of(cls, holds: bool) -> Outcome:
        return cls.SUPPORTED if holds else cls.NOT_SUPPORTED

    @classmethod
    def of_aim(cls, aim: float, low: float, high: float) -> Outcome:
        """Whether a score with the interval from `low` to `high` surely reaches `aim`."""
        return cls.INCONCLUSIVE if low < aim <= high else cls.of(low >= aim)


def too_few(found: int, needed: int, units: str) -> tuple[Outcome, str]:
    return Outcome.NOT_EVALUABLE, f"It needs {needed} {units} and has {found}."


@dataclass(frozen=True)
class Verdict:
    claim: str
    outcome: Outcome
    reason: str


@dataclass(frozen=True)
class Findings:
    """Metrics and verdicts. A study's subclass adds what its tables and figures need."""

    metrics: Mapping[str, float]
    verdicts: Mapping[str, Verdict]

    def unit_scores(self) -> pd.DataFrame:
        """A row of scores for each unit of analysis, such as a seed, for `withheld record`."""
        return pd.DataFrame()

    @property
    def main_verdicts(self) -> list[Verdict]:
        """The top-level verdicts: `mechanism`, but not its part `mechanism/oracle`."""
        return [
            v for name, v in self.verdicts.items() if name.rpartition("/")[0] not in self.verdicts
        ]
