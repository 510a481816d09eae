"""Bootstrap intervals for a mean over questions that share people and wordings."""

import numpy as np
import pandas as pd

from common.results import percentile_interval
from common.study import stream
from peer_experts.plan import Plan

CHUNK = 2_000  # draws at once


def interval_over(
    values: pd.Series, rows: pd.DataFrame, units: tuple[str, ...], plan: Plan
) -> tuple[float, float]:
    """`units` is `name`, `wording` or both. Each is drawn on its own, and brings all its rows."""
    groups = values.astype(float).groupby([rows["name"], rows["wording"]])
    sums, counts = (own.unstack(fill_value=0).to_numpy() for own in (groups.sum(), groups.size()))
    rng, means = stream(plan.bootstrap_seed, *units), []
    for size in map(len, np.array_split(range(plan.draws), plan.draws // CHUNK + 1)):
        people, wordings = (
            rng.multinomial(n, np.full(n, 1 / n), size) if unit in units else np.ones((size, n))
            for unit, n in zip(("name", "wording"), sums.shape, strict=True)
        )
        total, count = (((people @ own) * wordings).sum(axis=1) for own in (sums, counts))
        means.append(total[count > 0] / count[count > 0])  # a draw of both can miss every row
    return percentile_interval(np.concatenate(means), plan.level)
