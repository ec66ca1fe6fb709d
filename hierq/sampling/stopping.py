"""Sample until the draws can be trusted, within bounds on memory and work."""

import itertools
import math
from typing import Any

import xarray as xr
from threadpoolctl import threadpool_limits

from hierq.errors import InputError
from hierq.models.posterior import draw_parts, to_datatree
from hierq.models.problem import Problem
from hierq.sampling.chains import Chains, Progress
from hierq.sampling.diagnostics import Diagnostics, diagnose
from hierq.sampling.options import Options

FIRST_DRAWS = 1000
MOST_STORED_DRAWS = 4000
MOST_ITERATIONS = 32_000
# Counted in trials times gradients rather than in seconds, so that a busy machine gives the same fit.
MOST_WORK = 1e11
MOST_RESTARTS = 4
# A first run that would need this many times its draws is not kept.
_UNSETTLED = 5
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
        draws = sampler.draw(options.draws or FIRST_DRAWS, thin)
        most_stored = min(MOST_STORED_DRAWS, max(_STORED_BYTES / draw_bytes, FIRST_DRAWS))
        # However large the study, it may run about four times as long as its first draws took.
        most_steps = max(MOST_WORK / len(problem.lanes.observed), 4.5 * draws.statistics["n_steps"].sum())
        for runs in itertools.count(1):
            progress("Checking convergence", 1, 1)
            idata = to_datatree(problem, draws)
            idata.posterior.attrs |= {"thin": thin, "restarts": restarts, "runs": runs}
            diagnostics = diagnose(idata, list(problem.learner.parameters))
            steps = draws.statistics["n_steps"].sum()
            # Half as much again if that may do, and otherwise as much again.
            growth = 1.5 if diagnostics.shortfall < 1.4 else 2
            if options.draws or diagnostics.converged or discarded_steps + growth * steps > most_steps:
                break
            if diagnostics.divergences and restarts < MOST_RESTARTS:
                sampler.take_smaller_steps()
                restarts, discarded_steps = restarts + 1, discarded_steps + steps
                del idata
                draws = sampler.draw(len(draws), thin)
            elif (
                diagnostics.shortfall > _UNSETTLED
                and not discarded_steps
                and 2 * len(draws) * thin <= MOST_ITERATIONS
            ):
                # So far off, the chains may still have been settling: count those draws as warm-up.
                discarded_steps = steps
                del idata
                draws = sampler.draw(len(draws), thin)
            elif diagnostics.failures and growth * len(draws) * thin <= MOST_ITERATIONS:
                del idata
                if growth * len(draws) > most_stored:
                    draws, thin = draws.thinned(2), 2 * thin
                draws += sampler.draw(2 * math.ceil(growth * len(draws) / 2) - len(draws), thin)
            else:
                break
    return idata, diagnostics


def _sampler(options: Options) -> Any:
    if options.nuts_sampler:
        from hierq.sampling.nuts import Nuts

        return Nuts
    return Chains
