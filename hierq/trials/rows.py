"""A table under validation: its columns as integer codes, and the names of its rows for messages."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from hierq.trials.labels import factorize

type Place = Callable[[int], str]


class Rows:
    """A table whose columns are factorized at most once each.

    Parameters
    ----------
    table
        The table, which `put` changes in place.
    place
        Names the row at a position. By default, rows go by their index.
    """

    def __init__(self, table: pd.DataFrame, place: Place | None = None) -> None:
        self.table = table
        self.place = place or (lambda position: f"row {table.index[position]}")
        self._coded: dict[str, tuple[np.ndarray, list[Any]]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.table.columns

    def __len__(self) -> int:
        return len(self.table)

    def put(self, name: str, column: Any) -> None:
        """Set a column."""
        self.table[name] = column
        self._coded.pop(name, None)

    def coded(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Give a column's codes (-1 if missing) and labels."""
        if name not in self._coded:
            self._coded[name] = factorize(self.table[name])
        return self._coded[name]

    def codes(self, name: str) -> np.ndarray:
        """Give a column's codes (-1 if missing)."""
        return self.coded(name)[0]

    def cells(self, *names: str) -> np.ndarray:
        """Number the combinations of those of the columns that exist, from 0 to below the number of rows."""
        key = combine(self.codes(name) + 1 for name in names if name in self)
        return key if key.max() < len(self) else pd.factorize(key)[0]

    def label(self, name: str, position: int) -> str:
        """Quote one cell for a message."""
        return repr(str(self.table[name].iloc[position]))

    def describe(self, bad: np.ndarray, name: str | None = None, most: int = 5) -> str:
        """Name the first few of the rows marked in `bad`, each with its value in column `name`."""
        positions = np.flatnonzero(bad)
        shown = [(f"{self.label(name, i)} in " if name else "") + self.place(i) for i in positions[:most]]
        return "; ".join(shown) + (f"; and {len(positions) - most} more" if len(positions) > most else "")


def combine(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Merge non-negative integer keys into one that sorts as they do, the first varying slowest."""
    merged, *rest = keys
    for key in rest:
        size = int(key.max()) + 1
        if (int(merged.max()) + 1) * size >= 2**62:
            merged = np.unique(merged, return_inverse=True)[1]
        merged = merged.astype(np.int64, copy=False) * size + key
    return merged


def first_rows(cells: np.ndarray) -> np.ndarray:
    """Give, for each row, the position of the first row of its cell."""
    first = np.full(cells.max() + 1, len(cells))
    np.minimum.at(first, cells, np.arange(len(cells)))
    return first[cells]
