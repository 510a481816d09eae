"""The settings that decide a Foundation, and those that decide a fork of it."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from common.study import (
    Count,
    DataSettings,
    DecoderSettings,
    Name,
    Recipe,
    Seed,
    Settings,
    TrainerSettings,
    Width,
)
from owner_field.rules import Rule, Squares

Coverage = Annotated[Count, Field(le=10_000)]  # how many training examples a fork has


class Curriculum(DataSettings):
    """A Foundation's pretraining data."""

    copy_alphabet: Annotated[str, Field(pattern=r"^\w{2,}$")]
    copy_family: Literal["word", "field"]
    examples: Annotated[Count, Field(ge=100, le=200_000)]  # drawn for each family


class Window(Settings):
    """Embeds each byte together with the bytes just before it, in place of its position."""

    bytes: Annotated[Count, Field(le=32)]
    # Keep this small, so that the vectors of unseen bytes lie among those of trained bytes.
    byte_width: Width


class Model(DecoderSettings):
    window: Window | None


class FoundationRecipe(Recipe):
    data: Curriculum
    model: Model


class Foundation(Settings):
    """The Foundation that a fork starts from, as the fork's recipe names it."""

    name: Name
    seed: Seed
    data: Curriculum
    model: Model
    trainer: TrainerSettings


class Data(DataSettings):
    """The `data` section of a fork's recipe."""

    sealed_seed: Seed  # only this seed draws the hidden owners; any other, the development owners
    rule: Rule
    squares: Squares | None  # taught in place of the rule
    hard: Annotated[int, Field(ge=0, le=10_000)]  # examples of each kind of difficulty
    inspected: Annotated[int, Field(ge=0, le=2_000)]  # unsealed examples for probes and patching

    @property
    def is_development(self) -> bool:
        return self.seed != self.sealed_seed

    @model_validator(mode="after")
    def _opens_no_hidden_owner(self) -> Self:
        if self.inspected and not self.is_development:
            raise ValueError("data.inspected needs development owners, so another data.seed")
        if self.squares and (self.hard or self.inspected):
            raise ValueError("data.hard and data.inspected apply to a rule, not to squares")
        return self


class Lessons(Data):
    """All that decides a fork's dataset: its `data` section and three other settings."""

    coverage: Coverage
    curriculum: Curriculum
    replay: StrictBool


class Part(StrEnum):
    """A group of parameters that a fork can tune or freeze."""

    EMBEDDINGS = "embeddings"  # of bytes and positions, and the output layer
    ATTENTION = "attention"
    MLPS = "mlps"


class Fork(Settings):
    tune: Annotated[tuple[Part, ...], Field(min_length=1)]
    rank: Annotated[int, Field(ge=0, le=256)]  # above 0, a low-rank update in place of the weights
    replay: Annotated[int, Field(ge=0, le=1024)]  # rows of each family added to each batch


class ForkRecipe(Recipe):
    data: Data
    coverage: Coverage
    foundation: Foundation
    fork: Fork
    score_at: tuple[Count, ...]  # steps at which answers are stored, besides the first and last

    @model_validator(mode="after")
    def _can_be_supplied_and_scored(self) -> Self:
        limit = (self.data.squares or self.data.rule).supply
        if self.coverage > limit:
            raise ValueError(
                f"coverage={self.coverage} is more than the condition {self.condition} can supply; "
                f"the limit is {limit}"
            )
        every = self.trainer.validate_every
        if missed := [
            step for step in self.score_at if step < self.trainer.max_steps and step % every
        ]:
            raise ValueError(
                f"trainer.validate_every={every} never reaches {missed[0]} of score_at"
            )
        return self

    def dataset(self) -> Lessons:
        return Lessons(
            **dict(self.data),
            coverage=self.coverage,
            curriculum=self.foundation.data,
            replay=self.fork.replay > 0,
        )

    def parent(self) -> FoundationRecipe:
        settings = dict(self.foundation)
        return FoundationRecipe(condition=f"foundation_{settings.pop('name')}", **settings)
