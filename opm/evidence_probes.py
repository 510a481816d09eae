"""Can the label of a two-step example be read from one of its evidence vectors alone?"""

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from common.fit import Batch, Layout, PrimitiveNetwork
from common.study import stream_seed
from opm.inputs import by_cell
from opm.task import STEPS

HIDDEN, EPOCHS, EXAMPLES = 128, 8, 16_384


def probe_evidence(
    model: PrimitiveNetwork, train: Batch, validation: Batch, seed: int
) -> dict[str, dict[str, int]]:
    """For each step, an MLP fitted on training examples and scored on validation."""

    def vectors(batch: Batch, layout: Layout) -> dict[str, Tensor]:
        steps = zip(("first", "second"), model.evidence(batch, layout), strict=True)
        return {name: torch.cat([*own.values()]) for name, own in steps}

    fitted, scored = _two_steps(train, EXAMPLES), _two_steps(validation, None)
    known, unseen = (by_cell(vectors, rows, model.device) for rows in (fitted, scored))
    results = {}
    for name in known:
        state = np.random.RandomState(stream_seed(seed, "probe", name) % 2**32)
        probe = MLPClassifier((HIDDEN,), random_state=state)
        for _ in range(EPOCHS):
            probe.partial_fit(known[name].numpy(), fitted["label"].numpy(), classes=[0, 1])
        right = probe.predict(unseen[name].numpy()) == scored["label"].numpy()
        results[name] = {"correct": int(right.sum()), "examples": len(right)}
    return results


def _two_steps(rows: Batch, most: int | None) -> Batch:
    index = (torch.tensor(STEPS)[rows["operation"]] == 2).nonzero()[:most, 0]
    return {key: value[index] for key, value in rows.items()}
