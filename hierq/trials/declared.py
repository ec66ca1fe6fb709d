"""What the reader was told about a table. It is kept in `hierq_*` columns, which survive a merge or a file."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing

PREFIX = "hierq_"
TEST, FORCED, ORDER = "hierq_test", "hierq_forced", "hierq_order"


class Declared(NamedTuple):
    """The reader's arguments that shape the model, and what it found out.

    `within`, `restart` and `offered` name columns. So does `recounted`: trial numbers start again in their
    levels. `options` are labels of the same type as the choices. `row_order` vouches for the order of the rows,
    and `seconds` for the unit of times that would leave it open.
    """

    within: tuple[str, ...] = ()
    restart: tuple[str, ...] = ()
    outcome_scale: float | None = None
    offered: tuple[str, ...] = ()
    options: tuple[Any, ...] = ()
    recounted: tuple[str, ...] = ()
    row_order: bool = False
    seconds: bool = False
    simulated: bool = False


RESERVED = (*(PREFIX + name for name in Declared._fields), TEST, FORCED, ORDER)


def declared(table: pd.DataFrame) -> Declared:
    """What `table` was read with. Stacked tables have all that any of them had."""
    return Declared(**{name: _read(table, name) for name in Declared._fields if PREFIX + name in table})


def declare(table: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """A copy of `table` with these fields of `Declared` changed. A field at its default has no column."""
    table = table.copy(deep=False)
    for name, value in Declared(**settings)._asdict().items():
        if name not in settings:
            continue
        if isinstance(value, tuple | list) and value:
            value = json.dumps(list(value), ensure_ascii=False, separators=(",", ":"))
        if value:
            table[PREFIX + name] = value
        elif PREFIX + name in table:
            del table[PREFIX + name]
    last = [name for name in RESERVED if name in table]
    return (
        table[[*table.columns.difference(last, sort=False), *last]]
        if last and table.columns.is_unique
        else table
    )


def from_format_1(table: pd.DataFrame) -> pd.DataFrame:
    """Move into columns what the trials of a saved fit of format 1 have in `attrs`."""
    fields = {"within": "within", "outcome_scale": "outcome_scale", "trial_restarts": "recounted"}
    settings = {field: table.attrs[key] for key, field in fields.items() if key in table.attrs}
    if (
        "misses_checked" in table.attrs and "trial" not in table
    ):  # its rows were the order, whatever else it has
        settings["row_order"] = True
    if table.attrs.get("simulated"):
        settings["simulated"] = True
    moved = declare(table, **settings)
    moved.attrs = {key: value for key, value in table.attrs.items() if key not in [*fields, "misses_checked"]}
    if "misses_checked" in table.attrs:
        moved.attrs["several_choices"] = True
    return moved


def is_test(table: pd.DataFrame) -> np.ndarray:
    """Which rows are scored but teach nothing."""
    return _marked(table, TEST)


def is_forced(table: pd.DataFrame) -> np.ndarray:
    """Which rows teach but are not scored."""
    return _marked(table, FORCED)


def _marked(table: pd.DataFrame, column: str) -> np.ndarray:
    if column not in table:
        return np.zeros(len(table), bool)
    if table[column].dtype == bool:
        return table[column].to_numpy()
    return (
        table[column].isin([cell for cell, mark in _cells(table, column, float).items() if mark]).to_numpy()
    )


def _read(table: pd.DataFrame, name: str) -> Any:
    column = PREFIX + name
    if Declared._field_defaults[name] is False:
        return bool(_marked(table, column).any())
    values = list(_cells(table, column, float if name == "outcome_scale" else list).values())
    if name in ("outcome_scale", "offered") and any(value != values[0] for value in values):
        raise InputError(
            f"The table joins tables that were read with different {name}=: {listing(values)}. Bring them "
            f"into one form, and read the whole again with {name}= (--{name.replace('_', '-')})."
        )
    if name == "outcome_scale":
        return values[0] if values else None
    return tuple(dict.fromkeys(item for value in values for item in value))


def _cells(table: pd.DataFrame, column: str, kind: type) -> dict[Any, Any]:
    """The value of each distinct cell that is not empty."""
    found = {}
    for cell in table[column].dropna().unique():
        if (text := str(cell).strip()).lower() in ("", "na", "nan"):
            continue
        try:
            found[cell] = kind(json.loads(text if kind is list else text.lower().replace(",", ".")))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Column {column!r} is hierq's record of how the table was read, and {text!r} does not belong "
                "in it. Remove the column, and give the reading options again."
            ) from error
    return found
