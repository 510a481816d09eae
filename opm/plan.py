"""The analysis plan of an OPM experiment. Changing it retrains nothing."""

from typing import Annotated

from pydantic import Field

from common.settings import Count, Fraction, Name, Seed, Settings


class Plan(Settings):
    treatment: Name
    rival: Name  # H1 is the treatment against this condition
    interpolation_peers: tuple[Name, ...]
    margin: Fraction
    interpolation_slack: Fraction
    min_seeds: Annotated[Count, Field(ge=2)]
    level: Annotated[float, Field(gt=0, lt=1)]
    draws: Annotated[Count, Field(ge=100, le=1_000_000)]
    bootstrap_seed: Seed
