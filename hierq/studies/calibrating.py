"""Simulation-based calibration: the truth must rank uniformly among the posterior's draws."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, require_known
from hierq.learners import Learner
from hierq.learners.priors import Prior
from hierq.likelihood import stepper
from hierq.models.posterior import stacked
from hierq.models.problem import Problem
from hierq.results.fit import Fit
from hierq.studies.cohort import Cohort
from hierq.studies.replicate import Case, Replicate
from hierq.studies.runner import Runner, Study

ALPHA = 0.05
POSTERIOR, IGNORED = "posterior", "data ignored"
_MOST_DRAWS = 400

# NumPy's generators, so that the truth owes nothing to the model whose posterior is on trial.
_FAMILIES: dict[str, Callable[..., np.ndarray]] = {
    "Normal": lambda rng, n, mu, sigma: rng.normal(mu, sigma, n),
    "StudentT": lambda rng, n, nu, mu, sigma: mu + sigma * rng.standard_t(nu, n),
    "Cauchy": lambda rng, n, alpha, beta: alpha + beta * rng.standard_cauchy(n),
    "Logistic": lambda rng, n, mu, s: rng.logistic(mu, s, n),
    "Laplace": lambda rng, n, mu, b: rng.laplace(mu, b, n),
    "HalfNormal": lambda rng, n, sigma: abs(rng.normal(0, sigma, n)),
    "HalfStudentT": lambda rng, n, nu, sigma: abs(sigma * rng.standard_t(nu, n)),
    "HalfCauchy": lambda rng, n, beta: abs(beta * rng.standard_cauchy(n)),
    "Exponential": lambda rng, n, lam: rng.exponential(1 / lam, n),
    "Gamma": lambda rng, n, alpha, beta: rng.gamma(alpha, 1 / beta, n),
    "LogNormal": lambda rng, n, mu, sigma: rng.lognormal(mu, sigma, n),
}

# By parameter and suffix, as (draw, subject or group).
type Values = dict[tuple[str, str], np.ndarray]


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Study):
    """The result of `calibration`. See `Study` for what every result holds."""

    summaries = ("table", "controls")

    @property
    def threshold(self) -> float:
        """The level for each quantity, which makes 5% over all of them."""
        return ALPHA / self.rows["quantity"].nunique()

    @property
    def table(self) -> pd.DataFrame:
        """Each quantity's band test: its ``p`` value, and whether it ``passed``."""
        return self._tests.loc[POSTERIOR]

    @property
    def passed(self) -> bool:
        """Whether every quantity stays in its band. Never, if replicates failed and so have no rank."""
        return bool(self.table["passed"].all()) and not self.counts["failed"]

    @property
    def controls(self) -> pd.DataFrame:
        """The same test of draws that are wrong on purpose. If one passes, the study is too small to tell."""
        tests = self._tests.drop(POSTERIOR).groupby("source", sort=False)
        return pd.DataFrame(
            {
                "passed": tests["passed"].all(),
                "least_p": tests["p"].min(),
                "worst_quantity": tests["p"].idxmin().str[1],
            }
        )

    @cached_property
    def _tests(self) -> pd.DataFrame:
        from hierq.studies.bands import p_value

        ranks = self.rows.groupby(["source", "quantity"], sort=False)["rank"]
        table = ranks.agg(n="size", mean_rank="mean", p=lambda rank: p_value(rank.to_numpy()))
        return table.assign(passed=table["p"] > self.threshold)

    def _sections(self) -> list[str | pd.DataFrame]:
        verdict = "Passed" if self.passed else "NOT PASSED"
        level = f"{verdict} at {ALPHA:.0%} family-wise: each p must exceed {self.threshold:.2g}."
        return [
            f"{self._heading('Calibration')}\n{level}",
            self.table,
            "Controls, which should fail",
            self.controls,
        ]


