"""Writing files: never half-written, never over the user's own, and with text that stays text."""

import hashlib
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
# Reports and saved fits say who wrote them, near their start or end. Other files are listed in a ledger.
FIT_MARK = b"\nhierq sha256 "
_MARKS = {".html": b'<meta name="generator" content="hierq">', ".nc": FIT_MARK}
_MARKS[".htm"] = _MARKS[".html"]
_LEDGER = ".hierq-files"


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


def is_own(path: Path) -> bool:
    """Whether this is a file that hierq wrote and, if it is a table or a figure, that nobody changed since."""
    if not path.is_file():
        return False
    if mark := _MARKS.get(path.suffix.lower()):
        with path.open("rb") as file:
            start = file.read(500)
            file.seek(max(0, path.stat().st_size - 100))
            return mark in start + file.read()
    ledger = path.with_name(_LEDGER)
    return ledger.is_file() and _entry(path, path.name) in ledger.read_bytes()


def require_replaceable(path: Path) -> None:
    """Refuse to write where there is something of the user's."""
    if path.exists() and not is_own(path):
        raise InputError(
            f"The results would replace your file {str(path)!r}: hierq has no record of writing it as it now "
            "is. Move it, or write somewhere else (--out)."
        )


@contextmanager
def owned(path: Path) -> Iterator[Path]:
    """As `atomic`, for a file that hierq names: it replaces only hierq's own, and is recorded as such."""
    require_replaceable(path)
    with atomic(path) as temporary:
        yield temporary
        # Appending keeps both versions on record, whichever an interruption or another process leaves.
        with path.with_name(_LEDGER).open("ab") as ledger:
            ledger.write(_entry(temporary, path.name))


def _entry(file: Path, name: str) -> bytes:
    with file.open("rb") as content:
        return f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {name}\n".encode()


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], index: bool = True, **options: Any) -> None:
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
    **options
        For `pandas.DataFrame.to_csv`.
    """
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufmM":
            safe.isetitem(position, column.map(_as_text, na_action="ignore").array)
    safe.index, safe.columns = _axis_as_text(frame.index), _axis_as_text(frame.columns)
    with atomic(path) as temporary:
        safe.to_csv(temporary, index=index, **options)


def _as_text(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _axis_as_text(axis: pd.Index) -> pd.Index:
    names = [_as_text(name) for name in axis.names]
    if isinstance(axis, pd.MultiIndex):
        return axis.set_levels([level.map(_as_text) for level in axis.levels]).set_names(names)
    return axis.map(_as_text).set_names(names)
