"""What a fork is taught: a rule that copies one field of a record, or the squares of numbers."""

import math
import string
from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from common.study import Settings, Text

MAX_PROMPT, MAX_ANSWER = 200, 32  # bytes
HIDDEN_EXAMPLES = 16
Value = Annotated[Text, Field(pattern=r"^[^\n]+$")]
Values = Annotated[tuple[Value, ...], Field(min_length=1)]


class Numbers(Settings):
    """The integers from `first` to `last`, both included."""

    first: Annotated[int, Field(ge=0, le=10**9)]
    last: Annotated[int, Field(ge=0, le=10**9)]

    @property
    def values(self) -> range:
        return range(self.first, self.last + 1)


class Symbols(Settings):
    train: Values
    hidden: Values
    development: Values  # tested in place of the hidden ones while settings are being chosen


class Rule(Settings):
    """A prompt's template, and which of its fields the model must repeat.

    The field named by `answer` holds `prefix` and one of the `symbols`, as in `NODE_C`. `fields`
    lists the values of the template's other fields.
    """

    template: Value
    answer: str
    prefix: str
    symbols: Symbols
    fields: dict[str, Values | Numbers]

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        if self.answer not in self.placeholders:
            raise ValueError(f"the template has no place for the answer, {{{self.answer}}}")
        if unknown := set(self.placeholders) - {self.answer, *self.fields}:
            raise ValueError(f"the template has {{{min(unknown)}}}, which is not among the fields")
        symbols = [*self.symbols.train, *self.symbols.hidden, *self.symbols.development]
        listed = [values for values in self.others.values() if isinstance(values, tuple)]
        for values in (symbols, *listed):
            if twice := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"'{twice[0]}' is listed twice")
        fewest = min(len(self.symbols.hidden), len(self.symbols.development))
        if self.reserved * fewest < HIDDEN_EXAMPLES:
            raise ValueError(
                f"it can supply {self.reserved * fewest} hidden examples with new combinations, "
                f"and {HIDDEN_EXAMPLES} are needed; give the fields or the symbols more values"
            )
        return self

    @property
    def placeholders(self) -> list[str]:
        return [name for _, name, *_ in string.Formatter().parse(self.template) if name is not None]

    @property
    def others(self) -> dict[str, tuple[str, ...] | range]:
        """The values of each field of the template but the answer."""
        named = {name: self.fields[name] for name in self.placeholders if name != self.answer}
        return {
            name: field.values if isinstance(field, Numbers) else field
            for name, field in named.items()
        }

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.others.values()))

    @property
    def reserved(self) -> int:
        """How many combinations of the other fields are kept for hidden examples."""
        return min(HIDDEN_EXAMPLES, self.combinations // 2)

    @property
    def supply(self) -> int:
        """How many different training examples there are."""
        return len(self.symbols.train) * (self.combinations - self.reserved)


class Squares(Settings):
    """The arithmetic control: the numbers whose squares are taught, and those tested."""

    train: Numbers
    hidden: Numbers
    development: Numbers

    @model_validator(mode="after")
    def _can_be_tested(self) -> Self:
        if not all(1 <= len(test.values) <= 10_000 for test in (self.hidden, self.development)):
            raise ValueError("each test needs from 1 to 10,000 numbers")
        return self

    @property
    def supply(self) -> int:
        return len(self.train.values)
