"""The guided interpreter's prompt for the columns of a user's table."""

import itertools
from collections.abc import Sequence

from peer_experts.recipe import InterpreterPrompt, PromptExample
from peer_experts.serving.answering import other_field
from peer_experts.serving.directory import folded

EXAMPLES = (
    ("What is the {field} of {name}?", "Tomas Reyl"),
    ("Tell me {name}'s {field}.", "Ines Darrow"),
    ("In the directory, which {field} does {name} have?", "Brightwater Mill"),
    ("{name}: I need the {field}, please.", "Suki Valen"),
)
# Two of these that the table lacks show the interpreter when to answer `other`.
ABSENT_FIELDS = ("blood type", "star sign", "favourite film", "shoe size")


def interpreter_prompt(fields: Sequence[str]) -> InterpreterPrompt:
    """An instruction that lists `fields`, with example questions about present and absent ones."""
    other = other_field(fields)
    absent = [field for field in ABSENT_FIELDS if field not in map(folded, fields)][:2]
    asked = [(field, field) for field in itertools.islice(itertools.cycle(fields), len(EXAMPLES))]
    for index, field in enumerate(absent):
        asked.insert(1 + 3 * index, (field, other))
    examples = [
        PromptExample(question=wording.format(field=word, name=name), name=name, field=field)
        for (wording, name), (word, field) in zip(itertools.cycle(EXAMPLES), asked)
    ]
    instruction = (
        "Say whom or what the quoted question is about, and which column of the directory would "
        f"answer it. The columns are: {'; '.join(fields)}. The question may use other words for a "
        f"column. If no column would answer it, the field is {other}. Reply with JSON."
    )
    return InterpreterPrompt(instruction=instruction, examples=tuple(examples), guided=True)
