"""An exact simultaneous band test of uniformity, after Säilynoja, Bürkner and Vehtari (2022)."""

from bisect import bisect_right

import numpy as np
from scipy import stats

STEPS = 50
POINTS = np.arange(1, STEPS) / STEPS


def counts_below(ranks: np.ndarray) -> np.ndarray:
    """How many fractional ranks lie at or below each of `POINTS`."""
    return np.searchsorted(np.sort(ranks), POINTS, side="right")


def p_value(ranks: np.ndarray) -> float:
    """The chance that the ECDF of as many uniform ranks strays at least as far, anywhere."""
    tails = _tails(len(ranks))
    return _chance_of_leaving(tails, tails[np.arange(len(POINTS)), counts_below(ranks)].min())


def band(n: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest counts at `POINTS`. Ranks leave them exactly when `p_value` <= `alpha`."""
    tails = _tails(n)
    limits = np.unique([0.0, *tails[tails <= alpha]])
    passed = bisect_right(limits, alpha, key=lambda limit: _chance_of_leaving(tails, limit))
    inside = tails > limits[max(0, passed - 1)]
    return inside.argmax(axis=1), n - inside[:, ::-1].argmax(axis=1)


def _tails(n: int) -> np.ndarray:
    """The smaller binomial tail of each count at each point, as (point, count)."""
    counts, chances = np.arange(n + 1), POINTS[:, None]
    tails = np.minimum(stats.binom.cdf(counts, n, chances), stats.binom.sf(counts - 1, n, chances))
    # Mirror-image tails are equal, and rounding must not tell them apart.
    return np.minimum(tails, tails[::-1, ::-1])


def _chance_of_leaving(tails: np.ndarray, limit: float) -> float:
    """Follow the counts as a Poisson process, which is multinomial once its total is known to be n."""
    n = tails.shape[1] - 1
    step = np.trim_zeros(stats.poisson.pmf(np.arange(n + 1), n / STEPS), "b")
    inside, left = np.eye(1, n + 1)[0], 0.0
    for point, outside in zip(POINTS, tails <= limit, strict=True):
        inside = np.convolve(inside, step)[: n + 1]
        left += inside[outside] @ stats.poisson.pmf(n - np.flatnonzero(outside), n * (1 - point))
        inside[outside] = 0
    return min(1.0, float(left / stats.poisson.pmf(n, n)))