def calibration(
    learner: str | Learner = "r0_split",
    cohort: Cohort | None = None,
    *,
    replicates: int = 200,
    **options: Any,
) -> Calibration:
    """Check the sampler and the model's code, on cohorts drawn from the prior.

    The truth is ranked among draws thinned to their effective sample size. The quantities are the first
    group's median, mean and sd of each parameter, the first subject's parameters and the total log
    likelihood, with any formula's coefficients, sd between visits and correlations. Two controls are ranked
    too: prior draws, which ignore the data, and the posterior with the first
    two parameters that share a prior (the learning rates) swapped.

    Parameters
    ----------
    learner : str or Learner
        With the priors to draw from.
    cohort : Cohort, optional
        The design. By default 8 subjects with 80 trials of the papers' task.
    replicates : int
        How many cohorts.
    **options
        Those of `Runner`.

    Returns
    -------
    Calibration

    References
    ----------
    Talts et al. (2018), arXiv:1804.06788. Säilynoja et al. (2022), Statistics and Computing 32:32.

    Examples
    --------
    >>> calibration("r0_split", random_seed=1).passed  # doctest: +SKIP
    """
    cohort = Cohort.given(cohort, 8, 80)
    require_known(cohort.fitting.get("pooling", "partial"), ["partial"], "pooling for calibration:")
    if cohort.means or cohort.sds or cohort.slopes or cohort.within_sds or cohort.correlations:
        raise InputError(
            "Calibration draws its populations from the prior. Give a cohort without means, sds, slopes or "
            "correlations."
        )
    return Runner(**options).run(Calibration, [Case.single(_work, cohort, learner)], replicates)


def draw(prior: Prior, shape: Any, rng: np.random.Generator) -> np.ndarray:
    """Draws from one prior."""
    return _FAMILIES[prior.family](rng, shape, *prior.values)


def _from_prior(problem: Problem, n: int, rng: np.random.Generator) -> Values:
    design, lanes, parameters = problem.design, problem.lanes, problem.learner.parameters
    values: Values = {}
    z = rng.standard_normal((n, len(lanes.subjects), len(parameters)))
    if eta := problem.settings.correlated:
        root = _lkj_root(n, len(parameters), eta, rng)
        z = z @ root.mT
        for (i, a), (j, b) in itertools.combinations(enumerate(parameters), 2):
            values[a, f"_with_{b}"] = (root @ root.mT)[:, i, j, None]
    for j, (name, p) in enumerate(parameters.items()):
        coefficients = np.column_stack([draw(p.prior(role), n, rng) for role in design.roles(name)])
        shared = np.unique(problem.between[:, j], return_inverse=True)[1]
        sd = draw(p.prior("sd"), (n, shared.max() + 1), rng)[:, shared]
        passing = draw(p.prior("within_sd"), (n, 1), rng) * problem.repeated
        x = coefficients @ design.matrix(name, design.frame).T
        x += sd[:, design.group_of_unit] * z[:, lanes.subject_of_unit, j] + passing * rng.standard_normal(
            x.shape
        )
        mean = coefficients @ design.matrix(name, design.cells).T
        found = {"": p.natural(x), "_group": p.natural(mean)}
        found |= {"_group_mean": p.natural_mean(mean, np.hypot(sd, passing)), "_sd": sd}
        if problem.repeated:
            found["_within_sd"] = passing
        for k in range(1, coefficients.shape[1]) if name in design.formulas else ():
            found[f"_coefficient_{k}"] = coefficients[:, k, None]
        values |= {(name, suffix): value for suffix, value in found.items()}
    return values


def _lkj_root(n: int, size: int, eta: float, rng: np.random.Generator) -> np.ndarray:
    """Cholesky factors of LKJ correlation matrices, by the onion method."""
    root = np.tile(np.eye(size), (n, 1, 1))
    for row in range(1, size):
        explained = rng.beta(row / 2, eta + (size - 1 - row) / 2, (n, 1))
        direction = rng.standard_normal((n, row))
        root[:, row, :row] = np.sqrt(explained) * direction / np.linalg.norm(direction, axis=1, keepdims=True)
        root[:, row, row] = np.sqrt(1 - explained[:, 0])
    return root


