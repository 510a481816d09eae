"""The questions of the probe, of development and of the final."""

from collections.abc import Mapping, Sequence

import pandas as pd

from common.study import UsageError, stream
from peer_experts.people import FIELDS, directory, names
from peer_experts.recipe import Questions, Sample
from peer_experts.wordings import UNKNOWN, pool

ASKED = 2  # wordings in which each fact is asked
LABELS = ("kind", "name", "field", "value")
Wordings = Mapping[str, Sequence[str]]  # by field


def question_splits(data: Questions) -> dict[str, pd.DataFrame]:
    exposed = {
        field: stream(data.seed, "wordings", field).permutation(pool(field, "exposed")).tolist()
        for field in (*FIELDS, UNKNOWN)
    }
    if data.seed == data.sealed_seed:
        unseen = {field: pool(field, data.sealed_wordings) for field in exposed}
    else:
        unseen = {field: own[data.development.wordings :] for field, own in exposed.items()}
    probe = Sample(people=data.probe_people, wordings=data.development.wordings, unknown=0)
    return {
        "development": _rows(data, "development", data.development, exposed),
        "probe": _rows(data, "probe", probe, exposed),
        "final": _rows(data, "final", data.final, unseen),
    }


def _rows(data: Questions, split: str, sample: Sample, wordings: Wordings) -> pd.DataFrame:
    """In order of field and wording, so that neighbours share the start of their text."""
    if sample.wordings > len(wordings[UNKNOWN]):
        raise UsageError(
            f"data.{split}.wordings={sample.wordings} is more than the {len(wordings[UNKNOWN])} "
            "that are left for it."
        )
    facts, rng = directory(data.directory), stream(data.seed, "people", split)
    people = rng.permutation(facts.index).tolist()
    strangers = rng.permutation(names(data.directory)[data.directory.people :]).tolist()
    rows = [
        ("known", name, field, facts.loc[name, field], (ASKED * number + turn) % sample.wordings)
        for field in FIELDS
        for number, name in enumerate(people[: sample.people])
        for turn in range(ASKED)
    ]
    for number in range(sample.unknown):
        turn, field = divmod(number, len(FIELDS))
        stranger, person = strangers[number % len(strangers)], people[number % len(people)]
        rows.append(("unknown_person", stranger, FIELDS[field], "", turn % sample.wordings))
        rows.append(("unknown_field", person, UNKNOWN, "", number % sample.wordings))
    table = pd.DataFrame(rows, columns=[*LABELS, "number"])
    table = table.sort_values(["field", "number"], kind="stable")
    table["wording"] = [
        wordings[f][n] for f, n in zip(table["field"], table["number"], strict=True)
    ]
    table["question"] = [
        wording.format(name=name, directory=data.directory.name)
        for wording, name in zip(table["wording"], table["name"], strict=True)
    ]
    return table[["question", "wording", *LABELS]]
