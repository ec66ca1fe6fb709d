"""The compiled log density of a problem. A cached one loads without importing PyMC."""

import ctypes
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.likelihood.compile.cache import compiled
from hierq.likelihood.compile.gradient_kernel import Likelihood
from hierq.models.draws import draw_parts
from hierq.models.problem import Problem, Structure

_DOUBLES = numba.types.CPointer(numba.float64)
# The position, its gradient, the draw, and a table of two sizes and then each vector's address and length.
_SIGNATURE = numba.float64(_DOUBLES, _DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64))
_SOURCE = """# {description}
import numpy as np
from numba import carray
from hierq.likelihood.compile.pointers import pointer

density = None  # Only needed when Numba has no cached copy of `entry`.

def entry(position, gradient, draw, table):
    value, slope, values = density(carray(position, table[0]), {arguments})
    for i in range(table[0]):
        gradient[i] = slope[i]
    for i in range(table[1]):
        draw[i] = values[i]
    return value.item()
"""

_entries: dict[Structure, Any] = {}


class Layer(NamedTuple):
    """Blocks of the position that are independent of each other given the rest, such as subjects.

    `blocks` is (block, parameter) places in the position. `terms` are the places in the draw of the terms of
    the density that any block affects, and `owners` says which block each belongs to.
    """

    blocks: np.ndarray
    terms: np.ndarray
    owners: np.ndarray


@dataclass(frozen=True, eq=False)
class Density:
    """A C function and the data that it reads, which this object keeps alive.

    The position is the unconstrained group-level values (`n_hyper` of them), then the subject-level offsets.
    """

    entry: Any
    likelihood: Likelihood
    data: dict[str, np.ndarray]
    parts: dict[str, slice]
    n_hyper: int
    layers: list[Layer]

    @property
    def size(self) -> int:
        """The length of a position."""
        return int(self.data["ends"][-1])

    def table(self, n_drawn: int) -> np.ndarray:
        """The function's last argument, asking for the first `n_drawn` values of the draw."""
        sizes = [self.size, n_drawn]
        return np.array(
            sizes + [n for a in self.data.values() for n in (a.ctypes.data, len(a))], dtype=np.int64
        )

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log density, its gradient, and the draw that `parts` slices."""
        arrays = [
            np.array(position, dtype=float),
            np.empty(self.size),
            np.empty(self.parts["likelihood"].stop),
        ]
        arrays.append(self.table(len(arrays[2])))
        function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4)(self.entry.address)
        return function(*(array.ctypes.data for array in arrays)), arrays[1], arrays[2]


def density(problem: Problem, likelihood: Likelihood, precision: np.ndarray, centre: np.ndarray) -> Density:
    """The density of `problem`, recentred on a Gaussian stand-in for the likelihood of each value of x."""
    structure = problem.structure
    n = structure.n_correlated
    vectors = (problem.coefficients, problem.scales)
    hyper = [len(v.members(family)) for v in vectors for family in v.families] + [n * (n - 1) // 2] * (n > 0)
    parts = draw_parts(problem)
    offsets = [parts[name].stop - parts[name].start for name in ("subject_z", "unit_z")]
    data = problem.data | {
        "precision": precision,
        "centre": centre,
        "addresses": likelihood.addresses,
        "ends": np.cumsum([0, *hyper, *offsets]),
    }
    data = {
        name: np.ascontiguousarray(a, np.int64 if a.dtype.kind == "i" else float) for name, a in data.items()
    }
    if structure not in _entries:
        _entries[structure] = _compile(structure, data)
    return Density(
        _entries[structure], likelihood, data, parts, sum(hyper), _layers(problem, parts, sum(hyper))
    )


def _layers(problem: Problem, parts: Mapping[str, slice], n_hyper: int) -> list[Layer]:
    lanes, n = problem.lanes, len(problem.learner.parameters)
    units, subjects = np.arange(len(lanes.units)), np.arange(len(lanes.subjects))
    units_apart = not lanes.carried

    def layer(blocks: np.ndarray, **owners: np.ndarray) -> Layer:
        terms = [np.arange(parts[name].start, parts[name].stop) for name in owners]
        spread = [np.repeat(o, len(t) // len(o)) for o, t in zip(owners.values(), terms, strict=True)]
        return Layer(blocks, np.concatenate(terms), np.concatenate(spread))

    if problem.settings.pooling == "none" and units_apart:
        blocks = np.column_stack(list(problem.columns.values()))
        return [layer(blocks, hyper_prior=np.argsort(blocks.ravel()) // n, likelihood=units)]
    if not problem.pooled:
        return []
    blocks = n_hyper + np.arange((len(subjects) + len(units)) * n).reshape(-1, n)
    owner = lanes.subject_of_unit
    layers = [layer(blocks[: len(subjects)], subject_prior=subjects, unit_prior=owner, likelihood=owner)]
    if problem.repeated and units_apart:
        layers.append(layer(blocks[len(subjects) :], unit_prior=units, likelihood=units))
    return layers


def _compile(structure: Structure, data: Mapping[str, np.ndarray]) -> Any:
    arguments = ", ".join(
        f"carray(pointer(table[{2 * i + 2}]), table[{2 * i + 3}], np.{array.dtype.name})"
        for i, array in enumerate(data.values())
    )
    description = f"{structure}, {list(data)}, PyMC {version('pymc')}, PyTensor {version('pytensor')}"

    def build(module: ModuleType) -> Any:
        to_c = numba.cfunc(_SIGNATURE, cache=True)
        try:
            return to_c(module.entry)
        except numba.TypingError:
            from hierq.sampling.density_graph import build_density

            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
                vars(module)["density"] = build_density(structure, data)
                return to_c(module.entry)

    root = Path(__file__).parents[1]
    files = [
        root / f"{name}.py"
        for name in ("models/hierarchy", "sampling/density_graph", "likelihood/compile/pointers")
    ]
    return compiled(_SOURCE.format(description=description, arguments=arguments), build, files)
