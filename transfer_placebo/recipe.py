"""The settings that decide a fit. The `seed` axis names the world."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from common.study import Count, DataSettings, DecoderSettings, Recipe, Seed, Settings

TARGET_LESSONS = 48  # of the 128 nested target expressions; the other 80 are the test
MAX_DOMAINS = 16


class Arm(StrEnum):
    """What a fit is taught besides the one-step facts. lessons.py shows each format."""

    SOURCE_STRUCTURE = "source_structure"
    ATOMIC_PLACEBO = "atomic_placebo"
    TARGET_STRUCTURE = "target_structure"
    TARGET_PLACEBO = "target_placebo"
    WORKED_TRACES = "worked_traces"
    UNCHAINED_PLACEBO = "unchained_placebo"
    NO_LESSONS = "no_lessons"

    @property
    def traced(self) -> bool:
        """Whether answers show their work, and facts are taught at a trace's two positions."""
        return self in (Arm.WORKED_TRACES, Arm.UNCHAINED_PLACEBO, Arm.NO_LESSONS)


# The pairs of arms that the audit compares.
PLACEBO_OF = {
    Arm.SOURCE_STRUCTURE: Arm.ATOMIC_PLACEBO,
    Arm.TARGET_STRUCTURE: Arm.TARGET_PLACEBO,
    Arm.WORKED_TRACES: Arm.UNCHAINED_PLACEBO,
}


class Data(DataSettings):
    domains: Annotated[Count, Field(le=MAX_DOMAINS)]
    lessons: Annotated[Count, Field(le=1_000)]  # for each source domain, of its 2,250 expressions


class Curriculum(Data):
    """All that decides one fit's dataset."""

    world: Seed
    arm: Arm


class Shares(Settings):
    """The proportions in which the three kinds of row fill a batch."""

    target_fact: Count
    source_fact: Count
    lesson: Count


class PlaceboRecipe(Recipe):
    arm: Arm
    data: Data
    model: DecoderSettings
    shares: Shares
    # In traced arms, whether the loss covers a fact's punctuation, as it does in a trace.
    score_punctuation: StrictBool

    @model_validator(mode="after")
    def _each_kind_fits_in_a_batch(self) -> Self:
        if min(self.quotas().values()) < 2:
            raise ValueError(
                f"trainer.batch_size={self.trainer.batch_size} is too small for these shares: "
                "each kind of row needs two places in a batch"
            )
        return self

    def quotas(self) -> dict[str, int]:
        """How many rows of each kind a batch has."""
        shares, size = dict(self.shares), self.trainer.batch_size
        quotas = {
            kind: round(size * share / sum(shares.values())) for kind, share in shares.items()
        }
        return quotas | {"source_fact": size - quotas["target_fact"] - quotas["lesson"]}

    def dataset(self) -> Curriculum:
        return Curriculum(**dict(self.data), world=self.seed, arm=self.arm)

    def shape(self) -> dict[str, Any]:
        """What fits must share to train in one pack. Arms of one row format can share a pack."""
        shape = {key: value for key, value in super().shape().items() if key != "arm"}
        return shape | {"traced": self.arm.traced, "lessons": self.arm is not Arm.NO_LESSONS}
