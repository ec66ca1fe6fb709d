"""Maximum likelihood estimates beside the posterior."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierq.behaviour.stats import two_sample_t
from hierq.display import Result
from hierq.errors import ConvergenceWarning, InputError
from hierq.likelihood import stepper
from hierq.mle.estimates import Estimates
from hierq.mle.grid import GridFit
from hierq.results.fit import Fit


@dataclass(frozen=True, repr=False, eq=False)
class Parity(Result):
    """The result of `parity`.

    Attributes
    ----------
    subjects : DataFrame
        By parameter and subject: ``grid``; the ``posterior`` mean and its interval; ``shrinkage``, how much
        nearer the posterior mean is to the group's mean than the grid estimate was; ``nll_lost``, the
        subject's negLLE at the posterior means less that at the grid estimates; ``on_bound`` and ``n_ties``.
    parameters : DataFrame
        By parameter: the correlations of the two estimates, their means and sds, and the share on a bound.
    tests : DataFrame
        For each pair of groups, the papers' t-test on grid estimates beside the posterior contrast of means.
    notes : list of str
        The differences to expect in these data, and why.
    """

    subjects: pd.DataFrame
    parameters: pd.DataFrame
    tests: pd.DataFrame
    notes: list[str]

    def _sections(self) -> list[str | pd.DataFrame]:
        return [
            "Maximum likelihood beside the posterior",
            self.parameters,
            *([self.tests] if len(self.tests) else []),
            *self.notes,
        ]


def require_same_model(fit: Fit, grid: Estimates) -> None:
    """Refuse a grid whose likelihood is not the fit's."""
    if (fit.learner.name, fit.learner.fixed) != (grid.learner.name, grid.learner.fixed):
        raise InputError(
            f"The fit is of {fit.learner.name!r} and the grid of {grid.learner.name!r}, "
            "or they fix different values. Use one learner."
        )
    ours, theirs = (
        (
            r.fingerprint,
            list(map(str, r.lanes.units)),
            r.lanes.scale,
            len(r.lanes.rows),
            len(set(r.lanes.lane)),
        )
        for r in (fit, grid)
    )
    if ours != theirs:
        raise InputError(
            "The fit and the grid differ in trials, window, carry_over, outcome_scale or within=. Use the same."
        )


def parity(fit: Fit, grid: Estimates, prob: float = 0.95) -> Parity:
    """Set a hierarchical fit beside the maximum likelihood fit of the same learner and trials.

    Parameters
    ----------
    fit : Fit
        From `fit`.
    grid : GridFit or MleFit
        From `fit_grid` or `fit_mle`. The tables call its estimates ``grid`` in either case.
    prob : float
        The mass of the posterior intervals.

    Returns
    -------
    Parity
    """
    if not (isinstance(fit, Fit) and isinstance(grid, Estimates)):
        raise InputError(
            "parity takes a hierarchical fit and then one of fit_grid or fit_mle: parity(fit, grid)."
        )
    require_same_model(fit, grid)
    lanes, names = fit.lanes, list(fit.learner.parameters)
    design, posterior = fit.problem.design, fit.subjects(prob)
    estimates = grid.estimates.set_axis(lanes.units)
    at_means = stepper.pointwise(fit.learner, lanes, fit.values().mean(axis=0)[None])[0]
    lost = -np.bincount(lanes.unit, at_means, len(lanes.units)) - estimates["nll"]
    group = pd.Series(np.array(design.groups)[design.group_of_unit], lanes.units)
    parts = {}
    for name in names:
        found, shrunken = estimates[name], posterior[name]
        centre = shrunken.groupby(group).transform("mean")
        parts[name] = pd.DataFrame(
            {
                "group": group,
                "grid": found,
                "posterior": shrunken,
                "posterior_low": posterior[f"{name}_low"],
                "posterior_high": posterior[f"{name}_high"],
                "shrinkage": (found - centre).abs() - (shrunken - centre).abs(),
                "nll_lost": lost,
                "on_bound": [name in bounds.split(", ") for bounds in estimates["on_bound"]],
                "n_ties": estimates["n_ties"],
            }
        )
    with np.errstate(all="ignore"):
        parameters = pd.DataFrame({name: _agreement(part) for name, part in parts.items()}).T
    subjects = pd.concat(parts, names=["parameter"])
    return Parity(
        subjects, parameters.rename_axis("parameter"), _tests(fit, parts, prob), _notes(fit, grid, parts)
    )


