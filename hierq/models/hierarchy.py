"""The hierarchy in PyMC: the one statement of the priors, for every sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from hierq.learners.priors import FAMILIES
from hierq.models.problem import Structure


@dataclass
class Hierarchy:
    """The model's variables. `x` holds each unit's link-scale values, flat."""

    coefficients: Any
    mean: Any
    x: Any
    scales: Any = None
    cholesky: Any = None
    subject_z: Any = None
    unit_z: Any = None


def add_hierarchy(structure: Structure, data: Mapping[str, Any], shapes: Mapping[str, Any]) -> Hierarchy:
    """Add the priors to the current model: x = design @ coefficients + sd * z (+ within_sd * unit_z).

    `data` holds the vectors of `Problem.data`, as arrays or as symbols. `shapes` gives a variable's
    ``dims`` or ``shape`` argument.
    """

    def vector(prefix: str, families: tuple[str, ...]) -> Any:
        parts = []
        for family in families:
            arguments = {name: data[f"{prefix}_{family}_{name}"] for name in FAMILIES[family]}
            name = f"{prefix}_{family}"
            parts.append(getattr(pm, family)(name, **arguments, **shapes.get(name, {})))
        return pt.concatenate(parts)

    coefficients = vector("coefficient", structure.coefficient_families)
    mean = pt.as_tensor(data["blank"])[data["row"]].inc(data["value"] * coefficients[data["column"]])
    built = Hierarchy(coefficients, mean, mean)
    if not structure.scale_families:
        return built

    built.scales = vector("scale", structure.scale_families)
    if n := structure.n_correlated:
        built.cholesky = pm.LKJCorr("cholesky", n=n, eta=data["eta"][0], **shapes.get("cholesky", {}))
        built.subject_z = pm.MvNormal("subject_z", mu=pt.zeros(n), chol=built.cholesky, **shapes["subject_z"])
    else:
        built.subject_z = pm.Normal("subject_z", **shapes["subject_z"])
    effect = built.scales[data["between"]] * built.subject_z.ravel()
    if structure.repeated:
        built.unit_z = pm.Normal("unit_z", **shapes["unit_z"])
        effect = effect[data["subject"]] + built.scales[data["inside"]] * built.unit_z.ravel()
    built.x = mean + effect
    return built
