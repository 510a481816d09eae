"""Text as tokens, one for each word or for each character, and the checks of a user's text."""

from collections.abc import Iterable, Sequence
from typing import Literal

from common.errors import WithheldError

Unit = Literal["words", "characters"]

# These two tokens stand for no symbol, so no text can be mistaken for them.
END, SEPARATOR = 0, 1


def checked_texts(texts: Iterable[str], name: str) -> list[str]:
    """The texts as a list, or a refusal that calls them `name`."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise WithheldError(f"The {name} must be a list of strings, not {texts!r:.60}.")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise WithheldError(
                f"The {name} must be strings, but number {index} (counted from 0) is {text!r:.60}, "
                f"of type {type(text).__name__}. Convert it with str(), or drop the example."
            )
    return texts


def checked_pairs(prompts: Iterable[str], answers: Iterable[str]) -> tuple[list[str], list[str]]:
    """Lists of at least one prompt and of as many answers, or a refusal."""
    prompts, answers = checked_texts(prompts, "prompts"), checked_texts(answers, "answers")
    if not answers or len(prompts) != len(answers):
        raise WithheldError(
            f"There are {len(prompts)} prompts and {len(answers)} answers. "
            "Give at least one prompt, and one answer for each."
        )
    return prompts, answers


class Vocabulary:
    """The symbols of some texts, in sorted order. A symbol is a word or a character.

    Words are separated by any white space. A character is a Unicode code point.
    """

    def __init__(self, texts: Iterable[str], unit: Unit) -> None:
        if unit not in ("words", "characters"):
            raise WithheldError(f"The unit must be 'words' or 'characters', not {unit!r}.")
        self.unit = unit
        self.symbols = sorted({symbol for text in texts for symbol in self.split(text)})
        self._tokens = {symbol: token for token, symbol in enumerate(self.symbols, SEPARATOR + 1)}

    def __len__(self) -> int:
        """The number of tokens, with `END` and `SEPARATOR`."""
        return SEPARATOR + 1 + len(self.symbols)

    def split(self, text: str) -> list[str]:
        return text.split() if self.unit == "words" else list(text)

    def encode(self, text: str) -> list[int]:
        try:
            return [self._tokens[symbol] for symbol in self.split(text)]
        except KeyError as error:
            raise WithheldError(
                f"{error.args[0]!r} in {text!r:.80} is not among the {self.unit} of the training "
                "examples. Give it to TextTask in `extra_symbols`."
            ) from None

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of tokens that are neither `END` nor `SEPARATOR`."""
        symbols = (self.symbols[token - SEPARATOR - 1] for token in tokens)
        return (" " if self.unit == "words" else "").join(symbols)
