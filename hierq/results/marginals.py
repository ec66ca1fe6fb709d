"""Group-level quantities as draws, and their summaries: what contrasts, marginal means and slopes are made of."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import roots_hermitenorm

from hierq.errors import InputError, require_known
from hierq.learners import Parameter
from hierq.models.posterior import stacked
from hierq.models.problem import Problem


def interval(draws: np.ndarray, prob: float) -> np.ndarray:
    """The highest-density interval of (chain, draw, ...), as (2, ...).

    It equals ArviZ's, which loops in Python and so is too slow for a value on every trial.
    """
    if not isinstance(prob, float | np.floating) or not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    ordered = np.moveaxis(draws.reshape(-1, *draws.shape[2:]), 0, -1).copy()
    ordered.sort()
    span = int(prob * ordered.shape[-1])
    with np.errstate(invalid="ignore"):
        low = (ordered[..., span:] - ordered[..., : ordered.shape[-1] - span]).argmin(axis=-1)
    return np.moveaxis(np.take_along_axis(ordered, low[..., None] + [0, span], axis=-1), -1, 0)


def describe(draws: np.ndarray, prob: float, rope: Any = None) -> dict[str, float]:
    """Mean, sd, HDI, probability of direction and, given a ROPE, the probability of lying in it."""
    low, high = interval(draws, prob)
    row = {"mean": draws.mean(), "sd": draws.std(ddof=1), "hdi_low": low, "hdi_high": high}
    row["p_direction"] = max((draws > 0).mean(), (draws < 0).mean())
    if rope is not None:
        ends = np.ravel(rope) * (1 if np.ndim(rope) else np.array([-1, 1]))
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise InputError(f"rope must be a half-width or (low, high), such as (-0.1, 0.1), not {rope!r}.")
        row["p_in_rope"] = ((draws >= ends[0]) & (draws <= ends[1])).mean()
    return row


@dataclass(frozen=True, eq=False)
class Population:
    """One parameter among the subjects at one setting of the design, as (chain, draw) arrays."""

    parameter: Parameter
    link: np.ndarray
    sd: np.ndarray

    @cached_property
    def median(self) -> np.ndarray:
        """On the natural scale."""
        return self.parameter.natural(self.link)

    @cached_property
    def mean(self) -> np.ndarray:
        """On the natural scale."""
        return self.parameter.natural_mean(self.link, self.sd)

    @cached_property
    def natural_sd(self) -> float:
        """The posterior median of the sd between subjects on the natural scale."""
        nodes, weights = roots_hermitenorm(21)
        link, sd = (draws.reshape(-1, 1)[:: max(1, draws.size // 500)] for draws in (self.link, self.sd))
        values, weights = self.parameter.natural(link + nodes * sd), weights / weights.sum()
        return float(np.median(np.sqrt((values - (values @ weights)[:, None]) ** 2 @ weights)))


type Sides = Sequence[Sequence[Population]]


def difference(sides: Sides, quantity: str) -> np.ndarray:
    """The first side less the second, if there is one. A side is one parameter, or two to subtract."""
    require_known(quantity, ["median", "mean", "link"], "quantity")
    first, *second = (
        getattr(one, quantity) - sum(getattr(o, quantity) for o in other) for one, *other in sides
    )
    return first - sum(second)


def effect_size(sides: Sides, quantity: str) -> float:
    """The difference in units of the pooled sd, with the difference's sign; NaN for one value or two scales."""
    parts = list(itertools.chain(*sides))
    scales = {(p.lower, p.upper, p.link) for p in (part.parameter for part in parts)}
    if len(scales) > 1 or len(parts) == 1 or not parts[0].sd.any():
        return np.nan
    estimate, sd = difference(sides, quantity).mean(), np.sqrt(np.mean([p.sd**2 for p in parts], axis=0))
    # The median, since an sd near 0 makes the ratio heavy-tailed.
    linked = float(np.median(difference(sides, "link") / sd))
    # A link keeps the order of two medians, but not that of two means, or of two differences.
    if (quantity == "link" or (quantity == "median" and len(parts) == 2)) and linked * estimate >= 0:
        return linked
    spreads = [np.median(sd)] if quantity == "link" else [part.natural_sd for part in parts]
    return float(estimate / np.sqrt(np.mean(np.square(spreads))))


@dataclass(frozen=True, eq=False)
class Marginals:
    """Draws of the population at any setting of the design. Open factors are averaged on the link scale."""

    problem: Problem
    idata: xr.DataTree

    def __post_init__(self) -> None:
        if self.problem.settings.pooling == "none":
            raise InputError("With pooling='none' there are no group-level draws. Use subjects(), or pool.")

    @cached_property
    def _coefficients(self) -> dict[str, np.ndarray]:
        """Each parameter's, as (chain, draw, coefficient)."""
        whole = stacked(self.idata["posterior"], "coefficient")
        return {name: whole[..., columns].copy() for name, columns in self.problem.columns.items()}

    @cached_property
    def _sds(self) -> dict[str, np.ndarray]:
        """The posterior's sds, as (chain, draw, group), with one column where the groups share it."""
        found = self.idata["posterior"].to_dataset()
        return {name: np.atleast_3d(found[name].values) for name in found if name.endswith("_sd")}

    def terms(self, expression: str) -> list[str]:
        """The one parameter, or the two of ``"a - b"``."""
        names = [name.strip() for name in str(expression).split("-", 1)]
        for name in names:
            require_known(name, self.problem.learner.parameters, "parameter")
        return names

    def link(self, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """The link-scale mean."""
        design = self.problem.design
        parts = design.trial.weights(name, setting).items()
        return np.sum([self._coefficients[p] @ (w * design.weights(p, setting)) for p, w in parts], axis=0)

    def sd(self, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """The link-scale sd among units, pooled over the groups at `setting`."""
        if not self.problem.pooled:
            return np.zeros(self._coefficients[name].shape[:2])
        design, order = self.problem.design, list(self.problem.learner.parameters)
        groups, weights = design.groups_at(setting), design.trial.weights(name, setting)

        def scaled(suffix: str) -> dict[int, np.ndarray]:
            own = {p: self._sds[p + suffix] for p in weights if p + suffix in self._sds}
            return {
                order.index(p): weights[p] * (sd[..., groups] if sd.shape[2] > 1 and groups.any() else sd)
                for p, sd in own.items()
            }

        between = scaled("_sd")
        variance: Any = sum(sd**2 for sd in (*between.values(), *scaled("_within_sd").values()))
        for i, j in itertools.combinations(between, 2) if self.problem.settings.correlated else ():
            root = self.idata["posterior"]["cholesky"].values
            variance = (
                variance + 2 * between[i] * between[j] * (root[:, :, i] * root[:, :, j]).sum(2)[..., None]
            )
        return np.sqrt(variance.mean(axis=-1))

    def side(self, expression: str, setting: Mapping[str, Any]) -> list[Population]:
        """The population of each parameter in `expression`."""
        parameters = self.problem.learner.parameters
        return [
            Population(parameters[p], self.link(p, setting), self.sd(p, setting))
            for p in self.terms(expression)
        ]

    def value(self, expression: str, setting: Mapping[str, Any], quantity: str) -> np.ndarray:
        """The population's median, mean or link-scale mean of a parameter, or the difference of two."""
        return self.difference(expression, [setting], quantity)

    def difference(self, expression: str, settings: Sequence[Mapping[str, Any]], quantity: str) -> np.ndarray:
        """The value at the first setting, less that at the second if there is one."""
        return difference([self.side(expression, setting) for setting in settings], quantity)
