"""The questions of the probe, of development and of the final."""

from collections.abc import Mapping, Sequence

import pandas as pd

from common.study import UsageError, stream
from peer_experts.data.people import FIELDS, directory, names
from peer_experts.data.wordings import UNKNOWN, filled, pool
from peer_experts.recipe import EvaluationData, SplitSize

WORDINGS_PER_FACT = 2
LABELS = ("kind", "name", "field", "value")
Wordings = Mapping[str, Sequence[str]]  # by field


def exposed_pools(sealed: str) -> tuple[str, ...]:
    """The exposed pools that go with a sealed one. Development starts with the first."""
    return ("typed_exposed", "exposed") if sealed == "typed" else ("exposed",)


def question_splits(data: EvaluationData) -> dict[str, pd.DataFrame]:
    """The three splits. Without the sealed seed, the final uses spare exposed wordings."""
    exposed = {
        field: [
            wording
            for name in exposed_pools(data.sealed_wordings)
            for wording in stream(data.seed, "wordings", field)
            .permutation(pool(field, name))
            .tolist()
        ]
        for field in (*FIELDS, UNKNOWN)
    }
    if data.seed == data.sealed_seed:
        unseen = {field: pool(field, data.sealed_wordings) for field in exposed}
    else:
        unseen = {
            field: shuffled[data.development.wordings :] for field, shuffled in exposed.items()
        }
    probe = SplitSize(people=data.probe_people, wordings=data.development.wordings, unknown=0)
    return {
        "development": _rows(data, "development", data.development, exposed),
        "probe": _rows(data, "probe", probe, exposed),
        "final": _rows(data, "final", data.final, unseen),
    }


def _rows(data: EvaluationData, split: str, size: SplitSize, wordings: Wordings) -> pd.DataFrame:
    """One split's questions, sorted by field and wording so that neighbours share a prefix."""
    if size.wordings > len(wordings[UNKNOWN]):
        raise UsageError(
            f"data.{split}.wordings={size.wordings} is more than the {len(wordings[UNKNOWN])} "
            "that are left for it."
        )
    facts, rng = directory(data.directory), stream(data.seed, "people", split)
    people = rng.permutation(facts.index).tolist()
    strangers = rng.permutation(names(data.directory)[data.directory.people :]).tolist()
    rows = [
        (
            "known",
            name,
            field,
            facts.loc[name, field],
            (WORDINGS_PER_FACT * number + turn) % size.wordings,
        )
        for field in FIELDS
        for number, name in enumerate(people[: size.people])
        for turn in range(WORDINGS_PER_FACT)
    ]
    for number in range(size.unknown):
        turn, field = divmod(number, len(FIELDS))
        stranger, person = strangers[number % len(strangers)], people[number % len(people)]
        rows.append(("unknown_person", stranger, FIELDS[field], "", turn % size.wordings))
        rows.append(("unknown_field", person, UNKNOWN, "", number % size.wordings))
    table = pd.DataFrame(rows, columns=[*LABELS, "number"])
    table = table.sort_values(["field", "number"], kind="stable")
    table["wording"] = [
        wordings[f][n] for f, n in zip(table["field"], table["number"], strict=True)
    ]
    table["question"] = [
        filled(wording, name, data.directory.name)
        for wording, name in zip(table["wording"], table["name"], strict=True)
    ]
    return table[["question", "wording", *LABELS]]
