"""Subject LOO with several visits, and the diagnostics behind its verdicts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import public_data
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import hierq as hq
from hierq.comparison import integration, predictive_density
from hierq.comparison.estimators import bridge, log_mean_exp, loo_terms
from hierq.comparison.integration import Integrator
from hierq.comparison.population import Population
from hierq.comparison.ranking import _ranking, methods_sentences
from hierq.likelihood.compile.points_kernel import PointLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
SHORT = {"draws": 150, "tune": 100, "chains": 2, "random_seed": 1}


def from_the_prior(fit, subject, draw, n, rng):
    """A subject's integrated log likelihood by plain Monte Carlo, from the posterior's public variables."""
    posterior = fit.idata.posterior.to_dataset().stack(sample=["chain", "draw"]).isel(sample=draw)
    units = np.flatnonzero(fit.lanes.subject_of_unit == subject)
    groups, parameters = fit.problem.design.group_of_unit[units], fit.learner.parameters
    root = posterior["cholesky"].values if "cholesky" in posterior else np.eye(len(parameters))
    effects, values = root @ rng.normal(size=(len(parameters), n)), []
    for (name, p), effect in zip(parameters.items(), effects, strict=True):
        mean, sd, within = (
            np.broadcast_to(posterior.get(name + suffix, 0.0), posterior.sizes["group"])[groups, None]
            for suffix in ("_group", "_sd", "_within_sd")
        )
        values.append(p.natural(p.linked(mean) + sd * effect + within * rng.normal(size=(len(units), n))))
    points = np.stack(values, axis=1).reshape(-1, n)
    return log_mean_exp(PointLikelihood(fit.learner, fit.lanes).of_subject(subject, points))


@pytest.fixture(scope="module", params=[False, True], ids=["restarting", "carried"])
def thirds(request):
    trials = cohort("q", 8, 2, n_trials=80, sd=0.6)
    trials["third"] = np.array(["c", "a", "b"])[(trials["trial"] - 1) // 27]
    return hq.fit(trials, "q", by="group", within="third", group_sd=True, carry_over=request.param, **SHORT)


@pytest.mark.parametrize("stage_variance", [1e9, 1e-9], ids=["at once", "in turn"])
def test_both_estimates_are_unbiased(thirds, stage_variance, monkeypatch):
    monkeypatch.setattr(integration, "_STAGE_VARIANCE", stage_variance)
    rng, draws = np.random.default_rng(0), np.arange(0, 300, 2)
    integral = Integrator(thirds)(6)
    assert len(integral.stops) == (2 if stage_variance > 1 else 4)
    truth = np.array([from_the_prior(thirds, 6, draw, 5000, rng) for draw in draws])
    anchored, free = integral.bounds(np.tile(draws, 60), 9.0).reshape(2, 60, -1) - truth
    assert log_mean_exp(free.T).std() < 0.15 and abs(log_mean_exp(free.ravel())) < 0.03
    assert abs(log_mean_exp(-anchored.ravel())) < 0.06 and anchored.mean() > free.mean()


def test_correlated_effects_and_a_vanishing_sd(thirds):
    idata = thirds.idata.copy(deep=True)
    root = np.tile(np.linalg.cholesky([[1, -0.9], [-0.9, 1]]), (2, 150, 1, 1))
    idata["posterior"]["cholesky"] = xr.DataArray(root, dims=["chain", "draw", "parameter", "parameter_2"])
    idata["posterior"]["alpha_within_sd"] *= 1e-9
    other, rng = replace(thirds, idata=idata), np.random.default_rng(0)
    for draw in (3, 200):
        found = log_mean_exp(Integrator(thirds)(1).under(Population(other), np.full(2000, draw)))
        assert found == pytest.approx(from_the_prior(other, 1, draw, 100_000, rng), abs=0.06)


def test_results_do_not_depend_on_cores(thirds):
    one, two = (hq.compare({"q": replace(thirds, cache={})}, "waic", cores=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)


@given(st.floats(0.3, 3), st.floats(-500, 5), st.integers(0, 99))
def test_the_bridge_finds_a_known_ratio(sd, truth, seed):
    rng = np.random.default_rng(seed)
    seen, unseen = rng.normal(truth + sd**2 / 2, sd, 1000), rng.normal(truth - sd**2 / 2, sd, 400)
    value, error = bridge(seen, unseen, (4, 2))
    assert abs(value - truth) < 4 * error and error < 0.15


@given(st.floats(0.01, 5), st.floats(0.05, 1), st.integers(25, 1500))
def test_smoothing_is_arvizs(sd, r_eff, draws):
    terms = np.random.default_rng(draws).normal(-100, sd, (3, draws))
    log_weights, k = array_stats.psislw(terms, r_eff=r_eff)
    elpd = logsumexp(log_weights + terms, axis=1)
    error = np.linalg.norm(np.exp(log_weights) * np.expm1(terms - elpd[:, None]), axis=1) / np.sqrt(r_eff)
    np.testing.assert_allclose(loo_terms(terms, r_eff), [elpd, k, error], atol=1e-9)


def test_flat_weights_have_no_tail_and_a_lone_one_the_heaviest():
    elpd, k, _ = loo_terms(np.array([[-0.7] * 100, [-1e10] + [-1.0] * 99]))
    assert elpd[0] == pytest.approx(-0.7) and np.isnan(k[0]) and k[1] == np.inf


def test_a_lead_must_outlast_the_monte_carlo_error():
    terms = pd.DataFrame({"near": -0.5 + 0.1 * np.tile([1, -1], 5), "best": 0.0})
    assert [_ranking(terms, error)["clear_winner"].any() for error in (0.3, 0.4)] == [True, False]


@pytest.fixture(scope="module")
def rivals():
    trials = cohort("gain_loss", 16, 1, alpha_gain=0.5, alpha_loss=-1.8, temperature=-1.6)
    return {name: hq.fit(trials, name, random_seed=1) for name in ("q", "gain_loss")}


def test_sound_fits_get_a_verdict(rivals):
    table = hq.compare(rivals)
    assert table["clear_winner"].to_dict() == {"gain_loss": True, "q": False} and not table["doubt"].any()
    assert hq.compare(rivals, "waic")["elpd"].tolist() == pytest.approx(table["elpd"].tolist(), abs=1.5)
    assert (hq.bms(rivals).evidence, hq.bms(rivals).clear_winner) == ("loo", "gain_loss")
    assert hq.criteria(rivals)["clear_winner"].eq("gain_loss").all()
    assert "clear winner if" in methods_sentences(table)
    assert hq.compare({"a": rivals["q"], "b": rivals["q"]})["note"].iloc[0] == "no clear winner"


@pytest.mark.parametrize("fault", ["Pareto k", "a refit did not", "the fit did not", "integral's error"])
def test_no_verdict_outlives_its_diagnostics(rivals, fault, monkeypatch):
    k = predictive_density.elpd(rivals["q"], "loo", "subject").subjects["pareto_k"].max()
    loser, solve = (
        replace(rivals["q"], cache={"diagnostics": rivals["q"].diagnostics}),
        predictive_density.solve,
    )
    hq.compare(rivals)  # so that the winner's values are remembered
    if fault == "the fit did not":
        loser.cache["diagnostics"] = replace(loser.diagnostics, divergences=1)
    elif fault == "integral's error":
        monkeypatch.setattr(integration, "_curvature", lambda x, gradient: 1e4 * np.eye(x.shape[1]))
        monkeypatch.setattr(integration, "MOST_POINTS", 8)
        monkeypatch.setattr(predictive_density, "MOST_REFITS", 0)
    else:
        monkeypatch.setattr(predictive_density, "PARETO_K_LIMIT", k - 1e-9)
        monkeypatch.setattr(predictive_density, "MOST_REFITS", 0 if fault == "Pareto k" else 1)
        monkeypatch.setattr(
            predictive_density,
            "solve",
            lambda problem, options: solve(problem, replace(options, draws=10, tune=10)),
        )
    fits = rivals | {"q": loser}
    table, selection = hq.compare(fits), hq.bms(fits)
    assert (
        not table["clear_winner"].any()
        and fault in table.loc["q", "doubt"]
        and fault in table.loc["q", "note"]
    )
    assert selection.clear_winner is None and fault in repr(selection)
    assert fault in methods_sentences(table) and "no best model" in methods_sentences(table)
    assert (hq.criteria(fits).filter(like="LOO", axis=0)["clear_winner"] == "none").all()


def test_refits_agree_with_importance_sampling(rivals, monkeypatch):
    before = predictive_density.elpd(rivals["q"], "loo", "subject").subjects
    monkeypatch.setattr(predictive_density, "PARETO_K_LIMIT", before["pareto_k"].nlargest(3).iloc[-1])
    after = predictive_density.elpd(replace(rivals["q"], cache={}), "loo", "subject")
    assert after.subjects["refitted"].sum() == before["refitted"].sum() + 2 and not after.doubt
    assert 0 < (after.subjects["elpd"] - before["elpd"]).abs().max() < 0.25


@pytest.mark.slow
def test_four_visits_favour_the_learner_that_made_them(cases):
    """The exact values are those of `benchmarks/visits.py --file`."""
    trials = hq.read_trials(cases / "four_visits.csv", within="visit")
    fits = {name: hq.fit(trials, name, random_seed=1) for name in ("gain_loss", "r0_split")}
    for criterion in ("loo", "waic"):
        table = hq.compare(fits, criterion)
        assert table["elpd"].to_dict() == pytest.approx(
            {"r0_split": -1718.1, "gain_loss": -1744.4}, abs=1.2 + (criterion == "waic")
        )
        # The exact lead is 2.1 standard errors, so whether it counts as clear depends on the draws.
        assert table["elpd_diff"]["gain_loss"] < -1.9 * table["dse"]["gain_loss"]
        assert not table["doubt"].any() and table["p_eff"].max() < 30


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("read", "learner"),
    [
        (public_data.steingroever, "orl"),
        (public_data.kool, "two_step+repeat"),
        (public_data.collins, "working_memory"),
        (public_data.fontanesi, "gain_loss+diffusion"),
        (public_data.bahrami, "kalman"),
    ],
)
def test_larger_learners_are_integrated_too(read, learner, real_data):
    trials = read(real_data)
    fit = hq.fit(trials[trials["subject"].isin(trials["subject"].unique()[:8])], learner, **SHORT)
    subjects = predictive_density.elpd(fit, "waic", "subject").subjects
    assert subjects["gap"].max() < 1 and subjects["integration_error"].mean() < 0.15
    # Plain Monte Carlo needs the subject whom the population predicts best.
    subject, integrator = int(subjects["p_eff"].argmin()), Integrator(fit)
    integral = integrator(subject)
    integral.bounds(np.arange(300), 0.25)
    found = log_mean_exp(integral.under(integrator.population, np.full(500, 200)))
    wanted = from_the_prior(fit, subject, 200, 400_000, np.random.default_rng(0))
    assert found == pytest.approx(wanted, abs=0.15)
