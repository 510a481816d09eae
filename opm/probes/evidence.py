"""Can the label of a two-step example be read from one of its evidence vectors alone?"""

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from common.fit import Batch, Layout, PrimitiveNetwork
from common.study import stream_seed
from opm.inputs import run_in_chunks
from opm.task.terms import STEPS

HIDDEN, EPOCHS, EXAMPLES = 128, 8, 16_384


def probe_evidence(
    model: PrimitiveNetwork, train: Batch, validation: Batch, seed: int
) -> dict[str, dict[str, int]]:
    """Fit an MLP to each step's evidence vectors, and count its correct answers on validation."""

    def vectors(batch: Batch, layout: Layout) -> dict[str, Tensor]:
        steps = zip(("first", "second"), model.evidence(batch, layout), strict=True)
        return {name: torch.cat([*by_pair.values()]) for name, by_pair in steps}

    fitted, scored = _two_step_rows(train, EXAMPLES), _two_step_rows(validation, None)
    known, unseen = (run_in_chunks(vectors, rows, model.device) for rows in (fitted, scored))
    results = {}
    for name in known:
        state = np.random.RandomState(stream_seed(seed, "probe", name) % 2**32)
        probe = MLPClassifier((HIDDEN,), random_state=state)
        for _ in range(EPOCHS):
            probe.partial_fit(known[name].numpy(), fitted["label"].numpy(), classes=[0, 1])
        correct = probe.predict(unseen[name].numpy()) == scored["label"].numpy()
        results[name] = {"correct": int(correct.sum()), "examples": len(correct)}
    return results


def _two_step_rows(rows: Batch, limit: int | None) -> Batch:
    index = (torch.tensor(STEPS)[rows["operation"]] == 2).nonzero()[:limit, 0]
    return {key: value[index] for key, value in rows.items()}
