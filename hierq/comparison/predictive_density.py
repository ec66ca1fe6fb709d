"""LOO and WAIC of one fit, by subject or by trial."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.comparison.estimators import bridge, effective_size, log_mean_exp, loo_terms, waic_terms
from hierq.comparison.integration import Integral, Integrator
from hierq.comparison.population import Population
from hierq.errors import require_known
from hierq.likelihood import stepper
from hierq.parallel import each
from hierq.progress import progress_bar
from hierq.results.fit import Fit
from hierq.results.fitting import solve

PARETO_K_LIMIT = 0.7
MOST_REFITS = 40
# Every subject is integrated under the first number of draws, and one whose estimate is shaky under the second.
FIRST_DRAWS, MOST_DRAWS, _TRIAL_DRAWS = 1000, 4000, 2000
_SHAKY_K, _SHAKY_ERROR = 0.6, 0.1
# The gap between an integral's two estimates: the one aimed for, and the one past which it counts as a bias.
_GAP, _WIDE_GAP = 0.25, 1.0
MOST_INTEGRATION_ERROR = 0.1  # a subject
# Weights are even if none is this many times their mean.
_EVEN = 5.0
# A refit serves one mean, with bounded terms, and not the tails of intervals, so it can be short.
# Its share of the fit's iterations is the first of these, or less, so that all together stay within the second.
_REFIT_SHARE, _REFITS_SHARE, _REFIT_LEAST_DRAWS, _REFIT_TUNE = 1 / 8, 1 / 4, 200, 100
_REFIT_R_HAT, _REFIT_ESS = 1.1, 30


@dataclass(frozen=True, eq=False)
class Elpd:
    """One criterion of one fit. `subjects` has each subject's elpd, p_eff, pareto_k and Monte Carlo errors."""

    subjects: pd.DataFrame
    fit_converged: bool
    refits_converged: bool = True

    @property
    def converged(self) -> bool:
        """Whether the fit and all its refits converged."""
        return self.fit_converged and self.refits_converged

    @property
    def mcse(self) -> float:
        """The total's error from the posterior draws."""
        return float(np.sqrt((self.subjects["mcse"] ** 2).sum(min_count=1)))

    @property
    def integration_error(self) -> float:
        """The total's error from the integrals: their noise, and the bias of those that did not settle."""
        gaps = self.subjects["gap"]
        return float(np.linalg.norm(self.subjects["integration_error"]) + gaps[gaps > _WIDE_GAP].sum())

    @property
    def doubt(self) -> str:
        """Why no verdict may rest on these values; empty if one may."""
        high = int((self.subjects["pareto_k"] > PARETO_K_LIMIT).sum())
        left = f"Pareto k is above {PARETO_K_LIMIT} for {high} subject{'s' * (high > 1)}"
        error = self.integration_error / len(self.subjects)
        found = {
            "the fit did not converge": not self.fit_converged,
            "a refit did not converge": not self.refits_converged,
            left + f" beyond the limit of {MOST_REFITS} refits" * ("refitted" in self.subjects): high,
            f"the integral's error is {error:.2f} a subject": error > MOST_INTEGRATION_ERROR,
            "some values are not finite": not np.isfinite(self.subjects["elpd"]).all(),
        }
        return "; ".join(text for text, applies in found.items() if applies)


def elpd(fit: Fit, criterion: str, unit: str, cores: int | None = None, progressbar: bool = False) -> Elpd:
    """Each subject's expected log predictive density. The fit remembers the result."""
    require_known(criterion, ["loo", "waic"], "criterion")
    require_known(unit, ["subject", "trial"], "unit")
    if (key := ("elpd", criterion, unit)) in fit.cache:
        return fit.cache[key]
    if unit == "trial":
        result = Elpd(_by_trial(fit, criterion, progressbar), fit.diagnostics.converged)
    else:
        if "integrated" not in fit.cache:
            integral, subjects = Integrator(fit), fit.lanes.subjects
            rows = each(lambda i: _by_subject(integral(i)), len(subjects), cores, "Integrating", progressbar)
            fit.cache["integrated"] = {c: pd.DataFrame([row[c] for row in rows], subjects) for c in rows[0]}
        result = Elpd(fit.cache["integrated"][criterion], fit.diagnostics.converged)
        if criterion == "loo":
            result = _refitted(fit, result, cores, progressbar)
    fit.cache[key] = result
    return result


def _by_subject(integral: Integral) -> dict[str, dict[str, float]]:
    population = integral.of.population
    first = population.draws(FIRST_DRAWS)
    bounds, rest = integral.bounds(first, _GAP), np.setdiff1d(population.draws(MOST_DRAWS), first)
    scores = _scores(bounds, population.chains)
    if len(rest) and (scores["loo"]["pareto_k"] > _SHAKY_K or scores["loo"]["mcse"] > _SHAKY_ERROR):
        bounds = np.hstack([bounds, integral.bounds(rest, _GAP)])[:, np.argsort(np.append(first, rest))]
        scores = _scores(bounds, population.chains)
    return scores


