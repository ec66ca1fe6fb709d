"""What the reader was told about a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Declared(NamedTuple):
    """The reader's arguments that shape the model. `within`, `restart` and `offered` name columns."""

    within: tuple[str, ...] = ()
    restart: tuple[str, ...] = ()
    outcome_scale: float | None = None
    offered: tuple[str, ...] = ()
    options: tuple[Any, ...] = ()


def declared(table: pd.DataFrame) -> Declared:
    """What `table` was read with."""
    found = {name: table.attrs[name] for name in Declared._fields if name in table.attrs}
    return Declared(**{name: tuple(v) if isinstance(v, list) else v for name, v in found.items()})


def declare(table: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """A copy of `table` with these fields of `Declared` changed."""
    table = table.copy(deep=False)
    table.attrs = table.attrs | settings
    return table


def is_test(table: pd.DataFrame) -> np.ndarray:
    """Which rows are scored but teach nothing."""
    return _marked(table, "hierq_test")


def is_forced(table: pd.DataFrame) -> np.ndarray:
    """Which rows teach but are not scored."""
    return _marked(table, "hierq_forced")


def _marked(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy(bool) if column in table else np.zeros(len(table), bool)
