"""Reading trials."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from hierq.trials.headers import rename
from hierq.trials.rows import Rows
from hierq.trials.table import validate


def as_trials(
    data: Any, *, within: str | Iterable[str] = (), outcome_scale: float | None = None
) -> pd.DataFrame:
    """Validate a table, keeping its rows, their order and its index."""
    if not isinstance(data, pd.DataFrame):
        return read_trials(data, within=within, outcome_scale=outcome_scale)
    rows = Rows(rename(data, {}, "the table"))
    validate(rows, within, outcome_scale)
    return rows.table


def read_trials(
    data: Any, *, columns: Any = None, within: str | Iterable[str] = (), outcome_scale: float | None = None
) -> pd.DataFrame:
    """Read and validate a table, and sort it into the order of presentation."""
    if not isinstance(data, pd.DataFrame):
        data = pd.read_csv(data, dtype=dict.fromkeys(["subject", "stimulus", "choice"], "str"))
    rows = Rows(rename(data, columns or {}, "the table"))
    order = validate(rows, within, outcome_scale)
    return rows.table.iloc[order].reset_index(drop=True)
