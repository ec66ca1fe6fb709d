"""The whole PyMC model, with observed choices under the scan likelihood."""

import pymc as pm
import pytensor.tensor as pt

from hierq.likelihood.observing import observe
from hierq.likelihood.op import LogLikelihood
from hierq.models.hierarchy import hierarchy
from hierq.models.posterior import unit_dimension
from hierq.models.problem import Problem


def build_model(problem: Problem) -> pm.Model:
    """The model whose posterior `fit` samples."""
    lanes, learner = problem.lanes, problem.learner
    model, coefficients, flat = hierarchy(problem)
    with model:
        unit = unit_dimension(problem)
        x = pm.Deterministic("latent", flat.reshape((len(lanes.units), -1)), dims=(unit, "parameter"))
        for j, (name, parameter) in enumerate(learner.parameters.items()):
            pm.Deterministic(name, parameter.natural(x[:, j], pt), dims=unit)
            if problem.settings.pooling != "none":
                mean = problem.design.matrix(name, problem.design.cells) @ coefficients[problem.columns[name]]
                pm.Deterministic(f"{name}_group", parameter.natural(mean, pt), dims="group")
        observe("choice", LogLikelihood(learner, lanes, linked=True), x)
    return model
