"""The analysis plan of a placebo experiment."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from common.study import AnalysisPlan, Fraction, Grid, Name, Settings, Units


class Contrast(Settings):
    """Two conditions to compare, world by world."""

    treatment: Name
    control: Name
    # The values of the grid's other axes, where the two conditions run in several settings.
    setting: dict[str, bool | int | float | str] = Field(default_factory=dict)


class Plan(AnalysisPlan):
    contrasts: Annotated[dict[Name, Contrast], Field(min_length=1)]
    alpha: Annotated[float, Field(gt=0, lt=0.5)]
    equivalence: Fraction  # a difference in accuracy smaller than this counts as none
    min_worlds: Units
    win_rates: tuple[Fraction, ...]  # the true rates of wins at which the report gives the power

    def faults(self, grid: Grid) -> Iterator[str]:
        for name, contrast in self.contrasts.items():
            for condition in (contrast.treatment, contrast.control):
                wanted = (contrast.setting | {"condition": condition}).items()
                worlds = [recipe.seed for axes, recipe in grid if wanted <= axes.items()]
                if not worlds or len(set(worlds)) < len(worlds):
                    count = "several cells in a world" if worlds else "no cell"
                    yield f"the contrast '{name}' names '{condition}', which has {count} there"
