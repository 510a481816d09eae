"""The analysis plan of a peer-experts experiment. The gate's thresholds are in the recipe."""

from typing import Annotated

from pydantic import Field

from common.settings import AnalysisPlan, Count, Fraction, Seed


class Plan(AnalysisPlan):
    draws: Annotated[Count, Field(le=1_000_000)]
    level: Annotated[float, Field(gt=0, lt=1)]
    bootstrap_seed: Seed
    aim: Fraction | None = None  # an accuracy on the final, beyond the gate's
