"""Each subject's likelihood with their own parameters integrated out (Merkle, Furr & Rabe-Hesketh 2019).

A quadratic stands in for the log likelihood. Times any draw's population it is a Gaussian, whose integral is
known and from which points are drawn; their weights correct for the stand-in. Where the weights would
degenerate, a subject's units are drawn in turn and the points resampled in between, so that the units' errors
add up rather than multiply (sequential Monte Carlo).

Every integral is run twice. A *free* run is unbiased for the likelihood, so its log is too low. An *anchored*
run keeps the posterior's own draw of the subject among its points: it is unbiased for the reciprocal, which is
what LOO needs, so its log is too high (Andrieu, Doucet & Holenstein 2010). The gap bounds the error of both.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hierq.comparison.population import Population
from hierq.errors import InputError
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.results.fit import Fit

LEAST_POINTS, MOST_POINTS = 8, 512
_STAND_IN_DRAWS, _PILOT_DRAWS = 1000, 100
# The variance of the log weights that one stage takes on.
_STAGE_VARIANCE = 2.0
# A few points are drawn wider, since likelihoods level off where a quadratic keeps falling.
_WIDE_SHARE, _WIDE = 0.1, 2.0
_CHUNK_VALUES = 120_000
_IMPOSSIBLE = -1e10


class Integrator:
    """Integrates the subjects of one fit."""

    def __init__(self, fit: Fit) -> None:
        if fit.problem.settings.pooling == "none":
            raise InputError(
                "Without pooling, a fit says nothing about a subject it has not seen. Use unit='trial'."
            )
        if len(fit.lanes.subjects) < 2:
            raise InputError("Leaving out a subject needs at least two of them. Use unit='trial'.")
        self.fit, self.population = fit, Population(fit)
        self.parameters = list(fit.learner.parameters.values())
        self.evaluate = PointLikelihood(fit.learner, fit.lanes)
        self._natural = [
            fit.idata["posterior"][name].values.reshape(self.population.size, -1)
            for name in fit.learner.parameters
        ]
        if fit.problem.pooled:
            self._x = self.linked(np.arange(len(fit.lanes.units)), self.population.draws(_STAND_IN_DRAWS))
            kernel = likelihood(fit.learner, fit.lanes)
            self._gradient = np.nan_to_num(np.array([kernel(x)[1] for x in self._x]), posinf=0, neginf=0)

    def linked(self, units: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The posterior's link-scale values of `units`, as (draw, unit, parameter)."""
        with np.errstate(divide="ignore"):
            x = [
                p.linked(v[np.ix_(draws, units)].astype(float))
                for p, v in zip(self.parameters, self._natural, strict=True)
            ]
        # A rate within rounding of its bound has no finite link value.
        return np.nan_to_num(np.stack(x, -1), posinf=8.3, neginf=-8.3)

    def __call__(self, subject: int) -> Integral:
        """The integral of one subject."""
        units = np.flatnonzero(self.fit.lanes.subject_of_unit == subject)
        rng = np.random.default_rng([self.fit.options.random_seed, subject])
        if not self.fit.problem.pooled:
            return _Pooled(self, subject, units, rng)
        x, gradient = self._x[:, units], self._gradient[:, units]
        # Units that share their learned values share one quadratic.
        blocks = 1 if self.fit.lanes.carried else len(units)
        x, gradient = (a.reshape(len(a), blocks, -1).swapaxes(0, 1) for a in (x, gradient))
        curvature = linalg.block_diag(*map(_curvature, x, gradient, strict=True))
        quadratic = Quadratic(x.mean(axis=1).ravel(), gradient.mean(axis=1).ravel(), curvature)
        return _Sampled(self, subject, units, rng, quadratic)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A concave stand-in for a log likelihood, up to a constant."""

    centre: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray

    def __call__(self, offset: np.ndarray, at: slice = slice(None)) -> np.ndarray:
        """The terms of the values `at`, from their offsets from the centre as (..., value, point)."""
        return np.einsum(
            "...ij,...ij->...j", offset, self.slope[at, None] - 0.5 * self.curvature[at, at] @ offset
        )


def _curvature(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Minus the regression of the gradient on posterior draws, which by Stein's lemma matches their spread."""
    x = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    sd = np.sqrt(np.maximum(variances, 1e-12))
    white = -(x @ axes / sd).T @ (gradient @ axes * sd) / len(x)
    shares, directions = np.linalg.eigh((white + white.T) / 2)
    # The likelihood supplies between none and all of the posterior's precision.
    root = axes / sd @ directions * np.sqrt(shares.clip(0, 1))
    return root @ root.T


