"""What a study's `analyse` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    SUPPORTED = "supported"
    NOT_SUPPORTED = "not_supported"
    INCONCLUSIVE = "inconclusive"
    NOT_EVALUABLE = "not_evaluable"

    @classmethod
    def of(cls, holds: bool) -> Outcome:
        return cls.SUPPORTED if holds else cls.NOT_SUPPORTED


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

    @property
    def main_verdicts(self) -> list[Verdict]:
        """The top-level verdicts: `mechanism`, but not its part `mechanism/oracle`."""
        return [
            v for name, v in self.verdicts.items() if name.rpartition("/")[0] not in self.verdicts
        ]
