"""The settings that decide a parent, an expert, and each stage of a graph's evaluation.

Each stage is a run whose parent is the stage before it. A `_target_` names the code of a stage, so
that a change to how a graph is served does not train its parent and its expert again.
"""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from common.study import (
    Count,
    DataSettings,
    Fraction,
    InputFile,
    Positive,
    Recipe,
    Seed,
    Settings,
    Targeted,
    TrainerSettings,
)

SKILLS = 4  # questions about each set of records
Several = Annotated[int, Field(strict=True, ge=0, le=10_000)]
Some = Annotated[Count, Field(le=10_000)]
Text = Annotated[str, Field(min_length=1)]


class Amounts(Settings):
    skill_sets: Some
    conversations: Some


class Practice(DataSettings, Amounts):
    """What the parent is tuned on."""

    file: InputFile | None


class Parent(Targeted):
    model: Text
    rank: Annotated[Count, Field(le=256)]
    conversations: Some  # in each batch; the rest are whole sets of skills
    trainer: TrainerSettings

    @model_validator(mode="after")
    def _batch_holds_whole_sets(self) -> Self:
        skills = self.trainer.batch_size - self.conversations
        if skills < SKILLS or skills % SKILLS:
            raise ValueError(
                f"parent.trainer.batch_size must exceed parent.conversations by 4, 8, 12, ..., "
                f"not by {skills}"
            )
        return self


class ParentRecipe(Recipe):
    data: Practice
    tuning: Parent


class Population(DataSettings):
    """The invented directory. It is the same under development data, where the wordings differ."""

    name: Text
    people: Annotated[Count, Field(le=1_000)]
    values: Annotated[Count, Field(le=32)]  # of each field


class Mix(Settings):
    """What each of the expert's batches holds besides questions."""

    narratives: Several
    skill_sets: Several
    conversations: Several

    @property
    def documents(self) -> int:
        return self.narratives + SKILLS * self.skill_sets + self.conversations


class Expert(Targeted):
    mix: Mix
    replayed: Amounts  # of the parent's practice
    divergence: Annotated[float, Field(ge=0)]  # the weight of a replay's KL to the parent
    margin: Fraction  # the share of the parent's margin below which a replay's hinge acts


class Lessons(Population):
    practice: Practice
    replayed: Amounts


class ExpertRecipe(Recipe):
    data: Lessons
    tuning: Parent
    expert: Expert

    def parent(self) -> ParentRecipe:
        return ParentRecipe(
            condition="parent",
            seed=self.seed,
            data=self.data.practice,
            trainer=self.tuning.trainer,
            tuning=self.tuning,
        )


class Example(Settings):
    question: Text
    name: Text
    field: Text


class Reading(Settings):
    """How the interpreter is asked."""

    instruction: Text
    examples: tuple[Example, ...]
    guided: StrictBool  # decode under the grammar, and decline what the directory does not hold


Setting = Literal["original/once", "original/repeated", "parent/once", "parent/repeated"]


class Graph(Targeted):
    interpreter: Text
    one_base: StrictBool  # store the parent as its update to the interpreter
    reading: Reading
    probed: Annotated[tuple[Setting, ...], Field(min_length=1)]


class Gate(Settings):
    """In the recipe, so that the prepared record binds it."""

    accuracy: Fraction  # on development to open the final, and on the final to pass
    gain: Fraction
    seconds: Positive


class Sample(Settings):
    people: Some  # each asked for every field, in two wordings
    wordings: Annotated[Count, Field(ge=2)]  # of each field
    unknown: Several  # questions about unknown people, and as many about unknown fields


class Data(DataSettings):
    sealed_seed: Seed  # only this seed draws the sealed wordings; any other, exposed ones
    sealed_wordings: Literal["quick", "paper", "improved"]
    probe_people: Some
    development: Sample
    final: Sample
    retained: Amounts


class Questions(Data):
    directory: Population
    practice: Practice
    with_final: StrictBool


class Stage(StrEnum):
    PROBE = "probe"
    PREPARED = "prepared"
    REPLAY = "replay"
    DEVELOPMENT = "development"
    FINAL = "final"


class GraphRecipe(Recipe):
    """`trainer` is the expert's. Its precision is also that of the stored and served weights."""

    data: Data
    directory: Population
    practice: Practice
    tuning: Parent = Field(alias="parent")
    expert: Expert
    graph: Graph
    gate: Gate
    stage: Stage = Stage.FINAL

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.trainer.batch_size <= self.expert.mix.documents:
            raise ValueError(
                f"trainer.batch_size={self.trainer.batch_size} leaves no room for questions beside "
                f"the {self.expert.mix.documents} documents of expert.mix"
            )
        asked = max(self.data.probe_people, self.data.development.people, self.data.final.people)
        if asked > self.directory.people:
            raise ValueError(
                f"{asked} people are asked of directory.people={self.directory.people}"
            )
        if self.graph.one_base and self.graph.interpreter != self.tuning.model:
            raise ValueError("graph.one_base needs graph.interpreter and parent.model to be equal")
        return self

    def dataset(self) -> Questions:
        return Questions(
            **dict(self.data),
            directory=self.directory,
            practice=self.practice,
            with_final=self.stage is Stage.FINAL,
        )

    def parent(self) -> "GraphRecipe | ExpertRecipe":
        if self.stage is not Stage.PROBE:
            before = [*Stage][[*Stage].index(self.stage) - 1]
            return self.model_copy(update={"condition": before.value, "stage": before})
        return ExpertRecipe(
            condition="expert",
            seed=self.seed,
            data=Lessons(
                **dict(self.directory), practice=self.practice, replayed=self.expert.replayed
            ),
            trainer=self.trainer,
            tuning=self.tuning,
            expert=self.expert,
        )
