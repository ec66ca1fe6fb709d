"""The graph that nutpie samples: the PyMC model's density, recentred, with the kernel in place of the scan."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, graph_replace, rewrite_graph
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from hierq.likelihood.compile.pointers import call_at
from hierq.models.hierarchy import Hierarchy, add_hierarchy
from hierq.models.problem import Structure


class Kernel(Op):
    """Each unit's log likelihood, and the gradient, from the kernel and data at `Likelihood.addresses`."""

    __props__ = ()

    def make_node(self, x: Any, addresses: Any) -> Any:
        """Take flat link-scale values."""
        return Apply(self, [x, addresses], [pt.dvector(), pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Refuse: addresses only mean something to compiled code."""
        raise NotImplementedError("The kernel runs under Numba only.")


@register_funcify_and_cache_key(Kernel)
def _kernel_in_numba(op: Kernel, node: Any, **kwargs: Any) -> Any:
    @numba_njit
    def kernel(x: np.ndarray, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.ascontiguousarray(x)
        out = np.empty(len(x) + addresses[3])
        call_at(addresses[0], x, out, addresses[1], addresses[2])
        return out[len(x) :], out[: len(x)]

    # No key: PyTensor could not tell when this code changes, and hierq caches the whole density itself.
    return kernel, None


def build_density(structure: Structure, example: Mapping[str, np.ndarray]) -> Any:
    """A Numba function from a position and the data to the log density, its gradient and the draw.

    The draw is the coefficients, scales, Cholesky factor, subject_z, unit_z and x, as far as they exist,
    followed by the density's terms: each variable's elementwise log prior, then each unit's log likelihood.
    """
    data = {name: pt.vector(name, dtype=array.dtype.name) for name, array in example.items()}
    shapes = {}
    if structure.scale_families:
        count, n = data["between"].shape[0], structure.n_correlated
        shapes["subject_z"] = {"shape": (count // n, n) if n else (count,)}
        shapes["unit_z"] = {"shape": (data["blank"].shape[0],)}
    with pm.Model(check_bounds=False) as model:
        built = add_hierarchy(structure, data, shapes)
    present = {name: variable for name, variable in vars(built).items() if variable is not None}
    valued = Hierarchy(**dict(zip(present, model.replace_rvs_by_values(list(present.values())), strict=True)))

    position, ends = pt.dvector("position"), data["ends"]
    pieces = {v: pt.dvector() if v.name.endswith("_z") else v for v in model.value_vars}
    moved, log_jacobian = _recentre(valued, pieces, data) if valued.scales is not None else ({}, 0.0)
    parts = [valued.coefficients, valued.scales, valued.cholesky, valued.subject_z, valued.unit_z, valued.x]
    terms = [term.ravel() for term in model.logp(sum=False)]
    terms = rewrite_graph(terms, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
    x, *parts = graph_replace([valued.x, *(p.ravel() for p in parts if p is not None)], moved, strict=False)
    terms = graph_replace(terms, moved, strict=False)
    prior = sum((term.sum() for term in terms), log_jacobian)

    by_unit, slope = Kernel()(x, data["addresses"])
    gradients = pytensor.grad(prior, list(pieces.values()), known_grads={x: slope})
    slices = {
        piece: piece.type.filter_variable(position[ends[i] : ends[i + 1]])
        for i, piece in enumerate(pieces.values())
    }
    outputs = [prior + by_unit.sum(), pt.concatenate(gradients), pt.concatenate([*parts, *terms, by_unit])]
    outputs = graph_replace(outputs, slices)
    function = pytensor.function([position, *data.values()], outputs, mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn


def _recentre(
    model: Hierarchy, pieces: Mapping[Any, Any], data: Mapping[str, Any]
) -> tuple[dict[Any, Any], Any]:
    """Write each z in terms of an offset that is close to standard normal whatever the group-level values.

    Each value of x has a Gaussian stand-in for its likelihood (``precision`` and ``centre``), under which z
    has a known conditional mean and sd. That is the centred form for a well-measured value, the non-centred
    form for an unmeasured one, and the best blend in between. The stand-in affects speed, never the posterior.
    """
    precision, gap = data["precision"], data["centre"] - model.mean
    sd, offset = model.scales[data["between"]], pieces[model.subject_z]
    total, pull = precision, precision * gap
    if model.unit_z is not None:
        within_sd = model.scales[data["inside"]]
        diluted = precision / (1 + precision * within_sd**2)
        total, pull = (pt.zeros_like(sd)[data["subject"]].inc(part) for part in (diluted, diluted * gap))

    variance = 1 / (1 + total * sd**2)
    log_jacobian = 0.5 * pt.log(variance).sum()
    if model.cholesky is not None:
        # Unmeasured values follow the correlations; measured ones must not move with them.
        free, rows = (part.reshape((-1, model.cholesky.shape[0])) for part in (variance, offset))
        offset = ((1 - free) * rows + free * (rows[:, None, :] * model.cholesky).sum(axis=2)).ravel()
        log_jacobian += pt.log(1 - free + free * pt.diagonal(model.cholesky)).sum()
    z = pull * sd * variance + pt.sqrt(variance) * offset
    moved = {model.subject_z: z if model.cholesky is None else z.reshape(rows.shape)}

    if model.unit_z is not None:
        variance = 1 / (1 + precision * within_sd**2)
        left = gap - (sd * z)[data["subject"]]
        moved[model.unit_z] = diluted * left * within_sd + pt.sqrt(variance) * pieces[model.unit_z]
        log_jacobian += 0.5 * pt.log(variance).sum()
    return {old: old.type.filter_variable(new) for old, new in moved.items()}, log_jacobian
