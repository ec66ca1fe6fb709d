"""Each subject's likelihood with their own parameters integrated out (Merkle, Furr & Rabe-Hesketh 2019).

Each subject has one fixed, heavy-tailed proposal, so the kernel runs once per point and not once per
posterior draw. Independent batches of points measure the integration error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import gammaln, softmax

from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.models.posterior import stacked
from hierq.models.problem import Problem
from hierq.results.fit import Fit

BATCHES = 4
MOST_DRAWS = 4000
# Per batch, for up to five dimensions: points evaluated, and points kept by resampling.
_POINTS, _KEPT, _SERVED = 3072, 384, 64
_CENTRES, _WIDE_SHARE, _WIDE_DF = 96, 0.25, 4
# Fixed points cannot resolve a population whose sd is far below the uncertainty about it, so such draws are
# widened to this share of that uncertainty. The change is small beside the posterior spread by construction.
_SD_FLOOR = 0.35


@dataclass(frozen=True, eq=False)
class Population:
    """The distribution of a new subject's link-scale values under each posterior draw."""

    problem: Problem
    idata: xr.DataTree

    def _flat(self, values: np.ndarray) -> np.ndarray:
        flat = values.reshape(-1, *values.shape[2:])
        return flat[np.linspace(0, len(flat) - 1, min(len(flat), MOST_DRAWS)).astype(int)]

    @cached_property
    def _draws(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        posterior, n = self.idata["posterior"], len(self.problem.learner.parameters)
        root = self._flat(posterior["cholesky"].values) if "cholesky" in posterior else np.eye(n)[None]
        return (
            self._flat(stacked(posterior, "coefficient")),
            self._flat(stacked(posterior, "scale")),
            root @ root.mT,
        )

    def moments(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (draw, value) and covariance (draw, value, value) of one subject's `units`."""
        problem, (coefficients, scales, correlation) = self.problem, self._draws
        mean = np.stack(
            [coefficients[:, problem.columns[p]] @ m[units].T for p, m in problem.matrices.items()], -1
        )
        doubt = mean.mean(axis=1).var(axis=0)

        def widened(sd: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
            return np.maximum(sd, _SD_FLOOR * np.sqrt(sd.var(axis=0) + doubt))

        sd = widened(scales[:, problem.between[problem.design.group_of_unit[units[0]]]], doubt)
        covariance = np.tile(sd[:, :, None] * correlation * sd[:, None, :], (1, len(units), len(units)))
        if problem.repeated:
            within = widened(
                scales[:, problem.inside], (mean - mean.mean(axis=1, keepdims=True)).var(axis=0).max(axis=0)
            )
            covariance += np.tile(within**2, len(units))[:, None] * np.eye(covariance.shape[1])
        return mean.reshape(len(mean), -1), covariance


class Integrator:
    """Integrates the subjects of one fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.values = fit, fit.values(1000)
        self.evaluate = PointLikelihood(fit.learner, fit.lanes)
        self.population = Population(fit.problem, fit.idata)

    def __call__(self, subject: int, population: Population | None = None) -> np.ndarray:
        """The subject's log likelihood as (batch, draw), under the fit's draws or those of a refit."""
        units = np.flatnonzero(self.fit.lanes.subject_of_unit == subject)
        rng = np.random.default_rng([self.fit.options.random_seed, subject])
        parameters = list(self.fit.learner.parameters.values())
        with np.errstate(divide="ignore"):
            linked = [p.linked(self.values[:, units, j]) for j, p in enumerate(parameters)]
        # A rate within rounding of its bound has no finite link value.
        draws = np.nan_to_num(np.stack(linked, -1), posinf=8.3, neginf=-8.3).reshape(len(self.values), -1)
        centre, size = draws.mean(axis=0), draws.shape[1]

        mean, covariance = (population or self.population).moments(units)
        coefficients = _log_normal_coefficients(mean - centre, covariance).astype(np.float32)
        # Resampling serves these draws: an even sample, then also those under which any batch found the subject
        # least likely. Either they weigh most in LOO, or that batch had too few points near them.
        served = even = np.linspace(0, len(mean) - 1, _SERVED).astype(int)
        most_effort = min(4, -(-size // 5))
        batches = []
        for batch in range(1 + BATCHES):  # the first only finds the draws to serve
            effort = most_effort if batch else most_effort / 3
            x, log_proposal = _propose(draws - centre, round(_POINTS * effort), rng)
            natural = np.array(
                [parameters[k % len(parameters)].natural(x[:, k] + centre[k]) for k in range(size)]
            )
            log_weight = np.nan_to_num(self.evaluate.of_subject(subject, natural), nan=-np.inf) - log_proposal
            # Most points carry little weight under any draw, so keep few. Choosing them by their root mean
            # square weight gives the least variance over draws, those with a narrow population included.
            features = _features(x).astype(np.float32)
            share = np.linalg.norm(softmax(coefficients[served] @ features + log_weight, axis=1), axis=0)
            share /= share.sum()
            n_kept = round(_KEPT * effort)
            picks = np.searchsorted(share.cumsum(), (np.arange(n_kept) + rng.random()) / n_kept)
            kept, count = np.unique(np.minimum(picks, len(x) - 1), return_counts=True)
            log_weight = log_weight[kept] + np.log(count / (share[kept] * count.sum() * len(x)))
            # Single precision halves the cost, and its error is far below the Monte Carlo error.
            terms = coefficients @ features[:, kept]
            terms += (log_weight - log_weight.max()).astype(np.float32)
            top = terms.max(axis=1)
            terms -= top[:, None]
            batches.append(
                log_weight.max() + top.astype(float) + np.log(np.exp(terms, out=terms).sum(axis=1))
            )
            served = np.concatenate([even, np.argsort(np.min(batches, axis=0))[: _SERVED // 2]])
        return np.array(batches[1:])


def _features(x: np.ndarray) -> np.ndarray:
    """1, x and x's products, as (feature, point), in which any Gaussian's log density is linear."""
    i, j = np.triu_indices(x.shape[1])
    return np.vstack([np.ones(len(x)), x.T, x.T[i] * x.T[j]])


def _log_normal_coefficients(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(draw, feature) coefficients of Gaussian log densities on `_features`."""
    precision = np.linalg.inv(covariance)
    linear = (precision @ mean[..., None])[..., 0]
    constant = -0.5 * ((linear * mean).sum(axis=1) + np.linalg.slogdet(2 * np.pi * covariance)[1])
    i, j = np.triu_indices(mean.shape[1])
    return np.column_stack([constant, linear, precision[:, i, j] * np.where(i == j, -0.5, -1.0)])


def _propose(draws: np.ndarray, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points and their log density: a kernel estimate of centred `draws`, mixed with a wide Student t."""
    size, n_wide = draws.shape[1], int(_WIDE_SHARE * n)
    covariance = np.atleast_2d(np.cov(draws.T))
    root = np.linalg.cholesky(covariance + 1e-3 * np.diag(covariance.diagonal() + 1e-9))
    width = min(0.95, 0.35 + 0.05 * size)
    centres = np.linalg.solve(root, draws[rng.integers(len(draws), size=_CENTRES)].T).T * np.sqrt(
        1.05 - 0.8 * width**2
    )
    z = rng.standard_normal((n, size))
    z[:n_wide] *= np.sqrt(_WIDE_DF / rng.chisquare(_WIDE_DF, (n_wide, 1)))
    z[n_wide:] = np.resize(centres, (n - n_wide, size)) + width * z[n_wide:]

    square = (z**2).sum(axis=1)
    distance = (z @ centres.T - 0.5 * (square[:, None] + (centres**2).sum(axis=1))) / width**2
    narrow = np.exp(distance, dtype=np.float32).mean(axis=1).astype(float) / (2 * np.pi * width**2) ** (
        size / 2
    )
    half = (_WIDE_DF + size) / 2
    wide = np.exp(gammaln(half) - gammaln(_WIDE_DF / 2) - half * np.log1p(square / _WIDE_DF)) / (
        _WIDE_DF * np.pi
    ) ** (size / 2)
    return z @ root.T, np.log((1 - _WIDE_SHARE) * narrow + _WIDE_SHARE * wide) - np.log(root.diagonal()).sum()
