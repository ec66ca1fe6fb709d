"""The store that every sampler fills, and from which the posterior is labelled without a copy."""

import math
from collections.abc import Callable

import numpy as np

from hierq.models.posterior import draw_parts, raw_shapes
from hierq.models.problem import Problem

# Past this size, subjects' draws are kept in single precision, whose 7 digits are far finer than their error.
_LARGE_BYTES = 1e9
# A statistic of a dropped draw that counts toward the next kept one.
_CARRIED: dict[str, Callable[..., np.ndarray]] = {"diverging": np.any, "n_steps": np.sum, "retries": np.sum}


def thinned(statistics: dict[str, np.ndarray], every: int) -> dict[str, np.ndarray]:
    """The statistics of every `every`-th draw."""
    grouped = {name: s.reshape(len(s), -1, every) for name, s in statistics.items()}
    return {
        name: _CARRIED[name](s, axis=2) if name in _CARRIED else s[..., -1] for name, s in grouped.items()
    }


class Draws:
    """Room for `n` draws of each chain, of which the first `filled` are complete. Arrays start (chain, draw).

    `group` holds the group level's free variables in a row. `values` has each z, and each parameter's natural values.
    """

    def __init__(self, problem: Problem, chains: int, n: int) -> None:
        self.problem, self.filled = problem, 0
        self.statistics: dict[str, np.ndarray] = {}
        shapes, parts = raw_shapes(problem), draw_parts(problem)
        precision = np.float32 if 8 * chains * n * parts["latent"].stop > _LARGE_BYTES else float
        zs = [name for name in shapes if name.endswith("_z")]
        self.group = np.empty((chains, n, parts[[*zs, "latent"][0]].start))
        self.values = {name: np.empty((chains, n, *shapes[name]), precision) for name in zs}
        for name in problem.learner.parameters:
            self.values[name] = np.empty((chains, n, len(problem.lanes.units)), precision)

    def __len__(self) -> int:
        return self.group.shape[1]

    def put(
        self,
        chain: int,
        first: int,
        flat: np.ndarray,
        subjects: slice = slice(None),
        units: slice = slice(None),
    ) -> None:
        """Store rows laid out as `draw_parts`, but for these `subjects` alone, as the draws from `first` on."""
        problem, rows = self.problem, (chain, slice(first, first + len(flat)))
        parameters, group, at = problem.learner.parameters, self.group[rows], self.group.shape[2]
        x = flat[:, -len(problem.lanes.units[units]) * len(parameters) :].reshape(
            len(flat), -1, len(parameters)
        )
        for j, (name, parameter) in enumerate(parameters.items()):
            self.values[name][rows][:, units] = parameter.natural(x[..., j].copy())
            if problem.settings.pooling == "none":
                group[:, problem.columns[name][units]] = x[..., j]
        if problem.settings.pooling != "none":
            group[:] = flat[:, :at]
        for name, span in (("subject_z", subjects), ("unit_z", units)):
            if name in self.values:
                z = self.values[name][rows][:, span]
                z[:] = flat[:, at : (at := at + math.prod(z.shape[1:]))].reshape(z.shape)

    def complete(self, statistics: dict[str, np.ndarray]) -> None:
        """Add the sampler's statistics of the draws that filled the store."""
        earlier = self.statistics
        self.statistics = {
            name: np.hstack([earlier.get(name, s[:, :0]), s]) for name, s in statistics.items()
        }
        self.filled = len(self)

    def clear(self) -> None:
        """Let the draws be overwritten."""
        self.filled, self.statistics = 0, {}

    def make_room(self, n: int, every: int) -> None:
        """Keep every `every`-th draw, as the first of `n`. One array is copied at a time, which spares memory."""
        self.filled //= every

        def moved(old: np.ndarray) -> np.ndarray:
            new = np.empty((len(old), n, *old.shape[2:]), old.dtype)
            new[:, : self.filled] = old[:, every - 1 :: every]
            return new

        self.group, self.statistics = moved(self.group), thinned(self.statistics, every)
        for name in self.values:
            self.values[name] = moved(self.values[name])
