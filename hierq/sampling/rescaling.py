"""A compiled move of every sd that holds the subjects' values still, and so needs no likelihood.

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


@jit
def rescale(density: Density, point: Point, member: Member, common: Any, own: Any) -> None:
    """Change the point's `plain` part. Correlated effects are left alone."""
    n_scalars, plain = len(density.priors), point.plain
    sums, layers = np.zeros(2 * n_scalars), (density.subjects, density.units)
    skipped = int(density.eta > 0)
    for k in range(skipped, 2):
        for at, i in enumerate(layers[k].sds.ravel()):
            sums[i] += plain[layers[k].first + at] ** 2
            sums[n_scalars + i] += own.standard_normal() ** 2  # a gamma variate takes a second to compile
    sums, factors = pooled(member, sums), np.ones(n_scalars)
    for i in range(n_scalars):
        if sums[i]:
            # Exact under a prior that is flat in the log, so the true prior decides.
            sd, factor = point.draw[i], math.sqrt(sums[n_scalars + i] / sums[i])
            log_odds = log_prior(density.priors[i], sd / factor)[0] - log_prior(density.priors[i], sd)[0]
            if math.log(common.random() * factor) < log_odds:
                plain[i], factors[i] = sd_coordinate(sd / factor, density.knees[i]), factor
    for k in range(skipped, 2):
        for at, i in enumerate(layers[k].sds.ravel()):
            plain[layers[k].first + at] *= factors[i]
