"""The analysis plan of a placebo experiment."""

from typing import Annotated

from pydantic import Field

from common.settings import Count, Fraction, Name, Settings


class Contrast(Settings):
    treatment: Name
    control: Name
    setting: dict[str, bool | int | float | str] = Field(default_factory=dict)  # its other axes


class Plan(Settings):
    contrasts: Annotated[dict[Name, Contrast], Field(min_length=1)]
    alpha: Annotated[float, Field(gt=0, lt=0.5)]
    equivalence: Fraction
    min_worlds: Annotated[Count, Field(ge=2)]
    win_rates: tuple[Fraction, ...]  # at which the design's power is given
