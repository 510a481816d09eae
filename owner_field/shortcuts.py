"""What programs that never read a field's name answer on a rule's sealed examples."""

import re
import statistics
from collections.abc import Callable

import pandas as pd

from owner_field.rules import Rule

DESCRIPTIONS = {
    "same_place": "copies the bytes from where the training answers stand",
    "after_prefix": "copies from the owners' common prefix to the end of the field",
}


def shortcut_answers(rule: Rule, taught: pd.DataFrame) -> dict[str, Callable[[str], str]]:
    """Each shortcut that the rule allows, as a function from a prompt to its answer."""
    pairs = zip(taught["prompt"].tolist(), taught["answer"].tolist(), strict=True)
    start, length = statistics.mode((prompt.index(answer), len(answer)) for prompt, answer in pairs)
    ends = re.escape("".join(re.findall(r"\}([^{])", rule.template)))
    field = re.compile(f"{re.escape(rule.prefix)}[^\n{ends}]*")
    shortcuts = {"same_place": lambda prompt: prompt[start : start + length]}
    if rule.prefix:
        shortcuts["after_prefix"] = lambda prompt: field.findall(prompt)[0]
    return shortcuts
