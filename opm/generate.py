"""The first stage: draw the splits, each from worlds of its own, and check them for leaks."""

import pandas as pd

from common.study import Generated, Split, stream
from opm.recipe import Data
from opm.task.examples import draw_examples
from opm.task.leakage import check_balance, check_contamination, run_probes
from opm.task.notation import TEST_FORM
from opm.task.terms import CELLS, LINKS, TEST_SPLITS
from opm.task.worlds import LARGE, ORDINARY, draw_worlds

SEALED = ("label", "kind")  # the kind of example gives the label away


def generate(data: Data) -> Generated:
    splits = {name: draw_split(data, name, size) for name, size in data.examples}
    if not data.strict:
        strictly = data.model_copy(update={"strict": True, "relation_corruptions": False})
        splits[LINKS] = draw_split(strictly, LINKS, data.examples.recombination)
    check_contamination(splits, data.withheld)
    probes = run_probes(splits["train"], splits["validation"], data.probe_limit)
    for name, rows in splits.items():
        check_balance(name, rows)
    tests = (*TEST_SPLITS, LINKS)
    return Generated(
        {name: Split(rows, SEALED if name in tests else ()) for name, rows in splits.items()},
        {"probes": probes},
    )


def draw_split(data: Data, name: str, per_label: int) -> pd.DataFrame:
    pairs = data.withheld if name in ("recombination", LINKS) else data.observed
    pairs = (*CELLS,) if name in ("renderer", "structural") else pairs
    size = LARGE if name == "structural" else ORDINARY
    forms = [TEST_FORM] if name == "renderer" else [0, 1]
    world_count = -(-2 * per_label * len(pairs) // data.examples_per_world)
    # Any change to a split redraws all of it, so that two test sets are either equal or unrelated.
    harder = ["relation_corruptions"] * data.relation_corruptions + ["strict"] * data.strict
    rng = stream(data.seed, "opm", name, per_label, world_count, *pairs, *harder)
    worlds = draw_worlds(rng, world_count, size)
    return draw_examples(
        rng, worlds, pairs, per_label, size.facts, forms, data.relation_corruptions, data.strict
    )
