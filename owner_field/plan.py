"""The analysis plan of an owner-field experiment."""

from collections.abc import Iterator

from common.study import AnalysisPlan, Count, Fraction, Grid, Level, Name, Settings, Units
from owner_field.recipe import ForkRecipe


class Reproduction(Settings):
    """Tests whether one variant memorises and forgets, as the published fork did."""

    variant: str
    collapsed: Fraction  # retention has collapsed if it is at most this


class Suspect(Settings):
    """A possible cause of the failure on hidden owners."""

    description: str
    interventions: dict[str, str]  # each treated variant, with the baseline it is compared to


class Diagnosis(Settings):
    effect: Fraction  # a suspect is a cause if its gain in hidden score is surely above this
    suspects: dict[Name, Suspect]


class Repair(Settings):
    """Tests whether one variant answers hidden owners and keeps its earlier skills."""

    variant: str
    hard: Fraction  # the least accuracy on the hard set


class Plan(AnalysisPlan):
    foundation: Name  # the Foundation whose variants are named without a prefix
    ladder: Name  # the condition whose variants are named by coverage
    # The usual coverage of each condition, or of any `other`. A variant's name leaves it out.
    coverage: dict[Name, Count]
    acquired: Fraction  # the least accuracy on the training examples for a fork to count
    memorised: Fraction  # a fork has memorised if its hidden score is at most this
    generalised: Fraction  # and has generalised if it is at least this
    level: Level
    min_seeds: Units
    reproduction: Reproduction | None = None
    diagnosis: Diagnosis | None = None
    repair: Repair | None = None

    def prefix(self, fork: ForkRecipe) -> str:
        return "" if fork.foundation.name == self.foundation else f"{fork.foundation.name}/"

    def variant(self, fork: ForkRecipe) -> str:
        """A fork's name in tables and metrics, such as `coverage_8` or `broad/no_decay`."""
        name = "coverage" if fork.condition == self.ladder else fork.condition
        usual = self.coverage.get(name, self.coverage.get("other"))
        suffix = f"_{fork.coverage}" if name == "coverage" or fork.coverage != usual else ""
        return self.prefix(fork) + name + suffix

    def faults(self, grid: Grid) -> Iterator[str]:
        named = [claim.variant for claim in (self.reproduction, self.repair) if claim]
        for suspect in self.diagnosis.suspects.values() if self.diagnosis else ():
            named += [*suspect.interventions, *suspect.interventions.values()]
        present = {self.variant(fork) for _, fork in grid if isinstance(fork, ForkRecipe)}
        for name in named:
            if name not in present:
                yield f"it names the variant '{name}', which has no cell"
