"""Raw draws, in the one flat layout that every sampler returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is (chain, draw, place in `posterior.draw_parts`); each statistic is (chain, draw)."""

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
