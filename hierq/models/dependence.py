"""Which parameters each unit's trials bear on."""

from typing import NamedTuple

import numpy as np

from hierq.likelihood.compile.gradient_kernel import Likelihood
from hierq.likelihood.lanes import Lanes

_POINTS = 12


class Dependence(NamedTuple):
    """Flags by (unit, parameter). A likelihood that changes `in_steps` is informative, yet has no slope."""

    informed: np.ndarray
    in_steps: np.ndarray


def dependence(kernel: Likelihood, lanes: Lanes, centre: np.ndarray) -> Dependence:
    """Judge the likelihood at points spread around the link-scale `centre`."""
    shape, rng = (len(lanes.units), len(centre)), np.random.default_rng(0)
    rank = np.arange(shape[0]) - lanes.first_unit

    def score(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slope = kernel.by_unit(x)
        return values[lanes.first_unit], slope

    points = centre + rng.normal(size=(_POINTS, *shape))
    values, slopes = zip(*map(score, points), strict=True)
    sloped, in_steps = np.any(slopes, axis=0), np.zeros(shape, bool)
    # Units that share an owner share a likelihood, so they are moved one at a time.
    for k, j in {(rank[unit], j) for unit, j in np.argwhere(~sloped)}:
        for x, value, other in zip(points, values, np.linspace(-3, 3, _POINTS), strict=True):
            moved = x.copy()
            moved[rank == k, j] = centre[j] + other
            in_steps[:, j] |= (rank == k) & ~sloped[:, j] & (np.abs(score(moved)[0] - value) > 1e-8)
    return Dependence(sloped | in_steps, in_steps)
