"""Tokenising conversations for a chat model. A message that spells a control token stays text."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import TemplateError
from transformers import AutoTokenizer

from common.study import UsageError, describe

Turn = tuple[str, str]  # a role, and what it says
_PLACEHOLDER = "\x00"
# Goes before a template, so that one which prints today's date gives the same prompt every day.
_FIXED_DATE = "{% macro strftime_now(form) %}26 Jul 2024{% endmacro %}"


class Document(NamedTuple):
    """The tokens of a prompt and of the answer that a model should give to it."""

    prompt: list[int]
    answer: list[int]  # with the token that ends it

    @property
    def inputs(self) -> list[int]:
        return self.prompt + self.answer[:-1]


class Chat:
    """A model's tokeniser and chat template."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if not self.tokenizer.chat_template:
            raise UsageError(f"The model in {folder} has no chat template. Use an instruct model.")
        self.end: int = self.tokenizer.eos_token_id
        self._templates: dict[tuple[str, ...], list[list[int]]] = {}

    def encode(self, texts: Sequence[str], plain: bool = True) -> list[list[int]]:
        """The tokens of each text. Control tokens are recognised only if `plain` is false."""
        if not texts:
            return []
        options = {"add_special_tokens": False, "split_special_tokens": plain, "verbose": False}
        return self.tokenizer([*texts], **options)["input_ids"]

    def continuations(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each text where it goes on from other text.

        A SentencePiece tokeniser puts a space before whatever it is given, and this leaves it out.
        """
        lead, *encoded = self.encode([_PLACEHOLDER + text for text in ("", *texts)])
        return [tokens[len(lead) :] for tokens in encoded]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode([token for token in tokens if token != self.end])

    def prompts(self, conversations: Sequence[Sequence[Turn]]) -> list[list[int]]:
        """The tokens of each conversation, up to where the assistant's reply begins."""
        texts = [*dict.fromkeys(text for turns in conversations for _, text in turns)]
        tokens, prompts = dict(zip(texts, self.encode(texts), strict=True)), []
        for turns in conversations:
            opening, *after = self._template_tokens(tuple(role for role, _ in turns))
            pieces = (tokens[text] + markup for (_, text), markup in zip(turns, after, strict=True))
            prompts.append(opening + [token for piece in pieces for token in piece])
        return prompts

    def documents(self, rows: pd.DataFrame) -> list[Document]:
        """Tokenise a table of `prompt` and `answer`, with any earlier turns in `context`."""
        conversations = [
            [(turn["role"], turn["content"]) for turn in json.loads(row.get("context", "[]"))]
            + [("user", row["prompt"])]
            for row in rows.to_dict("records")
        ]
        pairs = zip(self.prompts(conversations), self.encode(rows["answer"].tolist()), strict=True)
        return [Document(prompt, [*answer, self.end]) for prompt, answer in pairs]

    def _template_tokens(self, roles: tuple[str, ...]) -> list[list[int]]:
        """The tokens that the template puts before, between and after messages of these roles."""
        if roles not in self._templates:
            turns = [{"role": role, "content": _PLACEHOLDER} for role in roles]
            template = _FIXED_DATE + self.tokenizer.get_chat_template()
            try:
                text = self.tokenizer.apply_chat_template(
                    turns, tokenize=False, add_generation_prompt=True, chat_template=template
                )
            except TemplateError as error:
                raise UsageError(
                    f"The chat template in {self.tokenizer.name_or_path} does not take the roles "
                    f"{', '.join(dict.fromkeys(roles))} ({describe(error)})."
                ) from None
            self._templates[roles] = self.encode(text.split(_PLACEHOLDER), plain=False)
        return self._templates[roles]
