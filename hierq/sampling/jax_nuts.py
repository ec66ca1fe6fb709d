"""NumPyro's run of the PyMC model."""

import logging
from collections.abc import Callable

import numpy as np

from hierq.models.draws import Draws
from hierq.models.model import build_model
from hierq.models.posterior import raw_dimensions
from hierq.models.problem import Problem
from hierq.sampling.options import Options


class NumPyro:
    """NumPyro's NUTS on the scan itself, under JAX in float64."""

    def __init__(self, problem: Problem, options: Options, progress: Callable[[str, int, int], None]) -> None:
        self.problem, self.options, self.model = problem, options, build_model(problem)
        self.rng = np.random.default_rng(options.random_seed)
        self.target_accept, self.progress = options.acceptance(len(problem.lanes.units)), progress

    def draw(self, n: int, thin: int) -> Draws:
        """`n` more draws of each chain."""
        import jax
        from pymc.sampling.jax import sample_jax_nuts

        names = [*raw_dimensions(self.problem), "latent"]
        chains, logger = [], logging.getLogger("pymc")
        level = logger.level
        logger.setLevel(logging.ERROR)  # hierq reports convergence itself
        try:
            with jax.enable_x64():
                for chain in range(self.options.chains):
                    self.progress("Sampling with NumPyro", chain, self.options.chains)
                    chains.append(
                        sample_jax_nuts(
                            draws=n * thin,
                            tune=self.options.tune or 1000,
                            chains=1,
                            target_accept=self.target_accept,
                            random_seed=int(self.rng.integers(2**30)),
                            model=self.model,
                            var_names=names,
                            nuts_sampler="numpyro",
                            progressbar=False,
                            compute_convergence_checks=False,
                        )
                    )
        finally:
            logger.setLevel(level)
        values = [
            np.hstack([c.posterior[name].values.reshape(n * thin, -1) for name in names]) for c in chains
        ]
        statistics = {
            str(name): np.vstack([c.sample_stats[name].values for c in chains])
            for name in chains[0].sample_stats
        }
        return Draws(np.stack(values), statistics).thinned(thin)

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.target_accept = 1 - (1 - self.target_accept) / 4
