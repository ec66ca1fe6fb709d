"""Checks and cell-by-cell iteration shared by the measures and the tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.trials import levels

type Columns = str | Sequence[str] | None


def names(columns: Columns) -> list[str]:
    """One column name, several or none, as a list."""
    if columns is None:
        return []
    return list(columns) if pd.api.types.is_list_like(columns) else [columns]  # type: ignore[list-item]


def select(data: Any, columns: Sequence[str]) -> pd.DataFrame:
    """Copy the named columns or index levels of a table, with rows numbered from 0."""
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"Expected a DataFrame, not {type(data).__name__}. Pass a table of results.")
    available = pd.Index([*data.columns, *(n for n in data.index.names if n is not None and n not in data)])
    for column in columns:
        require_known(column, available, "column")
        if list(columns).count(column) > 1 or (available == column).sum() > 1:
            raise InputError(f"The column {column!r} is named twice. Give each column one name and one role.")
    found = {c: (data[c] if c in data else data.index.get_level_values(c)).array for c in columns}
    return pd.DataFrame(found)


def numbers(values: Any, what: str) -> np.ndarray:
    """Finite numbers or NaN, as a one-dimensional array."""
    try:
        result = pd.Series(values).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what!r} must be a column of numbers ({error}).") from error
    if np.isinf(result).any():
        raise InputError(f"{what!r} holds infinite values. Correct them, or mark them as missing.")
    return result


def require_labels(table: pd.DataFrame, columns: Sequence[str]) -> None:
    """Refuse rows that belong to no cell, which grouping would drop."""
    for column in columns:
        missing = table[column].isna()
        if missing.any():
            whose = table.loc[missing, "subject"].dropna().unique() if "subject" in table else []
            place = f" (subjects {listing(whose)})" if len(whose) else ""
            raise InputError(
                f"{column!r} is missing in {missing.sum()} rows{place}. Fill it in, or drop them."
            )


def codes(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's levels (-1 where missing), and those levels."""
    found = levels(column)
    return pd.Index(found, dtype=object).get_indexer(column.astype(object)), found


def in_order(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Sort rows by the natural order of the columns' labels."""
    order = np.lexsort([codes(table[column])[0] for column in reversed(columns)])
    return table.iloc[order].reset_index(drop=True)


def cells(table: pd.DataFrame, by: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The labels and rows of each combination of `by`; the whole table where `by` is empty."""
    if table.empty:
        raise InputError("The table has no rows. Check the filter that made it.")
    if not by:
        yield {}, table
        return
    require_labels(table, by)
    for labels, rows in in_order(table, by).groupby(by, sort=False, observed=True):
        yield dict(zip(by, labels, strict=True)), rows


def require_free(columns: Sequence[str], taken: Any) -> None:
    """Refuse carried columns that a result's own columns would overwrite."""
    if clashes := [column for column in columns if column in taken]:
        raise InputError(f"The result has its own column {listing(clashes)}. Rename yours to use it in `by`.")
