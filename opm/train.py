"""The second stage: a run's model, its balanced batches and its checkpoint selection."""

import math
import pkgutil

import numpy as np
import pandas as pd
import torch

from common.fit import (
    Architecture,
    BalancedSampler,
    Batch,
    Fit,
    Layout,
    ObservedCellSelection,
    Rows,
    StatementReader,
)
from common.study import Dataset, stream, stream_seed
from opm.inputs import cells_of, load, logits_of
from opm.recipe import Model, OpmRecipe
from opm.task.notation import NAMES, VOCABULARY
from opm.task.terms import CELLS, STEPS, Domain, Operation
from opm.task.translation import interchanged
from opm.task.worlds import Ints
from opm.unaided import with_decoys, with_read_ids

# After this many batches, any number of domains have had equal turns at a remainder.
TURNS = math.lcm(*range(1, len(Domain) + 1))


def train(recipe: OpmRecipe, data: Dataset) -> Fit:
    rows, validation = load(data, "train"), load(data, "validation")
    kept = _first_examples(rows, recipe.coverage) if recipe.coverage else slice(None)
    if recipe.unaided:
        rng = stream(recipe.seed, "decoys")
        rows = with_decoys(data.read("train").iloc[kept], recipe.data.withheld, rng)
        validation = with_read_ids(validation)
    elif recipe.coverage:
        rows = {key: value[kept] for key, value in rows.items()}
    if recipe.interchange:
        rng = stream(recipe.seed, "interchange")
        rows = interchanged(rows, recipe.interchange, recipe.data.withheld, rng)
    sampler, layout = balanced_batches(rows, recipe.trainer.batch_size, recipe.seed)
    selection = ObservedCellSelection(
        correct=lambda model: logits_of(model, validation).argmax(1) == validation["label"],
        cells=cells_of(validation),
        names=[*CELLS],
        withheld=recipe.data.withheld,
        tolerance=recipe.selection_tolerance,
    )
    network = pkgutil.resolve_name(recipe.model.target)
    model = network(architecture(recipe.model), layout, recipe.seed)
    if recipe.unaided and [*model.parameters()]:
        model.reader = StatementReader(len(VOCABULARY), NAMES, len(Domain), recipe.seed)
    # Conditions draw different numbers of initial weights, and should still share their masks.
    torch.manual_seed(stream_seed(recipe.seed, "dropout"))
    return Fit(model, rows, sampler, [selection])


def _first_examples(rows: Batch, count: int) -> Ints:
    """Find the first `count` rows of each pair and label, so a higher coverage only adds rows."""
    stratum = pd.Series(2 * cells_of(rows).numpy() + rows["label"].numpy())
    return np.flatnonzero(stratum.groupby(stratum).cumcount() < count)


def architecture(model: Model) -> Architecture:
    return Architecture(
        len(VOCABULARY), NAMES, len(Domain), STEPS, **model.model_dump(exclude={"target"})
    )


def balanced_batches(rows: Batch, batch_size: int, seed: int) -> tuple[BalancedSampler, Layout]:
    """Give each operation and label an equal share of every batch.

    A share is split among the operation's domains, which take turns at any remainder.
    """
    share = batch_size // (2 * len(Operation))
    domains, operations, labels = (rows[key].numpy() for key in ("domain", "operation", "label"))
    strata, quotas, layout = [], [], []
    for operation in Operation:
        trained_domains = np.unique(domains[operations == operation]).tolist()
        even, extra = divmod(share, len(trained_domains))
        for turn, domain in enumerate(trained_domains):
            quota = even + ((np.arange(TURNS) + turn) % len(trained_domains) < extra)
            in_pair = (domains == domain) & (operations == operation)
            for label in (0, 1):
                strata.append(np.flatnonzero(in_pair & (labels == label)))
                quotas.append(quota)
            layout.append(Rows(domain, operation.value, 2 * int(quota.max())))
    return BalancedSampler(seed, strata, np.transpose(quotas)), tuple(layout)
