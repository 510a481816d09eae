"""The look that all figures share."""

import zlib
from collections.abc import Sequence
from typing import Any

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE: tuple[str, ...] = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#555555",
    "#E69F00",
    "#56B4E9",
    "#8C510A",
)
PALETTE += ("#332288", "#999933", "#882255", "#44AA99", "#000000", "#AA4499")  # and some of Tol's
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


def colour(condition: str, known: Sequence[str]) -> str:
    """Return a condition's colour, which is the same whichever other conditions are shown."""
    if condition in known:
        return PALETTE[known.index(condition) % len(PALETTE)]
    spare = PALETTE[len(known) :] or PALETTE
    return spare[zlib.crc32(condition.encode()) % len(spare)]