def _scores(bounds: np.ndarray, chains: int) -> dict[str, dict[str, float]]:
    """Both criteria for one subject, from the anchored and the free estimates of the log likelihood."""
    (anchored, free), n = bounds, bounds.shape[1]
    gap, fitted = max(0.0, float(np.mean(anchored - free))), float(log_mean_exp(free))
    weights = np.exp(anchored.min() - anchored)
    loo, k, error = (value.item() for value in loo_terms(anchored[None], effective_size(weights, chains) / n))
    # The two estimates err independently, so their covariance is the variance of the true log likelihood.
    products, density = (anchored - anchored.mean()) * (free - free.mean()), np.exp(free - fitted)
    p_waic, influence = products.sum() / (n - 1), density - products

    def row(value: float, k: float, error: float, noise: float) -> dict[str, float]:
        noise = min(noise, error)
        errors = {"mcse": np.sqrt(error**2 - noise**2), "integration_error": noise, "gap": gap}
        return {"elpd": value, "p_eff": fitted - value, "pareto_k": k} | errors

    share = -np.expm1(-gap)  # of an estimate's mean square, that is noise
    return {
        "loo": row(loo, k, error, np.sqrt(share * (weights**2).sum()) / weights.sum()),
        "waic": row(
            fitted - p_waic,
            np.nan,
            influence.std() / np.sqrt(effective_size(influence, chains)),
            np.sqrt((share * (density**2).mean() + gap * (2 * abs(p_waic) + gap)) / n),
        ),
    }


def _refitted(fit: Fit, result: Elpd, cores: int | None, progressbar: bool) -> Elpd:
    """Replace the worst unreliable estimates by sampling again without that subject."""
    result = replace(result, subjects=result.subjects.assign(refitted=False))
    table, k = result.subjects, result.subjects["pareto_k"].fillna(0).to_numpy()
    high = (k > PARETO_K_LIMIT).sum()
    worst = np.argsort(-k)[: min(high, MOST_REFITS)].tolist()
    if not worst:
        return result
    integrator = Integrator(fit)
    population, share = integrator.population, min(_REFIT_SHARE, _REFITS_SHARE / len(worst))
    with progress_bar(progressbar) as progress:
        for done, subject in enumerate(worst):
            progress("Refitting without influential subjects", done, len(worst))
            # Once the verdict is void, a long refit could not restore it.
            refit, converged = _without(fit, subject, share, cores, result.converged and high <= MOST_REFITS)
            result = replace(result, refits_converged=result.refits_converged and converged)
            integral, other = integrator(subject), Population(refit)
            seen = integral.bounds(population.draws(FIRST_DRAWS), _GAP)[0]
            unseen = integral.under(other, other.draws(FIRST_DRAWS))
            value, error = bridge(seen, unseen, (population.chains, other.chains))
            label = table.index[subject]
            table.loc[label, "p_eff"] += table.loc[label, "elpd"] - value
            table.loc[label, ["elpd", "pareto_k", "refitted"]] = value, np.nan, True
            table.loc[label, ["mcse", "integration_error"]] = error, 0.0
    return result


def _without(fit: Fit, subject: int, share: float, cores: int | None, persist: bool) -> tuple[Fit, bool]:
    """A short refit without the subject or, if that falls short and we `persist`, one run to convergence."""
    posterior, problem = fit.idata["posterior"], fit.problem.without_subject(subject)
    seed = int(np.random.default_rng([fit.options.random_seed, subject]).integers(2**31))
    iterations = posterior.sizes["chain"] * posterior.sizes["draw"] * posterior.attrs.get("thin", 1)
    short: dict[str, Any] = {"chains": 2, "tune": _REFIT_TUNE}
    short["draws"] = max(_REFIT_LEAST_DRAWS, int(share * iterations / 2))
    for settings in [short, {"chains": 4, "draws": None}][: 1 + persist]:
        refit = solve(problem, replace(fit.options, random_seed=seed, cores=cores, **settings))
        found = refit.diagnostics
        enough = (found.groups["r_hat"] <= _REFIT_R_HAT) & (found.groups["ess_bulk"] >= _REFIT_ESS)
        if converged := bool(enough.all()) and not found.divergences:
            break
    return refit, converged


def _by_trial(fit: Fit, criterion: str, progressbar: bool) -> pd.DataFrame:
    lanes, values = fit.lanes, fit.values(_TRIAL_DRAWS)
    batches = list(stepper.lane_batches(len(values), lanes))
    parts: list[pd.DataFrame] = []
    with progress_bar(progressbar) as progress:
        for keep in batches:
            progress("Leaving out trials", len(parts), len(batches))
            counted = lanes.scored[keep]
            pointwise = np.ascontiguousarray(stepper.pointwise(fit.learner, lanes, values, keep).T[counted])
            if criterion == "loo":
                value, k, error = loo_terms(pointwise)
                p_eff = log_mean_exp(pointwise) - value
                # A tail's shape is free of scale, so it can look heavy among weights that barely differ.
                k[(k > PARETO_K_LIMIT) & (value - pointwise.min(axis=1) < np.log(_EVEN))] = np.nan
            else:
                value, p_eff = waic_terms(pointwise)
                k = error = np.full(len(value), np.nan)
            subject = lanes.subject_of_unit[lanes.unit[keep][counted]]
            parts.append(pd.DataFrame({"elpd": value, "p_eff": p_eff, "pareto_k": k, "mcse": error}, subject))
    table = pd.concat(parts)
    if len(lanes.subjects) == 1:  # with one cluster, the trials are all that a standard error can rest on
        table = table.reset_index(drop=True)
    else:
        grouped = table.assign(mcse=table["mcse"] ** 2).groupby(level=0)
        table = grouped[["elpd", "p_eff"]].sum().reindex(range(len(lanes.subjects)), fill_value=0.0)
        table = table.assign(
            pareto_k=grouped["pareto_k"].max(), mcse=np.sqrt(grouped["mcse"].sum(min_count=1))
        )
        table = table.set_axis(lanes.subjects)
    return table.assign(integration_error=0.0, gap=0.0)
