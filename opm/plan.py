"""The analysis plan of an OPM experiment. Changing it retrains nothing."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from common.settings import AnalysisPlan, Count, Fraction, Grid, Name, Seed


class Plan(AnalysisPlan):
    treatment: Name
    rival: Name  # H1 is the treatment against this condition
    interpolation_peers: tuple[Name, ...]
    margin: Fraction
    interpolation_slack: Fraction
    min_seeds: Annotated[Count, Field(ge=2)]
    level: Annotated[float, Field(gt=0, lt=1)]
    draws: Annotated[Count, Field(ge=100, le=1_000_000)]
    bootstrap_seed: Seed

    def faults(self, grid: Grid) -> Iterator[str]:
        seeds = defaultdict(list)
        for _, recipe in grid:
            seeds[recipe.condition].append(recipe.seed)
        for name in (self.treatment, self.rival, *self.interpolation_peers):
            if name not in seeds:
                yield f"it names the condition '{name}', which has no cell"
        if any(sorted(own) != sorted(set(seeds[self.treatment])) for own in seeds.values()):
            yield "effects are paired, so each condition needs one cell for each of the same seeds"
