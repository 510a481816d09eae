"""The paired two-level bootstrap: draw seeds, then worlds within each drawn seed."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
CHUNK = 500_000  # drawn worlds held at once


def two_level_draws(correct: Floats, rows: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Return each condition's mean accuracy over pairs, in each draw: [draw, condition].

    `correct` [seed, world, condition, pair] counts right answers and `rows` [world, pair] counts
    examples. All conditions share each draw, and a drawn world brings all its rows. A pair that a
    draw happens to miss entirely is left out of that draw's mean.
    """
    seeds, worlds, conditions, pairs = correct.shape
    # Draws are exchangeable, so it is enough to know how often each one picked each seed.
    picks = rng.multinomial(seeds, np.full(seeds, 1 / seeds), size=draws)  # [draw, seed]
    total = np.zeros((draws, conditions))
    for seed in range(seeds):
        counts = np.hstack([rows, correct[seed].reshape(worlds, -1)]).astype(np.float32)
        draw_of_pick = np.repeat(np.arange(draws), picks[:, seed])
        for chunk in np.array_split(draw_of_pick, len(draw_of_pick) * worlds // CHUNK + 1):
            sums = (_resample_counts(rng, len(chunk), worlds) @ counts).astype(np.float64)
            size, right = sums[:, None, :pairs], sums[:, pairs:].reshape(-1, conditions, pairs)
            accuracy = (right / size.clip(min=1)).sum(axis=2) / (size > 0).sum(axis=2)
            np.add.at(total, chunk, accuracy)
    return total / seeds


def _resample_counts(rng: np.random.Generator, samples: int, worlds: int) -> NDArray[np.float32]:
    """Count how often each world comes up in each of `samples` resamples: [sample, world]."""
    drawn = rng.integers(worlds, size=(samples, worlds)) + worlds * np.arange(samples)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=samples * worlds)
    return counts.reshape(samples, worlds).astype(np.float32)


def percentile_interval(values: Floats, level: float) -> tuple[float, float]:
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)
