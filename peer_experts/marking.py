"""Whether answers and interpretations are right. `labels` has `name`, `field` and `value`."""

import pandas as pd

from peer_experts.lessons import value_in


def answered(texts: pd.Series, labels: pd.DataFrame) -> pd.Series:
    """The text is `{"answer": value}`, with the exact value."""
    pairs = zip(texts, labels["value"], strict=True)
    return pd.Series([value_in(text) == value for text, value in pairs], labels.index, dtype=bool)


def interpreted(names: pd.Series, fields: pd.Series, labels: pd.DataFrame) -> pd.Series:
    return (names == labels["name"]) & (fields == labels["field"])
