"""The table among the variables that MATLAB or R saved."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.trials import limits
from hierq.trials.headers import header_score
from hierq.trials.labels import cell_text

WORKSPACES = {".mat", ".rds", ".rdata", ".rda"}
_EXPORT = {True: "in MATLAB, writetable(T, 'trials.csv')", False: "in R, write.csv(trials, 'trials.csv')"}


def read_workspace(path: Path, expected: Collection[str], name: str | None) -> pd.DataFrame:
    """Read a data frame, a struct of columns, or a matrix, whose columns are ``column 1`` and so on."""
    export = f"Export the trials as CSV: {_EXPORT[path.suffix.lower() == '.mat']}."
    try:
        with warnings.catch_warnings(action="ignore"):  # about the classes of other variables
            variables = _load(path)
    except Exception as error:  # the parsers have no class of error of their own
        raise InputError(f"Cannot read {path}: {error!r}. {export}") from error
    tables = dict(_tables(variables, ""))
    if not tables:
        raise InputError(
            f"{path} has no data frame, matrix or struct of columns that hierq can open. {export}"
        )
    if name is not None:
        require_known(name, tables, f"variable of {path}:")
        tables = {name: tables[name]}
    scores = {key: header_score(table.columns, expected) for key, table in tables.items()}
    # Settings are often saved beside a matrix, and may have a name or two in common with trials.
    best = [key for key in tables if scores[key] >= 3] or [
        key for key in tables if len(tables) == 1 or "column 1" in tables[key] or scores[key] == 2
    ]
    if len(best) != 1:
        raise InputError(
            f"{path} has several variables that could be the table: {listing(best or tables)}. Choose one with "
            "sheet= (--sheet)."
        )
    table = tables[best[0]]
    limits.require_at_most(table.shape[1], limits.MAX_COLUMNS, "columns", path)
    plain = pd.concat([_plain(column) for _, column in table.reset_index(drop=True).items()], axis=1)
    return plain.set_axis(pd.RangeIndex(1, len(table) + 1)).rename(columns=str)


def _load(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() == ".mat":
        from pymatreader import read_mat

        return read_mat(path)
    import rdata

    return {path.stem: rdata.read_rds(path)} if path.suffix.lower() == ".rds" else rdata.read_rda(path)


def _tables(value: Any, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield whatever could be a table, with its path, such as ``results.trials``."""
    if isinstance(value, pd.DataFrame):
        yield name, value
    elif getattr(value, "ndim", 0) == 2 and min(value.shape) > 1:
        named = getattr(value, "coords", {}).get("dim_1")  # an R matrix with column names
        numbered = [f"column {i + 1}" for i in range(value.shape[1])]
        yield name, pd.DataFrame(np.asarray(value), columns=numbered if named is None else named.values)
    elif isinstance(value, Mapping):
        fields = {str(key): item for key, item in value.items() if not str(key).startswith("__")}
        for key, item in fields.items():
            yield from _tables(item, f"{name}.{key}".lstrip("."))
        vectors = {key: cells for key, item in fields.items() if (cells := _vector(item)) is not None}
        lengths = Counter(len(cells) for cells in vectors.values() if len(cells) > 1)
        if lengths and max(lengths.values()) > 1:
            n = max(lengths, key=lambda length: (lengths[length] > 1, length))
            columns = {k: cells * (n // len(cells)) for k, cells in vectors.items() if len(cells) in (1, n)}
            yield name or "workspace", pd.DataFrame(columns)


def _vector(value: Any) -> list[Any] | None:
    """The cells of a column or of a single value. MATLAB's [] is an empty cell."""
    if np.isscalar(value) or getattr(value, "ndim", None) == 0:
        return [np.asarray(value).item()]
    if not isinstance(value, list | pd.Categorical) and getattr(value, "ndim", None) != 1:
        return None
    cells = [None if getattr(cell, "size", 1) == 0 else cell for cell in value.copy()]
    return cells if all(pd.api.types.is_scalar(cell) for cell in cells) else None


def _plain(column: pd.Series) -> pd.Series:
    """Both programs keep whole numbers as doubles."""
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
        return numbers.astype(np.int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
    return column.astype(object).map(cell_text, na_action="ignore").astype("str")
