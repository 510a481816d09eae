"""What a fork is taught: a rule that copies one field of a record, or the squares of numbers."""

import math
import string
from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from common.study import Settings, Text

MAX_PROMPT, MAX_ANSWER = 200, 32  # bytes
HIDDEN = 16  # examples
Value = Annotated[Text, Field(pattern=r"^[^\n]+$")]
Values = Annotated[tuple[Value, ...], Field(min_length=1)]


class Numbers(Settings):
    first: Annotated[int, Field(ge=0, le=10**9)]
    last: Annotated[int, Field(ge=0, le=10**9)]

    @property
    def values(self) -> range:
        return range(self.first, self.last + 1)


class Symbols(Settings):
    train: Values
    hidden: Values
    development: Values  # in place of the hidden ones, wherever settings are chosen


class Rule(Settings):
    """The field `answer` is `prefix` and a symbol. `fields` fill the template's others."""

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
        every = [*self.symbols.train, *self.symbols.hidden, *self.symbols.development]
        for values in (every, *(own for own in self.others.values() if isinstance(own, tuple))):
            if twice := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"'{twice[0]}' is listed twice")
        fewest = min(len(self.symbols.hidden), len(self.symbols.development))
        if self.reserved * fewest < HIDDEN:
            raise ValueError(
                f"it can supply {self.reserved * fewest} hidden examples with new combinations, "
                f"and {HIDDEN} are needed; give the fields or the symbols more values"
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
            name: own.values if isinstance(own, Numbers) else own for name, own in named.items()
        }

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.others.values()))

    @property
    def reserved(self) -> int:
        """Combinations of the other fields that only hidden examples use."""
        return min(HIDDEN, self.combinations // 2)

    @property
    def supply(self) -> int:
        return len(self.symbols.train) * (self.combinations - self.reserved)


class Squares(Settings):
    train: Numbers
    hidden: Numbers
    development: Numbers

    @model_validator(mode="after")
    def _can_be_tested(self) -> Self:
        if not all(1 <= len(own.values) <= 10_000 for own in (self.hidden, self.development)):
            raise ValueError("each test needs from 1 to 10,000 numbers")
        return self

    @property
    def supply(self) -> int:
        return len(self.train.values)
