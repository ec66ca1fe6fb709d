"""LOO and WAIC of one fit, by subject or by trial."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from hierq.comparison.integration import BATCHES, MOST_DRAWS, Integrator, Population
from hierq.errors import InputError, require_known, require_result
from hierq.likelihood import stepper
from hierq.parallel import each
from hierq.progress import progress_bar
from hierq.results.fit import Fit
from hierq.results.fitting import solve

PARETO_K_LIMIT = 0.7
MOST_REFITS = 40
_LEAST_DRAWS, _TRIAL_DRAWS = 25, 2000
_POINTWISE_BYTES = 8e9


@dataclass(frozen=True, eq=False)
class Elpd:
    """One criterion of one fit. `subjects` has each subject's elpd, p_eff, pareto_k, errors and refit flag."""

    subjects: pd.DataFrame
    converged: bool


def waic_terms(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pointwise elpd and effective number of parameters of WAIC, from (point, draw)."""
    p_eff = log_likelihood.var(axis=-1, ddof=1)
    return _log_mean_exp(log_likelihood) - p_eff, p_eff


def loo_terms(log_likelihood: np.ndarray, r_eff: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pointwise elpd, Pareto k and Monte Carlo error of PSIS-LOO, from (point, draw)."""
    from arviz_stats.base import array_stats

    if log_likelihood.shape[1] < _LEAST_DRAWS:
        raise InputError(
            f"LOO needs at least {_LEAST_DRAWS} draws in all. Fit with more, or with draws=None."
        )
    log_weights, k = -log_likelihood, np.full(len(log_likelihood), np.nan)
    varies = _has_tail(log_likelihood)
    if varies.any():
        with np.errstate(all="ignore"):
            log_weights[varies], k[varies] = array_stats.psislw(log_likelihood[varies], r_eff=r_eff)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    top = log_likelihood.max(axis=1, keepdims=True)
    density = np.exp(log_likelihood - top)
    mean = (weights * density).sum(axis=1, keepdims=True)
    error = np.sqrt(((weights * (density / mean - 1)) ** 2).sum(axis=1) / r_eff)
    return (top + np.log(mean))[:, 0], k, error


def _has_tail(log_likelihood: np.ndarray) -> np.ndarray:
    """False where the largest weights of (point, draw) are all equal, as on a first trial: PSIS has no tail."""
    n = log_likelihood.shape[1]
    tail = max(2, int(min(n / 5, 3 * np.sqrt(n))))
    return np.ptp(np.partition(log_likelihood, tail - 1, axis=1)[:, :tail], axis=1) > 1e-12


def _log_mean_exp(values: np.ndarray, axis: int = -1) -> np.ndarray:
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).mean(axis=axis)) + top.squeeze(axis)


def elpd(fit: Fit, criterion: str, unit: str, cores: int | None = None, progressbar: bool = False) -> Elpd:
    """Each subject's expected log predictive density. The fit remembers the result."""
    require_known(criterion, ["loo", "waic"], "criterion")
    require_known(unit, ["subject", "trial"], "unit")
    if unit == "trial":
        key = ("elpd", criterion, unit)
        if key not in fit.cache:
            fit.cache[key] = Elpd(_by_trial(fit, criterion, progressbar), fit.diagnostics.converged)
        return fit.cache[key]
    if "integrated" not in fit.cache:
        integrate = _subject_likelihood(fit)
        rows = each(
            lambda i: _scores(fit, integrate(i)), len(fit.lanes.subjects), cores, "Integrating", progressbar
        )
        fit.cache["integrated"] = {
            c: pd.DataFrame([row[c] for row in rows], fit.lanes.subjects) for c in rows[0]
        }
    if criterion == "waic":
        return Elpd(fit.cache["integrated"]["waic"], fit.diagnostics.converged)
    if "loo" not in fit.cache:
        fit.cache["loo"] = _refit(fit, fit.cache["integrated"]["loo"], cores, progressbar)
    return fit.cache["loo"]


def _subject_likelihood(fit: Fit) -> Integrator:
    if fit.problem.settings.pooling == "none":
        raise InputError(
            "Without pooling, a fit says nothing about a subject it has not seen. Use unit='trial'."
        )
    if len(fit.lanes.subjects) < 2:
        raise InputError("Leaving out a subject needs at least two of them. Use unit='trial'.")
    return Integrator(fit) if fit.problem.pooled else _Pooled(fit)


