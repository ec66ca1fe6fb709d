"""Sample until the draws can be trusted, within bounds on memory and work."""

import itertools
import math
from typing import Any

import xarray as xr
from threadpoolctl import threadpool_limits

from hierq.errors import InputError
from hierq.models.draws import Draws
from hierq.models.posterior import draw_parts, to_datatree
from hierq.models.problem import Problem
from hierq.sampling.chains import Progress
from hierq.sampling.diagnostics import Diagnostics, diagnose
from hierq.sampling.options import Options
from hierq.sampling.warm_up import MOST_THIN, Sampler

FIRST_DRAWS = 1000
MOST_STORED_DRAWS = 4000
MOST_ITERATIONS = 48_000
# Counted in trials times gradients rather than in seconds, so that a busy machine gives the same fit.
MOST_WORK = 1e11
MOST_RESTARTS = 4
# A first run that would need this many times its draws is not kept.
_UNSETTLED = 5
_LEAST_GROWTH = 1.3
_STORED_BYTES = 300e6
_REFUSED_BYTES = 8e9


def sample(problem: Problem, options: Options, progress: Progress) -> tuple[xr.DataTree, Diagnostics]:
    """Draw from the posterior: exactly `options.draws` per chain, or until converged."""
    draw_bytes = 8 * options.chains * draw_parts(problem)["latent"].stop
    if (size := draw_bytes * (options.draws or FIRST_DRAWS)) > _REFUSED_BYTES:
        raise InputError(
            f"These draws would take {size / 1e9:.0f} GB; the limit is 8. Use fewer draws or chains."
        )
    progress("Compiling (first use only)", 0, 1)
    # BLAS threads spin after each small product, and would take cores from the chains.
    with threadpool_limits(1, "blas"):
        sampler = _sampler(options)(problem, options, progress)
        thin, restarts, discarded_steps = sampler.thin, 0, 0
        sampler.draw(draws := Draws(problem, options.chains, options.draws or FIRST_DRAWS), thin)
        most_stored = min(MOST_STORED_DRAWS, max(_STORED_BYTES / draw_bytes, FIRST_DRAWS))
        # However large the study, it may run for as long as the slowest first run does, or 4.5 times its own.
        first_steps = draws.statistics["n_steps"].sum()
        most_steps = max(MOST_WORK / len(problem.lanes.observed), first_steps * min(4.5, MOST_THIN / thin))
        for runs in itertools.count(1):
            progress("Checking convergence", 1, 1)
            idata = to_datatree(draws)
            idata.posterior.attrs |= {"thin": thin, "restarts": restarts, "runs": runs} | sampler.notes
            diagnostics = diagnose(idata, list(problem.learner.parameters))
            steps = draws.statistics["n_steps"].sum()
            growth = min(2, max(diagnostics.shortfall, _LEAST_GROWTH))
            if options.draws or diagnostics.converged or discarded_steps + growth * steps > most_steps:
                break
            room = growth * len(draws) * thin <= MOST_ITERATIONS
            if diagnostics.divergences and restarts < MOST_RESTARTS:
                sampler.take_smaller_steps()
                restarts, discarded_steps = restarts + 1, discarded_steps + steps
                draws.clear()
            elif diagnostics.shortfall > _UNSETTLED and not discarded_steps and room:
                # So far off, the chains may still have been settling: count those draws as warm-up.
                discarded_steps = steps
                draws.clear()
            elif diagnostics.failures and room:
                del idata
                every = 2 if growth * len(draws) > most_stored else 1
                # A fit never ends with fewer draws than its first run had.
                draws.make_room(max(2 * math.ceil(growth * len(draws) / every / 2), FIRST_DRAWS), every)
                thin *= every
            else:
                break
            sampler.draw(draws, thin)
    return idata, diagnostics


def _sampler(options: Options) -> Any:
    if options.nuts_sampler:
        from hierq.sampling.nuts import Nuts

        return Nuts
    return Sampler
