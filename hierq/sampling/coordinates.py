"""Subjects laid out for the compiled sampler: their `Density`, and who owns each entry of a point."""

import numpy as np

from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.models.problem import PriorVector, Problem
from hierq.sampling import priors
from hierq.sampling.density import LARGE_SD, Density, Layer, Point, Sparse, sd_coordinate


def sparse(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Sparse:
    """The entries of a matrix, in the types that compiled code takes."""
    return Sparse(
        rows.astype(np.uint32).ravel(), columns.astype(np.uint32).ravel(), values.astype(float).ravel()
    )


def _stored(vector: PriorVector) -> np.ndarray:
    return priors.rows(vector.priors)[np.argsort(vector.position)]


class Coordinates:
    """The sampler's view of some `subjects`, with a `share` of the prior. It keeps the kernel and its data alive.

    Without pooling, units are given a stand-in group level, of their priors' locations and scales, which
    never moves.
    """

    def __init__(self, problem: Problem, subjects: slice, share: float) -> None:
        self.problem, self.subjects, data, size = (
            problem,
            subjects,
            problem.data,
            len(problem.learner.parameters),
        )
        self.units = slice(
            *np.searchsorted(problem.lanes.subject_of_unit, [subjects.start, subjects.stop]).tolist()
        )
        self.lanes = lanes = problem.lanes.of_units(self.units)
        self.kernel = likelihood(problem.learner, lanes)
        units, none = np.arange(len(lanes.units)), np.zeros(0, int)
        self.apart = problem.settings.pooling == "none"
        means, scales = _stored(problem.coefficients), _stored(problem.scales)
        unit, j = np.divmod(data["row"] - self.units.start * size, size)
        entries = j * len(units) + unit, j if self.apart else data["column"], data["value"]
        design = sparse(*(part[(unit >= 0) & (unit < len(units))] for part in entries))
        layers = [(none, none), (none, none)]
        if self.apart:
            means = scales = priors.rows([p.prior("mean") for p in problem.learner.parameters.values()])
            scales = scales * [1, 0, 1, 1]
            layers[0] = units, np.tile(np.arange(size), len(units))
        elif problem.pooled:
            layers[0] = lanes.subject_of_unit, data["between"].reshape(-1, size)[subjects].ravel()
            layers[1] = (units, np.tile(problem.inside, len(units))) if problem.repeated else layers[1]

        self.location, self.typical = priors.typical(means)[0], priors.typical(scales)[1]
        sds = np.concatenate([data.get(name, none) for name in ("between", "inside")])
        sharing = np.bincount(sds, minlength=len(scales)).clip(1)
        # Near the posterior sd of an sd that is about 0.
        self.knees = 0.5 * np.minimum(self.typical, 1) / np.cbrt(sharing)
        n_scalars, correlated = len(means) + len(scales), bool(problem.settings.correlated)
        self.n_group = n_scalars + correlated * size * (size - 1) // 2
        n_offsets = sum(len(sds) for _, sds in layers)
        self.size, n_drawn = self.n_group + n_offsets, n_scalars + correlated * size**2 + n_offsets
        lengths = [*[self.size] * 3, n_drawn + len(units) * size, len(units) * (size + 1), len(units)]

        def layer(first: int, block_of_unit: np.ndarray, sds: np.ndarray) -> Layer:
            places = np.ascontiguousarray(len(means) + sds.reshape(-1, size).T, dtype=np.uint32)
            shapes = [(size, 1, len(block_of_unit)), (size, size, len(block_of_unit)), (size, *places.shape)]
            return Layer(first, block_of_unit.astype(np.uint32), places, *map(np.zeros, shapes))

        self.density = Density(
            kernel=self.kernel.addresses,
            ends=np.cumsum(lengths),
            design=design,
            priors=np.vstack([means, scales]),
            knees=np.append(np.zeros(len(means)), self.knees),
            eta=float(problem.settings.correlated),
            share=share,
            apart=means if self.apart else means[:0],
            subjects=layer(self.n_group, *layers[0]),
            units=layer(self.n_group + len(layers[0][1]), *layers[1]),
        )

    @property
    def layers(self) -> list[Layer]:
        """The layers that have blocks."""
        return [layer for layer in (self.density.subjects, self.density.units) if layer.sds.size]

    def parts(self, points: np.ndarray) -> Point:
        """Name the parts of the last axis."""
        return Point(*np.split(points, self.density.ends[:-1], axis=-1))

    def places(self, layer: Layer) -> np.ndarray:
        """Where a layer's offsets are in a position, as (block, parameter)."""
        return layer.first + np.arange(layer.sds.size).reshape(layer.sds.shape).T

    def starts(self, chains: int, rng: np.random.Generator) -> np.ndarray:
        """Scattered points, of which only `plain` is filled."""
        points = np.zeros((chains, self.density.ends[-1]))
        plain, n_means = self.parts(points).plain, len(self.location)
        scatter = rng.uniform(-0.3, 0.3, (chains, len(self.density.priors))) * (not self.apart)
        width = np.minimum(priors.typical(self.density.priors[:n_means])[1], 1)
        plain[:, :n_means] = self.location + width * scatter[:, :n_means]
        sds = (self.typical if self.apart else 0.7 * self.typical) * np.exp(scatter[:, n_means:])
        plain[:, n_means : scatter.shape[1]] = self._sd_coordinates(sds)
        return points

    def prior_span(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and width of a Gaussian that covers the prior of each coefficient's and sd's coordinate."""
        centre = np.append(self.location, self._sd_coordinates(0.7 * self.typical))
        scale = priors.typical(self.density.priors[: len(self.location)])[1]
        return centre, np.append(scale, np.minimum(self.typical, LARGE_SD) / self.knees)

    def scattered(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Points with these group levels, but sds as wide as they may plausibly be, and z from its prior."""
        points = points.copy()
        parts, sds = self.parts(points), slice(len(self.location), len(self.density.priors))
        wider = parts.draw[:, sds] * (1 + 5 / np.sqrt(len(self.problem.lanes.subjects)) * (not self.apart))
        parts.plain[:, sds] = self._sd_coordinates(wider)
        parts.plain[:, self.n_group :] = 1.3 * rng.normal(size=(len(points), self.size - self.n_group))
        return points

    def owners(self, of_unit: np.ndarray) -> np.ndarray:
        """Each entry of a point's owner, given each unit's. What no unit has alone goes with the first."""
        size = len(self.density.subjects.sds)
        blocks = [of_unit[np.unique(layer.block_of_unit, return_index=True)[1]] for layer in self.layers]
        position = np.concatenate([np.zeros(self.n_group), *(np.tile(owners, size) for owners in blocks)])
        drawn = np.repeat(np.concatenate([*blocks, of_unit]), size)
        drawn = np.pad(drawn, (np.diff(self.density.ends)[2] - len(drawn), 0))
        parts = [position, position, position, drawn, np.repeat(of_unit, size), of_unit, of_unit]
        return np.concatenate(parts).astype(np.uint32)

    def _sd_coordinates(self, sds: np.ndarray) -> np.ndarray:
        return sd_coordinate.py_func(sds, self.knees)
