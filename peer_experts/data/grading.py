"""Grading answers and interpretations against labels with `name`, `field` and `value` columns."""

import pandas as pd

from peer_experts.data.lessons import answer_value


def right_answers(texts: pd.Series, labels: pd.DataFrame) -> pd.Series:
    """Whether each text is `{"answer": value}` with exactly the labelled value."""
    pairs = zip(texts, labels["value"], strict=True)
    return pd.Series(
        [answer_value(text) == value for text, value in pairs], labels.index, dtype=bool
    )


def right_interpretations(names: pd.Series, fields: pd.Series, labels: pd.DataFrame) -> pd.Series:
    """Whether each interpretation has the labelled name, in any case, and the labelled field."""
    return (names.str.lower() == labels["name"].str.lower()) & (fields == labels["field"])
