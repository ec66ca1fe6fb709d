"""Sums of squares and sphericity for factorial designs, on arrays.

A term is a tuple of factor positions; the empty one is the intercept.
"""

from functools import reduce
from itertools import combinations

import numpy as np
from scipy import linalg, stats

type Term = tuple[int, ...]


def terms(n_factors: int, max_order: int | None = None) -> list[Term]:
    """The intercept, the main effects and the interactions of up to `max_order` factors."""
    orders = range(min(n_factors, max_order or n_factors) + 1)
    return [term for order in orders for term in combinations(range(n_factors), order)]


def contrasts(sizes: list[int], term: Term) -> np.ndarray:
    """Orthonormal sum-to-zero contrasts for a term, with a row per cell (the last factor varying fastest)."""
    parts = [linalg.helmert(n).T if i in term else np.full((n, 1), n**-0.5) for i, n in enumerate(sizes)]
    return reduce(np.kron, parts, np.ones((1, 1)))


class Between:
    """The linear model of the between-subject factors.

    It is solved on the occupied cells, weighted by their counts, so its cost hardly depends on the
    number of subjects.
    """

    def __init__(self, cell: np.ndarray, sizes: list[int], max_order: int | None) -> None:
        self.occupied, self._cell, counts = np.unique(cell, return_inverse=True, return_counts=True)
        self._weight = np.sqrt(counts)[:, None]
        self.terms = terms(len(sizes), max_order)
        self._columns = {term: contrasts(sizes, term)[self.occupied] * self._weight for term in self.terms}
        self._full = self._basis(self.terms)
        self.estimable = self._full.shape[1] == sum(x.shape[1] for x in self._columns.values())
        self.error_df = len(cell) - self._full.shape[1]

    def _basis(self, model: list[Term]) -> np.ndarray:
        if not model:
            return np.empty((len(self.occupied), 0))
        return linalg.orth(np.hstack([self._columns[term] for term in model]), rcond=1e-10)

    def _weighted_means(self, y: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.occupied), y.shape[1]))
        np.add.at(sums, self._cell, y)
        return sums / self._weight

    def residuals(self, y: np.ndarray) -> np.ndarray:
        """What the whole model leaves of each column of `y`."""
        fitted = self._full @ (self._full.T @ self._weighted_means(y)) / self._weight
        return y - fitted[self._cell]

    def effect(self, term: Term, ss_type: int, y: np.ndarray) -> tuple[np.ndarray, int]:
        """What a term adds to the fit of each column of `y` (its squares sum to the term's), and its df.

        Type III adjusts for every other term; type II for those that do not contain this one.
        """
        others = [t for t in self.terms if (t != term if ss_type == 3 else not set(term) <= set(t))]
        without, including = self._basis(others), self._basis([*others, term])
        means = self._weighted_means(y)
        gain = including @ (including.T @ means) - without @ (without.T @ means)
        return gain, including.shape[1] - without.shape[1]


def sphericity(residuals: np.ndarray, error_df: int, n_cells: int) -> tuple[float, float, float]:
    """Mauchly's W and p, and the Greenhouse-Geisser epsilon, from residuals on orthonormal contrasts."""
    k = residuals.shape[1]
    if k == 1:
        return np.nan, np.nan, 1.0
    spread = linalg.eigvalsh(residuals.T @ residuals)
    epsilon = spread.sum() ** 2 / (k * (spread**2).sum())
    if error_df < k or spread.min() <= 1e-12 * spread.max():
        return np.nan, np.nan, epsilon
    log_w = np.log(spread / spread.mean()).sum()
    rho = 1 - (2 * k**2 + k + 2) / (6 * k * error_df)
    # Box's second-order term. R has the number of cells where textbooks have k; we follow R.
    second = (k + 2) * (k - 1) * (k - 2) * (2 * k**3 + 6 * k**2 + 3 * n_cells + 2)
    second /= 288 * (error_df * k * rho) ** 2
    df = k * (k + 1) / 2 - 1
    p, wider = stats.chi2.sf(-error_df * rho * log_w, [df, df + 4])
    return np.exp(log_w), min(1.0, p + second * (wider - p)), epsilon
