"""Test one effect by both methods, and count how often it is found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.mle.estimates import Estimates
from hierq.results.fit import Fit
from hierq.results.marginals import interval

_COLUMNS = ("estimate", "estimate_low", "estimate_high")


def summarised(draws: np.ndarray, informed: Any = True) -> dict[str, float]:
    """The posterior mean and 95% HDI, or NaN for what no trial informs."""
    found = [draws.mean(), *interval(draws, 0.95)] if informed else [np.nan] * 3
    return dict(zip(_COLUMNS, map(float, found), strict=True))


def t_test(fit: Fit, grid: Estimates, expression: str, groups: Sequence[str]) -> dict[str, Any]:
    """The papers' test of subjects' own estimates: one group's mean, or the difference of two groups' means."""
    from hierq.behaviour import stats

    design, (first, *second) = fit.problem.design, fit.marginals.terms(expression)
    values = grid.estimates[first] - sum(grid.estimates[name] for name in second)
    samples = [values[design.group_of_unit == design.groups.index(group)] for group in groups]
    found: Any = [np.nan] * 3
    if all(sample.count() > 1 for sample in samples):
        two = len(samples) == 2
        test = stats.two_sample_t(*samples) if two else stats.t_test(samples[0].to_frame("value"), "value")
        found = test.loc[0, ["difference", "ci_low", "ci_high"]]
    return {"method": grid.method, **dict(zip(_COLUMNS, map(float, found), strict=True))}


def require_two_each(sizes: dict[str, int]) -> None:
    """Refuse groups that are too small to test."""
    if min(sizes.values()) < 2:
        raise InputError(f"A test needs at least 2 subjects in each group, not {sizes}. Add subjects.")


def share(happened: pd.Series, keys: Sequence[pd.Series], name: str) -> pd.DataFrame:
    """How often something happened within `keys`, with a 95% Wilson interval."""
    from scipy.stats import binomtest

    grouped = happened.groupby(list(keys), sort=False)
    counts = zip(grouped.sum(), grouped.size(), strict=True)
    low, high = np.transpose([binomtest(k, n).proportion_ci(method="wilson") for k, n in counts])
    return pd.DataFrame({name: grouped.mean(), f"{name}_low": low, f"{name}_high": high})


def estimates(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The mean estimate, the number of cohorts, and how many of them gave no interval."""
    grouped = rows.assign(untested=rows["estimate_low"].isna()).groupby(list(keys), sort=False)
    return grouped.agg(estimate=("estimate", "mean"), n=("estimate", "size"), untested=("untested", "sum"))
