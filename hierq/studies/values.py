"""A population from the values that a `Cohort` states, or from those that a fit estimated."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.models.design import Design
from hierq.models.plan import Plan
from hierq.models.posterior import stacked
from hierq.results.fit import Fit
from hierq.studies.population import Population, Term, tabulate

if TYPE_CHECKING:
    from hierq.studies.cohort import Cohort

# The means are those that Myers et al. (2013) report; one rate stands midway between their two.
TYPICAL_MEANS = {"alpha": 0.25, "alpha_gain": 0.27, "alpha_loss": 0.23, "temperature": 0.34}
RATE_SD, OTHER_SD = 0.8, 0.6


def check(cohort: Cohort) -> None:
    """Refuse values that no population could have."""
    for name, own in cohort.slopes.items():
        if not isinstance(own, Mapping):
            raise InputError(f"Name the covariate of each slope: slopes={{{name!r}: {{'score': {own!r}}}}}.")
    for pair in cohort.correlations:
        if not isinstance(pair, tuple) or len(set(pair)) != len(pair) or len(pair) != 2:
            raise InputError(f"A correlation is between two parameters, like ('alpha', 'r0'), not {pair!r}.")
    slopes = {f"{name} on {term}": v for name, own in cohort.slopes.items() for term, v in own.items()}
    kinds: dict[str, Any] = {"mean": cohort.means, "sd": cohort.sds, "within_sd": cohort.within_sds}
    kinds |= {"slope": slopes, "correlation": cohort.correlations}
    for what, given in kinds.items():
        for name, value in given.items():
            numbers: Any = list(value.values()) if isinstance(value, Mapping) else [value]
            if not all(isinstance(number, Real) and math.isfinite(number) for number in numbers):
                raise InputError(f"The {what} of {name} must be a finite number, not {listing(numbers)}.")
            if what.endswith("sd") and min(numbers, default=0) < 0:
                raise InputError(f"The {what} of {name!r} is negative. Give 0 or more.")


def stated(cohort: Cohort, plan: Plan, design: Design) -> Population:
    """The cohort's population on one draw of its design."""
    learner, names = plan.learner, list(plan.learner.parameters)
    repeated = len(design.frame) > plan.table["subject"].nunique()
    if cohort.within_sds and not repeated:
        raise InputError("within_sds needs subjects with several visits. Give within too.")
    sds, within_sds, centres = (pd.DataFrame(0.0, design.groups, names) for _ in range(3))
    lines: dict[Term, pd.DataFrame] = {(): centres}
    for name, p in learner.parameters.items():
        usual = RATE_SD if name.startswith("alpha") else OTHER_SD
        sds[name] = _by_group(design, cohort.sds.get(name, usual), f"the sd of {name}")
        passing = cohort.within_sds.get(name, repeated * sds[name].mean() / 2)
        within_sds[name] = _by_group(design, passing, f"the within_sd of {name}")
        total, typical = np.hypot(sds[name], within_sds[name]), TYPICAL_MEANS.get(name, math.nan)
        if not p.lower < typical < p.upper:
            typical = p.natural_mean(p.prior("mean").location, total.mean())
        means = _by_group(design, cohort.means.get(name, typical), f"the mean of {name}")
        centres[name] = list(map(p.centre_for_mean, means, total, strict=True))
        for text, slope in cohort.slopes.get(name, {}).items():
            term = [text] if text in design.covariates else [part.strip() for part in text.split(":")]
            for column in term:
                require_known(column, design.covariates, f"covariate in the slopes of {name}:")
            key = tuple(column for column in design.covariates if column in term)
            table = lines.setdefault(key, pd.DataFrame(0.0, design.groups, names))
            table[name] = _by_group(design, slope, f"the slope of {name} on {text}")
    origin = _origin(design)
    for column in origin.keys() & cohort.covariates.keys():
        means = cohort.scores(column)["mean"][list(cohort.sizes)]
        origin[column] = float(np.average(means, weights=list(cohort.sizes.values())))
    return Population(learner, design, origin, lines, sds, within_sds, _correlation(cohort, names))


def estimated(fit: Fit) -> Population:
    """The population at the posterior means of a fit's coefficients, sds and correlations."""
    problem, posterior = fit.problem, fit.marginals.idata["posterior"]
    design, names = problem.design, list(fit.learner.parameters)
    whole = stacked(posterior, "coefficient").mean(axis=(0, 1))
    lines = tabulate(design, {name: whole[problem.columns[name]] for name in names}, _origin(design))

    def sds(suffix: str) -> pd.DataFrame:
        own = {
            p: posterior[p + suffix].values.mean(axis=(0, 1)) if p + suffix in posterior else 0.0
            for p in names
        }
        return pd.DataFrame(own, design.groups)

    correlation = np.eye(len(names))
    if problem.settings.correlated:
        root = posterior["cholesky"].values
        correlation = (root @ root.mT).mean(axis=(0, 1))
    return Population(fit.learner, design, _origin(design), lines, sds("_sd"), sds("_within_sd"), correlation)


def _origin(design: Design) -> dict[str, float]:
    return {column: float(design.frame[column].mean()) for column in design.covariates}


def _by_group(design: Design, value: Any, what: str) -> list[float]:
    """One number for each group, from one for all or from a mapping whose keys are groups or levels."""
    if not isinstance(value, Mapping):
        return [float(value)] * len(design.groups)
    keys = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in value]

    def covers(key: str, group: str) -> bool:
        if key in design.settings:
            return key == group
        own = set(map(str, design.settings[group].values()))
        return key in (*own, "all") or set(key.split(", ")) <= own

    matches = np.array([[covers(key, group) for key in keys] for group in design.groups])
    if (matches.sum(axis=1) != 1).any() or not matches.any(axis=0).all():
        raise InputError(
            f"Give {what} once, for exactly the groups {listing(design.groups)}, or for one factor's levels."
        )
    return (matches @ np.array(list(value.values()), float)).tolist()


def _correlation(cohort: Cohort, names: list[str]) -> np.ndarray:
    matrix = pd.DataFrame(np.eye(len(names)), names, names)
    for (a, b), r in cohort.correlations.items():
        if a in names and b in names:
            matrix.loc[a, b] = matrix.loc[b, a] = r
    if np.linalg.eigvalsh(matrix).min() <= 0:
        raise InputError("No population has these correlations together. Move them towards 0.")
    return matrix.to_numpy()
