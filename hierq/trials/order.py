"""The order in which trials were presented, and the checks that it is unambiguous."""

import re
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials.labels import levels, natural_key
from hierq.trials.rows import Rows, combine, dense, first_rows

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_LEAST_COPIED_ROWS = 20


def presentation_order(table: pd.DataFrame) -> np.ndarray:
    """Give the row positions that sort a validated table into the order of presentation.

    Rows go by subject, then session, then trial (or row order, if there is no `trial`). Where trial numbers
    restart in each block, or in each level of a `within` column, those count too. Sessions and blocks with
    numbers go by number; those named in words go by their first appearance in the subject's rows.

    Parameters
    ----------
    table
        A table from `as_trials` or `read_trials`, or some of its rows.

    Returns
    -------
    numpy.ndarray
        Positions, for ``table.iloc``.
    """
    if table.empty:
        return np.arange(0)
    rows = Rows(table)
    return np.argsort(_sort_key(rows, _restarts(rows)), kind="stable")


def check_order(rows: Rows) -> np.ndarray:
    """Refuse rows whose order is ambiguous or which were given twice; return the presentation order."""
    restarts = _restarts(rows)
    key = _sort_key(rows, restarts)
    order, steps = np.arange(len(key)), np.diff(key)
    if (steps < 0).any():
        order = np.argsort(key, stable="trial" not in rows)
        steps = np.diff(key[order])
    if "trial" not in rows:
        _refuse_copies(rows, order, np.append(0, np.flatnonzero(steps) + 1))
        return order
    if len(repeats := np.flatnonzero(steps == 0)):
        first, second = np.flatnonzero(key == key[order[repeats].min()])[:2]
        raise InputError(
            f"Subject {rows.label('subject', first)} has a repeated trial number: trial "
            f"{rows.table['trial'].iloc[first]} is in {rows.place(first)} and in {rows.place(second)}. "
            "If the same data were given twice, or two people share an ID, correct that. If the numbers "
            "restart, add the 'block' or 'session' column that explains it, or name the column in within= "
            "(--within). Leave out practice trials with exclude= (--exclude)."
        )
    if restarts:
        # Some of these rows may hold no repeated number, and must still be sorted in the same way.
        rows.table.attrs = rows.table.attrs | {"trial_restarts": restarts}
    if "block" in restarts and not _has_own_order(rows, "block"):
        _refuse_mixed_blocks(rows, restarts)
    return order


def _restarts(rows: Rows) -> list[str]:
    """List the columns, besides subject and session, in whose levels the trial numbers start again."""
    if "trial" not in rows:
        return []
    within = [name for name in rows.table.attrs.get("within", []) if name not in ("session", "block")]
    known = rows.table.attrs.get("trial_restarts", [])
    names = [name for name in [*within, "block"] if name in rows]

    def distinct(columns: list[str]) -> int:
        keys = [rows.cells("subject", "session"), *(rows.codes(name) + 1 for name in columns)]
        return int(np.count_nonzero(np.bincount(dense(combine([*keys, _ranks(rows, "trial")])))))

    if set(names) <= set(known):
        return names
    if not known and distinct([]) == len(rows):
        return []
    most = distinct(names)
    # A block is dropped last, since it explains a restart better than a factor that goes with it.
    for name in names.copy():
        rest = [other for other in names if other != name]
        if name not in known and distinct(rest) == most:
            names = rest
    return names


def _sort_key(rows: Rows, restarts: list[str]) -> np.ndarray:
    keys = [_ranks(rows, "subject")]
    outer = ["subject"]
    for name in [*(name for name in restarts if name != "block"), "session", *({"block"} & {*restarts})]:
        if name in rows:
            outer.append(name)
            keys.append(_ranks(rows, name) if _has_own_order(rows, name) else first_rows(rows.cells(*outer)))
    if "trial" in rows:
        keys.append(_ranks(rows, "trial"))
    return combine(keys)


def _ranks(rows: Rows, name: str) -> np.ndarray:
    column = rows.table[name]
    if column.dtype == np.int64 and 0 <= column.min() <= column.max() < 2**31:
        return column.to_numpy()
    codes, labels = rows.coded(name)
    if column.dtype.kind in "iuf":
        ranks: Any = np.argsort(np.argsort(labels))
    else:
        is_listed = getattr(column.dtype, "ordered", False) or (
            name == "subject" and column.dtype == "category"
        )
        ordered = levels(column) if is_listed else sorted(labels, key=natural_key)
        rank = {label: position for position, label in enumerate(ordered)}
        ranks = [rank[label] for label in labels]
    return np.append(ranks, len(labels)).astype(np.int64)[codes]


def _has_own_order(rows: Rows, name: str) -> bool:
    """Say whether the labels tell their order: numbers, dates, an ordered Categorical, or day1, day2."""
    dtype = rows.table[name].dtype
    if dtype.kind in "iufmM" or getattr(dtype, "ordered", False):
        return True
    labels = [str(label) for label in rows.coded(name)[1]]
    stems = {re.sub(r"\d+", "0", label, count=1) for label in labels}
    return len(stems) == 1 or all(map(_ISO_DATE.fullmatch, labels))


def _refuse_mixed_blocks(rows: Rows, restarts: list[str]) -> None:
    visits = rows.cells("subject", "session", *(name for name in restarts if name != "block"))
    by_visit = np.argsort(visits, kind="stable")
    starts = first_rows(rows.cells("subject", "session", *restarts))[by_visit]
    if len(back := np.flatnonzero((np.diff(starts) < 0) & (np.diff(visits[by_visit]) == 0))):
        row = by_visit[back[0] + 1]
        raise InputError(
            f"Cannot tell the order of the blocks of subject {rows.label('subject', row)}: they are named in "
            f"words and their rows are mixed ({rows.place(row)}). Number them, as in "
            f"values={{'block': {{{rows.label('block', row)}: 1, ...}}}} (--value block:NAME=NUMBER)."
        )


def _refuse_copies(rows: Rows, order: np.ndarray, starts: np.ndarray) -> None:
    """Without trial numbers, data given twice show as a session whose second half repeats its first."""
    sizes = np.diff(starts, append=len(rows))
    even = (sizes % 2 == 0) & (sizes >= 2 * _LEAST_COPIED_ROWS)
    starts, halves = starts[even], sizes[even] // 2
    within = rows.table.attrs.get("within", [])
    opening = starts[:, None] + np.arange(_LEAST_COPIED_ROWS)
    choices = rows.codes("choice")
    suspects = (choices[order[opening]] == choices[order[opening + halves[:, None]]]).all(axis=1)
    for start, half in zip(starts[suspects], halves[suspects], strict=True):
        events = rows.cells("stimulus", "choice", "outcome", "block", "group", *within)
        shown = order[start : start + half]
        first, second = events[shown], events[order[start + half : start + 2 * half]]
        # Someone who never switches, or who follows a short cycle, can truly repeat a whole half.
        switches = len(set(rows.cells("stimulus", "choice")[shown])) > len(set(rows.codes("stimulus")[shown]))
        cycles = first.tobytes() in np.tile(first, 2)[1:-1].tobytes()
        if switches and not cycles and (first == second).all():
            raise InputError(
                f"The trials of subject {rows.label('subject', shown[0])} are there twice: {half} rows from "
                f"{rows.place(shown[0])} are repeated from {rows.place(order[start + half])}. Remove the "
                "copy, or add a 'trial' column if both are real."
            )
