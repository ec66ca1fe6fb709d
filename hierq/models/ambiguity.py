"""Design columns that can be read in two ways. Each check stops, and says how to state either reading."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.likelihood.lanes import codes

_MOST_CODES = 8
_MISSING_CODE = re.compile(r"-1|-9|-?(99+|99+[678]|888+|777+)")
# A value is out of place if its gap to the rest is this many times their whole range.
_GAP = 5


def spelled(column: str, wrapper: str) -> str:
    """A column inside ``C()`` or ``I()``."""
    return f"{wrapper}({column if column.isidentifier() else f'`{column}`'})"


def refuse_text(values: pd.Series) -> None:
    """Refuse a factor that is mostly numbers. `values` has one per unit, or one per trial."""
    column, text = str(values.name), values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
    if values.nunique() > 2 and values.dtype != "category" and len(text) < len(values) / 2:
        raise InputError(
            f"{column!r} looks like a covariate but is stored as text "
            f"({listing(text.unique(), 3) or 'all of it'}). "
            f"Make every value a number, or write {spelled(column, 'C')} if it is a factor."
        )


def refuse_missing_codes(values: pd.Series, subjects: pd.Series) -> None:
    """Refuse a covariate whose slope would be set by a few values far from all the others."""
    column, numbers = str(values.name), values.to_numpy(float)
    distinct = np.unique(numbers)
    ends = {*distinct[:3], *distinct[-3:]}
    usual = distinct[~np.isin(distinct, [v for v in ends if _MISSING_CODE.fullmatch(f"{v:g}")])]
    odd = np.zeros(len(numbers), bool)
    if len(usual) > 1:
        reach = usual[-1] - usual[0]
        # A negative code stands out among values that are never negative, however widely they range.
        lowest = 0 if usual[0] >= 0 and len(usual) > 4 else usual[0] - reach
        odd = (numbers < lowest) | (numbers > usual[-1] + reach)
    cut = int(np.diff(distinct).argmax()) + 1
    gap = distinct[cut] - distinct[cut - 1]
    for rest in (distinct[:cut], distinct[cut:]):
        others = (numbers < rest[0]) | (numbers > rest[-1])
        if len(rest) > 4 and others.mean() <= 0.25 and gap > _GAP * (rest[-1] - rest[0]):
            odd |= others
    if odd.any():
        rest = numbers[~odd]
        raise InputError(
            f"{column!r} is {listing((f'{v:g}' for v in np.unique(numbers[odd])), 3)} for subject "
            f"{listing(subjects[odd].unique(), 5)}, and otherwise runs from {rest.min():g} to {rest.max():g}, so "
            "that would set its slope. If it is a code for a missing value, fill in the value or leave those "
            f"subjects out. If it is real, write {spelled(column, 'I')} in the formula."
        )


def refuse_group_codes(values: pd.Series, by_trial: bool) -> None:
    """Refuse whole numbers that may well be labels, such as groups coded 1, 2 and 3."""
    column, distinct = str(values.name), np.unique(values.to_numpy(float))
    counted = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1 < _MOST_CODES
    shared = len(values) >= 2 * len(distinct)
    doubtful = counted and column != "block" if by_trial else counted or (shared and len(distinct) <= 4)
    if (distinct % 1 == 0).all() and (doubtful or column in ("group", "stimulus", "subject")):
        raise InputError(
            f"{column!r} has the values {listing((f'{v:g}' for v in distinct), _MOST_CODES)}, which may be labels "
            f"or amounts. In the formula write {spelled(column, 'C')} to give each its own mean, or "
            f"{spelled(column, 'I')} to fit a line through them."
        )


def refuse_shared_ids(table: pd.DataFrame, column: str, others: Sequence[str]) -> None:
    """Refuse a factor that changes between sessions, unless the table shows that the people stay the same."""
    subject = codes(table, ["subject"])

    def most(name: str, by: np.ndarray) -> int:
        return int(table[name].groupby(by).nunique().max())

    # Different people under one ID would not all agree in another trait, nor take turns in shared sessions.
    traits = any(
        table[name].nunique() > 1 and most(name, subject) == 1 for name in {*others, "group"} & {*table}
    )
    crossover = "session" in table and (
        table["session"].nunique() == most("session", subject) and most(column, codes(table, ["session"])) > 1
    )
    if column != "session" and (column == "group" or not (traits or crossover)):
        several = table[column].groupby(subject).transform("nunique").to_numpy() > 1
        raise InputError(two_readings(table, column, several))


def two_readings(table: pd.DataFrame, column: str, rows: np.ndarray) -> str:
    """The message for the subjects of `rows`, who have several values of a column that should describe them."""
    words = f"{column!r} changes within subject {listing(table['subject'][rows].unique(), 3)}. "
    if table[column].nunique() <= _MOST_CODES:
        words += (
            f"If the same people took part under each {column!r}, say within={column!r} (--within {column}). "
        )
    return words + (
        "If different people share an ID, give each their own, as in trials['subject'] = "
        f"trials[{column!r}].astype(str) + '-' + trials['subject'].astype(str). If it is a slip, give each "
        "subject one value."
    )


def not_a_grouping(values: pd.Series, parameter: str) -> str:
    """The message for a column in `by` that changes from trial to trial."""
    column, few = str(values.name), values.nunique() <= _MOST_CODES
    term = spelled(column, "C" if few or values.dtype.kind not in "iuf" else "I")
    words = (
        f"{column!r} changes within subjects from trial to trial, and by= is for groups. To let a parameter "
        f"follow it, put it in a formula instead: formula={{{parameter!r}: {term!r}}} "
        f"(--formula '{parameter} ~ {term}')."
    )
    if few and column != "stimulus":
        words += f" To give each level its own set of parameters, say within={column!r} (--within {column})."
    return words
