"""Joining a table with one row per person onto the trials."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials.files import read_file
from hierq.trials.headers import matching, rename, require_columns
from hierq.trials.labels import EMPTY, fold, trim
from hierq.trials.paths import PathLike
from hierq.trials.rows import Rows

_WHERE = "the participants table"


def read_participants(source: pd.DataFrame | PathLike, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Read the table, and name its column of IDs `subject`."""
    ids = [columns.get("subject") or "subject", "subject", "participant_id", "participant", "subjID", "id"]
    if isinstance(source, pd.DataFrame):
        table = source.reset_index(drop=not any(source.index.names))
    elif (path := Path(source).expanduser()).is_file():
        table = read_file(path, [*ids, "group", "session", *filter(None, columns.values())])
    else:
        raise InputError(f"No participants table found at {str(source)!r}. Check the path.")
    found = [{"subject": name} for name in ids if matching(name, table.columns)]
    table, _ = rename(table, found[0] if found else {}, _WHERE)
    require_columns(table.columns, _WHERE, ["subject"])
    return table[table["subject"].notna() & (table["subject"].astype("str").str.strip() != "")]


def join(rows: Rows, people: pd.DataFrame) -> np.ndarray:
    """Add the table's columns to the trials; mark the rows whose subject it does not list."""
    keys = ["subject", "session"] if "session" in rows and "session" in people.columns else ["subject"]
    people = people[~people.astype("str").duplicated()]
    listed = list(people[keys].itertuples(index=False, name=None))
    exact = {_exact(key): position for position, key in enumerate(listed)}
    if len(exact) < len(listed):
        twice = [key[0] for key, count in Counter(map(_exact, listed)).items() if count > 1]
        raise InputError(f"Subject {listing(twice)} has several rows in {_WHERE}. Keep one for each.")
    counts = Counter(map(_loose, listed))
    loose = {_loose(key): position for position, key in enumerate(listed) if counts[_loose(key)] == 1}
    _, first, cells = np.unique(rows.cells(*keys), return_index=True, return_inverse=True)
    wanted = rows.table[keys].iloc[first].itertuples(index=False, name=None)
    positions = np.array([exact.get(_exact(key), loose.get(_loose(key), -1)) for key in wanted])[cells]
    for name in people.columns.difference(keys, sort=False):
        column = pd.Series(people[name].array.take(positions, allow_fill=True), index=rows.table.index)
        rows.put(name, merged(rows, name, column, _WHERE) if name in rows else column)
    return positions < 0


def merged(rows: Rows, name: str, other: pd.Series, origin: str) -> pd.Series:
    """Fill the gaps of a column from a second source, refusing to choose where the two disagree."""
    own, given = (column.astype("str").fillna("") for column in (rows.table[name], other))
    own, given = (text.map({cell: fold(cell) for cell in text.unique()}) for text in (own, given))
    if (differs := (~own.isin(EMPTY) & ~given.isin(EMPTY) & (own != given)).to_numpy()).any():
        row = int(differs.argmax())
        raise InputError(
            f"{name!r} is {rows.describe(differs, name, 1)} (subject {rows.label('subject', row)}), but "
            f"{str(other.iloc[row])!r} in {origin}. Correct one, or set the column aside with "
            f"columns={{{name!r}: None}} (--column {name}=)."
        )
    return other.where(~given.isin(EMPTY), rows.table[name])


def _exact(key: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(trim(str(part)) for part in key)


def _loose(key: tuple[Any, ...]) -> tuple[str, ...]:
    """Ignore case, and the prefixes that BIDS tables have and file names lose; 007 is still not 7."""
    return tuple(fold(part).removeprefix("sub-").removeprefix("ses-") for part in key)
