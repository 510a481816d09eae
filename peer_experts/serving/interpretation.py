"""The interpreter's prompt, and the checks on what it writes."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from peer_experts.llama.chat import Turn
from peer_experts.recipe import InterpreterPrompt

MAX_TOKENS = 40


class Interpretation(NamedTuple):
    name: str = ""
    field: str = ""
    fault: str = ""  # the check that it failed


def conversation(
    reading: InterpreterPrompt, question: str, repeated: bool, inline: bool = False
) -> list[Turn]:
    """The instruction, the examples, the question, and perhaps the instruction again.

    With `inline` they are all one message. Otherwise each example is two turns of the chat.
    """
    turns = [("system", reading.instruction)]
    for example in reading.examples:
        turns += [
            ("user", _json(example.question)),
            ("assistant", written(example.name, example.field)),
        ]
    turns.append(("user", _json(question) + f"\n\n{reading.instruction}" * repeated))
    if not inline:
        return turns
    starts = {"system": "", "user": "\n\nQuestion: ", "assistant": "\nReply: "}
    return [("user", "".join(starts[role] + text for role, text in turns))]


def written(name: str, field: str) -> str:
    """An interpretation in the form that the interpreter is asked for."""
    return _json({"name": name, "field": field})


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def checked(output: str, question: str, fields: Collection[str]) -> Interpretation:
    """Parse the interpreter's output. If it fails a check, only `fault` is set."""
    try:
        pairs = json.loads(output, object_pairs_hook=tuple)  # a dict would hide a repeated key
    except ValueError:
        return Interpretation(fault="it is not JSON")
    if not isinstance(pairs, tuple) or sorted(key for key, _ in pairs) != ["field", "name"]:
        return Interpretation(fault="its keys are not name and field, once each")
    name, field = dict(pairs)["name"], dict(pairs)["field"]
    if not (isinstance(field, str) and field in fields):
        return Interpretation(fault="its field is not in the directory")
    if not (isinstance(name, str) and name.strip() and name in question):
        return Interpretation(fault="its name is not in the question")
    return Interpretation(name, field)
