"""WAIC, importance sampling and bridge sampling, from arrays of log likelihoods."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import expit, softmax

from hierq.errors import InputError

_LEAST_DRAWS, _AT_ONCE = 25, 32
# The largest weights count as equal within this, as they are on a first trial.
FLAT = 1e-12


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """The log of the mean of the exponentials, over the last axis."""
    top = values.max(axis=-1, keepdims=True)
    return np.log(np.exp(values - top).mean(axis=-1)) + top[..., 0]


def waic_terms(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pointwise elpd and effective number of parameters of WAIC, from (point, draw)."""
    p_eff = log_likelihood.var(axis=-1, ddof=1)
    return log_mean_exp(log_likelihood) - p_eff, p_eff


def loo_terms(log_likelihood: np.ndarray, r_eff: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pointwise elpd, Pareto k and Monte Carlo error of PSIS-LOO, from (point, draw).

    The values are ArviZ's, which smooths one point at a time and so takes ten times as long.
    """
    if log_likelihood.shape[1] < _LEAST_DRAWS:
        raise InputError(
            f"LOO needs at least {_LEAST_DRAWS} draws in all. Fit with more, or with draws=None."
        )
    parts = [
        _smoothed(log_likelihood[i : i + _AT_ONCE], r_eff) for i in range(0, len(log_likelihood), _AT_ONCE)
    ]
    elpd, k, error = np.hstack([np.empty((3, 0)), *parts])
    return elpd, k, error / np.sqrt(r_eff)


@np.errstate(all="ignore")
def _smoothed(log_likelihood: np.ndarray, r_eff: float) -> np.ndarray:
    n = log_likelihood.shape[1]
    size = int(3 * np.sqrt(n / r_eff) if n * r_eff > 225 else n / 5)
    least = log_likelihood.min(axis=1, keepdims=True)
    weights = np.exp(np.partition(least - log_likelihood, n - size - 1, axis=1))
    body, cutoff, tail = weights[:, :-size], weights[:, -size - 1, None], np.sort(weights[:, -size:], axis=1)
    k, scale = _pareto(tail - cutoff)
    quantiles = cutoff + scale * np.expm1(-k * np.log1p(-np.arange(0.5, size) / size)) / k
    smooth = np.where(np.isfinite(k), np.minimum(quantiles, 1), tail)
    # A weight times its likelihood is constant, except where it was smoothed.
    changes = np.where(tail > 0, smooth / tail, 1)
    total = body.sum(axis=1, keepdims=True) + smooth.sum(axis=1, keepdims=True)
    density = (n - size + changes.sum(axis=1, keepdims=True)) / total
    squares = ((1 / density - body) ** 2).sum(axis=1) + ((changes / density - smooth) ** 2).sum(axis=1)
    k = np.where(cutoff > 0, k, np.inf)
    return np.array([(least + np.log(density))[:, 0], k[:, 0], np.sqrt(squares) / total[:, 0]])


def _pareto(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sorted row's generalised Pareto shape and scale (Zhang & Stephens 2009); NaN for a flat tail."""
    n = x.shape[1]
    points, quartile = 30 + int(np.sqrt(n)), x[:, int(n / 4 + 0.5) - 1, None]
    rates = 1 / x[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = np.log1p(-rates[..., None] * x[:, None]).mean(axis=2)
    rate = (rates * softmax(n * (np.log(-rates / shapes) - shapes - 1), axis=1)).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * x).mean(axis=1, keepdims=True)
    flat = (quartile <= x[:, :1]) | (x[:, -1:] < FLAT)
    # The shape is pulled toward 0.5 by a prior worth ten draws (Vehtari et al. 2024).
    return np.where(flat, np.nan, (n * shape + 5) / (n + 10)), -shape / rate


def effective_size(values: np.ndarray, chains: int) -> float:
    """The effective sample size for the mean of `values`, which run chain by chain."""
    found = array_stats.ess(values[: len(values) // chains * chains].reshape(chains, -1), method="mean")
    return float(np.clip(np.nan_to_num(found, nan=len(values)), 0.01 * len(values), len(values)))


def bridge(seen: np.ndarray, unseen: np.ndarray, chains: tuple[int, int]) -> tuple[float, float]:
    """A subject's elpd and its Monte Carlo error, by Meng & Wong's (1996) optimal bridge.

    `seen` is the subject's log likelihood under draws of the posterior, and `unseen` under draws of the
    posterior without them. Unlike the mean of either, the bridge has bounded terms.
    """
    from scipy.optimize import brentq

    sizes = [effective_size(values, n) for values, n in zip((seen, unseen), chains, strict=True)]
    odds = np.log(sizes[0] / sizes[1])

    def terms(elpd: float) -> tuple[np.ndarray, np.ndarray]:
        return sizes[0] * expit(elpd - seen - odds), sizes[1] * expit(unseen - elpd + odds)

    low, high = min(seen.min(), unseen.min()) - 20, max(seen.max(), unseen.max()) + 20
    elpd = brentq(lambda value: np.diff([t.mean() for t in terms(value)])[0], low, high, maxiter=500)
    variances = [
        t.var() / t.mean() ** 2 / effective_size(t, n) for t, n in zip(terms(elpd), chains, strict=True)
    ]
    return float(elpd), float(np.sqrt(sum(variances)))
