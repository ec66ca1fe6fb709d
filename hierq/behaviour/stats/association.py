"""Correlations and chi-square tests."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hierq.behaviour.stats.samples import constant, for_each, sample_table
from hierq.behaviour.tables import Columns, names
from hierq.errors import InputError, require_known

_CORRELATIONS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}


def correlation(
    data: pd.DataFrame,
    x: str,
    y: str,
    *,
    method: str = "pearson",
    by: Columns = None,
    subject: str | None = "subject",
) -> pd.DataFrame:
    """Correlate two columns across subjects.

    Parameters
    ----------
    data, by, subject
        As for `t_test`.
    x, y : str
        The columns. Rows that lack either are left out and counted.
    method : {"pearson", "spearman"}

    Returns
    -------
    DataFrame
        ``method``, ``r``, ``df``, ``p`` (two-sided), ``n`` and ``n_missing``. Where a column is constant,
        ``r`` and ``p`` are NaN.
    """
    require_known(method, _CORRELATIONS, "method")

    def test(rows: pd.DataFrame) -> list[dict[str, Any]]:
        pairs = rows[[x, y]].dropna().to_numpy()
        n = len(pairs)
        if n < 3:
            raise InputError(f"A correlation needs at least 3 rows with {x!r} and {y!r}, but there are {n}.")
        flat = any(constant(column, np.abs(column).max()) for column in pairs.T)
        r, p = (np.nan, np.nan) if flat else _CORRELATIONS[method](*pairs.T)
        return [{"method": method, "r": r, "df": n - 2, "p": p, "n": n, "n_missing": len(rows) - n}]

    return for_each(sample_table(data, [x, y], names(by), subject, repeated=names(by)), names(by), test)


def _chi_square(table: Any, yates: bool) -> dict[str, Any]:
    try:
        counts = np.asarray(table, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("Pass a table of counts, or name the two columns to cross-tabulate.") from error
    if not (np.isfinite(counts) & (counts >= 0) & (counts == counts.round())).all():
        raise InputError("Counts must be whole numbers, 0 or more. Pass counts, not proportions.")
    if counts.ndim != 2 or min(counts.shape) < 2 or not (counts.sum(0).all() and counts.sum(1).all()):
        raise InputError(
            "A chi-square test needs two or more rows and columns, none of them empty, "
            f"but the counts are {np.array2string(counts, threshold=20)}. Drop empty categories."
        )
    result = stats.chi2_contingency(counts, correction=yates)
    return {
        "chi2": result.statistic,
        "df": result.dof,
        "p": result.pvalue,
        "yates": yates and result.dof == 1,
        "n": int(counts.sum()),
        "min_expected": result.expected_freq.min(),
    }


def chi_square(
    data: Any,
    x: str | None = None,
    y: str | None = None,
    *,
    by: Columns = None,
    yates: bool = True,
    subject: str | None = "subject",
) -> pd.DataFrame:
    """Test whether two classifications are independent, with Yates's correction for 2 x 2 tables.

    Parameters
    ----------
    data : DataFrame or array
        A row per subject, with `x` and `y`; without them, a table of counts.
    x, y : str, optional
        The columns to cross-tabulate. Rows that lack either are left out and counted.
    by, subject
        As for `t_test`.
    yates : bool
        False turns the correction off.

    Returns
    -------
    DataFrame
        ``chi2``, ``df``, ``p``, ``yates``, ``n``, ``min_expected`` (the least expected count)
        and ``n_missing``.

    Examples
    --------
    16 of 48 against 3 of 39:

    >>> print(chi_square([[16, 32], [3, 36]])["chi2"].round(2).item())
    6.85
    """
    if x is None and y is None and by is None:
        return pd.DataFrame([_chi_square(data, yates) | {"n_missing": 0}])
    if x is None or y is None:
        raise InputError("Name both columns to cross-tabulate, or pass only a table of counts.")

    def test(rows: pd.DataFrame) -> list[dict[str, Any]]:
        counts = rows.groupby([x, y], observed=True, sort=False).size().unstack(fill_value=0)
        row = _chi_square(counts, yates)
        return [row | {"n_missing": len(rows) - row["n"]}]

    return for_each(sample_table(data, [], [x, y, *names(by)], subject, repeated=names(by)), names(by), test)
