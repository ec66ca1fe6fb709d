"""Numbers as people and spreadsheets type them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from hierq.errors import InputError
from hierq.trials.labels import EMPTY_OR_NONE, is_text
from hierq.trials.rows import Rows

_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_DASHES = "[\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}]"
# Marks between thousands that cannot be decimal marks.
_SPACES = " \xa0\u202f'\N{RIGHT SINGLE QUOTATION MARK}"
_IDENTIFIER = re.compile(r"\s*(0[0-9]+|[0-9]{16,})\s*")
_SAMPLE = 200


def parse(rows: Rows, name: str, decimal: str | None = None) -> tuple[pd.Series, np.ndarray]:
    """Read a column as numbers; also mark the cells that are neither a finite number nor empty.

    Whole numbers with no gaps come back as integers.
    """
    column = rows.table[name]
    if column.dtype.kind in "mM":
        return pd.Series(np.nan, index=column.index), column.notna().to_numpy()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column, np.isinf(column.to_numpy())
    if not is_text(column):
        values = column.to_numpy(float, na_value=np.nan)
        return pd.Series(_compact(values), index=column.index, copy=False), np.isinf(values)
    codes, labels = pd.factorize(column.astype("str"))
    values, bad = _from_text(pd.Series(labels), decimal)
    if codes.min() < 0:
        values, bad = np.append(values, np.nan), np.append(bad, False)
    numbers = pd.Series(_compact(values)[codes], index=column.index, copy=False)
    return numbers, bad[codes] if bad.any() else np.zeros(len(codes), bool)


def require_numbers(rows: Rows, name: str, needed: np.ndarray, decimal: str | None) -> pd.Series:
    """Read a column as numbers, refusing other text in the rows marked in `needed`."""
    numbers, bad = parse(rows, name, decimal)
    if (wrong := bad & needed).any():
        cell = rows.label(name, int(wrong.argmax()))
        if any(not parse(rows, name, mark)[1][wrong].any() for mark in ".,"):
            remedy = 'Say which is the decimal mark, with decimal="." or decimal="," (--decimal).'
        else:
            remedy = (
                f"Correct the cells, or say what they stand for: values={{{name!r}: {{{cell}: NUMBER}}}} "
                f"(--value {name}:TEXT=NUMBER)."
            )
            if name == "outcome":
                remedy += (
                    f" If no feedback was given, as after a late response, say test={{'outcome': {cell}}} (--test "
                    "outcome=TEXT): the choice is then scored and teaches nothing."
                )
            elif name == "rt":
                remedy += f" If there is no time, say values={{'rt': {{{cell}: ''}}}} (--value rt:TEXT=)."
        raise InputError(f"Cannot read {name!r} as a number: {rows.describe(wrong, name)}. {remedy}")
    return numbers.mask(bad) if bad.any() else numbers


def find_numbers(rows: Rows, name: str, decimal: str | None) -> None:
    """Turn a column of text into numbers if it holds nothing else, unless they look like identifiers."""
    column = rows.table[name]
    if column.dtype != "str" or all(_from_text(column.iloc[:_SAMPLE], mark)[1].any() for mark in ".,"):
        return
    numbers, bad = parse(rows, name, decimal)
    if bad.any() or numbers.isna().all():
        return
    is_whole = numbers.dtype.kind == "i" or (numbers.dropna() % 1 == 0).all()
    if name in ("session", "block"):  # 01 is 1, but 1.10 is not 1.1
        is_number = is_whole
    else:
        is_number = not is_whole or not any(_IDENTIFIER.fullmatch(str(cell)) for cell in rows.coded(name)[1])
    if is_number:
        rows.put(name, numbers)


def _compact(values: np.ndarray) -> np.ndarray:
    is_whole = all(
        ((np.abs(part) < 2**53) & (part == np.rint(part))).all() for part in (values[:_SAMPLE], values)
    )
    return values.astype(np.int64) if is_whole else values


def _from_text(text: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    clean = text.fillna("").str.normalize("NFKC").str.lower().str.replace(_DASHES, "-", regex=True)
    clean = clean.str.replace("^[\\s\xa0\u200b\ufeff']+|[\\s\xa0\u200b]+$", "", regex=True)
    empty = clean.isin(EMPTY_OR_NONE).to_numpy()
    if not clean.str.fullmatch("-?[0-9]+").all():
        clean = clean.str.replace(
            r"^\(([0-9.,]+)\)$|^([0-9.,]+)-$", r"-\1\2", regex=True
        )  # accountants' minus
        clean = _with_decimal_point(clean.replace({"true": "1", "false": "0"}), decimal)
    values = np.array(pa.array(clean.where(clean.str.fullmatch(_PLAIN))).cast(pa.float64()))
    return values, ~(np.isfinite(values) | empty)


def _with_decimal_point(text: pd.Series, decimal: str | None) -> pd.Series:
    """Rewrite numbers with a point and no thousands marks. Ambiguous ones become unreadable."""

    def grouped(mark: str) -> pd.Series:
        return text.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?:[^{mark}0-9][0-9]+)?")

    text = text.mask(grouped(_SPACES), text.str.replace(f"[{_SPACES}]", "", regex=True))
    has = {mark: text.str.contains(mark, regex=False) for mark in ".,"}
    if decimal is None:
        certain = [mark for mark in ".," if (has[mark] & ~grouped(mark)).any()]
        if certain:
            decimal = certain[0]
        elif has[","].any() or text.str.fullmatch(r"[+-]?[0-9]{3,}").any():
            return text.mask(has["."] | has[","], "?")  # is 1,250 or, beside 980, 1.250 about a thousand?
        else:
            decimal = "."
    thousands = {".": ",", ",": "."}[decimal]
    text = text.mask(grouped(thousands), text.str.replace(f"[{thousands}]", "", regex=True))
    return text.str.replace(",", ".")
