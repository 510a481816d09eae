"""Bootstrap intervals for a mean over questions that share people and wordings."""

import numpy as np
import pandas as pd

from common.results import percentile_interval
from common.study import stream
from peer_experts.plan import Plan

DRAWS_AT_ONCE = 2_000


def interval_over(
    values: pd.Series, rows: pd.DataFrame, units: tuple[str, ...], plan: Plan
) -> tuple[float, float]:
    """A percentile interval for the mean of `values`, resampling the columns in `units`.

    `units` holds `name`, `wording` or both. Each is resampled independently, and a drawn person or
    wording brings all its rows.
    """
    groups = values.astype(float).groupby([rows["name"], rows["wording"]])
    sums, counts = (
        table.unstack(fill_value=0).to_numpy() for table in (groups.sum(), groups.size())
    )
    rng, means = stream(plan.bootstrap_seed, *units), []
    for size in map(len, np.array_split(range(plan.draws), plan.draws // DRAWS_AT_ONCE + 1)):
        people, wordings = (
            rng.multinomial(n, np.full(n, 1 / n), size) if unit in units else np.ones((size, n))
            for unit, n in zip(("name", "wording"), sums.shape, strict=True)
        )
        total, count = (((people @ table) * wordings).sum(axis=1) for table in (sums, counts))
        means.append(total[count > 0] / count[count > 0])  # a draw of both can miss every row
    return percentile_interval(np.concatenate(means), plan.level)
