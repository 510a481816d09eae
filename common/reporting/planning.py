"""The sentence that tells a reader how large the next experiment should be."""

from common.stats.power import POWER


def planning_remark(needed: float | None, units: str, effect: float, level: float) -> list[str]:
    """Return that sentence in a list, which is empty if there was no spread to judge by."""
    if needed is None:
        return []
    return [
        f"At the spread seen here, {needed:,} {units} would detect the declared smallest effect, "
        f"{effect}, {POWER:.0%} of the time in a two-sided paired t test at {1 - level:.2g}. A "
        f"spread that comes from few {units} is itself uncertain."
    ]
