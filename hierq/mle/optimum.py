"""`fit_mle`: each subject's maximum likelihood estimates, by an optimiser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hierq.errors import InputError, listing, whole_number
from hierq.learners import Learner
from hierq.likelihood import stepper
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.lanes import Lanes, Window
from hierq.likelihood.unrolled import as_inputs
from hierq.mle.descent import descend
from hierq.mle.estimates import Estimates, prepare, with_measures
from hierq.parallel import each

STARTS, MOST_STARTS = 40, 1000
# Starts that end this near the least negLLE agree with it.
AGREEMENT = 0.01
# Each start is the best of this many points, and starts are shared out to threads this many at a time.
_CANDIDATES, _STARTS_AT_ONCE = 2, 10
# How far a parameter without two bounds may go from its prior's centre, in that prior's scales (of at least 1).
_REACH = 10
_SCAN, _MOST_SCANS, _TIE = np.linspace(-np.pi / 2, np.pi / 2, 21), 4, 1e-7


@dataclass(frozen=True, repr=False, eq=False)
class MleFit(Estimates):
    """The result of `fit_mle`.

    Attributes
    ----------
    estimates : DataFrame
        By subject: the parameters, ``nll``, ``p_choice``, ``aic``, ``bic``, ``n_trials``, ``n_parameters``,
        ``n_ties`` (above 1 where some parameter can change without changing the likelihood), ``on_bound`` (the
        parameters at an end of their range) and ``n_agree`` (the starts that ended within 0.01 of ``nll``).
    learner : Learner
        The learner.
    """

    method = "maximum likelihood"


def fit_mle(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    starts: int = STARTS,
    fixed: Mapping[str, float] | None = None,
    within: str | Sequence[str] | None = None,
    window: Window = None,
    carry_over: bool | None = None,
    outcome_scale: float | None = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> MleFit:
    """Find each subject's maximum likelihood from several starts, for learners too large for a grid.

    Parameters
    ----------
    trials : DataFrame
        One row per trial.
    learner : str or Learner
        See `learner`. Its bounds hold, but its priors only place the starts.
    starts : int
        How many starts, up to 1,000. They are the same on every call, so there is no seed.
    fixed, within, window, carry_over, outcome_scale
        As in `fit`. Within-subject levels between which values carry over are fitted jointly.
    cores : int, optional
        By default all. The result does not depend on it.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    MleFit

    Examples
    --------
    >>> import hierq as hq
    >>> hq.fit_mle(hq.datasets.ptsd(), "q").estimates.shape
    (87, 11)
    """
    model, lanes = prepare(trials, learner, fixed, within, window, carry_over, outcome_scale)
    return optimise(model, lanes, starts, cores=cores, progressbar=progressbar)


def optimise(
    learner: Learner,
    lanes: Lanes,
    starts: int = STARTS,
    *,
    cores: int | None = None,
    progressbar: bool = False,
) -> MleFit:
    """`fit_mle` on trials that are already encoded."""
    if whole_number(starts, "starts", 1) > MOST_STARTS:
        raise InputError(f"starts is {starts:,}, and the limit is {MOST_STARTS:,}. Give fewer.")
    if learner.fixed.get("temperature") == 0:
        raise InputError("A temperature of 0 has no gradient to follow. Fix it above 0, or use fit_grid.")
    surface = _Surface(learner, lanes)
    candidates, owners = surface.candidates(starts), np.arange(len(lanes.slots))

    def from_some(part: int) -> tuple[np.ndarray, np.ndarray]:
        groups = candidates[part * _STARTS_AT_ONCE :][:_STARTS_AT_ONCE]
        best = [
            group[np.argmin([surface(np.tile(u, (len(owners), 1)))[0] for u in group], axis=0)]
            for group in groups
        ]
        return descend(surface, np.array(best), 1e-5)

    parts = each(from_some, -(-starts // _STARTS_AT_ONCE), cores, "Optimising", progressbar)
    points, values = map(np.concatenate, zip(*parts, strict=True))
    angles, least, ties = _polish(surface, points[values.argmin(axis=0), owners])
    if (impossible := np.isinf(least)[lanes.owner_of_unit]).any():
        raise InputError(
            f"No values tried can produce the choices of subject {listing(lanes.units[impossible])}. "
            "Check the learner's step and its bounds."
        )

    names, angles = np.array(list(learner.parameters)), surface.by_unit(angles)
    natural, used = surface.natural(angles), _used(learner, lanes)
    pointwise = stepper.pointwise(learner, lanes, natural[None])[0]
    found = pd.DataFrame(np.where(used, natural, np.nan), lanes.units, names).assign(
        nll=0.0 - np.bincount(lanes.unit, pointwise, len(lanes.units)),
        n_parameters=used.sum(axis=1),
        n_ties=1 + (surface.by_unit(ties) * used).sum(axis=1),
        on_bound=[", ".join(names[row]) for row in used & (np.abs(np.sin(angles)) > 1 - 1e-9)],
        n_agree=(values < least + AGREEMENT).sum(axis=0)[lanes.owner_of_unit],
    )
    return MleFit(with_measures(found, learner, lanes), learner, lanes)


class _Surface:
    """Each owner's negLLE, as a function of angles whose sines span the parameters' ranges.

    An optimum on a bound is then an ordinary smooth one. On the link scale it would be infinitely far away, across
    a plateau that also catches steps that overshoot.
    """

    def __init__(self, learner: Learner, lanes: Lanes) -> None:
        self.learner, self.lanes = learner, lanes
        self.kernel = likelihood(learner, lanes, linked=False)
        self.level = np.arange(len(lanes.units)) - lanes.slots[lanes.owner_of_unit, 0]
        priors, varying = (
            [p.prior("mean") for p in learner.parameters.values()],
            learner.graph(lanes.n_options).on_link,
        )
        self.centre = np.array([prior.location for prior in priors])
        self.spread = np.array([max(1, prior.values[-1]) for prior in priors])
        self.bounded = [
            np.isfinite(p.upper - p.lower) and name not in varying for name, p in learner.parameters.items()
        ]

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """From (owner, level and parameter) to (unit, parameter)."""
        return values.reshape(*self.lanes.slots.shape, -1)[self.lanes.owner_of_unit, self.level]

    def natural(self, angles: np.ndarray) -> np.ndarray:
        """The parameters at angles (unit, parameter)."""
        sines = np.sin(angles)
        linked, shares = self.centre + _REACH * self.spread * sines, (1 + sines) / 2
        return np.column_stack(
            [
                p.lower + (p.upper - p.lower) * shares[:, j] if self.bounded[j] else p.natural(linked[:, j])
                for j, p in enumerate(self.learner.parameters.values())
            ]
        )

    def candidates(self, starts: int) -> np.ndarray:
        """Angles (start, candidate, value), spread evenly, and widely since many optima are near bounds."""
        from scipy.stats import qmc

        z = 2 * ndtri(qmc.Halton(len(self.centre), rng=0).random(starts * _CANDIDATES))
        z[0] = 0
        sines = 1.5 * z / _REACH
        for j, p in enumerate(self.learner.parameters.values()):
            if self.bounded[j]:
                share = (p.natural(self.centre[j] + z[:, j]) - p.lower) / (p.upper - p.lower)
                sines[:, j] = 2 * share - 1
        return np.tile(np.arcsin(sines.clip(-0.999, 0.999)), self.lanes.slots.shape[1]).reshape(
            starts, _CANDIDATES, -1
        )

    def __call__(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, h = self.by_unit(angles), 1e-6
        natural = self.natural(np.vstack([own, own + h, own - h]))
        inputs, above, below = np.split(
            as_inputs(self.learner, list(self.learner.parameters), natural.T).T, 3
        )
        values, slopes = self.kernel.by_unit(inputs)
        gradient = np.zeros((*self.lanes.slots.shape, own.shape[1]))
        with np.errstate(all="ignore"):
            gradient[self.lanes.owner_of_unit, self.level] = slopes * (below - above) / (2 * h)
        values = -values[self.lanes.slots[:, 0]]
        gradient[~np.isfinite(gradient)] = 0
        return np.where(np.isfinite(values), values, np.inf), gradient.reshape(angles.shape)


def _polish(surface: _Surface, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Descend further, and scan each parameter's whole range, until that finds nothing better.

    The scan crosses what has no gradient, such as a step or a flat stretch, and puts estimates exactly on their
    bounds. Returns the angles, their negLLE, and how many other values of each tie with it.
    """
    least, unsettled = surface(angles)[0], np.ones(len(angles), bool)
    ties = np.zeros(angles.shape, int)
    for _ in range(_MOST_SCANS):
        # On a bound the gradient by the angle is 0, whichever way the likelihood slopes.
        inside = np.arcsin(np.sin(angles).clip(-1 + 1e-6, 1 - 1e-6))
        (found,), (value,) = descend(surface, inside[None], 1e-10)
        take = unsettled & (value < least)
        angles[take], least[take] = np.arcsin(np.sin(found[take])), value[take]
        before = least.copy()
        for j in range(angles.shape[1]):
            tried = np.arange(angles.shape[1]) == j
            values = np.array([surface(np.where(tried, angle, angles))[0] for angle in _SCAN])
            best, own = values.argmin(axis=0), np.abs(_SCAN[:, None] - angles[:, j]).argmin(axis=0)
            take = unsettled & (values.min(axis=0) < least - _TIE)
            at_end = (
                unsettled
                & ~take
                & (own % (len(_SCAN) - 1) == 0)
                & (values[own, np.arange(len(own))] < least + _TIE)
            )
            best, take = np.where(at_end, own, best), take | at_end
            angles[take, j], least[take] = _SCAN[best[take]], values[best[take], take]
            others = np.abs(_SCAN[:, None] - angles[:, j]) > 0.05
            ties[:, j] = ((values < least + _TIE) & others).sum(axis=0)
        if not (unsettled := least < before - 1e-5).any():
            break
    return angles, least, ties


def _used(learner: Learner, lanes: Lanes) -> np.ndarray:
    """Which parameters each unit's types of trial depend on, as (unit, parameter)."""
    graph, used = learner.graph(lanes.n_options), np.zeros((len(lanes.units), len(learner.parameters)), bool)
    counted = lanes.answered & np.isin(lanes.lane, lanes.lane[lanes.scored])
    for valence in np.unique(lanes.fields["valence"][counted]):
        units = np.unique(lanes.unit[counted & (lanes.fields["valence"] == valence)])
        used[units] |= np.isin(list(learner.parameters), graph.parameters_used(valence))
    return used
