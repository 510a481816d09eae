"""Telling whether two tables hold the same test labels, whatever their order and other columns.

Labels alone cannot tell: any two balanced test sets have the same ones. So a label counts together
with its example, which is known by the open columns that the two tables share. Each value is
compared by its hash, so the ledger keeps no readable example.
"""

import pandas as pd

from common.store.data import Dataset, from_parquet, sealed_file

SEALED, OPEN = "sealed/", "open/"
MIN_ROWS = 10  # fewer could be part of another table by chance


def hashed_table(data: Dataset, split: str) -> pd.DataFrame:
    """Return a split's open and sealed columns, with each value replaced by its hash."""
    tables = {OPEN: data.read(split), SEALED: from_parquet(data.content(sealed_file(split)))}
    # A feature that is rescaled, as by the training split's mean, keeps its order.
    floats = tables[OPEN].select_dtypes("floating")
    tables[OPEN] = tables[OPEN].join((floats.rank(method="dense") - 1).add_suffix("/rank"))
    return pd.DataFrame(
        {
            f"{prefix}{name}": _hash_column(column)
            for prefix, table in tables.items()
            for name, column in table.drop(columns="example").items()
        }
    )


def _hash_column(column: pd.Series) -> pd.Series:
    """Hash each value, so that equal values of different dtypes have equal hashes."""
    if pd.api.types.is_bool_dtype(column) or pd.api.types.is_any_real_numeric_dtype(column):
        column = column.astype("float64")
    else:
        column = column.map(lambda value: str(getattr(value, "tolist", lambda: value)())).astype(
            str
        )
    return pd.util.hash_pandas_object(column, index=False)


def same_labels(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether all labelled examples of one hashed table are in the other."""
    small, large = sorted((one, other), key=len)
    if len(small) < min(MIN_ROWS, len(large)) or small.empty:
        return False
    labels, features = (_match_columns(small, large, prefix) for prefix in (SEALED, OPEN))
    if not features:  # examples are then known only by their position
        return any(small[a].equals(large[b][: len(small)]) for a, b in labels)
    for label in labels:
        agreeing = [pair for pair in features if _is_contained(small, large, [label, pair])]
        # A column that was edited is left out, if the others tell most examples apart.
        distinct = small[[a for a, _ in agreeing]].drop_duplicates() if agreeing else small[:0]
        enough = agreeing and (agreeing == features or 2 * len(distinct) > len(small))
        if enough and _is_contained(small, large, [label, *agreeing]):
            return True
    return False


def _match_columns(small: pd.DataFrame, large: pd.DataFrame, prefix: str) -> list[tuple[str, str]]:
    """Pair the columns that have the same name, or else the same set of values."""
    ours, theirs = (
        [name for name in table if name.startswith(prefix) and not _is_row_number(table[name])]
        if prefix == OPEN
        else [name for name in table if name.startswith(prefix)]
        for table in (small, large)
    )
    renamed = {frozenset(large[name]): name for name in theirs if name not in ours}
    pairs = ((n, n if n in theirs else renamed.get(frozenset(small[n]))) for n in ours)
    return [(a, b) for a, b in pairs if b is not None]


def _is_row_number(column: pd.Series) -> bool:
    """Whether the column is 0, 1, 2, ... in order, which says nothing about an example."""
    return column.equals(_hash_column(pd.Series(range(len(column)))))


def _is_contained(small: pd.DataFrame, large: pd.DataFrame, pairs: list[tuple[str, str]]) -> bool:
    """Whether each row of `small` occurs at least as often in `large`, in the paired columns."""
    ours, theirs = (
        pd.util.hash_pandas_object(
            table[[pair[side] for pair in pairs]], index=False
        ).value_counts()
        for side, table in enumerate((small, large))
    )
    return bool((ours <= theirs.reindex(ours.index, fill_value=0)).all())