class _Pooled(Integrator):
    """Under complete pooling, subjects have no parameters of their own to integrate."""

    def __call__(self, subject: int, population: Population | None = None) -> np.ndarray:
        fit = self.fit if population is None else replace(self.fit, idata=population.idata)
        units = np.flatnonzero(fit.lanes.subject_of_unit == subject)
        posterior = fit.idata["posterior"]
        natural = np.stack([posterior[p].values[..., units] for p in fit.learner.parameters], axis=-1)
        natural = natural.reshape(-1, natural[0, 0].size)
        natural = natural[np.linspace(0, len(natural) - 1, min(len(natural), MOST_DRAWS)).astype(int)]
        return np.tile(self.evaluate.of_subject(subject, natural.T), (BATCHES, 1))


def _relative_ess(fit: Fit, log_likelihood: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    chains = fit.idata["posterior"].sizes["chain"]
    density = np.exp(log_likelihood - log_likelihood.max())[: len(log_likelihood) // chains * chains]
    return float(np.clip(array_stats.ess(density.reshape(chains, -1), method="mean") / len(density), 0.01, 1))


def _scores(fit: Fit, batches: np.ndarray) -> dict[str, dict[str, float]]:
    """Both criteria for one subject, from (batch, draw)."""
    whole = _log_mean_exp(batches, axis=0)
    r_eff = _relative_ess(fit, whole)
    loo, k, error = (value.item() for value in loo_terms(whole[None], r_eff))
    waic, p_waic = waic_terms(whole)
    others = np.array([_log_mean_exp(np.delete(batches, b, axis=0), axis=0) for b in range(BATCHES)])
    jackknife = [
        float(np.sqrt((BATCHES - 1) * v.var())) for v in (loo_terms(others, r_eff)[0], waic_terms(others)[0])
    ]
    influence = np.exp(whole - waic - p_waic) - (whole - whole.mean()) ** 2
    return {
        "loo": {
            "elpd": loo,
            "p_eff": waic + p_waic - loo,
            "pareto_k": k,
            "mcse": error,
            "integration_error": jackknife[0],
        },
        "waic": {
            "elpd": float(waic),
            "p_eff": float(p_waic),
            "pareto_k": np.nan,
            "mcse": influence.std() / np.sqrt(r_eff * len(whole)),
            "integration_error": jackknife[1],
        },
    }


def _refit(fit: Fit, table: pd.DataFrame, cores: int | None, progressbar: bool) -> Elpd:
    """Replace the worst unreliable estimates by sampling again without that subject."""
    table, converged = table.assign(refitted=False), fit.diagnostics.converged
    k = table["pareto_k"].fillna(0).to_numpy()
    worst = np.argsort(-k)[: min((k > PARETO_K_LIMIT).sum(), MOST_REFITS)]
    with progress_bar(progressbar and len(worst) > 0) as progress:
        for done, subject in enumerate(worst.tolist()):
            progress("Refitting without influential subjects", done, len(worst))
            seed = int(np.random.default_rng([fit.options.random_seed, subject]).integers(2**31))
            refit = solve(
                fit.problem.without_subject(subject), replace(fit.options, random_seed=seed, cores=cores)
            )
            batches = _subject_likelihood(fit)(subject, Population(fit.problem, refit.idata))
            whole = _log_mean_exp(batches, axis=0)
            value, label = float(logsumexp(whole) - np.log(len(whole))), table.index[subject]
            table.loc[label, "p_eff"] += table.loc[label, "elpd"] - value
            table.loc[label, ["elpd", "pareto_k", "refitted"]] = value, np.nan, True
            table.loc[label, "mcse"] = np.exp(whole - value).std() / np.sqrt(
                _relative_ess(refit, whole) * len(whole)
            )
            table.loc[label, "integration_error"] = _log_mean_exp(batches).std(ddof=1) / np.sqrt(BATCHES)
            converged &= refit.diagnostics.converged
    return Elpd(table, converged)


def _by_trial(fit: Fit, criterion: str, progressbar: bool) -> pd.DataFrame:
    lanes, values = fit.lanes, fit.values(_TRIAL_DRAWS)
    batches = list(stepper.lane_batches(len(values), lanes))
    parts: list[pd.DataFrame] = []
    with progress_bar(progressbar) as progress:
        for keep in batches:
            progress("Leaving out trials", len(parts), len(batches))
            counted = lanes.scored[keep]
            pointwise = np.ascontiguousarray(stepper.pointwise(fit.learner, lanes, values, keep).T[counted])
            value, p_eff = waic_terms(pointwise)
            k = error = np.full(len(value), np.nan)
            if criterion == "loo":
                fitted = value + p_eff
                value, k, error = loo_terms(pointwise)
                p_eff = fitted - value
            subject = lanes.subject_of_unit[lanes.unit[keep][counted]]
            parts.append(
                pd.DataFrame({"elpd": value, "p_eff": p_eff, "pareto_k": k, "mcse": error**2}, subject)
            )
    trials = pd.concat(parts)
    if len(lanes.subjects) == 1:  # with one cluster, the trials are all that a standard error can rest on
        return trials.assign(mcse=np.sqrt(trials["mcse"]), integration_error=0.0).reset_index(drop=True)
    grouped = trials.groupby(level=0)
    table = grouped[["elpd", "p_eff"]].sum().reindex(range(len(lanes.subjects)), fill_value=0.0)
    table = table.assign(pareto_k=grouped["pareto_k"].max(), mcse=np.sqrt(grouped["mcse"].sum(min_count=1)))
    return table.assign(integration_error=0.0).set_axis(lanes.subjects)


def pointwise_log_likelihood(fit: Fit, unit: str = "trial", *, draws: int | None = None) -> xr.DataTree:
    """The fit's draws with a ``log_likelihood`` group, in the form that `arviz.loo` takes.

    Parameters
    ----------
    fit : Fit
        From `fit`. It is not changed.
    unit : {"trial", "subject"}
        Each answered trial given the subject's parameters, labelled by its row's position in the trials; or
        each subject with their parameters integrated out. ArviZ refuses a constant likelihood, which first
        trials have, so those values are spread over 1e-10.
    draws : int, optional
        Thin each chain evenly to at most this many draws.

    Returns
    -------
    xarray.DataTree
    """
    require_result(fit, Fit)
    require_known(unit, ["trial", "subject"], "unit")
    chains, length = (fit.idata["posterior"].sizes[dim] for dim in ("chain", "draw"))
    length_kept = min(length, draws or length, MOST_DRAWS // chains if unit == "subject" else length)
    kept = np.linspace(0, length - 1, length_kept).astype(int)
    idata = fit.idata.map_over_datasets(lambda group: group.isel(draw=kept, missing_dims="ignore"))
    thinned, lanes = replace(fit, idata=idata, cache={}), fit.lanes
    if unit == "subject":
        integrate, labels = _subject_likelihood(thinned), lanes.subjects.to_numpy()
        values = np.array(each(lambda i: _log_mean_exp(integrate(i), axis=0), len(labels), None, "", False)).T
    else:
        labels, parameters = lanes.rows[lanes.observed], thinned.values()
        if (size := 8 * len(labels) * len(parameters)) > _POINTWISE_BYTES:
            raise InputError(
                f"That would take {size / 1e9:.0f} GB; the limit is 8. Give fewer draws, or use compare."
            )
        values = np.empty((len(parameters), len(labels)))
        for part in stepper.chunks(len(parameters), len(lanes.rows)):
            values[part] = stepper.pointwise(fit.learner, lanes, parameters[part])[:, lanes.observed]
    flat = ~np.concatenate(
        [_has_tail(part.T) for part in np.array_split(values, 1 + len(labels) // 1000, axis=1)]
    )
    values[:, flat] += np.random.default_rng(0).uniform(-5e-11, 5e-11, (len(values), 1))
    coords = {dim: idata["posterior"][dim].values for dim in ("chain", "draw")} | {unit: labels}
    idata["log_likelihood"] = xr.Dataset(
        {"choice": (tuple(coords), values.reshape(chains, length_kept, -1))}, coords
    )
    return idata
