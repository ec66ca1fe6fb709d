"""The distribution of a new subject's link-scale values under each of a fit's draws."""

import numpy as np

from hierq.models.posterior import stacked
from hierq.results.fit import Fit

# Keeps precision matrices well conditioned.
_LEAST_SD = 1e-5


class Population:
    """A unit's values are its mean, plus the subject's effect, plus an independent effect of its own."""

    def __init__(self, fit: Fit) -> None:
        self.problem, posterior = fit.problem, fit.idata["posterior"]
        self.chains = posterior.sizes["chain"]
        self.size = size = self.chains * posterior.sizes["draw"]
        names, groups = list(fit.learner.parameters), len(fit.problem.design.groups)

        def sds(suffix: str) -> np.ndarray:
            found = np.full((size, groups, len(names)), _LEAST_SD)
            for j, name in enumerate(names):
                if name + suffix in posterior:
                    found[..., j] += posterior[name + suffix].values.reshape(size, -1)
            return found

        self.coefficients = stacked(posterior, "coefficient").reshape(size, -1)
        self.between, self.within = sds("_sd"), sds("_within_sd")
        root = posterior["cholesky"].values if "cholesky" in posterior else np.eye(len(names))
        root = root.reshape(-1, len(names), len(names))
        self.correlation = np.broadcast_to(root @ root.mT, (size, len(names), len(names)))

    def draws(self, most: int) -> np.ndarray:
        """At most `most` evenly spaced draws, chain by chain."""
        return np.linspace(0, self.size - 1, min(self.size, most)).astype(int)

    def mean(self, units: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The mean of `units`, as (draw, unit, parameter)."""
        columns, coefficients = self.problem.columns, self.coefficients[draws]
        return np.stack(
            [coefficients[:, columns[p]] @ m[units].T for p, m in self.problem.matrices.items()], -1
        )

    def precision(self, units: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The precision of one subject's flat values, as (draw, value, value), and its log determinant."""
        group, count = self.problem.design.group_of_unit[units[0]], len(units)
        sd, own = self.between[draws, group], self.within[draws, group, :, None] ** 2
        eye = np.eye(sd.shape[1])
        # The units' average and their deviations from it are independent.
        average = count * sd[:, :, None] * self.correlation[draws] * sd[:, None, :] + own * eye
        precision = np.tile(np.linalg.inv(average) / count, (1, count, count))
        if count > 1:
            precision += np.kron(np.eye(count) - 1 / count, eye) / np.tile(own, (1, count, 1))
        return precision, -np.linalg.slogdet(average)[1] - (count - 1) * np.log(own).sum(axis=(1, 2))
