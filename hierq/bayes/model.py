"""The whole PyMC model, with observed choices under the scan likelihood, and NumPyro's run of it."""

import logging
from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from hierq.bayes.draws import Draws
from hierq.bayes.hierarchy import add_hierarchy
from hierq.bayes.options import Options
from hierq.bayes.posterior import coordinates, raw_dimensions, unit_dimension
from hierq.bayes.problem import Problem
from hierq.engine.scan import scan_logits


def build_model(problem: Problem) -> pm.Model:
    """The model whose posterior `fit` samples."""
    lanes, learner = problem.lanes, problem.learner
    coords = coordinates(problem) | {"trial": lanes.rows[lanes.observed]}
    shapes = {name: {"dims": dims} for name, dims in raw_dimensions(problem).items()}
    with pm.Model(coords=coords) as model:
        built = add_hierarchy(
            problem.structure, {n: pt.as_tensor(a) for n, a in problem.data.items()}, shapes
        )
        unit = unit_dimension(problem)
        x = pm.Deterministic("latent", built.x.reshape((len(lanes.units), -1)), dims=(unit, "parameter"))
        for j, (name, parameter) in enumerate(learner.parameters.items()):
            pm.Deterministic(name, parameter.natural(x[:, j], pt), dims=unit)
            if problem.settings.pooling != "none":
                mean = (
                    problem.design.matrix(name, problem.design.cells)
                    @ built.coefficients[problem.columns[name]]
                )
                pm.Deterministic(f"{name}_group", parameter.natural(mean, pt), dims="group")
        chose_b = lanes.fields["choice"][lanes.observed].astype(int)
        pm.Bernoulli("choice", logit_p=scan_logits(learner, lanes, x), observed=chose_b, dims="trial")
    return model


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
