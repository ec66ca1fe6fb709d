"""The whole PyMC model, with observed choices under the scan likelihood."""

import pymc as pm
import pytensor.tensor as pt

from hierq.likelihood.observing import observe
from hierq.likelihood.op import LogLikelihood
from hierq.models.hierarchy import add_hierarchy
from hierq.models.posterior import coordinates, raw_dimensions, unit_dimension
from hierq.models.problem import Problem


def build_model(problem: Problem) -> pm.Model:
    """The model whose posterior `fit` samples."""
    lanes, learner = problem.lanes, problem.learner
    coords = coordinates(problem)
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
        observe("choice", LogLikelihood(learner, lanes, linked=True), x)
    return model
