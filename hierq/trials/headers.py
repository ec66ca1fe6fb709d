"""Column names: hierq's own, and how the names in a file become them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.declared import RESERVED
from hierq.trials.labels import fold, trim

REQUIRED = ("subject", "stimulus", "choice", "outcome")
SECOND_STAGE = ("second_state", "second_choice", "second_side")
OPTIONAL: tuple[str, ...] = (
    "trial_type",
    "trial",
    "session",
    "block",
    "optimal",
    "rt",
    "outcome_unchosen",
    "side",
    "group",
)
OPTIONAL += SECOND_STAGE


def header_key(name: object) -> str:
    """Reduce a header to what it shares with its other spellings: ``Trial Type`` is ``trialtype``."""
    return re.sub(r"[ _-]", "", fold(name))


_OWN = {header_key(name): name for name in REQUIRED + OPTIONAL + RESERVED}


def matching(name: object, columns: Collection[Any]) -> list[Any]:
    """List the columns that a name can mean: the one spelled so, or else those spelled like it."""
    return [name] if name in columns else [col for col in columns if header_key(col) == header_key(name)]


def find_column(name: object, columns: Collection[Any], option: str, where: str = "the table") -> Any:
    """Give the one column that an option names."""
    found = matching(name, columns)
    if len(found) != 1:
        raise InputError(
            f"{option} names the column {name!r}, but {where} has {'several' if found else 'none'} like it. "
            f"Use one of: {listing(columns, 40)}."
        )
    return found[0]


def require_columns(columns: Collection[Any], where: str, required: Iterable[str] = REQUIRED) -> None:
    """Refuse a table that lacks a required column."""
    if absent := [name for name in required if name not in columns]:
        from_names = " If it is in the file names, use pattern='{subject}_*' (--pattern)."
        no_stimulus = (
            " If every trial has the same two options, say columns={'stimulus': None} (--column stimulus=); "
            "for other tasks, see offered= and options=."
        )
        raise InputError(
            f"Missing column {listing(absent)} in {where}, which has: {listing(columns, 40) or 'none'}. Say "
            f"which column it is, with columns={{{absent[0]!r}: NAME}} (--column {absent[0]}=NAME)."
            + (from_names if "subject" in absent else "")
            + (no_stimulus if "stimulus" in absent else "")
        )


def rename(
    frame: pd.DataFrame, columns: Mapping[str, Any], where: str
) -> tuple[pd.DataFrame, dict[Any, Any]]:
    """Return a copy with hierq's names for its columns, and the new name of each old column.

    A column whose name `columns` gives to another, or to None, is kept with ``_original`` added.
    """
    names = [trim(name) if isinstance(name, str) else name for name in frame.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Column {listing(twice)} appears twice in {where}. Rename or remove one.")
    frame = frame.set_axis(names, axis=1)
    # A matrix's columns go by number.
    columns = {
        target: f"column {source}" if f"column {source}" in names and source not in names else source
        for target, source in columns.items()
    }
    for target, source in columns.items():
        is_reversed = header_key(source) in _OWN and header_key(target) not in _OWN
        if is_reversed and not matching(source, names) and matching(target, names):
            raise InputError(
                f"There is no column {source!r} in {where}. Put hierq's name first: "
                f"columns={{{source!r}: {target!r}}} (--column {source}={target})."
            )
    sources = {
        target: None if source is None else find_column(source, names, "columns=", where)
        for target, source in columns.items()
    }
    old: dict[Any, Any] = {}
    for name in names:
        own = own_name(name)
        targets = [target for target, source in sources.items() if source == name]
        for target in targets or [f"{name}_original" if own in sources else own]:
            if target in old:
                raise InputError(
                    f"Columns {listing([old[target], name])} in {where} could both be {target!r}. Say which, "
                    f"with columns={{{target!r}: NAME}} (--column {target}=NAME), or rename one."
                )
            old[target] = name
    if list(old) != names:
        frame = frame[list(old.values())].set_axis(list(old), axis=1)
    return frame, {name: target for target, name in old.items()}


def own_name(name: Any) -> Any:
    """Give hierq's spelling of a header, if it is one of hierq's."""
    return _OWN.get(header_key(name), name)


def header_score(cells: Iterable[object], expected: Collection[str]) -> int:
    """Count the expected names in a row, to find the header under any title rows."""
    return len({header_key(cell) for cell in cells}.intersection(map(header_key, expected)))


def column_names(given: Any, option: str) -> list[Any]:
    """Read an argument that is None, one column's name, or a list or tuple of names."""
    if isinstance(given, pd.Series | pd.DataFrame):
        raise InputError(
            f"{option}= takes column names. Add the values to the trials as a column, and name it."
        )
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
