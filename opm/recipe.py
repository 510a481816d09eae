"""The settings that decide an OPM run."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, field_validator, model_validator

from common.study import (
    Count,
    DataSettings,
    Fraction,
    Positive,
    Rate,
    Recipe,
    Settings,
    Targeted,
    TransformerSettings,
    Width,
)
from opm.task.terms import CELLS, Domain, Operation

Examples = Annotated[Count, Field(le=200_000)]  # for each pair and label


class SplitSizes(Settings):
    train: Examples
    validation: Examples
    interpolation: Examples
    recombination: Examples
    renderer: Examples
    structural: Examples


class Data(DataSettings):
    withheld: tuple[str, ...]
    examples: SplitSizes
    examples_per_world: Count
    probe_limit: Fraction
    relation_corruptions: StrictBool = False  # adds false examples that change only a relation
    strict: StrictBool = False  # each false example breaks one link of its rule

    @field_validator("withheld")
    @classmethod
    def _leaves_something_to_learn_from(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        withheld = {pair.upper() for pair in pairs}
        if not withheld or not withheld <= CELLS.keys():
            raise ValueError(f"it should list one or more of {', '.join(CELLS)}")
        seen = {term.name for name in CELLS.keys() - withheld for term in CELLS[name]}
        if unseen := [term.name for term in (*Domain, *Operation) if term.name not in seen]:
            raise ValueError(f"it leaves no pair of {unseen[0]} to train on")
        return tuple(name for name in CELLS if name in withheld)

    @property
    def observed(self) -> tuple[str, ...]:
        return tuple(name for name in CELLS if name not in self.withheld)


class Model(TransformerSettings, Targeted):
    entity_width: Width
    domain_width: Width
    operation_width: Width
    hidden: Width
    modules: Annotated[int, Field(ge=len(Operation), le=256)]
    dropout: Rate
    entity_deviation: Positive


class OpmRecipe(Recipe):
    data: Data
    model: Model
    selection_tolerance: Fraction
    coverage: Examples | None = None  # training examples used for each pair and label; None is all
    interchange: Fraction = 0.0  # the share of training facts that are in another domain's notation
    unaided: StrictBool = False  # the tests give no operation, ids or evidence positions

    @model_validator(mode="after")
    def _labels_follow_from_the_text(self) -> Self:
        if self.unaided and not self.data.strict:
            raise ValueError(
                "unaided=true needs data.strict=true: in the published task, other listed facts "
                "may prove a query that is labelled false"
            )
        return self

    @model_validator(mode="after")
    def _coverage_can_be_supplied(self) -> Self:
        if (self.coverage or 0) > self.data.examples.train:
            raise ValueError(
                f"coverage={self.coverage} is more than data.examples.train="
                f"{self.data.examples.train}"
            )
        return self

    @model_validator(mode="after")
    def _batch_can_be_balanced(self) -> Self:
        strata, size = 2 * len(Operation), self.trainer.batch_size
        if size % strata:
            raise ValueError(
                f"trainer.batch_size={size} must be a multiple of {strata}, "
                "to hold equal operations and labels"
            )
        return self