def _posterior(fit: Fit, name: str, suffix: str) -> np.ndarray:
    """The draws of one of `Values`, as (chain, draw, subject or group)."""
    posterior: Any = fit.idata["posterior"]
    if suffix.startswith("_coefficient_"):
        place = fit.problem.columns[name][int(suffix.removeprefix("_coefficient_"))]
        return stacked(posterior, "coefficient")[..., place, None]
    if suffix.startswith("_with_"):
        return posterior["correlation"].sel(pair=[f"{name}, {suffix.removeprefix('_with_')}"]).values
    return np.atleast_3d(posterior[name + suffix].values)


def _subjects(values: Values) -> np.ndarray:
    return np.stack([value for (_, suffix), value in values.items() if not suffix], axis=-1)


def _quantities(values: Values, fit: Fit) -> pd.DataFrame:
    found = {name + (suffix or "_subject"): value[:, 0] for (name, suffix), value in values.items()}
    subjects = _subjects(values)
    parts = stepper.chunks(len(subjects), len(fit.lanes.rows))
    totals = [stepper.pointwise(fit.learner, fit.lanes, subjects[part]).sum(axis=1) for part in parts]
    return pd.DataFrame(found | {"log_likelihood": np.concatenate(totals)})


def _thinned(fit: Fit, keys: Any) -> tuple[Values, pd.DataFrame]:
    """Evenly spaced draws, no more of them than the least ESS of any quantity."""
    from arviz_stats.base import array_stats

    posterior: Any = fit.idata["posterior"]
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    every = max(1, chains * draws // _MOST_DRAWS)
    values = {key: np.concatenate(_posterior(fit, *key)[:, ::every]) for key in keys}
    quantities = _quantities(values, fit)
    ess = [array_stats.ess(column.to_numpy().reshape(chains, -1)) for _, column in quantities.items()]
    count = max(1, int(np.nanmin([len(quantities), *ess])))
    keep = np.arange(count) * len(quantities) // count
    return {key: value[keep] for key, value in values.items()}, quantities.iloc[keep]


def _work(replicate: Replicate, case: Case) -> pd.DataFrame:
    learner, rng = case.learner, replicate.rng
    game = case.cohort.game(learner, rng)
    truth = _from_prior(Problem(game.lanes.table, learner, case.cohort.settings(learner), saved=True), 1, rng)
    fit = replicate.fit(case.cohort.played(game, _subjects(truth)[0], rng), learner, case.cohort)
    values, quantities = _thinned(fit, truth)
    n, parameters = len(quantities), fit.learner.parameters
    sources = {POSTERIOR: quantities, IGNORED: _quantities(_from_prior(fit.problem, n, rng), fit)}
    design = fit.problem.design
    model = {name: (p, getattr(design.formulas.get(name), "terms", None)) for name, p in parameters.items()}
    alike = ((a, b) for a, b in itertools.combinations(parameters, 2) if model[a] == model[b])
    for a, b in itertools.islice(alike, 1):
        # With equal priors, this is exactly the posterior of a model that has the two the wrong way round.
        swapped = {
            (name, suffix): values.get(({a: b, b: a}.get(name, name), suffix), own)
            for (name, suffix), own in values.items()
        }
        sources[f"{a} and {b} swapped"] = _quantities(swapped, fit)

    true, parts = _quantities(truth, fit).iloc[0], []
    for source, drawn in sources.items():
        # A random place within the rank's step is uniform on (0, 1), whatever the number of draws or ties.
        rank = ((drawn < true).sum() + rng.random(len(true)) * ((drawn == true).sum() + 1)) / (n + 1)
        parts.append(pd.DataFrame({"source": source, "quantity": true.index, "rank": rank, "n_draws": n}))
    return pd.concat(parts)
