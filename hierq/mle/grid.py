"""`fit_grid`: each subject's maximum likelihood estimates."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.display import Result
from hierq.errors import InputError, require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood.fields import require_no_feedback
from hierq.likelihood.lanes import Lanes, Window, encode
from hierq.mle.search import MAX_TABLE, Search
from hierq.parallel import each
from hierq.trials import as_trials
from hierq.trials.declared import declared
from hierq.trials.headers import column_names


@dataclass(frozen=True, repr=False, eq=False)
class GridFit(Result):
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

    estimates: pd.DataFrame
    learner: Learner
    search: Search
    evidence_kinds = ("bic", "aic", "grid")

    @property
    def lanes(self) -> Lanes:
        """The trials as the likelihood saw them."""
        return self.search.lanes

    @property
    def trials(self) -> pd.DataFrame:
        """A copy of the validated trials."""
        return self.lanes.table.copy()

    @property
    def fingerprint(self) -> str:
        """Equal for fits of the same choices."""
        return self.lanes.fingerprint

    @property
    def grid(self) -> dict[str, np.ndarray]:
        """The values tried for each parameter."""
        return dict(self.search.axes)

    def log_evidence(self, kind: str = "bic") -> pd.Series:
        """Each subject's log evidence, higher being better: -BIC / 2, -AIC / 2, or the ``"grid"`` average."""
        require_known(kind, self.evidence_kinds, "evidence")
        values = self.estimates["log_evidence"] if kind == "grid" else -self.estimates[kind] / 2
        return values.groupby(self.lanes.subject_of_unit).sum().set_axis(self.lanes.subjects)

    def values(self, draws: int | None = None) -> np.ndarray:
        """(draw, subject, parameter): the estimates alone, or `draws` grid points drawn by their likelihood."""
        names = list(self.learner.parameters)
        if draws is None:
            return self.estimates[names].to_numpy(float)[None]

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

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The mean, sd, standard error and count of each estimate and measure of fit, within levels of `by`."""
        columns = [*self.learner.parameters, "nll", "p_choice", "aic", "bic"]
        keys = [self.lanes.unit_values(column) for column in column_names(by, "by")]
        grouped = (
            self.estimates[columns]
            .where(self.estimates["n_trials"] > 0)
            .groupby(keys or pd.Series("all", self.estimates.index, name="group"), dropna=False)
        )
        parts = {
            column: grouped[column].agg(mean="mean", sd="std", sem="sem", n="count") for column in columns
        }
        return pd.concat(parts, names=["quantity"])

    def _sections(self) -> list[str | pd.DataFrame]:
        ties, bounds = (self.estimates["n_ties"] > 1).sum(), (self.estimates["on_bound"] != "").sum()
        return [
            f"{self.learner.name} on a grid: {len(self.lanes.subjects)} subjects, outcome scale "
            f"{self.lanes.scale:g}; {ties} fits with tied minima, {bounds} with an estimate on a bound",
            self.estimates,
        ]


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
        As in `fit`. Each within-subject level is fitted on its own.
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
    model = get_learner(learner, fixed=fixed)
    table = as_trials(trials, within=column_names(within, "within"), outcome_scale=outcome_scale)
    require_no_feedback(table, model)
    lanes = encode(table, model, within=declared(table).within, window=window, carry_over=carry_over)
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
    if lanes.slots.shape[1] > 1:
        raise InputError(
            "The grid fits each within-subject level on its own, so Q cannot carry over between them. "
            "Use window= with carry_over=True instead."
        )
    search = Search(learner, lanes, _axes(learner, grid or {}))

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
    n, k, nll = pd.Series(lanes.n_trials, lanes.units), rows["n_parameters"], rows["nll"]
    answered = n.where(n > 0)
    measures = {"nll": nll, "p_choice": np.exp(-nll / answered), "aic": 2 * nll + 2 * k}
    measures |= {"bic": 2 * nll + k * np.log(answered).fillna(0), "n_trials": n}
    estimates = rows.reindex(columns=list(learner.parameters)).assign(**learner.fixed, **measures)
    return GridFit(
        estimates.join(rows[["n_parameters", "n_ties", "on_bound", "log_evidence"]]), learner, search
    )


def _axes(learner: Learner, grid: Mapping[str, Any]) -> dict[str, np.ndarray]:
    for name in grid:
        require_known(name, learner.parameters, "free parameter in grid")
    axes = {}
    for name, parameter in learner.parameters.items():
        values = grid.get(name, parameter.grid)
        values = [values] if np.isscalar(values) else values
        if not 1 <= len(values) <= MAX_TABLE:
            raise InputError(
                f"The grid has {len(values):,} values of {name}. Give 1 to {MAX_TABLE:,} in grid=."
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
