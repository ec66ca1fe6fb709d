"""What every test needs of its table: numbers, and one row per subject and cell."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour.tables import cells, numbers, require_free, require_labels, select
from hierq.errors import InputError, listing

ALPHA = 0.05


def sample_table(
    data: Any, values: list[str], factors: list[str], subject: str | None, *, repeated: list[str]
) -> pd.DataFrame:
    """Select and check a test's columns. A subject may recur only across the levels of `repeated`."""
    if subject == "subject" and isinstance(data, pd.DataFrame) and subject not in [*data, *data.index.names]:
        subject = None  # Nothing says whose the rows are, so they are taken as independent.
    own = [subject] if subject is not None and subject not in factors else []
    table = select(data, [*own, *values, *factors])
    for value in values:
        table[value] = numbers(table[value], value)
    if subject is not None:
        require_labels(table, [subject, *repeated])
        again = table.duplicated([subject, *repeated])
        if again.any():
            cell = f" for the same {listing(repeated)}" if repeated else ""
            raise InputError(
                f"Subjects {listing(table.loc[again, subject].unique())} have several rows{cell}, so they "
                "count more than once. Name the factor that separates the rows as a within-subject one, "
                "select one of its levels, or average the rows first."
            )
    return table


def require_subject(table: pd.DataFrame, subject: str | None) -> None:
    """Refuse a within-subject test where rows cannot be matched."""
    if subject not in table:
        raise InputError(
            "A within-subject test needs to know whose each row is. Name that column in `subject`."
        )


def constant(values: np.ndarray, scale: float) -> bool:
    """Whether the values differ by no more than the rounding error of numbers as large as `scale`."""
    return bool(np.ptp(values) <= 1e-13 * scale)


def for_each(
    table: pd.DataFrame, by: list[str], test: Callable[[pd.DataFrame], list[dict[str, Any]]]
) -> pd.DataFrame:
    """Run a test in each combination of `by`, and stack its rows."""
    results = []
    for labels, rows in cells(table, by):
        try:
            found = test(rows)
        except InputError as error:
            raise InputError(f"In {labels}: {error}" if labels else str(error)) from None
        require_free(by, found[0])
        results += [labels | row for row in found]
    return pd.DataFrame(results)
