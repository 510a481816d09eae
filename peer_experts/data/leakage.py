"""The check that runs on the final's questions before any is stored."""

from collections.abc import Iterable

from common.study import leak, normalised


def check_unseen(final: Iterable[str], earlier: Iterable[str]) -> None:
    """Raise if a final question is among the `earlier` ones, whatever its case and spacing."""
    seen = set(map(normalised, earlier))
    for question in final:
        if normalised(question) in seen:
            raise leak(f"the final question {question!r} was trained on or asked before")
