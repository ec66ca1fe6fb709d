"""The order in which trials were presented, and the checks that it is unambiguous."""

import re
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials.counters import refuse_contrary_counter, refuse_repeated_number
from hierq.trials.declared import ORDER, TEST, declared, is_test
from hierq.trials.labels import levels, natural_key
from hierq.trials.rows import Rows, combine, dense, first_rows

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_LEAST_COPIED_ROWS = 20


def presentation_order(table: pd.DataFrame) -> np.ndarray:
    """Give the row positions that sort a validated table into the order of presentation.

    Rows go by subject, then session, then trial (or row order, if there is no `trial`). Where trial numbers
    restart in each block, or in each level of a `within` column, those count too. Sessions with numbers go by
    number, and those named in words by their first appearance. Blocks keep the order in which they were read.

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
    rows = Rows(table, told=declared(table))
    return np.argsort(_sort_key(rows, _restarts(rows)), kind="stable")


def check_order(rows: Rows, files: np.ndarray | None = None) -> np.ndarray:
    """Refuse rows whose order is ambiguous or which were given twice; return the presentation order."""
    restarts = _restarts(rows)
    if "trial" in rows and pd.Index(key := _count_key(rows, restarts)).has_duplicates:
        refuse_repeated_number(rows, key)
    if "trial" not in rows and not rows.told.row_order:
        refuse_contrary_counter(rows)
    _record_block_order(rows, restarts, files)
    # Some of these rows may hold no repeated number, and must still be sorted in the same way.
    rows.told = rows.told._replace(recounted=tuple(restarts))
    key = _sort_key(rows, restarts)
    order = np.argsort(key, kind="stable")
    if "trial" not in rows:
        _refuse_copies(rows, order, np.append(0, np.flatnonzero(np.diff(key[order])) + 1))
    _refuse_returns(rows, order)
    return order


def _blocks(rows: Rows) -> list[str]:
    """The columns that cut a visit into stretches."""
    names = dict.fromkeys([*rows.told.restart, "block", TEST])
    return [name for name in names if name in rows and name not in ("session", *_factors(rows))]


def _factors(rows: Rows) -> list[str]:
    return [name for name in rows.told.within if name in rows and name not in ("session", "block")]


def _count_key(rows: Rows, columns: list[str]) -> np.ndarray:
    return combine([rows.cells("subject", "session", *columns), _ranks(rows, "trial")])


def _restarts(rows: Rows) -> list[str]:
    """List the columns, besides subject and session, in whose levels the trial numbers start again."""
    if "trial" not in rows:
        return []
    known, names = rows.told.recounted, [*_factors(rows), *_blocks(rows)]

    def distinct(columns: list[str]) -> int:
        return int(np.count_nonzero(np.bincount(dense(_count_key(rows, columns)))))

    if set(names) <= set(known):
        return names
    if not known and distinct([]) == len(rows):
        return []
    most = distinct(names)
    # A block is dropped last, since it explains a restart better than a factor that goes with it.
    for name in sorted(names, key=lambda name: name == "block"):
        rest = [other for other in names if other != name]
        if name not in known and distinct(rest) == most:
            names = rest
    return names


def _sort_key(rows: Rows, restarts: list[str]) -> np.ndarray:
    keys, outer = [_ranks(rows, "subject")], ["subject"]
    blocks = [name for name in _blocks(rows) if name in restarts]
    if blocks and ORDER in rows:
        blocks = [ORDER, *blocks]
    for name in [*(name for name in restarts if name not in blocks), "session", *blocks]:
        if name in rows:
            outer.append(name)
            keys.append(_ranks(rows, name) if _has_own_order(rows, name) else first_rows(rows.cells(*outer)))
    if "trial" in rows:
        keys.append(_ranks(rows, "trial"))
    return combine(keys)


def _record_block_order(rows: Rows, restarts: list[str], files: np.ndarray | None) -> None:
    """Where the rows tell the order of the blocks and their labels do not, keep it in a column."""
    blocks = [name for name in _blocks(rows) if name in restarts]
    read_before = set(blocks) <= set(rows.told.recounted) and ORDER not in rows
    if ORDER in rows and rows.table[ORDER].isna().any():  # stacked with another table
        del rows.table[ORDER]
    if not blocks or ORDER in rows:
        return
    visits = rows.cells("subject", "session", *(name for name in restarts if name not in blocks))
    by_visit = np.argsort(visits, kind="stable")
    starts = first_rows(rows.cells("subject", "session", *restarts))

    def falls(key: np.ndarray) -> np.ndarray:
        """Mark the rows of the visits in which `key` ever goes down."""
        down = (np.diff(key[by_visit]) < 0) & (np.diff(visits[by_visit]) == 0)
        return np.isin(visits, visits[by_visit[1:][down]])

    # Labels cannot tell whether a test block with a learning block's number came right after it or at the end.
    numbered = all(_has_own_order(rows, name) for name in blocks) and (TEST not in blocks or len(blocks) == 1)
    if numbered and (read_before or blocks == [TEST]):  # a test follows what it tests
        return
    if not numbered and (mixed := falls(starts)).any():
        row, name = int(mixed.argmax()), blocks[0]
        raise InputError(
            f"Cannot tell the order of the blocks of subject {rows.label('subject', row)}: the labels in "
            f"{name!r} do not give it, and their rows are mixed. Put the rows in the order of presentation, or "
            "number the trials through the whole session."
        )
    by_label = combine(_ranks(rows, name) for name in blocks)
    as_logged = np.ones(len(rows), bool)
    if numbered:
        # Rows that were sorted, as text (1, 10, 2) or otherwise, or that come from several files, tell nothing.
        as_text = combine(pd.factorize(rows.table[name].astype(str), sort=True)[0] + 1 for name in blocks)
        as_logged = falls(by_label) & falls(as_text) & ~falls(combine([starts, _ranks(rows, "trial")]))
        if files is not None:
            as_logged &= ~falls(files) & ~falls(-files)
    if as_logged.any():
        places = pd.Series(np.where(as_logged, starts, by_label)).groupby(visits).rank(method="dense")
        rows.put(ORDER, places.to_numpy(np.int64))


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
    if dtype.kind in "biufmM" or getattr(dtype, "ordered", False):
        return True
    labels = [str(label) for label in rows.coded(name)[1]]
    stems = {re.sub(r"\d+", "0", label, count=1) for label in labels}
    return len(stems) == 1 or all(map(_ISO_DATE.fullmatch, labels))


def _refuse_returns(rows: Rows, order: np.ndarray) -> None:
    """If a `restart` label comes back, its values could start afresh again or be taken up where they were."""
    if not rows.told.restart:
        return
    cells = rows.cells("subject", "session", *rows.told.within, *rows.told.restart)[order]
    # A test at the end may go back to earlier blocks.
    taught = ~is_test(rows.table)[order]
    cells, order = cells[taught], order[taught]
    starts = np.flatnonzero(np.diff(rows.cells("subject", "session", *rows.told.restart)[order], prepend=-1))
    if (again := pd.Index(cells[starts]).duplicated()).any():
        row, name = order[starts[again.argmax()]], rows.told.restart[0]
        raise InputError(
            f"Values restart with {name!r}, but subject {rows.label('subject', row)} comes back to "
            f"{rows.label(name, row)} in {rows.place(row)}. If they start afresh again, give each stretch its own "
            "label. If they are taken up again, leave restart= out, and give each set of options its own stimulus."
        )


def _refuse_copies(rows: Rows, order: np.ndarray, starts: np.ndarray) -> None:
    """Without trial numbers, data given twice show as a session whose second half repeats its first."""
    sizes = np.diff(starts, append=len(rows))
    even = (sizes % 2 == 0) & (sizes >= 2 * _LEAST_COPIED_ROWS)
    starts, halves = starts[even], sizes[even] // 2
    within = rows.told.within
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
