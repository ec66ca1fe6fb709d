"""A compiled move of the sds that holds the subjects' values still, and so needs no likelihood.

The other moves of the group level carry subjects along. They stall while one subject is in a narrow mode that the
stand-in does not know of.
"""

import math
from typing import Any

import numpy as np

from hierq.sampling.acceptance import Member, pooled
from hierq.sampling.density import Density, Point, sd_coordinate
from hierq.sampling.priors import log_prior
from hierq.sampling.stacks import jit

_TRIES = 6


@jit
def _factor(prior: np.ndarray, sd: float, sums: np.ndarray, rng: Any) -> float:
    """By how much an sd shrinks, after a random walk in its log. Its effects, in sds, grow by as much."""
    count, squares, cross, factor, here = sums[0], sums[1], sums[2], 1.0, -math.inf
    for k in range(_TRIES + 1):
        tried = factor * math.exp(rng.standard_normal() * 1.5 / math.sqrt(count)) if k else 1.0
        there = log_prior(prior, sd / tried)[0] + (count - 1) * math.log(tried)
        there -= tried * (0.5 * tried * squares + cross)
        if math.log(rng.random()) < there - here:
            factor, here = tried, there
    return factor


@jit
def _directions(cholesky: np.ndarray, j: int, size: int) -> np.ndarray:
    """Row j of the correlations' flat Cholesky factor (empty: the identity), and column j of its inverse."""
    out = np.zeros((2, size))
    out[0, j] = out[1, j] = 1.0
    for p in range(size if len(cholesky) else 0):
        out[0, p] = cholesky[j * size + p]
        for q in range(p):
            out[1, p] -= cholesky[p * size + q] * out[1, q]
        out[1, p] /= cholesky[p * size + p]
    return out


@jit
def _scale(
    z: np.ndarray, sds: np.ndarray, directions: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    """Multiply one parameter's effects by their sds' `factors`, and add up what the prior of flat `z` needs."""
    (row, column), blocks = (directions[0], directions[1]), len(sds)
    for n, i in enumerate(sds):
        effect, along, weight = 0.0, 0.0, 0.0
        for p in range(len(row)):
            effect += row[p] * z[p * blocks + n]
            along += column[p] * z[p * blocks + n]
            weight += column[p] ** 2
        for p in range(len(row)):
            z[p * blocks + n] += (factors[i] - 1) * effect * column[p]
        sums[3 * i] += 1
        sums[3 * i + 1] += weight * effect**2
        sums[3 * i + 2] += effect * (along - weight * effect)


@jit
def rescale(density: Density, point: Point, member: Member, turn: int, rng: Any) -> None:
    """Change the point's `plain` part. Correlated parameters depend on each other, so they take turns."""
    n_scalars, size = len(density.priors), len(density.subjects.sds)
    factors = np.ones(n_scalars)
    # The first pass only sums, since its factors are 1.
    for stage in range(2):
        sums = np.zeros(3 * n_scalars)
        for k in range(2):
            layer, correlated = density.units if k else density.subjects, k == 0 and density.eta > 0
            cholesky = point.draw[n_scalars : n_scalars + correlated * size**2]
            for j in range(size):
                if not correlated or j == turn % size:
                    _scale(
                        point.plain[layer.first :],
                        layer.sds[j],
                        _directions(cholesky, j, size),
                        factors,
                        sums,
                    )
        if stage == 0:
            sums = pooled(member, sums)
            for i in range(n_scalars):
                if sums[3 * i + 1]:
                    factors[i] = _factor(density.priors[i], point.draw[i], sums[3 * i : 3 * i + 3], rng)
                    point.plain[i] = sd_coordinate(point.draw[i] / factors[i], density.knees[i])
