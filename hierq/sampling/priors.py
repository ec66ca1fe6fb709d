"""The priors of group-level values, as rows of numbers that compiled code can read."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hierq.learners.priors import Prior
from hierq.sampling.stacks import jit

_NORMAL, _STUDENT, _LOGISTIC, _GAMMA, _LOG_NORMAL = range(5)
# Each family as a form, a location, a scale and a shape. Constants are dropped, so halves need no form of their own.
_ROWS: dict[str, Callable[..., tuple[float, ...]]] = {
    "Normal": lambda mu, sigma: (_NORMAL, mu, sigma, 1),
    "StudentT": lambda nu, mu, sigma: (_STUDENT, mu, sigma, nu),
    "Cauchy": lambda alpha, beta: (_STUDENT, alpha, beta, 1),
    "Logistic": lambda mu, s: (_LOGISTIC, mu, s, 1),
    "Laplace": lambda mu, b: (_GAMMA, mu, b, 1),
    "HalfNormal": lambda sigma: (_NORMAL, 0, sigma, 1),
    "HalfStudentT": lambda nu, sigma: (_STUDENT, 0, sigma, nu),
    "HalfCauchy": lambda beta: (_STUDENT, 0, beta, 1),
    "Exponential": lambda lam: (_GAMMA, 0, 1 / lam, 1),
    "Gamma": lambda alpha, beta: (_GAMMA, 0, 1 / beta, alpha),
    "LogNormal": lambda mu, sigma: (_LOG_NORMAL, mu, sigma, 1),
}


def rows(priors: Sequence[Prior]) -> np.ndarray:
    """One row for each prior."""
    return np.array([_ROWS[prior.family](*prior.values) for prior in priors], dtype=float).reshape(-1, 4)


def typical(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The location of each prior on the real line, and the size of a typical value about it."""
    form, location, scale, shape = table.T
    return location, np.select(
        [form == _LOG_NORMAL, form == _GAMMA], [np.exp(location), scale * shape], scale
    )


@jit
def log_prior(row: np.ndarray, value: float) -> tuple[float, float]:
    """The log density, up to a constant, and its slope."""
    form, scale, shape = row[0], row[2], row[3]
    t = ((math.log(value) if form == _LOG_NORMAL else value) - row[1]) / scale
    if form == _NORMAL:
        return -0.5 * t * t, -t / scale
    if form == _STUDENT:
        return -0.5 * (shape + 1) * math.log1p(t * t / shape), -(shape + 1) * t / (shape + t * t) / scale
    if form == _LOGISTIC:
        return -abs(t) - 2 * math.log1p(math.exp(-abs(t))), -math.tanh(0.5 * t) / scale
    if form == _LOG_NORMAL:
        return -0.5 * t * t - math.log(value), -(t / scale + 1) / value
    if shape == 1:
        return -abs(t), -math.copysign(1 / scale, t)
    return (shape - 1) * math.log(t) - t, ((shape - 1) / t - 1) / scale
