"""The settings that decide a parent, an expert, and each stage of a graph's evaluation.

Each stage is a run that starts from the stage before it, which `parent()` returns. A stage's
`_target_` names its code, so a change to how a graph is served trains no parent or expert again.
"""

from enum import StrEnum
from typing import Annotated, Final, Literal, Self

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

SKILLS = 4  # the questions in one skill set, which all ask about the same records
BASELINES = {"tfidf": "character TF-IDF", "encoder": "sentence encoder"}  # with their labels
CountOrZero = Annotated[int, Field(strict=True, ge=0, le=10_000)]
BoundedCount = Annotated[Count, Field(le=10_000)]
Text = Annotated[str, Field(min_length=1)]


class PracticeSize(Settings):
    """A number of skill sets and of conversations."""

    skill_sets: BoundedCount
    conversations: BoundedCount


class Practice(DataSettings, PracticeSize):
    """The skills and conversations that the parent is tuned on."""

    file: InputFile | None


class ParentSettings(Targeted):
    """The pretrained model, and how its low-rank update is trained."""

    model: Text
    rank: Annotated[Count, Field(le=256)]
    conversations: BoundedCount  # in each batch, whose other rows are whole skill sets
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
    tuning: ParentSettings


class DirectorySettings(DataSettings):
    """The invented directory. It has its own seed, so `data.seed` changes only the questions."""

    name: Text
    people: Annotated[Count, Field(le=1_000)]
    values: Annotated[Count, Field(le=32)]  # distinct values of each field


class BatchMix(Settings):
    """What each of the expert's batches holds besides questions."""

    narratives: CountOrZero
    skill_sets: CountOrZero
    conversations: CountOrZero

    @property
    def documents(self) -> int:
        return self.narratives + SKILLS * self.skill_sets + self.conversations


class ExpertSettings(Targeted):
    mix: BatchMix
    replayed: PracticeSize  # how much of the parent's practice data is replayed
    divergence: Annotated[float, Field(ge=0)]  # the weight of a replay's KL to the parent
    margin: Fraction  # a replay's hinge loss acts below this fraction of the parent's margin


class ExpertData(DirectorySettings):
    """The expert's training data: the directory, and some of the parent's practice to replay."""

    practice: Practice
    replayed: PracticeSize
    paraphrases: CountOrZero = 0  # exposed wordings of each field, which only a baseline learns


class ExpertRecipe(Recipe):
    data: ExpertData
    tuning: ParentSettings
    expert: ExpertSettings

    def parent(self) -> ParentRecipe:
        return ParentRecipe(
            condition="parent",
            seed=self.seed,
            data=self.data.practice,
            trainer=self.tuning.trainer,
            tuning=self.tuning,
        )


class PromptExample(Settings):
    """A question and its interpretation, shown to the interpreter as an earlier turn."""

    question: Text
    name: Text
    field: Text


class InterpreterPrompt(Settings):
    """What the interpreter is told, and whether its output is constrained."""

    instruction: Text
    examples: tuple[PromptExample, ...]
    guided: StrictBool  # decode under the grammar, and decline what the directory does not hold


# Which model interprets, and how it is asked. The instruction is given once, or is repeated after
# the question. The examples are earlier turns of the chat, or are inline, in the question's own
# message. `matching` is the interpreter of `serving.matching`, which has prompts of its own.
InterpreterSetting = Literal[
    "original/once",
    "original/repeated",
    "original/inline_once",
    "original/inline_repeated",
    "original/matching",
    "parent/once",
    "parent/repeated",
    "parent/inline_once",
    "parent/inline_repeated",
]
MATCHING: Final = "original/matching"


class GraphSettings(Targeted):
    """How the interpreter, the parent and the expert are put together."""

    interpreter: Text
    one_base: StrictBool  # store the parent as its update to the interpreter
    reading: InterpreterPrompt
    # The probe tries each of these, and the graph uses the best.
    probed: Annotated[tuple[InterpreterSetting, ...], Field(min_length=1)]
    # The matching interpreter reads these headings in place of the fields' names.
    headings: dict[str, Text] = {}  # noqa: RUF012
    # With a sentence encoder named here, two classifiers are asked the same questions.
    baseline_encoder: Text | None = None


class Gate(Settings):
    """The thresholds that a graph must pass. They are here so that its record covers them."""

    accuracy: Fraction  # on development to open the final, and on the final to pass
    gain: Fraction  # over the parent, which the gain's lower bound must exceed
    seconds: Positive  # the time limit of the final


class SplitSize(Settings):
    """The size of one split of the evaluation questions."""

    people: BoundedCount  # each is asked about every field, in two wordings
    wordings: Annotated[Count, Field(ge=2)]  # for each field
    unknown: CountOrZero  # questions about unknown people, and as many about unknown fields


class QuestionSettings(DataSettings):
    """Which questions a graph is evaluated on."""

    sealed_seed: Seed  # The final uses sealed wordings only when `seed` equals this.
    sealed_wordings: Literal["quick", "paper", "improved", "typed"]
    probe_people: BoundedCount
    development: SplitSize
    final: SplitSize
    retained: PracticeSize  # the size of the check that the parent is unchanged


class EvaluationData(QuestionSettings):
    """Everything that decides the dataset of an evaluation stage."""

    directory: DirectorySettings
    practice: Practice
    with_final: StrictBool  # Only the final's own stage is given its questions.


class Stage(StrEnum):
    """The stages of a graph's evaluation, in order."""

    PROBE = "probe"
    PREPARED = "prepared"
    REPLAY = "replay"
    DEVELOPMENT = "development"
    FINAL = "final"


class GraphRecipe(Recipe):
    """One stage of a graph's evaluation, with the settings of all the runs before it.

    `trainer` is the expert's. Its precision is also that of the stored and served weights.
    """

    data: QuestionSettings
    directory: DirectorySettings
    practice: Practice
    tuning: ParentSettings = Field(alias="parent")
    expert: ExpertSettings
    graph: GraphSettings
    gate: Gate
    stage: Stage = Stage.FINAL

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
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

    def dataset(self) -> EvaluationData:
        return EvaluationData(
            **dict(self.data),
            directory=self.directory,
            practice=self.practice,
            with_final=self.stage is Stage.FINAL,
        )

    def parent(self) -> GraphRecipe | ExpertRecipe | None:
        if self.stage is not Stage.PROBE:
            before = [*Stage][[*Stage].index(self.stage) - 1]
            return self.model_copy(update={"condition": before.value, "stage": before})
        return self.expert_recipe()

    def expert_recipe(self, condition: str = "expert", paraphrases: int = 0) -> ExpertRecipe:
        return ExpertRecipe(
            condition=condition,
            seed=self.seed,
            data=ExpertData(
                **dict(self.directory),
                practice=self.practice,
                replayed=self.expert.replayed,
                paraphrases=paraphrases,
            ),
            trainer=self.trainer,
            tuning=self.tuning,
            expert=self.expert,
        )
