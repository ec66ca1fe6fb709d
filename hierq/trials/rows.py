"""A table under validation: its columns as integer codes, and the names of its rows for messages."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from hierq.trials.declared import Declared
from hierq.trials.labels import factorize, relabel

type Place = Callable[[int], str]


class Rows:
    """A table whose columns are factorized at most once each.

    Parameters
    ----------
    table
        The table, which `put` changes in place.
    place
        Names the row at a position. By default, rows go by their index.
    told
        What the reader was told, which is written into the table once it is valid.
    """

    def __init__(self, table: pd.DataFrame, place: Place | None = None, told: Declared | None = None) -> None:
        self.table = table
        self.place = place or (lambda position: f"row {table.index[position]}")
        self.told = told or Declared()
        self._coded: dict[str, tuple[np.ndarray, list[Any]]] = {}
        self._cells: dict[tuple[str, ...], np.ndarray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.table.columns

    def __len__(self) -> int:
        return len(self.table)

    def put(self, name: str, column: Any) -> None:
        """Set a column."""
        self.table[name] = column
        self._coded.pop(name, None)
        self._cells = {names: cells for names, cells in self._cells.items() if name not in names}

    def coded(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Give a column's codes (-1 if missing) and labels."""
        if name not in self._coded:
            self._coded[name] = factorize(self.table[name])
        return self._coded[name]

    def codes(self, name: str) -> np.ndarray:
        """Give a column's codes (-1 if missing)."""
        return self.coded(name)[0]

    def rename_levels(self, name: str, new: list[Any]) -> None:
        """Replace each label of a column by another spelling, or by None."""
        codes, old = self.coded(name)
        if new != old:
            self.put(name, relabel(self.table[name], codes, old, new))
            merged, labels = factorize(pd.Series(new, dtype=object))
            self._coded[name] = np.append(merged, -1)[codes], labels

    def cells(self, *names: str) -> np.ndarray:
        """Number the combinations of those of the columns that exist, in numbers small enough to index."""
        present = tuple(name for name in names if name in self)
        if present not in self._cells:
            self._cells[present] = dense(combine(self.codes(name) + 1 for name in present))
        return self._cells[present]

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
        merged = merged * size
        merged += key
    return merged


def dense(key: np.ndarray) -> np.ndarray:
    """Renumber a non-negative key, if need be, so that it is small enough to index an array."""
    return key if key.max() < 4 * len(key) else pd.factorize(key)[0]


def first_rows(cells: np.ndarray) -> np.ndarray:
    """Give, for each row, the position of the first row of its cell."""
    first = np.full(cells.max() + 1, len(cells))
    np.minimum.at(first, cells, np.arange(len(cells)))
    return first[cells]