@dataclass(eq=False)
class Integral:
    """One subject's log likelihood under draws of the population."""

    of: Integrator
    subject: int
    units: np.ndarray
    rng: np.random.Generator

    def bounds(self, draws: np.ndarray, gap: float) -> np.ndarray:
        """The anchored and the free estimate, as (2, draw), from enough points for a mean `gap` between them."""
        raise NotImplementedError

    def under(self, population: Population, draws: np.ndarray) -> np.ndarray:
        """Free estimates under a refit's draws, from as many points as `bounds` took."""
        raise NotImplementedError

    def _log_likelihood(self, x: np.ndarray, unit: int | None = None) -> np.ndarray:
        """The log likelihood of the subject, or of one `unit`, at link-scale `x` as (..., value, point)."""
        rows, parameters = np.moveaxis(x, -2, 0), self.of.parameters
        with np.errstate(over="ignore"):
            natural = np.array([parameters[j % len(parameters)].natural(row) for j, row in enumerate(rows)])
        natural = natural.reshape(len(rows), -1)
        if unit is None:
            found = self.of.evaluate.of_subject(self.subject, natural)
        else:
            found = self.of.evaluate.of_owner(self.of.fit.lanes.owner_of_unit[unit], natural[None])
        return np.fmax(found, _IMPOSSIBLE).reshape(rows.shape[1:])


class _Pooled(Integral):
    """Under complete pooling, subjects have no parameters of their own to integrate."""

    def bounds(self, draws: np.ndarray, gap: float) -> np.ndarray:
        return np.tile(self.under(self.of.population, draws), (2, 1))

    def under(self, population: Population, draws: np.ndarray) -> np.ndarray:
        return self._log_likelihood(population.mean(self.units, draws).reshape(len(draws), -1).T)


