"""What the user says about the cells: values to map, codes for misses, and rows to leave out."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import DataWarning, InputError, listing
from hierq.trials.headers import SECOND_STAGE
from hierq.trials.labels import EMPTY_OR_NONE, cell_text, fold, is_text, levels, spread, trim
from hierq.trials.numeric import parse
from hierq.trials.rows import Rows
from hierq.trials.table import as_list


def _key(value: Any) -> str:
    key = "" if pd.isna(value) else fold(value).removeprefix("+")
    return {"true": "1", "false": "0"}.get(key, key)


def _lookup(rows: Rows, name: str, keys: list[Any]) -> np.ndarray:
    """Give, for each label of a column and lastly for a missing cell, the position of its key, or -1.

    A key spelled exactly like the label wins; then any other spelling; and an empty key takes NA and its kin.
    """
    exact = {trim(str(key)): position for position, key in enumerate(keys)}
    folded = {_key(key): position for position, key in enumerate(keys)}
    empty = folded.get("", -1)
    gaps = EMPTY_OR_NONE if name in ("choice", "outcome") else EMPTY_OR_NONE - {"none"}
    found = [
        exact.get(trim(str(label)), folded.get(_key(label), empty if fold(label) in gaps else -1))
        for label in rows.coded(name)[1]
    ]
    return np.array([*found, empty])


def has_value(rows: Rows, name: str, wanted: Any) -> np.ndarray:
    """Mark the rows whose cell is one of the wanted values, or a number in one of the wanted ranges."""
    keys = [wanted] if isinstance(wanted, range) else as_list(wanted)
    found = _lookup(rows, name, [key for key in keys if not isinstance(key, range)])[rows.codes(name)] >= 0
    for span in (key for key in keys if isinstance(key, range)):
        numbers = parse(rows, name)[0].to_numpy(float)
        inside = (numbers >= span.start) & (numbers < span.stop)
        found |= inside if span.step == 1 else inside & ((numbers - span.start) % span.step == 0)
    return found


def say_unmatched(option: str, keys: list[Any], name: str) -> None:
    """Warn that something that was asked for did nothing."""
    if keys:
        message = f"{option}= names {listing(keys)}, but no row has that in {name!r}."
        warnings.warn(message, DataWarning, stacklevel=4)


def _require_matches(rows: Rows, option: str, name: str, keys: list[Any]) -> None:
    """A misspelt word or ID would keep practice trials, or drop real ones. Another number may just not occur."""
    absent = [key for key in keys if not has_value(rows, name, key).any()]
    for key in absent:
        if not isinstance(key, range) and not _key(key):
            continue
        # 1 is not 001 or sub-01, but was probably meant to be.
        alike = (re.sub(r"^\D*0*(?=\d)", "", str(label)) == _key(key) for label in rows.coded(name)[1])
        if (
            name == "subject"
            or isinstance(key, str)
            or (not isinstance(key, range) and is_text(rows.table[name]) and any(alike))
        ):
            raise InputError(
                f"{option}= (--{option}) names {key!r}, but no row has that in {name!r}. Use one of: "
                f"{listing(levels(rows.table[name]), 30)}."
            )
    say_unmatched(option, absent, name)


def map_values(rows: Rows, name: str, mapping: Mapping[Any, Any]) -> None:
    """Replace some values of a column. A column of text stays text."""
    codes, labels = rows.coded(name)
    column, targets = rows.table[name], list(mapping.values())
    found = _lookup(rows, name, list(mapping))
    used = set(found[np.unique(codes)])
    say_unmatched("values", [key for i, key in enumerate(mapping) if i not in used], name)
    new = [old if i < 0 else targets[i] for old, i in zip([*labels, None], found, strict=True)]
    codes = np.where(codes < 0, len(labels), codes)
    if isinstance(column.dtype, pd.StringDtype):
        rows.put(
            name, spread([None if pd.isna(cell) else cell_text(cell) for cell in new], codes, column, "str")
        )
    else:
        rows.put(name, spread(new, codes, column, object).infer_objects())


def mark_misses(rows: Rows, misses: list[Any]) -> np.ndarray:
    """Empty the choices that are miss codes, and the same codes elsewhere in those rows; mark the rows."""
    stages = [name for name in ("choice", "second_choice") if name in rows]
    found = [np.any([has_value(rows, name, code) for name in stages], axis=0) for code in misses]
    say_unmatched("misses", [code for code, at in zip(misses, found, strict=True) if not at.any()], "choice")
    missed = np.any(found, axis=0)
    for name in ("choice", "outcome", "outcome_unchosen", "rt", "side", *SECOND_STAGE):
        if name in rows and missed.any():
            rows.put(name, rows.table[name].mask(missed & has_value(rows, name, misses)))
    return missed


def mark_rows(rows: Rows, option: str, rules: Mapping[str, Any]) -> np.ndarray:
    """Mark the rows that meet every rule."""
    for name, wanted in rules.items():
        _require_matches(rows, option, name, [wanted] if isinstance(wanted, range) else as_list(wanted))
    marked = np.logical_and.reduce([has_value(rows, name, wanted) for name, wanted in rules.items()])
    if not marked.any():
        found = "; ".join(f"{name!r} has {listing(levels(rows.table[name]), 30)}" for name in rules)
        raise InputError(f"{option}= (--{option}) matches no row: {found}. Correct it, or leave it out.")
    return marked


def select_rows(
    rows: Rows, where: Mapping[str, Any], exclude: Mapping[str, Any]
) -> tuple[np.ndarray, dict[str, int]]:
    """Mark the rows to keep, and count the others by the first rule that left them out."""
    keep = np.ones(len(rows), bool)
    left_out = {}
    for option, verb, rules in [("where", "is not", where), ("exclude", "is", exclude)]:
        for name, wanted in rules.items():
            keys = [wanted] if isinstance(wanted, range) else as_list(wanted)
            _require_matches(rows, option, name, keys)
            dropped = keep & (has_value(rows, name, keys) == (option == "exclude"))
            keep &= ~dropped
            shown = [f"{key.start} to {key.stop - 1}" if isinstance(key, range) else key for key in keys]
            left_out[f"{name} {verb} {listing(shown)}"] = int(dropped.sum())
    if not keep.any():
        raise InputError(
            f"No trials remain after leaving out rows where {'; '.join(left_out)}. Check the filter."
        )
    return keep, left_out
