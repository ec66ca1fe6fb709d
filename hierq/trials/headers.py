"""Column names: hierq's own, and how the names in a file become them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.labels import fold, trim

REQUIRED = ("subject", "stimulus", "choice", "outcome")
OPTIONAL = ("trial_type", "trial", "session", "block", "optimal", "rt", "outcome_unchosen", "side", "group")


def header_key(name: object) -> str:
    """Reduce a header to what it shares with its other spellings: ``Trial Type`` is ``trialtype``."""
    return re.sub(r"[ _-]", "", fold(name))


_OWN = {header_key(name): name for name in REQUIRED + OPTIONAL}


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
        raise InputError(
            f"Missing column {listing(absent)} in {where}, which has: {listing(columns, 40) or 'none'}. Say "
            f"which column it is, with columns={{{absent[0]!r}: NAME}} (--column {absent[0]}=NAME)."
            + (from_names if "subject" in absent else "")
        )


def rename(frame: pd.DataFrame, columns: Mapping[str, Any], where: str) -> pd.DataFrame:
    """Return a table with hierq's names for its columns. One whose name is taken gets ``_original`` added."""
    names = [trim(name) if isinstance(name, str) else name for name in frame.columns]
    if len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise InputError(f"Column {listing(twice)} appears twice in {where}. Rename or remove one.")
    frame = frame.set_axis(names, axis=1)
    sources = {
        own_name(target): None if source is None else find_column(source, names, "columns=", where)
        for target, source in columns.items()
    }
    new: dict[Any, Any] = {}
    for name in names:
        targets = [target for target, source in sources.items() if source == name]
        own = own_name(name)
        if not targets and own in sources:
            targets = [f"{name}_original"]
        for target in targets or [own]:
            if target in new:
                raise InputError(
                    f"Columns {listing([new[target], name])} in {where} could both be {target!r}. Say which, "
                    f"with columns={{{target!r}: NAME}} (--column {target}=NAME), or rename one."
                )
            new[target] = name
    return frame if list(new) == names else frame[list(new.values())].set_axis(list(new), axis=1)


def own_name(name: Any) -> Any:
    """Give hierq's spelling of a header, if it is one of hierq's."""
    return _OWN.get(header_key(name), name)
