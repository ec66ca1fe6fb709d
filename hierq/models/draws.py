"""Raw draws, in the one flat layout that every sampler returns."""

from dataclasses import dataclass

import numpy as np

from hierq.models.problem import Problem


def draw_parts(problem: Problem) -> dict[str, slice]:
    """Where each quantity is in a draw. Samplers keep it up to ``x``; the rest are terms of the density."""
    structure, n_values = problem.structure, len(problem.data["blank"])
    n, vectors = structure.n_correlated, (problem.coefficients, problem.scales)
    lengths = {
        "coefficients": len(problem.coefficients.priors),
        "scales": len(problem.scales.priors),
        "cholesky": n * n,
        "subject_z": len(problem.data.get("between", ())),
        "unit_z": n_values * structure.repeated,
        "x": n_values,
        "hyper_prior": sum(len(vector.priors) for vector in vectors) + (n > 0),
        "subject_prior": len(problem.data.get("between", ())) // max(n, 1),
        "unit_prior": n_values * structure.repeated,
        "likelihood": len(problem.lanes.units),
    }
    stops = np.cumsum(list(lengths.values())).tolist()
    return {name: slice(stop - size, stop) for (name, size), stop in zip(lengths.items(), stops, strict=True)}


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is (chain, draw, place in `draw_parts`); each statistic is (chain, draw)."""

    values: np.ndarray
    statistics: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.values.shape[1]

    def __add__(self, later: "Draws") -> "Draws":
        statistics = {name: np.hstack([s, later.statistics[name]]) for name, s in self.statistics.items()}
        return Draws(np.hstack([self.values, later.values]), statistics)

    def thinned(self, every: int) -> "Draws":
        """Every `every`-th draw. A dropped draw's divergence and steps count toward the next kept one."""
        if every == 1:
            return self
        statistics = {name: s[:, every - 1 :: every].copy() for name, s in self.statistics.items()}
        for name, combine in (("diverging", np.any), ("n_steps", np.sum), ("retries", np.sum)):
            if name in statistics:
                statistics[name] = combine(self.statistics[name].reshape(len(self.values), -1, every), axis=2)
        return Draws(self.values[:, every - 1 :: every].copy(), statistics)
