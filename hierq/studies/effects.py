"""Test one effect by both methods, and count how often it is found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.mle.estimates import Estimates
from hierq.results.fit import Fit
from hierq.studies.replicate import HIERARCHICAL

_COLUMNS = ("estimate", "low", "high")


def measure(fit: Fit, grid: Estimates | None, expression: str, groups: Sequence[str]) -> list[dict[str, Any]]:
    """A group's mean of `expression`, or the difference of two groups' means, with its 95% interval.

    The hierarchical interval is the contrast's HDI, and the grid's is that of the papers' t-test.
    """
    contrast = fit.contrast(expression, *groups, quantity="mean")
    found = {HIERARCHICAL: contrast.loc[0, ["mean", "hdi_low", "hdi_high"]]}
    if grid is not None:
        found[grid.method] = _t_test(grid, fit.marginals.terms(expression), groups)
    return [
        {"method": method, **dict(zip(_COLUMNS, map(float, v), strict=True))} for method, v in found.items()
    ]


def _t_test(grid: Estimates, terms: Sequence[str], groups: Sequence[str]) -> Any:
    from hierq.behaviour.stats import t_test, two_sample_t

    values = grid.estimates[terms[0]] - sum(grid.estimates[name] for name in terms[1:])
    samples = [values[grid.lanes.unit_values("group") == group] for group in groups]
    if any(sample.count() < 2 for sample in samples):
        return [np.nan] * 3
    test = two_sample_t(*samples) if len(samples) == 2 else t_test(samples[0].to_frame("value"), "value")
    return test.loc[0, ["difference", "ci_low", "ci_high"]]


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
    grouped = rows.assign(untested=rows["low"].isna()).groupby(list(keys), sort=False)
    return grouped.agg(estimate=("estimate", "mean"), n=("estimate", "size"), untested=("untested", "sum"))
