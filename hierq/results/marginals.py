"""Group-level quantities as draws, and their summaries: what contrasts, marginal means and slopes are made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from hierq.errors import InputError, require_known
from hierq.models.posterior import stacked, total_sd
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
class Marginals:
    """Draws of the population at any setting of the design. Open factors are averaged on the link scale."""

    problem: Problem
    idata: xr.DataTree

    def __post_init__(self) -> None:
        if self.problem.settings.pooling == "none":
            raise InputError("With pooling='none' there are no group-level draws. Use subjects(), or pool.")

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(chain, draw, coefficient)."""
        return stacked(self.idata["posterior"], "coefficient")

    @cached_property
    def scales(self) -> np.ndarray:
        """(chain, draw, scale)."""
        return stacked(self.idata["posterior"], "scale")

    def terms(self, expression: str) -> list[str]:
        """The one parameter, or the two of ``"a - b"``."""
        names = [name.strip() for name in str(expression).split("-", 1)]
        for name in names:
            require_known(name, self.problem.learner.parameters, "parameter")
        return names

    def link(self, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """The link-scale mean."""
        design = self.problem.design
        weights = design.matrix(name, design.reference_grid(setting)).mean(axis=0)
        return self.coefficients[..., self.problem.columns[name]] @ weights

    def sd(self, name: str, setting: Mapping[str, Any]) -> np.ndarray:
        """The link-scale sd among units, pooled over the groups at `setting`."""
        sd = total_sd(self.problem, self.scales, list(self.problem.learner.parameters).index(name))
        groups = self.problem.design.groups_at(setting)
        return np.sqrt(np.mean(sd[..., groups if groups.any() else ~groups] ** 2, axis=-1))

    def value(self, expression: str, setting: Mapping[str, Any], quantity: str) -> np.ndarray:
        """The population's median, mean or link-scale mean of a parameter, or the difference of two."""
        require_known(quantity, ["median", "mean", "link"], "quantity")
        values = []
        for name in self.terms(expression):
            parameter, mu = self.problem.learner.parameters[name], self.link(name, setting)
            if quantity == "mean":
                values.append(parameter.natural_mean(mu, self.sd(name, setting)))
            else:
                values.append(parameter.natural(mu) if quantity == "median" else mu)
        return values[0] - sum(values[1:])

    def difference(self, expression: str, settings: list[dict[str, Any]], quantity: str) -> np.ndarray:
        """The value at the first setting, less that at the second if there is one."""
        first, *second = (self.value(expression, setting, quantity) for setting in settings)
        return first - sum(second)

    def effect_size(self, expression: str, settings: list[dict[str, Any]]) -> float:
        """The link-scale difference in units of the pooled sd; NaN for one value, or across different scales."""
        names = self.terms(expression)
        scales = {(p.lower, p.upper, p.link) for p in map(self.problem.learner.parameters.__getitem__, names)}
        if len(scales) > 1 or len(names) * len(settings) == 1 or not self.problem.pooled:
            return np.nan
        sd = np.sqrt(np.mean([self.sd(name, setting) ** 2 for name in names for setting in settings], axis=0))
        # The median, since an sd near 0 makes the ratio heavy-tailed.
        return float(np.median(self.difference(expression, settings, "link") / sd))
