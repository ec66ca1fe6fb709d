"""Levene's test and t-tests."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hierq import trials
from hierq.behaviour.stats.samples import ALPHA, constant, for_each, require_subject, sample_table
from hierq.behaviour.tables import Columns, cells, names, numbers, require_labels
from hierq.errors import InputError, listing, require_known

MAX_LEVELS = 50


def levene_row(groups: Sequence[np.ndarray]) -> dict[str, Any]:
    """Levene's test about the means; NaN where the distances from them do not vary within any group."""
    n, k = sum(map(len, groups)), len(groups)
    scale = max(np.abs(group).max() for group in groups)
    flat = k < 2 or all(constant(np.abs(group - group.mean()), scale) for group in groups)
    statistic, p = (np.nan, np.nan) if flat else stats.levene(*groups, center="mean")
    return {"F": float(statistic), "df1": k - 1, "df2": n - k, "p": float(p)}


def levene(
    data: pd.DataFrame, value: str, *, between: Columns, by: Columns = None, subject: str | None = "subject"
) -> pd.DataFrame:
    """Test whether groups have equal variances, by Levene's original test (about the means).

    Parameters
    ----------
    data, value, by, subject
        As for `t_test`.
    between : str or list of str
        The columns whose combinations are the groups.

    Returns
    -------
    DataFrame
        ``F``, ``df1``, ``df2``, ``p`` and ``n_missing``.
    """

    def test(rows: pd.DataFrame) -> list[dict[str, Any]]:
        groups = [group[value].to_numpy() for _, group in cells(rows.dropna(subset=value), names(between))]
        if len(groups) < 2:
            raise InputError("Levene's test needs two or more groups. Name their column in `between`.")
        return [levene_row(groups) | {"n_missing": int(rows[value].isna().sum())}]

    table = sample_table(data, [value], [*names(between), *names(by)], subject, repeated=names(by))
    return for_each(table, names(by), test)


def _present(values: np.ndarray, what: str) -> np.ndarray:
    present = values[~np.isnan(values)]
    if len(present) < 2:
        raise InputError(f"A t-test needs at least 2 {what}, but there are {len(present)}. Add subjects.")
    return present


def _t_row(test: str, result: Any, difference: float, sd: float, undefined: bool) -> dict[str, Any]:
    row = {"test": test, "difference": difference, "df": float(result.df)}
    if undefined:
        # Without any variance, t would be a ratio of rounding errors.
        return row | dict.fromkeys(["t", "p", "ci_low", "ci_high", "cohen_d"], np.nan)
    low, high = result.confidence_interval(1 - ALPHA)
    return row | {
        "t": result.statistic,
        "p": result.pvalue,
        "ci_low": low,
        "ci_high": high,
        "cohen_d": difference / sd,
    }


