"""Raw draws as a labelled DataTree, and back."""

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from hierq.models.problem import Problem

if TYPE_CHECKING:
    from hierq.models.draws import Draws

SAMPLE = ("chain", "draw")


def unit_dimension(problem: Problem) -> str:
    """The dimension of subject-level parameters: ``unit`` where subjects have several sets of them."""
    return "unit" if problem.lanes.within else "subject"


def coordinates(problem: Problem) -> dict[str, Any]:
    """The labels of every dimension but chain and draw."""
    lanes, names = problem.lanes, list(problem.learner.parameters)
    subjects = (
        lanes.subjects.to_numpy() if lanes.subjects.dtype.kind in "iuf" else list(map(str, lanes.subjects))
    )
    coords = {"subject": subjects, "group": problem.design.groups, "parameter": names}
    if lanes.within:
        coords["unit"] = [", ".join(map(str, unit)) for unit in lanes.units]
    if problem.settings.correlated:
        coords |= {"parameter_2": names, "pair": [f"{a}, {b}" for a, b in itertools.combinations(names, 2)]}
    for prefix, vector in (("coefficient", problem.coefficients), ("scale", problem.scales)):
        for family in vector.families:
            coords[f"{prefix}_{family}_of"] = [vector.labels[i] for i in vector.members(family)]
    return coords


def raw_dimensions(problem: Problem) -> dict[str, tuple[str, ...]]:
    """The PyMC model's free variables, in the order of a draw."""
    names = [f"coefficient_{family}" for family in problem.coefficients.families]
    names += [f"scale_{family}" for family in problem.scales.families]
    dims: dict[str, tuple[str, ...]] = {name: (f"{name}_of",) for name in names}
    if problem.settings.correlated:
        dims["cholesky"] = ("parameter", "parameter_2")
    if problem.pooled:
        dims["subject_z"] = ("subject", "parameter")
    if problem.repeated:
        dims["unit_z"] = ("unit", "parameter")
    return dims


def raw_shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    """The shape of each free variable."""
    coords = coordinates(problem)
    return {name: tuple(len(coords[dim]) for dim in dims) for name, dims in raw_dimensions(problem).items()}


def draw_parts(problem: Problem) -> dict[str, slice]:
    """The layout of a draw: the free variables, and then ``latent``, each unit's link-scale values."""
    shapes = raw_shapes(problem) | {"latent": (len(problem.lanes.units), len(problem.learner.parameters))}
    ends = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
    return {name: slice(*span) for name, span in zip(shapes, itertools.pairwise(ends), strict=True)}


def stacked(posterior: Any, prefix: str) -> np.ndarray:
    """The whole vector of coefficients or of scales, as (chain, draw, entry)."""
    names = sorted(
        name for name in posterior.data_vars if f"{name}_of" in posterior.dims and name.startswith(prefix)
    )
    empty = np.zeros((posterior.sizes["chain"], posterior.sizes["draw"], 0))
    return np.concatenate([empty, *(posterior[name].values for name in names)], axis=-1)


def total_sd(problem: Problem, scales: np.ndarray, j: int) -> np.ndarray:
    """The link-scale sd of parameter `j` among the units of each group, as (chain, draw, group)."""
    if not problem.pooled:
        return np.zeros((*scales.shape[:2], len(problem.design.groups)))
    sd = scales[..., problem.between[:, j]]
    return np.hypot(sd, scales[..., problem.inside[j], None]) if problem.repeated else sd


def to_datatree(draws: Draws) -> xr.DataTree:
    """The posterior on the natural scale, the model's own variables, and the sampler's statistics."""
    problem, shape = draws.problem, draws.group.shape[:2]
    parts, coords, lanes = draw_parts(problem), coordinates(problem), problem.lanes
    n_means = len(problem.coefficients.priors)
    coefficients, scales, _ = np.split(draws.group, [n_means, n_means + len(problem.scales.priors)], axis=-1)
    found: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for j, (name, parameter) in enumerate(problem.learner.parameters.items()):
        found[name] = (unit_dimension(problem),), draws.values[name]
        if problem.settings.pooling == "none":
            continue
        mean = coefficients[..., problem.columns[name]] @ problem.design.matrix(name, problem.design.cells).T
        found[f"{name}_group"] = ("group",), parameter.natural(mean)
        found[f"{name}_group_mean"] = ("group",), parameter.natural_mean(mean, total_sd(problem, scales, j))
        if problem.settings.group_sd:
            found[f"{name}_sd"] = ("group",), scales[..., problem.between[:, j]]
        elif problem.pooled:
            found[f"{name}_sd"] = (), scales[..., problem.between[0, j]].copy()
        if problem.repeated:
            found[f"{name}_within_sd"] = (), scales[..., problem.inside[j]].copy()

    for name, dims in raw_dimensions(problem).items():
        values = draws.values[name] if name.endswith("_z") else draws.group[..., parts[name]]
        found[name] = dims, values.reshape(*shape, *(len(coords[d]) for d in dims))
    if problem.settings.correlated:
        root = found["cholesky"][1]
        found["correlation"] = ("pair",), (root @ root.mT)[..., *np.triu_indices(root.shape[-1], 1)]

    index = {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    used = {dim for dims, _ in found.values() for dim in dims}
    posterior = xr.Dataset(
        {name: ((*SAMPLE, *dims), values) for name, (dims, values) in found.items()},
        index | {dim: labels for dim, labels in coords.items() if dim in used},
        {"pooling": problem.settings.pooling},
    )
    chose_b = lanes.choice[lanes.observed].astype(np.int8)
    groups = {
        "posterior": posterior,
        "sample_stats": xr.Dataset({name: (SAMPLE, s) for name, s in draws.statistics.items()}, index),
        "observed_data": xr.Dataset({"choice": ("trial", chose_b)}, {"trial": lanes.rows[lanes.observed]}),
    }
    return xr.DataTree.from_dict(groups)
