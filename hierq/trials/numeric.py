"""Numbers as people and spreadsheets type them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hierq.errors import InputError
from hierq.trials.labels import EMPTY_OR_NONE, is_text
from hierq.trials.rows import Rows

_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_DASHES = "[\N{MINUS SIGN}\N{EN DASH}\N{NON-BREAKING HYPHEN}]"
_SAMPLE = 1000


def parse(series: pd.Series, decimal: str | None = None) -> tuple[pd.Series, np.ndarray]:
    """Read a column as numbers; also mark the cells that are neither a finite number nor empty.

    Whole numbers with no gaps come back as integers.
    """
    if series.dtype.kind in "mM":
        return pd.Series(np.nan, index=series.index), series.notna().to_numpy()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series, np.isinf(series.to_numpy())
    if is_text(series):
        values, bad = _parse_text(series.astype("str"), decimal)
    else:
        values, bad = series.to_numpy(float, na_value=np.nan), np.zeros(len(series), bool)
    if (np.abs(values) < 2**53).all() and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    return pd.Series(values, index=series.index), bad | np.isinf(values)


def require_numbers(rows: Rows, name: str, needed: np.ndarray, decimal: str | None) -> None:
    """Turn a column into numbers, refusing other text in the rows marked in `needed`."""
    numbers, bad = parse(rows.table[name], decimal)
    if (wrong := bad & needed).any():
        cell = rows.label(name, int(wrong.argmax()))
        if any(not parse(rows.table[name], mark)[1][wrong].any() for mark in ".,"):
            remedy = 'Say which is the decimal mark, with decimal="." or decimal="," (--decimal).'
        else:
            remedy = (
                f"Correct the cells, or say what they stand for: values={{{name!r}: {{{cell}: 1}}}} "
                f"(--value {name}:TEXT=NUMBER)."
            )
        raise InputError(f"Cannot read {name!r} as a number: {rows.describe(wrong, name)}. {remedy}")
    rows.put(name, numbers.mask(bad) if bad.any() else numbers)


def as_covariate(series: pd.Series, decimal: str | None) -> pd.Series:
    """Turn a column of text into numbers if it holds nothing else, unless they look like identifiers."""
    if not isinstance(series.dtype, pd.StringDtype):
        return series
    start = series.iloc[:_SAMPLE].drop_duplicates()
    if all(parse(start, mark)[1].any() for mark in ".,"):  # spares most columns of words a full pass
        return series
    numbers, bad = parse(series, decimal)
    if bad.any() or numbers.isna().all():
        return series
    if (numbers.dropna() % 1 == 0).all():
        text = series.drop_duplicates().str.strip()
        if text.str.fullmatch(r"0[0-9]+|[0-9]{16,}|(?i:none)").any():
            return series
    return numbers


def _parse_text(text: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    # Reaction times are nearly all distinct, and plain: convert them in one call.
    if decimal != "," and text.iloc[:_SAMPLE].str.fullmatch(r"0\.[0-9]+|[0-9]+\.[0-9]{4,}").any():
        cells = pa.array(text)
        gaps = pc.is_in(cells, pa.array(["", "NA", "n/a", "None"]))
        try:
            numbers = pc.if_else(gaps, None, cells).cast(pa.float64())
            return numbers.to_numpy(zero_copy_only=False), np.zeros(len(text), bool)
        except pa.ArrowInvalid:
            pass
    codes, distinct = pd.factorize(text)
    clean = pd.Series(distinct).str.lower().str.replace(_DASHES, "-", regex=True)
    clean = clean.str.replace("^[\\s\xa0\u200b\ufeff']+|[\\s\xa0\u200b]+$", "", regex=True)
    empty = clean.isin(EMPTY_OR_NONE)
    clean = _with_decimal_point(clean.replace({"true": "1", "false": "0"}), decimal)
    readable = clean.str.fullmatch(_PLAIN)
    values = pa.array(clean.where(readable)).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.append(values, np.nan)[codes], np.append(~(readable | empty), False)[codes]


def _with_decimal_point(text: pd.Series, decimal: str | None) -> pd.Series:
    """Rewrite numbers with a point and no thousands marks. Ambiguous ones become unreadable."""

    def grouped(mark: str) -> pd.Series:
        return text.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?:[^{mark}0-9][0-9]+)?")

    has = {mark: text.str.contains(mark, regex=False) for mark in ".,"}
    if decimal is None:
        certain = [mark for mark in ".," if (has[mark] & ~grouped(mark)).any()]
        if certain:
            decimal = certain[0]
        elif has[","].any() or text.str.fullmatch(r"[+-]?[0-9]{3,}").any():
            return text.mask(has["."] | has[","], "?")  # is 1,250 or, beside 980, 1.250 about a thousand?
        else:
            decimal = "."
    thousands = {".": ",", ",": "."}[decimal] + " \xa0\u202f'\N{RIGHT SINGLE QUOTATION MARK}"
    text = text.mask(grouped(thousands), text.str.replace(f"[{thousands}]", "", regex=True))
    return text.str.replace(",", ".")
