"""Each study's first losses, so that a change in arithmetic shows.

After a change that is meant, `python -m tests.test_curves` stores them anew.
"""

import json
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from tests.lab import TINY_OPM, TINY_OWNER_FIELD, Lab, tiny_experts

STORED = Path(__file__).with_name("curves.json")
EVERY_STEP = ("seed=0", "data.seed=1", "trainer.max_steps=6", "trainer.validate_every=1")
LINES = {
    "opm": lambda _: (
        "experiment=opm/quick",
        *TINY_OPM,
        "trainer.warmup_steps=2",
        "condition=opm_shared,domain_generalist",
        "model.dropout=0.1",
    ),
    "transfer_placebo": lambda _: (
        "experiment=transfer_placebo/paper",
        "trainer.warmup_steps=2",
        "condition=source_structure,atomic_placebo",
    ),
    "owner_field": lambda _: (
        "experiment=owner_field/paper",
        *TINY_OWNER_FIELD,
        "foundation=narrow",
        "condition=low_rank",
        "coverage=8",
    ),
    "peer_experts": lambda llama: (
        "experiment=peer_experts/quick",
        *tiny_experts(llama),
        "graph.probed=[parent/once]",
    ),
}


def curves(lab, study, llama):
    lab.fixed = (*LINES[study](llama), *EVERY_STEP)
    lab.train()
    histories = {
        entry["cell"]["condition"]: pd.read_parquet(Path(entry["dir"], "history.parquet"))
        for entry in lab.json("status")
    }
    return {
        name: rows["train/loss"].tolist()
        for name, rows in histories.items()
        if "train/loss" in rows
    }


@pytest.mark.parametrize("study", LINES)
def test_the_first_losses_are_the_stored_ones(lab, llama, study):
    """To 1e-4, since processors round differently. A rate that is 1% off moves them further."""
    stored = json.loads(STORED.read_text())[study]
    assert curves(lab, study, llama) == {n: pytest.approx(c, rel=1e-4) for n, c in stored.items()}


if __name__ == "__main__":
    from tests.tiny_llama import write_llama

    with tempfile.TemporaryDirectory() as folder:
        llama = write_llama(Path(folder, "llama"), seed=0, layers=8)
        found = {study: curves(Lab(Path(folder)), study, llama) for study in LINES}
    STORED.write_text(json.dumps(found, indent=1) + "\n")