def _quietly(test: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a SciPy test without its warning about constant samples, which `_t_row` handles."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return test(*args, **kwargs)


def _independent(first: np.ndarray, second: np.ndarray, equal_var: bool | None) -> dict[str, Any]:
    a, b = _present(first, "values in each group"), _present(second, "values in each group")
    levene_p = levene_row([a, b])["p"]
    student = bool(levene_p >= ALPHA) if equal_var is None else equal_var
    result = _quietly(stats.ttest_ind, a, b, equal_var=student)
    pooled = np.sqrt((len(a) * a.var() + len(b) * b.var()) / (len(a) + len(b) - 2))
    flat = all(constant(x, np.abs(x).max()) for x in (a, b))
    row = _t_row("Student" if student else "Welch", result, a.mean() - b.mean(), pooled, flat)
    sizes = {"n_a": len(a), "n_b": len(b), "n_missing": len(first) + len(second) - len(a) - len(b)}
    return row | {"levene_p": levene_p, "mean_a": a.mean(), "mean_b": b.mean()} | sizes


def _against(test: str, first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """The t-test of the differences between matched values."""
    differences = _present(first - second, "subjects with complete values")
    kept = ~np.isnan(first - second)
    flat = constant(differences, np.abs([first[kept], second[kept]]).max())
    result = _quietly(stats.ttest_1samp, differences, 0.0)
    row = _t_row(test, result, differences.mean(), differences.std(ddof=1), flat)
    means = {"mean_a": first[kept].mean(), "mean_b": second[kept].mean()}
    return row | means | {"n": len(differences), "n_missing": int((~kept).sum())}


def two_sample_t(a: Any, b: Any, *, equal_var: bool | None = None) -> pd.DataFrame:
    """Compare two independent samples as the papers do: Levene's test, then Student's or Welch's t.

    Parameters
    ----------
    a, b : array
        The samples. Missing values are left out and counted.
    equal_var : bool, optional
        True for Student's test, False for Welch's. By default Student's if Levene's p is at least 0.05.

    Returns
    -------
    DataFrame
        One row: ``test``, ``difference`` (a - b), ``df``, ``t``, ``p`` (two-sided), the difference's 95%
        ``ci_low`` and ``ci_high``, ``cohen_d``, ``levene_p``, ``mean_a``, ``mean_b``, ``n_a``, ``n_b`` and
        ``n_missing``. Where neither sample varies, ``t`` and ``p`` are NaN.
    """
    return pd.DataFrame([_independent(numbers(a, "a"), numbers(b, "b"), equal_var)])


def _pairs(column: pd.Series, chosen: Sequence[Any] | None) -> list[tuple[Any, Any]]:
    found = trials.levels(column)
    wanted = found if chosen is None else list(dict.fromkeys(names(chosen)))
    for level in wanted:
        require_known(level, found, f"level of {column.name}")
    if not 2 <= len(wanted) <= MAX_LEVELS:
        raise InputError(
            f"A t-test compares 2 to {MAX_LEVELS} levels, but {column.name!r} gives {len(wanted)}: "
            f"{listing(wanted)}. Use another column or other `levels`."
        )
    return list(combinations(wanted, 2))


def t_test(
    data: pd.DataFrame,
    value: str,
    *,
    between: str | None = None,
    within: str | None = None,
    levels: Sequence[Any] | None = None,
    mu: float = 0.0,
    by: Columns = None,
    equal_var: bool | None = None,
    subject: str | None = "subject",
) -> pd.DataFrame:
    """Run a two-sided t-test on a tidy table: independent, paired or one-sample.

    Parameters
    ----------
    data : DataFrame
        A row per subject and cell. Index levels count as columns.
    value : str
        The column to test. Missing values are left out and counted in ``n_missing``.
    between, within : str, optional
        The column that holds the groups (independent test) or the conditions (paired test).
        With neither, the mean is tested against `mu`.
    levels : list, optional
        The levels to compare, in order. By default all of them, a row per pair, uncorrected.
    mu : float
        The mean under the null hypothesis of a one-sample test.
    by : str or list of str, optional
        Test separately in each combination of these columns.
    equal_var : bool, optional
        As for `two_sample_t`.
    subject : str or None
        The column that says whose each row is. None takes the rows as independent.

    Returns
    -------
    DataFrame
        A row per test: the levels ``a`` and ``b``, then the columns of `two_sample_t`. Paired and one-sample
        tests have one ``n`` and no ``levene_p``; in a one-sample test ``mean_b`` is `mu`.
    """
    factor = [*names(between), *names(within)]
    if len(factor) > 1 or (mu != 0 if factor else levels is not None):
        raise InputError(
            "A t-test takes one column in `between` or `within` (with `levels`), or else `mu`. "
            "Use `by` to repeat it over another column, or `anova` for several factors."
        )
    table = sample_table(data, [value], [*factor, *names(by)], subject, repeated=[*names(within), *names(by)])
    require_labels(table, factor)
    if within is not None:
        require_subject(table, subject)

    def compare(rows: pd.DataFrame, a: Any, b: Any) -> dict[str, Any]:
        first, second = (rows[rows[factor[0]] == level] for level in (a, b))
        if between is not None:
            return _independent(first[value].to_numpy(), second[value].to_numpy(), equal_var)
        x, y = first.set_index(subject)[value].align(second.set_index(subject)[value])
        return _against("paired", x.to_numpy(), y.to_numpy())

    def test(rows: pd.DataFrame) -> list[dict[str, Any]]:
        if not factor:
            return [_against("one-sample", rows[value].to_numpy(), np.full(len(rows), float(mu)))]
        return [{"a": a, "b": b} | compare(rows, a, b) for a, b in _pairs(rows[factor[0]], levels)]

    return for_each(table, names(by), test)
