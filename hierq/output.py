"""Writing files: never half-written, and with text that stays text."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from hierq.errors import InputError

# What a spreadsheet would run. Apostrophes already in front get one more, so that reading can undo it.
FORMULA_START = r"'*\s*[=+\-@]"
_FORMULA = re.compile(FORMULA_START)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if the block succeeds.

    Parameters
    ----------
    path
        The file to write. Missing folders are created.

    Yields
    ------
    pathlib.Path
        Where to write. It has the suffix of `path`, and is removed if the block fails or is interrupted.
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{str(target)!r} is a folder. Give the name of a file in it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".hierq-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], index: bool = True) -> None:
    """Write a table as CSV, atomically, so that a spreadsheet runs none of its text as a formula.

    Text such as ``=1+1`` gets a leading apostrophe, which `read_trials` takes off again.

    Parameters
    ----------
    frame
        The table. It is not changed.
    path
        The file to write.
    index
        Whether to write the index too.
    """
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufmM":
            safe.isetitem(position, column.map(_as_text, na_action="ignore").array)
    safe.index, safe.columns = _axis_as_text(frame.index), _axis_as_text(frame.columns)
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=index)


def _as_text(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _axis_as_text(axis: pd.Index) -> pd.Index:
    names = [_as_text(name) for name in axis.names]
    if isinstance(axis, pd.MultiIndex):
        return axis.set_levels([level.map(_as_text) for level in axis.levels]).set_names(names)
    return axis.map(_as_text).set_names(names)
