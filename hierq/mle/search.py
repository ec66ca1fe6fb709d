"""The exact minimum of one subject's negative log likelihood over a grid.

Reward trials do not depend on ``r0_punish``, nor punishment trials on ``r0_reward``, so two tables over the
parameters that each trial type uses hold the whole grid. Which those are is read from the step's graph.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hierq.errors import InputError
from hierq.learners import Learner
from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.likelihood.lanes import Lanes

TIE = 1e-9
MAX_TABLE = 20_000_000
MAX_EVALUATIONS = 5e12
# Points this far above the least negLLE add nothing to a sum of likelihoods.
_NEGLIGIBLE = 45.0
# This many rows of a table stay in the processor's cache.
_CACHED_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Surface:
    """A subject's negLLE: ``first[shared, a] + second[shared, b]``, each index flat over the axes in `names`."""

    axes: Mapping[str, np.ndarray]
    names: tuple[list[str], list[str], list[str]]
    first: np.ndarray
    second: np.ndarray
    r0: list[str]

    @cached_property
    def _least(self) -> list[np.ndarray]:
        # min(axis=1) is several times slower on such short rows.
        tables = self.first, self.second
        return [np.minimum.reduceat(t.ravel(), np.arange(0, t.size, t.shape[1])) for t in tables]

    @cached_property
    def profile(self) -> np.ndarray:
        """The least negLLE at each shared point."""
        return np.add(*self._least)

    def best(self) -> tuple[dict[str, float], float, int]:
        """The chosen point, its negLLE, and how many grid points tie with it, itself included.

        Among ties: as many R0 at 0 as possible; then each R0, and each other parameter in order, nearest 0;
        and of two equally near, the lower.
        """
        limit = self.profile.min() + TIE
        shared = np.flatnonzero(self.profile <= limit)
        total = self.first[shared][:, :, None] + self.second[shared][:, None, :]
        row, a, b = np.nonzero(total <= limit)
        points = self.points(shared[row], a, b)
        r0 = [values for name, values in points.items() if name in self.r0]
        keys = [
            sum((v != 0 for v in r0), np.zeros(len(a))),
            *map(abs, [*r0, *points.values()]),
            *points.values(),
        ]
        left = np.arange(len(a))
        for key in keys:
            left = left[key[left] == key[left].min()]
        i = left[0]
        return (
            {name: float(values[i]) for name, values in points.items()},
            float(total[row[i], a[i], b[i]]),
            len(a),
        )

    def points(self, *indices: np.ndarray) -> dict[str, np.ndarray]:
        """The parameter values at flat (shared, a, b) indices, in the learner's order."""
        found: dict[str, np.ndarray] = {}
        for names, index in zip(self.names, indices, strict=True):
            places = np.unravel_index(index, [len(self.axes[name]) for name in names]) if names else ()
            found |= {name: self.axes[name][place] for name, place in zip(names, places, strict=True)}
        return {name: found[name] for name in self.axes if name in found}

    def _relative(self, shared: np.ndarray) -> list[np.ndarray]:
        """Each table's likelihoods at these shared points, relative to each point's best."""
        tables = zip(self._least, (self.first, self.second), strict=True)
        return [np.exp(least[shared, None] - table.take(shared, axis=0)) for least, table in tables]

    def _masses(self) -> tuple[np.ndarray, np.ndarray]:
        """The shared points that matter, and each one's summed likelihood relative to the best point's."""
        shared = np.flatnonzero(self.profile < self.profile.min() + _NEGLIGIBLE)
        sums = [
            math.prod(part @ np.ones(part.shape[1]) for part in self._relative(shared[i : i + _CACHED_ROWS]))
            for i in range(0, len(shared), _CACHED_ROWS)
        ]
        return shared, np.exp(self.profile.min() - self.profile[shared]) * np.hstack(sums)

    def log_evidence(self) -> float:
        """The log of the likelihood averaged over the grid."""
        size = self.first.size * self.second.shape[1]
        return float(np.log(self._masses()[1].sum() / size) - self.profile.min())

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Grid points drawn in proportion to their likelihood."""
        shared, mass = self._masses()
        shared = rng.choice(shared, n, p=mass / mass.sum())
        sums = [part.cumsum(axis=1) for part in self._relative(shared)]
        return self.points(shared, *((s < rng.random((n, 1)) * s[:, -1:]).sum(axis=1) for s in sums))

    def over(self, names: list[str]) -> np.ndarray:
        """The least negLLE at each combination of `names`, with their axes in that order."""
        order, total = [name for group in self.names for name in group], np.zeros(())
        for table, own in ((self.first, self.names[1]), (self.second, self.names[2])):
            full = table.reshape([len(self.axes[n]) if n in self.names[0] + own else 1 for n in order])
            total = total + full.min(axis=tuple(order.index(n) for n in own if n not in names), keepdims=True)
        total = np.moveaxis(total, [order.index(name) for name in names], range(len(names)))
        return total.reshape(*total.shape[: len(names)], -1).min(axis=-1)


class Search:
    """The grid of one learner on one data set."""

    def __init__(self, learner: Learner, lanes: Lanes, axes: Mapping[str, np.ndarray]) -> None:
        self.axes, self.lanes = axes, lanes
        graph = learner.graph(lanes.n_options)
        self.r0 = graph.no_feedback_parameters
        self.used = {kind: graph.parameters_used(kind) for kind in (1.0, -1.0, 0.0)}
        self.parts = [self._parts(at) for at in lanes.answered_by_owner]
        sizes = [(self._size(names), len(at)) for parts in self.parts for names, at in parts]
        table, work = max(size for size, _ in sizes), sum(size * n for size, n in sizes)
        if table > MAX_TABLE or work > MAX_EVALUATIONS:
            shape = " x ".join(f"{len(values)} {name}" for name, values in axes.items())
            raise InputError(
                f"This grid has {self._size(list(axes)):,} points ({shape}). It needs tables of {table:,} points "
                f"(limit {MAX_TABLE:,}) and {work:.1e} evaluations (limit {MAX_EVALUATIONS:.0e}). Give fewer "
                "values in grid=, with refine=True for precision, or fix some parameters."
            )
        self.evaluate = PointLikelihood(learner, lanes, graph.choice_parameters)

    def surface(self, unit: int) -> Surface:
        """One unit's negLLE over the grid."""
        parts = self.parts[unit]
        # The kernel crosses its inner parameters with the others, so keeping that order avoids a copy.
        order = self.evaluate.inner + self.evaluate.outer
        shared = [name for name in order if all(name in names for names, _ in parts)]
        own = [[name for name in order if name in names and name not in shared] for names, _ in parts]
        tables = []
        for (names, at), private in zip(parts, own, strict=True):
            mesh = [self._mesh(group, names) for group in (self.evaluate.outer, self.evaluate.inner)]
            nll = self.evaluate(at, mesh[0], mesh[1].T)
            np.negative(nll, out=nll)
            nll[np.isnan(nll)] = np.inf
            present = [name for name in order if name in names]
            nll = nll.reshape([len(self.axes[name]) for name in present])
            tables.append(
                nll.transpose([present.index(n) for n in shared + private]).reshape(self._size(shared), -1)
            )
        if len(parts) == 1:
            own, tables = [*own, []], [*tables, np.zeros((len(tables[0]), 1))]
        return Surface(self.axes, (shared, own[0], own[1]), tables[0], tables[1], self.r0)

    def nll(self, unit: int, point: Mapping[str, float]) -> float:
        """One unit's negLLE at any point."""
        outer, inner = (
            [point.get(n, 0.0) for n in group] for group in (self.evaluate.outer, self.evaluate.inner)
        )
        return -self.evaluate(
            self.lanes.answered_by_owner[unit], np.array([outer]).T, np.array([inner])
        ).item()

    def _parts(self, at: np.ndarray) -> list[tuple[list[str], np.ndarray]]:
        """Split a unit's trials by type where that shrinks the tables, with the parameters that each part uses."""
        lane, valence = self.lanes.lane[at], self.lanes.fields["valence"][at]
        # Lanes that end before the window, and so hold no counted trial, cannot matter.
        counted = np.isin(lane, lane[self.lanes.scored[at]])
        at, lane, valence = at[counted], lane[counted], valence[counted]
        kinds = np.unique(valence)
        mixed = ((np.diff(lane) == 0) & (np.diff(valence) != 0)).any()
        if len(kinds) == 2 and not mixed and self.used[kinds[0]] != self.used[kinds[1]]:
            return [(self.used[kind], at[valence == kind]) for kind in kinds]
        return [([name for name in self.axes if any(name in self.used[kind] for kind in kinds)], at)]

    def _size(self, names: list[str]) -> int:
        return math.prod(len(self.axes[name]) for name in names)

    def _mesh(self, group: list[str], used: list[str]) -> np.ndarray:
        """(parameter, point) over the used parameters of `group`; the others stay at one value."""
        values = [self.axes[name] if name in used else self.axes[name][:1] for name in group]
        return (
            np.array(np.meshgrid(*values, indexing="ij")).reshape(len(group), -1)
            if group
            else np.zeros((0, 1))
        )
