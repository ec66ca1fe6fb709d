"""Draws from the PyMC model's prior, and its density."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode

from hierq.models.draws import Draws
from hierq.models.hierarchy import hierarchy
from hierq.models.problem import Problem

# These graphs run once, so compiling them would cost more than it saves.
_PLAIN = Mode(linker="py", optimizer="fast_compile")


def draw_prior(problem: Problem, n: int, seed: Any) -> Draws:
    """`n` draws from the prior, as one chain."""
    model, _, x = hierarchy(problem)
    parts = pm.draw([*model.free_RVs, x], n, random_seed=seed, mode=_PLAIN)
    draws = Draws(problem, 1, n)
    draws.put(0, 0, np.hstack([part.reshape(n, -1) for part in parts]))
    return draws


@pytensor.config.change_flags(floatX="float64")
def top_level_log_prior(problem: Problem, posterior: Any) -> np.ndarray:
    """The log density of the group-level priors at each (chain, draw)."""
    model = hierarchy(problem)[0]
    variables = [variable for variable in model.free_RVs if not variable.name.endswith("_z")]
    terms = [pm.logp(variable, posterior[variable.name].values).eval(mode=_PLAIN) for variable in variables]
    return np.dstack(terms).sum(axis=2)
