"""The hierarchy in PyMC."""

from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt

from hierq.learners.priors import FAMILIES
from hierq.models.posterior import coordinates, raw_dimensions
from hierq.models.problem import PriorVector, Problem


@pytensor.config.change_flags(floatX="float64")
def hierarchy(problem: Problem) -> tuple[pm.Model, Any, Any]:
    """A model of the priors alone, its coefficients, and the units' link-scale values, flat.

    The values are design @ coefficients + sd * subject_z (+ within_sd * unit_z).
    """
    data, dims, n = problem.data, raw_dimensions(problem), len(problem.learner.parameters)

    def vector(prefix: str, priors: PriorVector) -> Any:
        parts = []
        for family, name in ((family, f"{prefix}_{family}") for family in priors.families):
            arguments = {argument: data[f"{name}_{argument}"] for argument in FAMILIES[family]}
            parts.append(getattr(pm, family)(name, **arguments, dims=dims[name]))
        return pt.concatenate(parts)

    with pm.Model(coords=coordinates(problem)) as model:
        coefficients = vector("coefficient", problem.coefficients)
        mean = pt.as_tensor(data["blank"])[data["row"]].inc(data["value"] * coefficients[data["column"]])
        if not problem.pooled:
            return model, coefficients, mean
        scales = vector("scale", problem.scales)
        if eta := problem.settings.correlated:
            cholesky = pm.LKJCorr("cholesky", n=n, eta=eta, dims=dims["cholesky"])
            z = pm.MvNormal("subject_z", mu=pt.zeros(n), chol=cholesky, dims=dims["subject_z"])
        else:
            z = pm.Normal("subject_z", dims=dims["subject_z"])
        effect = scales[data["between"]] * z.ravel()
        if problem.repeated:
            z = pm.Normal("unit_z", dims=dims["unit_z"])
            effect = effect[data["subject"]] + scales[data["inside"]] * z.ravel()
    return model, coefficients, mean + effect
