"""The analysis plan of an owner-field experiment."""

from collections.abc import Iterator

from common.study import AnalysisPlan, Count, Fraction, Grid, Level, Name, Settings, Units
from owner_field.recipe import ForkRecipe


class Reproduction(Settings):
    variant: str
    collapsed: Fraction  # a retention of at most this


class Suspect(Settings):
    description: str
    interventions: dict[str, str]  # each variant, with the one that it differs from in one thing


class Diagnosis(Settings):
    effect: Fraction  # the gain in hidden score that makes a cause
    suspects: dict[Name, Suspect]


class Repair(Settings):
    variant: str
    hard: Fraction  # the aim on the hard set


class Plan(AnalysisPlan):
    foundation: Name  # whose variants go without a prefix
    ladder: Name  # the condition whose variants are named by coverage
    coverage: dict[Name, Count]  # at which a condition, or any `other`, goes by its bare name
    acquired: Fraction
    memorised: Fraction
    generalised: Fraction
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
        named = [own.variant for own in (self.reproduction, self.repair) if own]
        for suspect in self.diagnosis.suspects.values() if self.diagnosis else ():
            named += [*suspect.interventions, *suspect.interventions.values()]
        present = {self.variant(fork) for _, fork in grid if isinstance(fork, ForkRecipe)}
        for name in named:
            if name not in present:
                yield f"it names the variant '{name}', which has no cell"
