"""Correction for multiple comparisons."""

from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour.stats.samples import ALPHA
from hierq.behaviour.tables import numbers, select
from hierq.errors import InputError


def bonferroni(tests: Any, *, n_tests: int | None = None, alpha: float = ALPHA) -> pd.DataFrame:
    """Correct a family of p-values.

    Parameters
    ----------
    tests : DataFrame or array
        A table of tests with a column ``p``, or the p-values.
    n_tests : int, optional
        The size of the family, by default the number of p-values that are not missing.
    alpha : float
        The error rate allowed for the whole family.

    Returns
    -------
    DataFrame
        A copy with ``p_bonferroni``, ``alpha_bonferroni`` (the threshold for ``p``) and ``significant``.
    """
    table = tests if isinstance(tests, pd.DataFrame) else pd.Series(tests).to_frame("p")
    p = numbers(select(table, ["p"])["p"], "p")
    if ((p < 0) | (p > 1)).any() or not 0 < alpha < 1:
        raise InputError("The p-values and `alpha` must lie between 0 and 1.")
    n_tests = max(1, int((~np.isnan(p)).sum())) if n_tests is None else n_tests
    if not isinstance(n_tests, int | np.integer) or n_tests < 1:
        raise InputError(f"`n_tests` must be a whole number of at least 1, not {n_tests!r}.")
    threshold = alpha / n_tests
    return table.assign(
        p_bonferroni=np.minimum(p * n_tests, 1), alpha_bonferroni=threshold, significant=p < threshold
    )
