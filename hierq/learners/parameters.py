"""A learner's parameter: its bounds, its link to the real line, its priors and its grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from hierq.errors import InputError, require_known
from hierq.learners.priors import Prior

_GRID_POINTS = 21
_NUMPY = SimpleNamespace(
    exp=np.exp, log=np.log, erfc=special.erfc, erfcinv=special.erfcinv, sigmoid=special.expit
)


@dataclass(frozen=True)
class Parameter:
    """A free parameter of a learner.

    Parameters
    ----------
    lower, upper : float
        Bounds on the natural scale.
    link : {"probit", "logit", "log", "identity"}, optional
        How the real line maps into the bounds. By default probit for two bounds, log for one and identity
        for none.
    mean : str
        Prior of each group's mean, on the link scale.
    sd : str
        Prior of the standard deviation between subjects, on the link scale.
    within_sd : str
        Prior of the standard deviation between the levels of a within-subject factor.
    effect : str
        Prior of a difference between two levels, or of the change over two standard deviations of a
        covariate, in a formula.
    grid : sequence of float, optional
        Values that `fit_grid` tries. By default 21 even steps between finite bounds.

    Examples
    --------
    >>> Parameter(0, 1).natural(0.0)
    np.float64(0.5)
    """

    lower: float = -math.inf
    upper: float = math.inf
    link: str = ""
    mean: str = "Normal(0, 1)"
    sd: str = "HalfNormal(1)"
    within_sd: str = "HalfNormal(0.5)"
    effect: str = "Normal(0, 1)"
    grid: Sequence[float] = ()

    def __post_init__(self) -> None:
        lower = -math.inf if self.lower is None else float(self.lower)
        upper = math.inf if self.upper is None else float(self.upper)
        if not lower < upper:
            raise InputError(f"The bounds ({lower}, {upper}) are empty. Give the lower bound first.")
        links = [("identity",), ("log",), ("probit", "logit")][math.isfinite(lower) + math.isfinite(upper)]
        require_known(self.link or links[0], links, f"link for the bounds ({lower}, {upper}):")
        grid = tuple(float(value) for value in self.grid)
        if not grid and math.isfinite(upper - lower):
            grid = even_steps(lower, upper)
        tidy = {"lower": lower, "upper": upper, "link": self.link or links[0], "grid": grid}
        tidy |= {role: str(self.prior(role)) for role in ("mean", "sd", "within_sd", "effect")}
        for name, value in tidy.items():
            object.__setattr__(self, name, value)

    def prior(self, role: str) -> Prior:
        """The prior of ``"mean"``, ``"sd"``, ``"within_sd"`` or ``"effect"``."""
        return Prior.parse(getattr(self, role), positive=role.endswith("sd"))

    def natural(self, x: Any, library: Any = None) -> Any:
        """Map link-scale values into the bounds, with NumPy or with `library` (``pytensor.tensor``)."""
        library = library or _NUMPY
        exp, erfc, sigmoid = library.exp, library.erfc, library.sigmoid
        if self.link == "identity":
            return x
        if self.link == "log":
            return self.lower + exp(x) if math.isfinite(self.lower) else self.upper - exp(-x)
        share = sigmoid(x) if self.link == "logit" else 0.5 * erfc(x * -math.sqrt(0.5))
        return self.lower + (self.upper - self.lower) * share

    def linked(self, value: Any, library: Any = None) -> Any:
        """Map natural values to the link scale: the inverse of `natural`."""
        log, erfcinv = (library or _NUMPY).log, (library or _NUMPY).erfcinv
        if self.link == "identity":
            return value
        if self.link == "log":
            return log(value - self.lower) if math.isfinite(self.lower) else -log(self.upper - value)
        share = (value - self.lower) / (self.upper - self.lower)
        return log(share) - log(1 - share) if self.link == "logit" else -math.sqrt(2) * erfcinv(2 * share)

    def natural_mean(self, mu: Any, sd: Any) -> Any:
        """The natural-scale mean of a population that is Normal(`mu`, `sd`) on the link scale."""
        if self.link == "probit":
            return self.natural(mu / np.sqrt(1 + sd**2))
        if self.link == "log":
            return self.natural(mu + (0.5 if math.isfinite(self.lower) else -0.5) * sd**2)
        if self.link == "identity":
            return mu + 0 * sd
        nodes, weights = special.roots_hermitenorm(61)
        return sum(w * self.natural(mu + z * sd) for z, w in zip(nodes, weights / weights.sum(), strict=True))

    def centre_for_mean(self, mean: float, sd: float) -> float:
        """The link-scale centre at which a population with this `sd` has the natural-scale `mean`."""
        from scipy.optimize import brentq

        if not self.lower < mean < self.upper:
            raise InputError(
                f"A population's mean must lie inside ({self.lower:g}, {self.upper:g}), not {mean!r}."
            )
        guess = self.linked(mean)
        reach = (1 + abs(guess)) * (1 + sd) ** 2
        return float(brentq(lambda mu: self.natural_mean(mu, sd) - mean, guess - reach, guess + reach))


def even_steps(first: float, last: float) -> tuple[float, ...]:
    """21 evenly spaced values, rounded so that 0 and 0.15 are exactly what users would type."""
    return tuple((np.linspace(first, last, _GRID_POINTS).round(12) + 0.0).tolist())


RATE = Parameter(0, 1)
LAPSE = Parameter(0, 1, mean="Normal(-1.5, 1)")
VALUE = Parameter(-1, 1)
# A weight on the logit has no natural scale, and people differ by 3 or more in real data.
WEIGHT = Parameter(mean="Normal(0, 3)", sd="HalfNormal(3)", within_sd="HalfNormal(1)", grid=even_steps(-2, 2))