def _agreement(part: pd.DataFrame) -> dict[str, float]:
    pair = part[["grid", "posterior"]]
    row = {method: pair.corr(method).iloc[0, 1] for method in ("pearson", "spearman")}
    row |= {
        f"{column}_{name}": pair[column].agg(how)
        for name, how in (("mean", "mean"), ("sd", "std"))
        for column in pair
    }
    return row | {"share_on_bound": part["on_bound"].mean()}


def _tests(fit: Fit, parts: dict[str, pd.DataFrame], prob: float) -> pd.DataFrame:
    from scipy.stats import ttest_rel

    if len(fit.problem.design.groups) < 2 or fit.problem.settings.pooling == "none":
        return pd.DataFrame()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # `subjects` has said so already
        contrasts = fit.contrast(quantity="mean", prob=prob)
    rows = []
    for name, *pair in contrasts[["parameter", "a", "b"]].itertuples(index=False):
        by_subject = parts[name].set_axis(fit.lanes.subject_of_unit).dropna(subset="grid")
        a, b = (
            by_subject.loc[by_subject["group"] == group, "grid"].groupby(level=0).mean() for group in pair
        )
        both = a.index.intersection(b.index)
        if len(both) > 1:
            paired = ttest_rel(a[both], b[both])
            row = {
                "test": "paired",
                "difference": (a - b).mean(),
                "t": paired.statistic,
                "df": paired.df,
                "p": paired.pvalue,
            }
        elif min(len(a), len(b)) > 1 and both.empty:
            row = two_sample_t(a, b).iloc[0][["test", "difference", "t", "df", "p"]].to_dict()
        else:
            row = {"test": "too few subjects"}
        rows.append(row)
    classical = pd.DataFrame(rows, columns=["test", "difference", "t", "df", "p"]).rename(
        columns={"difference": "grid_difference"}
    )
    bayesian = contrasts[["mean", "hdi_low", "hdi_high", "p_direction", "converged"]].rename(
        columns={"mean": "posterior_difference"}
    )
    return pd.concat([contrasts[["parameter", "a", "b"]], classical, bayesian], axis=1)


def _notes(fit: Fit, grid: Estimates, parts: dict[str, pd.DataFrame]) -> list[str]:
    n, estimates = len(grid.estimates), grid.estimates
    notes = [
        f"Posterior means are pulled toward the group, so they vary less than {grid.method} estimates, and each "
        "subject's likelihood is usually a little lower at them."
        + " It can be higher, since they are not confined to the grid."
        * isinstance(grid, GridFit)
    ]
    for name, values in grid.grid.items() if isinstance(grid, GridFit) else ():
        cap, part = values[-1], parts[name]
        if cap < fit.learner.parameters[name].upper and (part[["grid", "posterior"]] >= cap).any(axis=None):
            notes.append(
                f"The grid caps {name} at {cap:g} and the posterior does not: {(part['grid'] == cap).sum()} grid "
                f"estimates are at the cap, and {(part['posterior'] > cap).sum()} posterior means are above it."
            )
    if tied := (estimates["n_ties"] > 1).sum():
        notes.append(
            f"{tied} of {n} {grid.method} fits have tied minima, so a rule rather than the data chose among them."
        )
    if bounded := (estimates["on_bound"] != "").sum():
        notes.append(
            f"{bounded} of {n} {grid.method} fits have an estimate on a bound, which a posterior mean never reaches."
        )
    return notes
