"""`fit_grid`: each subject's maximum likelihood estimates."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, require_known
from hierq.learners import Learner
from hierq.likelihood.lanes import Lanes, Window
from hierq.mle.estimates import Estimates, prepare, with_measures
from hierq.mle.search import MAX_TABLE, Search
from hierq.parallel import each


@dataclass(frozen=True, repr=False, eq=False)
class GridFit(Estimates):
    """The result of `fit_grid`.

    Attributes
    ----------
    estimates : DataFrame
        By subject: the parameters, ``nll``, ``p_choice``, ``aic``, ``bic``, ``n_trials``, ``n_parameters``,
        ``n_ties`` (1 for a unique minimum), ``on_bound`` (the parameters at an end of the grid) and
        ``log_evidence`` (the log of the likelihood averaged over the grid).
    learner : Learner
        The learner.
    """

    search: Search
    evidence_kinds = ("bic", "aic", "grid")
    method = "grid"

    @property
    def grid(self) -> dict[str, np.ndarray]:
        """The values tried for each parameter."""
        return dict(self.search.axes)

    def values(self, draws: int | None = None) -> np.ndarray:
        """(draw, subject, parameter): the estimates alone, or `draws` grid points drawn by their likelihood."""
        names = list(self.learner.parameters)
        if draws is None:
            return super().values()

        def sample(unit: int) -> np.ndarray:
            rng = np.random.default_rng(zlib.crc32(str(self.lanes.units[unit]).encode()))
            points = self.search.surface(unit).sample(draws, rng)
            return np.column_stack([points.get(name, np.full(draws, np.nan)) for name in names])

        return np.stack(each(sample, len(self.estimates), None, "", False), axis=1)

    def surface(self, subject: Any, x: str, y: str) -> pd.DataFrame:
        """One subject's least negLLE at each value of `x` (columns) and `y` (rows), over the other parameters."""
        labels = list(map(str, self.lanes.units))
        require_known(str(subject), labels, "subject")
        surface = self.search.surface(labels.index(str(subject)))
        for name in (x, y):
            known = [n for group in surface.names for n in group if name == x or n != x]
            require_known(name, known, "parameter for this subject:")
        if x == y:
            raise InputError("A surface needs two different parameters.")
        return pd.DataFrame(surface.over([y, x]), *(pd.Index(self.grid[name], name=name) for name in (y, x)))


def fit_grid(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    grid: Mapping[str, Sequence[float]] | None = None,
    fixed: Mapping[str, float] | None = None,
    refine: bool = False,
    within: str | Sequence[str] | None = None,
    window: Window = None,
    carry_over: bool | None = None,
    outcome_scale: float | None = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> GridFit:
    """Find each subject's exact maximum likelihood on a grid, as the two papers do.

    Parameters
    ----------
    trials : DataFrame
        One row per trial.
    learner : str or Learner
        See `learner`.
    grid : mapping of str to sequence of float, optional
        Other values to try. By default rates and temperature run from 0 to 1 by 0.05, R0 from -1 to 1 by
        0.1, and perseveration from -2 to 2 by 0.2.
    refine : bool
        Go on from the best grid point with Nelder-Mead, inside the grid's range.
    fixed, within, window, carry_over, outcome_scale
        As in `fit`. Each within-subject level is fitted on its own. Where values carry over, the earlier
        levels' trials teach it under its own parameters, as those before a window do.
    cores : int, optional
        By default all.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    GridFit

    Examples
    --------
    >>> import hierq as hq
    >>> hq.fit_grid(hq.datasets.ptsd(), "q").estimates.shape
    (87, 11)
    """
    model, lanes = prepare(trials, learner, fixed, within, window, carry_over, outcome_scale)
    return search_grid(model, lanes, grid, refine=refine, cores=cores, progressbar=progressbar)


def search_grid(
    learner: Learner,
    lanes: Lanes,
    grid: Mapping[str, Sequence[float]] | None = None,
    *,
    refine: bool = False,
    cores: int | None = None,
    progressbar: bool = False,
) -> GridFit:
    """`fit_grid` on trials that are already encoded."""
    search = Search(learner, lanes.apart(), _axes(learner, grid or {}))

    def estimate(unit: int) -> dict[str, Any]:
        surface = search.surface(unit)
        if not np.isfinite(surface.profile.min()):
            raise InputError(
                f"No grid point can produce the choices of subject {str(lanes.units[unit])!r}. "
                "Allow a temperature above 0."
            )
        point, nll, n_ties = surface.best()
        if refine and point:
            point, nll = _refine(search, unit, point, nll)
        ends = {n: search.axes[n][[0, -1]] for n in point if len(search.axes[n]) > 1}
        on_bound = ", ".join(name for name in ends if np.isclose(point[name], ends[name]).any())
        facts = {"nll": nll, "n_parameters": len(ends), "n_ties": n_ties, "on_bound": on_bound}
        return point | facts | {"log_evidence": surface.log_evidence()}

    rows = pd.DataFrame(
        each(estimate, len(lanes.units), cores, "Searching the grid", progressbar), lanes.units
    )
    return GridFit(with_measures(rows, learner, lanes), learner, lanes, search)


def _axes(learner: Learner, grid: Mapping[str, Any]) -> dict[str, np.ndarray]:
    for name in grid:
        require_known(name, learner.parameters, "free parameter in grid")
    axes = {}
    for name, parameter in learner.parameters.items():
        values = grid.get(name, parameter.grid)
        values = [values] if np.isscalar(values) else values
        if not 1 <= len(values) <= MAX_TABLE:
            raise InputError(
                f"The grid has {len(values):,} values of {name}. Give 1 to {MAX_TABLE:,} in grid=, or use fit_mle."
            )
        # np.arange(-1, 1.1, 0.1) misses 0 and 1 by a rounding error.
        values = np.round(values, 12) + 0.0 if np.asarray(values).dtype.kind == "f" else values
        learner.check_values(name, values)
        axes[name] = np.unique(np.asarray(values, dtype=float))
    return axes


def _refine(search: Search, unit: int, point: dict[str, float], nll: float) -> tuple[dict[str, float], float]:
    from scipy.optimize import minimize

    start = np.array(list(point.values()))
    low, high = np.array([search.axes[name][[0, -1]] for name in point]).T
    # The default simplex scales with the start, so it would be flat wherever an estimate is 0.
    steps = np.where(start > (low + high) / 2, -0.025, 0.025) * (high - low)
    found = minimize(
        lambda values: min(search.nll(unit, dict(zip(point, values, strict=True))), 1e300),
        start,
        method="Nelder-Mead",
        bounds=list(zip(low, high, strict=True)),
        options={"initial_simplex": np.vstack([start, start + np.diag(steps)]), "fatol": 1e-7},
    )
    return (
        (dict(zip(point, found.x.tolist(), strict=True)), float(found.fun))
        if found.fun < nll
        else (point, nll)
    )