@dataclass(eq=False)
class _Sampled(Integral):
    quadratic: Quadratic
    points: int = LEAST_POINTS

    def __post_init__(self) -> None:
        self.pilot, count = self.of.population.draws(_PILOT_DRAWS), len(self.units)
        stages = 1
        if count > 1:
            offset = self._anchors(self.pilot).T - self.quadratic.centre[:, None]
            stages = int(np.clip(np.ceil(self._residual(offset, 0, count).var() / _STAGE_VARIANCE), 1, count))
        self.stops = np.linspace(0, count, stages + 1).round().astype(int).tolist()

    def bounds(self, draws: np.ndarray, gap: float) -> np.ndarray:
        while self.points < MOST_POINTS:
            # The gap is about the variance of an estimate, which few draws measure better.
            found = np.minimum(np.diff(self._run(self.pilot), axis=0) ** 2 / 2, 8 * gap).mean()
            if found <= gap:
                break
            self.points = int(min(MOST_POINTS, self.points * max(1.5, found / gap)))
        return self._run(draws)

    def under(self, population: Population, draws: np.ndarray) -> np.ndarray:
        return self._run(draws, population)[0]

    def _anchors(self, draws: np.ndarray) -> np.ndarray:
        return self.of.linked(self.units, draws).reshape(len(draws), -1)

    def _residual(self, offset: np.ndarray, first: int, stop: int) -> np.ndarray:
        """The log likelihood less its stand-in, of units `first` to `stop`, whose offsets are given."""
        n = len(self.of.parameters)
        at = slice(first * n, stop * n)
        x = offset + self.quadratic.centre[at, None]
        if stop - first == len(self.units):
            return self._log_likelihood(x) - self.quadratic(offset)
        terms = (
            self._log_likelihood(x[..., i * n : (i + 1) * n, :], unit)
            for i, unit in enumerate(self.units[first:stop])
        )
        return sum(terms) - self.quadratic(offset, at)

    def _run(self, draws: np.ndarray, refit: Population | None = None) -> np.ndarray:
        population, size = refit or self.of.population, len(self.quadratic.centre)
        means = population.mean(self.units, draws).reshape(len(draws), -1) - self.quadratic.centre
        anchors = None if refit else self._anchors(draws) - self.quadratic.centre
        step = max(1, _CHUNK_VALUES // (size * max(size, 2 * self.points)))
        parts = []
        for part in (slice(start, start + step) for start in range(0, len(draws), step)):
            mean, (precision, log_det) = means[part, :, None], population.precision(self.units, draws[part])
            # Factorised from the far end, so that the first units' values depend on the first normals alone.
            factor = np.linalg.cholesky((precision + self.quadratic.curvature)[:, ::-1, ::-1])
            root = linalg.inv(factor, assume_a="lower triangular", check_finite=False)
            inverse, root = (np.ascontiguousarray(a[:, ::-1, ::-1].mT) for a in (factor, root))
            pull = root.mT @ (self.quadratic.slope[:, None] - self.quadratic.curvature @ mean)
            known = self.quadratic(mean)[:, 0] + 0.5 * ((pull**2).sum(axis=(1, 2)) + log_det)
            known += np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
            centre = mean + root @ pull
            anchor = None if anchors is None else (inverse @ (anchors[part, :, None] - centre))[..., 0]
            parts.append(known + self._correction(centre, root, anchor))
        return np.hstack(parts)

    def _correction(self, centre: np.ndarray, root: np.ndarray, anchor: np.ndarray | None) -> np.ndarray:
        """The log mean weight, as (run, draw), of points `centre` + `root` @ z. `anchor` is the posterior's z."""
        n, count, rng = len(self.of.parameters), len(self.units), self.rng
        shape = (1 if anchor is None else 2, len(centre), self.points)
        z = np.empty((*shape, 0))
        total, counted = np.zeros(shape[:2]), np.zeros(shape)
        for first, stop in zip(self.stops, self.stops[1:], strict=False):
            new, share = rng.standard_normal((*shape, stop - first, n)), _WIDE_SHARE / (stop - first)
            new[rng.random(new.shape[:-1]) < share] *= _WIDE
            if anchor is not None:
                new[0, :, 0] = anchor[:, first * n : stop * n].reshape(len(anchor), -1, n)
            wider = 0.5 * (1 - _WIDE**-2) * np.einsum("...i,...i", new, new) + np.log(share / _WIDE**n)
            log_weight = -np.log(1 - share + np.exp(np.minimum(wider, 700))).sum(axis=-1)
            z = np.concatenate([z, new.reshape(*shape, -1)], axis=-1)
            # Where values carry over, a stage weighs all the trials, with the undrawn units at their means.
            carried = self.of.fit.lanes.carried
            span = (0, count) if carried else (first, stop)
            at = slice(span[0] * n, span[1] * n)
            residual = self._residual(centre[:, at] + root[:, at, : stop * n] @ z.mT, *span)
            log_weight += residual - counted
            top = log_weight.max(axis=-1, keepdims=True)
            cumulative = np.exp(log_weight - top).cumsum(axis=-1)
            total += top[..., 0] + np.log(cumulative[..., -1] / self.points)
            if stop < count:
                row = np.arange(total.size).reshape(*total.shape, 1)
                kept = np.searchsorted(
                    (row + cumulative / cumulative[..., -1:]).ravel(), row + rng.random(shape)
                )
                if anchor is not None:
                    kept[0, :, 0] = row[0, :, 0] * self.points
                z, counted = z.reshape(-1, stop * n)[kept], residual.ravel()[kept] * carried
        return total
