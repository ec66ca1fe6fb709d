"""Validation of the trials table."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.choices import check_choices
from hierq.trials.declared import (
    FORCED,
    ORDER,
    PREFIX,
    RESERVED,
    TEST,
    Declared,
    declare,
    declared,
    is_forced,
    is_test,
)
from hierq.trials.headers import OPTIONAL, REQUIRED, SECOND_STAGE, matching
from hierq.trials.labels import EMPTY, EMPTY_OR_NONE, fold, is_text, respell, trim
from hierq.trials.numeric import require_numbers
from hierq.trials.offers import check_offered, check_options
from hierq.trials.order import check_order
from hierq.trials.outcomes import check_outcomes, trial_types
from hierq.trials.rows import Rows

_NUMERIC = ("outcome", "outcome_unchosen", "rt")
_OF_A_TRIAL = ("subject", "trial", "choice", "outcome")
_TRUTH = {"true": 1, "yes": 1, "correct": 1, "false": 0, "no": 0, "incorrect": 0}
_ROUNDED_ID = re.compile(r"\d[.,]\d+e\+\d\d", re.IGNORECASE)
# A column with more labels than this is free text, not a factor, and is left as it is.
_MOST_LEVELS = 1000


def as_list(given: Any) -> list[Any]:
    """Read an argument that is one value or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def settle(table: pd.DataFrame, **given: Any) -> Declared:
    """Combine the reader's arguments, whose columns are named exactly, with what the table was read with."""
    given = {name: value for name, value in given.items() if value is not None and value != ()}
    kept = declared(
        table.drop(columns=[PREFIX + name for name in given if name != "within"], errors="ignore")
    )
    for field in (
        "within",
        "restart",
        "offered",
        "recounted",
    ):  # a spreadsheet may have changed the headers' case
        names: Any = tuple((matching(name, table.columns) or [name])[0] for name in getattr(kept, field))
        kept = kept._replace(**{field: names})
    if "outcome_scale" in given:
        if not isinstance(scale := given["outcome_scale"], Real) or not 0 < float(scale) < math.inf:
            raise InputError(f"outcome_scale must be a positive number, such as 25, not {scale!r}.")
        given["outcome_scale"] = float(scale)
    within = [*(name for name in kept.within if name in table), *given.get("within", ())]
    told = kept._replace(**given)._replace(within=tuple(dict.fromkeys(within)))
    for option, barred in [
        ("within", _OF_A_TRIAL),
        ("restart", _OF_A_TRIAL),
        ("offered", REQUIRED + OPTIONAL),
    ]:
        names = getattr(told, option)
        if own := [name for name in names if name in barred]:
            raise InputError(f"{option}= names columns of your own; it cannot name {listing(own)}.")
        if lost := [name for name in names if name not in table]:
            raise InputError(
                f"The table was read with {option}={list(names)}, and no longer has {listing(lost)}. Put it back, "
                f"or read the table again with another {option}=."
            )
    if told.offered and len(set(told.offered)) < max(2, len(told.offered)):
        raise InputError(
            f"offered= names one column for each option on offer, such as ['left', 'right'], not "
            f"{listing(told.offered)}."
        )
    return told


def validate(
    rows: Rows,
    keys: Mapping[Any, str] | None = None,
    decimal: str | None = None,
    files: np.ndarray | None = None,
) -> np.ndarray:
    """Check and normalise a table in place, keeping its rows; return their order of presentation."""
    if not len(rows):
        raise InputError("The table is empty: it has no trials. Give one row per trial.")
    told = rows.told
    test = _settle_marks(rows)
    _tidy_subjects(rows)
    for name in rows.table.columns.difference(["subject", "trial", *_NUMERIC, *RESERVED], sort=False):
        _tidy(rows, name)
    for name in ("subject", "stimulus", "session", *told.restart):
        _require_filled(rows, name)
    if "stimulus" not in rows and not told.offered:
        rows.put("stimulus", "1")
    _join_stages(rows)
    check_choices(rows)
    if told.offered:
        check_offered(rows, told.offered, keys)
    if told.options:
        rows.told = told._replace(options=check_options(rows, told.options, told.offered))
    answered = rows.codes("choice") >= 0
    for name in (name for name in ("trial", *_NUMERIC, ORDER) if name in rows):
        is_outcome = name.startswith("outcome")
        numbers = require_numbers(rows, name, answered & ~(test & is_outcome) | (name == "trial"), decimal)
        rows.put(name, numbers.astype(float) if name == "rt" else numbers.mask(test & is_outcome))
    _require_filled(rows, "trial")
    if "optimal" in rows:
        rows.put("optimal", _optimal(rows, answered))
    _refuse_two_groups(rows)
    order = check_order(rows, files)
    rows.put("trial_type", trial_types(rows, answered & ~test))
    check_outcomes(rows, answered & ~test)
    rows.table = declare(rows.table, **rows.told._asdict())
    return order


def _settle_marks(rows: Rows) -> np.ndarray:
    """Make the marks of test and forced trials truth values; return the first."""
    test, forced = is_test(rows.table), is_forced(rows.table)
    if (both := test & forced).any():
        raise InputError(
            f"test= and forced= both match {rows.describe(both)}. Such a trial would neither teach nor be scored: "
            "narrow one of the rules, or leave the rows out with exclude= (--exclude)."
        )
    for name, marks in [(TEST, test), (FORCED, forced)]:
        if name in rows:
            rows.put(name, marks)
    return test


def _join_stages(rows: Rows) -> None:
    """A two-stage trial that was missed at either stage is missed whole."""
    if "second_choice" not in rows or "second_state" not in rows:
        return
    missed = (rows.codes("choice") < 0) | (rows.codes("second_choice") < 0)
    if (lost := ~missed & (rows.codes("second_state") < 0)).any():
        raise InputError(
            f"'second_state' is empty where both stages were answered: {rows.describe(lost)}. Fill it in."
        )
    rows.put("choice", rows.table["choice"].mask(missed))


def _tidy(rows: Rows, name: str) -> None:
    """Give each level of a column one spelling, and make the ways to write an empty cell missing."""
    if not is_text(rows.table[name]):
        return
    is_label = name in (
        "stimulus",
        "choice",
        "trial_type",
        "optimal",
        "side",
        *SECOND_STAGE,
        *rows.told.offered,
    )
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
    within = rows.told.within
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
