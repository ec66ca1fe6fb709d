"""Columns that count trials: why `trial` repeats, and whether another counter contradicts the rows."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials.declared import PREFIX
from hierq.trials.headers import OPTIONAL, REQUIRED, header_key
from hierq.trials.numeric import parse
from hierq.trials.rows import Rows

_COUNTER = re.compile(
    r"(n|i|num|no|nr|overall|total|global)?trials?\.?(#|n|no|nr|nb|num|number|index|idx|id|count|counter|order)?\.?"
    r"|.*\.this(trial)?n|onset|timeelapsed|timestamp"
)
_LEAST_SHUFFLED = 20


def refuse_repeated_number(rows: Rows, key: np.ndarray) -> NoReturn:
    """Name the first repeat in `key`, and the column that would explain it, if there is one."""
    second = int(pd.Index(key).duplicated().argmax())
    first = int(np.argmax(key == key[second]))
    problem = (
        f"Subject {rows.label('subject', first)} has a repeated trial number: trial "
        f"{rows.table['trial'].iloc[first]} is in {rows.place(first)} and in {rows.place(second)}."
    )
    counts = rows.table["trial"].groupby(rows.cells("subject", "session", "block", "stimulus"))
    is_gapless = counts.nunique().sum() >= 0.8 * (counts.max() - counts.min() + 1).sum()
    if is_gapless and not pd.MultiIndex.from_arrays([key, rows.codes("stimulus")]).has_duplicates:
        per_stimulus = (
            "If they count each stimulus's own trials, name a count of all trials with columns={'trial': NAME} or, "
            "if the rows are in the order of presentation, set the column aside: columns={'trial': None} "
            "(--column trial=). "
        )
        if not _is_in_stretches(rows, "stimulus"):
            raise InputError(f"{problem} {per_stimulus}".strip())
    else:
        per_stimulus = ""
    cause, shown, flag = "If the numbers restart, add a column that says where", "NAME", "NAME"
    for name in ["trial_type", "group", *_own_columns(rows)]:
        codes = pd.factorize(rows.table[name].astype(str))[0] if name in rows else np.zeros(len(rows))
        changes = np.count_nonzero(np.diff(codes))
        if changes < len(rows) / 3 and not pd.MultiIndex.from_arrays([key, codes]).has_duplicates:
            cause, shown, flag = f"The numbers restart with {name!r}. Say what that is", repr(name), name
            if name not in OPTIONAL:
                break
    raise InputError(
        f"{problem} {cause}:\n"
        f"- a block of one task, where learned values carry on: columns={{'block': {shown}}} (--column block={flag})\n"
        f"- a session, or a block with new options, where they start afresh: restart={shown} (--restart {flag}), or "
        "a column named 'session'\n"
        f"- a condition, where they start afresh and have their own parameters: within={shown} (--within {flag})\n"
        f"{per_stimulus}"
        "If the same data were given twice, or two people share an ID, correct that. Leave out practice trials with "
        "exclude= (--exclude)."
    )


def refuse_contrary_counter(rows: Rows) -> None:
    """Without `trial`, the rows are the order. Ask, if a column that looks like a counter says otherwise."""
    visits = rows.cells("subject", "session")
    stretches = rows.cells("subject", "session", "block", "run", *rows.told.within, *rows.told.restart)
    lanes = rows.cells("subject", "session", "block", "stimulus", *rows.told.within, *rows.told.restart)
    for name in _own_columns(rows):
        is_named = _COUNTER.fullmatch(header_key(name))
        if not is_named and rows.table[name].dtype.kind not in "iuf":
            continue
        values = parse(rows, name)[0].to_numpy(float)
        if np.isnan(values).mean() > 0.5 or not (is_named or _is_shuffled_count(values, visits)):
            continue
        falls = _falls(values, visits)
        # A count may go by block or by stimulus, and then repeats itself. A clock may restart without repeating.
        is_clock = header_key(name) in ("onset", "timeelapsed")
        if is_clock or pd.MultiIndex.from_arrays([visits, values]).dropna().has_duplicates:
            falls &= _falls(values, stretches).any() and (is_clock or _falls(values, lanes).any())
        if falls.any():
            row = int(falls.argmax())
            raise InputError(
                f"There is no column 'trial', so the rows give the order, but {name!r} looks like a trial counter "
                f"and goes back to {rows.label(name, row)} in {rows.place(row)}. If it gives the order, say "
                f"columns={{'trial': {name!r}}} (--column 'trial={name}'). If the rows do, say "
                "columns={'trial': None} (--column trial=)."
            )


def _own_columns(rows: Rows) -> list[str]:
    taken = REQUIRED + OPTIONAL + rows.told.offered
    return [name for name in rows.table.columns if name not in taken and not str(name).startswith(PREFIX)]


def _is_in_stretches(rows: Rows, name: str) -> bool:
    cells = rows.cells("subject", "session", "block", name)
    return np.count_nonzero(np.diff(cells)) + 1 == len(np.unique(cells))


def _is_shuffled_count(values: np.ndarray, visits: np.ndarray) -> bool:
    """Whether each visit has consecutive whole numbers, each once."""
    if (values % 1 != 0).any() or np.ptp(values) < _LEAST_SHUFFLED - 1:
        return False
    found = pd.Series(values).groupby(visits).agg(["min", "max", "size", "nunique"])
    return bool(
        ((found["max"] - found["min"] + 1 == found["size"]) & (found["nunique"] == found["size"])).all()
    )


def _falls(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Mark where a count goes back, in cells where it does so more often than its restarts explain."""
    frame = pd.DataFrame({"cell": cells, "value": values})
    back = frame.dropna().groupby("cell")["value"].diff().reindex(frame.index) < 0
    # A count that starts k times has some value k times.
    starts = frame.groupby(["cell", "value"])["cell"].transform("size").groupby(cells).transform("max")
    return (back & (back.groupby(cells).transform("sum") >= starts)).to_numpy(copy=True)
