"""Labels: their natural order, and which spellings are the same label."""

import json
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

# How programs write an empty cell. "None" is a real level of `medication`, so it counts only where listed.
EMPTY = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "undefined"})
EMPTY_OR_NONE = EMPTY | {"none"}

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_WHOLE = re.compile(r"([+-]?[0-9]+)[.,]0+")
_DIGITS = re.compile(r"[0-9]+")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def trim(text: str) -> str:
    """Remove the spaces around a text, and invisible marks within it; join accents to their letters."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE))).strip()


def fold(label: object) -> str:
    """Reduce a label to what it shares with its other spellings: case, spacing and a final ``.`` or ``.0`` go."""
    text = str(label)
    if text.isascii() and text.isalnum():
        return text.lower()
    text = trim(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text[:-1] if text[-1:] == "." and text[-2:-1].isalnum() else text
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else " ".join(text.casefold().split())


def cell_text(cell: Any) -> str:
    """Write a cell of a workbook, of JSON or of a typed column as it would appear in a CSV file."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)


def natural_key(label: object) -> tuple[int, Any, str]:
    """Sort numbers by value, and after them text with its digits by value (s2 before s10)."""
    text = str(label)
    if isinstance(label, float) or _NUMBER.fullmatch(text):
        return 0, Decimal(text), text
    return 1, _DIGITS.sub(lambda digits: digits[0].zfill(40), text.casefold()), text


def levels(series: pd.Series) -> list[Any]:
    """List the distinct labels of a column in natural order, whatever the order of its rows.

    Parameters
    ----------
    series
        Any labels. Missing values are left out, and a Categorical keeps its own order.

    Returns
    -------
    list
        The labels that occur, with ``s2`` before ``s10``.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pd.Categorical(series).remove_unused_categories().categories.tolist()
    return sorted(series.dropna().unique().tolist(), key=natural_key)


def factorize(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Give each row's code (-1 if missing) and the labels, in order of appearance."""
    codes, labels = pd.factorize(series)
    return codes, labels.tolist()


def spread(labels: list[Any], codes: np.ndarray, like: pd.Series, dtype: Any = None) -> pd.Series:
    """Build a column with the index of `like` from codes and the label of each."""
    values = pd.Series(labels, dtype=dtype).array.take(codes, allow_fill=codes.min() < 0)
    return pd.Series(values, index=like.index, dtype=dtype, name=like.name, copy=False)


def is_text(series: pd.Series) -> bool:
    """Say whether a column can hold text, as opposed to numbers, truth values or dates."""
    return series.dtype.kind in "OU"


def respell(codes: np.ndarray, labels: list[Any], empty: Collection[str]) -> list[Any]:
    """Give, for each label, the commonest of its spellings, or None if it stands for an empty cell."""
    keys = [fold(label) for label in labels]
    trimmed = [trim(label) if isinstance(label, str) else label for label in labels]
    if len(set(keys)) < len(keys):
        counts = np.bincount(codes + 1)[1:]
        rarest_first = sorted(range(len(keys)), key=lambda i: (counts[i], str(trimmed[i])))
        commonest = {keys[i]: trimmed[i] for i in rarest_first}
        trimmed = [commonest[key] for key in keys]
    return [None if key in empty else label for key, label in zip(keys, trimmed, strict=True)]


def relabel(series: pd.Series, codes: np.ndarray, old: list[Any], new: list[Any]) -> pd.Series:
    """Replace the labels of a column by other spellings, keeping its dtype."""
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return spread(new, codes, series, series.dtype)
    renamed = dict(zip(old, new, strict=True))
    order = dict.fromkeys(renamed.get(label, label) for label in series.dtype.categories)
    dtype = pd.CategoricalDtype([label for label in order if label is not None], series.dtype.ordered)
    return spread(new, codes, series, dtype)
