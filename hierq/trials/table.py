"""Validation of the trials table."""

import math
import re
from collections.abc import Iterable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.choices import check_choices
from hierq.trials.headers import find_column
from hierq.trials.labels import EMPTY, EMPTY_OR_NONE, fold, is_text, respell, trim
from hierq.trials.numeric import require_numbers
from hierq.trials.order import check_order
from hierq.trials.outcomes import check_outcomes, trial_types
from hierq.trials.rows import Rows

_NUMERIC = ("outcome", "outcome_unchosen", "rt")
_TRUTH = {"true": 1, "yes": 1, "correct": 1, "false": 0, "no": 0, "incorrect": 0}
_ROUNDED_ID = re.compile(r"\d[.,]\d+e\+\d\d", re.IGNORECASE)
# A column with more labels than this is free text, not a factor, and is left as it is.
_MOST_LEVELS = 1000


def as_list(given: Any) -> list[Any]:
    """Read an argument that is one value or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def validate(
    rows: Rows, within: str | Iterable[str] | None, outcome_scale: float | None, decimal: str | None = None
) -> np.ndarray:
    """Check and normalise a table in place, keeping its rows; return their order of presentation."""
    if not len(rows):
        raise InputError("The table is empty: it has no trials. Give one row per trial.")
    _record_settings(rows.table, within, outcome_scale)
    _tidy_subjects(rows)
    for name in rows.table.columns.difference(["subject", "trial", *_NUMERIC], sort=False):
        _tidy(rows, name)
    for name in ("subject", "stimulus", "session"):
        _require_filled(rows, name)
    check_choices(rows)
    answered = rows.codes("choice") >= 0
    names = [name for name in ("trial", *_NUMERIC) if name in rows]
    tasks = [partial(require_numbers, rows, name, answered | (name == "trial"), decimal) for name in names]
    for name, numbers in zip(names, rows.together(*tasks), strict=True):
        rows.put(name, numbers.astype(float) if name == "rt" else numbers)
    _require_filled(rows, "trial")
    if "optimal" in rows:
        rows.put("optimal", _optimal(rows, answered))
    _, order, types, _ = rows.together(
        lambda: _refuse_two_groups(rows),
        lambda: check_order(rows),
        lambda: trial_types(rows, answered),
        lambda: check_outcomes(rows, answered),
    )
    rows.put("trial_type", types)
    return order


def _record_settings(table: pd.DataFrame, within: str | Iterable[str] | None, scale: float | None) -> None:
    kept = [name for name in table.attrs.pop("within", []) if name in table.columns]
    named = [find_column(name, table.columns, "within=") for name in as_list(within or [])]
    if fixed := {"subject", "trial", "choice", "outcome"}.intersection(named):
        raise InputError(f"within= names factors such as drug or visit; it cannot name {listing(fixed)}.")
    if kept or named:
        table.attrs["within"] = list(dict.fromkeys(kept + named))
    if scale is not None:
        if not isinstance(scale, Real) or not 0 < float(scale) < math.inf:
            raise InputError(f"outcome_scale must be a positive number, such as 25, not {scale!r}.")
        table.attrs["outcome_scale"] = float(scale)


def _tidy(rows: Rows, name: str) -> None:
    """Give each level of a column one spelling, and make the ways to write an empty cell missing."""
    if not is_text(rows.table[name]):
        return
    is_label = name in ("stimulus", "choice", "trial_type", "optimal", "side")
    try:
        codes, labels = rows.coded(name)
    except TypeError as error:  # lists or dictionaries
        if is_label or name in ("session", "block", "group"):
            raise InputError(f"Column {name!r} holds lists or the like. Give one label per cell.") from error
        return
    if is_label or len(labels) <= _MOST_LEVELS:
        spelled = respell(codes, labels, EMPTY_OR_NONE if is_label and name != "stimulus" else EMPTY)
        rows.rename_levels(name, spelled)


def _tidy_subjects(rows: Rows) -> None:
    if not is_text(rows.table["subject"]):
        return
    codes, labels = rows.coded("subject")
    spelled = respell(codes, labels, {""})
    for code, (label, spelling) in enumerate(zip(labels, spelled, strict=True)):
        if spelling is None:
            continue
        text = trim(str(label))
        if _ROUNDED_ID.fullmatch(text):
            raise InputError(
                f"Subject {text!r} ({rows.describe(codes == code, most=1)}) is a long ID that was rounded, "
                "so different people may now share it. Export the column again, as text."
            )
        # NA is someone's initials if it has about as many trials as the others, and otherwise a gap.
        if (
            text.casefold() in EMPTY_OR_NONE
            and np.sum(codes == code) < np.median(np.bincount(codes + 1)[1:]) / 2
        ):
            spelled[code] = None
        # With trial numbers, two people taken for one would show as repeated trials.
        elif text != str(spelling) and "trial" not in rows:
            raise InputError(
                f"Subjects {str(spelling)!r} and {text!r} ({rows.describe(codes == code, most=1)}) may be "
                f"one person or two. Rename one, as in values={{'subject': {{{text!r}: {str(spelling)!r}}}}} "
                "(--value subject:OLD=NEW)."
            )
    rows.rename_levels("subject", spelled)


def _require_filled(rows: Rows, name: str) -> None:
    if name in rows and (empty := rows.table[name].isna().to_numpy()).any():
        raise InputError(
            f"{name!r} is empty in {rows.describe(empty)}. Fill it in or, if these rows are not trials, "
            f"leave them out with exclude={{{name!r}: ''}} (--exclude {name}=)."
        )


def _optimal(rows: Rows, answered: np.ndarray) -> np.ndarray:
    codes, labels = rows.coded("optimal")
    numbers = pd.to_numeric(pd.Series([_TRUTH.get(fold(x), fold(x)) for x in labels]), errors="coerce")
    truth = np.append(numbers.where(numbers.isin([0, 1]), -1.0), np.nan)[codes]
    if (wrong := answered & (truth < 0)).any():
        raise InputError(
            "'optimal' says whether the choice made was the optimal one, as 1 or 0, but it is "
            f"{rows.describe(wrong, 'optimal', 3)}. Map it with values= (--value optimal:OLD=1), or set it "
            "aside with columns={'optimal': None} (--column optimal=)."
        )
    return np.where(answered, truth, np.nan)


def _refuse_two_groups(rows: Rows) -> None:
    within = rows.table.attrs.get("within", [])
    if "group" not in rows or "group" in within:
        return
    groups, visits = rows.codes("group"), rows.cells("subject", "session", *within)
    highest = np.full(visits.max() + 1, -1)
    np.maximum.at(highest, visits, groups)
    if (differs := (groups >= 0) & (groups != highest[visits])).any():
        row = int(differs.argmax())
        other = int(np.argmax((visits == visits[row]) & (groups == highest[visits[row]])))
        raise InputError(
            f"Subject {rows.label('subject', row)} is in two groups: {rows.label('group', row)} in "
            f"{rows.place(row)} and {rows.label('group', other)} in {rows.place(other)}. If two people share "
            "an ID, give each their own. If one person did both, add a 'session' column or pass "
            "within='group' (--within group)."
        )
