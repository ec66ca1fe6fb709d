"""NUTS on the PyMC model itself, by nutpie or NumPyro."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pytensor

from hierq.models.draws import Draws, thinned
from hierq.models.model import build_model
from hierq.models.posterior import draw_parts
from hierq.models.problem import Problem
from hierq.parallel import thread_count
from hierq.sampling.options import Options

# nutpie's names for sampler statistics, and ArviZ's.
_RENAMED = {"logp": "lp", "depth": "tree_depth", "mean_tree_accept": "acceptance_rate"}
_STATISTICS = ("lp", "energy", "acceptance_rate", "diverging", "n_steps", "step_size", "tree_depth")


class Nuts:
    """nutpie runs the likelihood's kernel under Numba, and NumPyro its scan under JAX in float64."""

    thin = 1
    notes: ClassVar[dict[str, int]] = {}

    def __init__(self, problem: Problem, options: Options, progress: Callable[[str, int, int], None]) -> None:
        self.options, self.progress, self.model = options, progress, build_model(problem)
        self.names = list(draw_parts(problem))
        self.rng, self.target_accept = (
            np.random.default_rng(options.random_seed),
            options.target_accept or 0.8,
        )
        self.compiled: Any = None

    def draw(self, draws: Draws, thin: int) -> None:
        """Fill the rest of `draws`."""
        n = len(draws) - draws.filled
        with pytensor.config.change_flags(floatX="float64"):
            runs = (self._nutpie if self.options.nuts_sampler == "nutpie" else self._numpyro)(n * thin)
        values = [
            np.dstack(
                [
                    run.posterior[name].values.reshape(run.posterior.sizes["chain"], n * thin, -1)
                    for name in self.names
                ]
            )
            for run in runs
        ]
        found = {
            _RENAMED.get(name, name): np.vstack([run.sample_stats[name].values for run in runs])
            for name in runs[0].sample_stats.data_vars
            if _RENAMED.get(name, name) in _STATISTICS
        }
        found["n_steps"] = found["n_steps"].astype(int)
        for chain, flat in enumerate(np.vstack(values)):
            draws.put(chain, draws.filled, flat[thin - 1 :: thin])
        draws.complete(thinned(found, thin))

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.target_accept = 1 - (1 - self.target_accept) / 4

    def _nutpie(self, draws: int) -> list[Any]:
        import nutpie

        self.compiled = self.compiled or nutpie.compile_pymc_model(self.model, var_names=self.names)
        chains, tune, finished = self.options.chains, self.options.tune or 400, [0]
        sampler = nutpie.sample(
            self.compiled,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=min(chains, thread_count(self.options.cores)),
            seed=int(self.rng.integers(2**63)),
            target_accept=self.target_accept,
            save_warmup=False,
            blocking=False,
            progress_bar=False,
            progress_callback=lambda each: finished.append(sum(chain.finished_draws for chain in each)),
        )
        try:
            while True:
                try:
                    return [sampler.wait(timeout=0.1)]
                except TimeoutError:
                    self.progress("Sampling with nutpie", finished[-1], chains * (tune + draws))
        except BaseException:
            sampler.cancel()
            raise

    def _numpyro(self, draws: int) -> list[Any]:
        import jax
        from pymc.sampling.jax import sample_jax_nuts

        runs, logger = [], logging.getLogger("pymc")
        level = logger.level
        logger.setLevel(logging.ERROR)  # hierq reports convergence itself
        try:
            with jax.enable_x64():
                for chain in range(self.options.chains):
                    self.progress("Sampling with NumPyro", chain, self.options.chains)
                    runs.append(
                        sample_jax_nuts(
                            draws=draws,
                            tune=self.options.tune or 1000,
                            chains=1,
                            target_accept=self.target_accept,
                            random_seed=int(self.rng.integers(2**30)),
                            model=self.model,
                            var_names=self.names,
                            nuts_sampler="numpyro",
                            progressbar=False,
                            compute_convergence_checks=False,
                        )
                    )
        finally:
            logger.setLevel(level)
        return runs
