from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import reference
from cohorts import cohort
from scipy import stats
from scipy.special import logsumexp, ndtr

import hierq as hq
from hierq.comparison import estimators
from hierq.comparison.ranking import _ranking

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
MODEST = {"draws": 250, "tune": 100, "chains": 2, "random_seed": 1}


@pytest.fixture(scope="module")
def trials():
    table = cohort("gain_loss", 16, 1, alpha_gain=0.5, alpha_loss=-1.8, temperature=-1.6)
    table.loc[::41, "choice"] = None
    return table.sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def fits(trials):
    return {name: hq.fit(trials, name, by="group", **MODEST) for name in ("q", "gain_loss")}


@pytest.fixture(scope="module")
def grid(trials):
    return hq.fit_grid(trials, "gain_loss")


def test_waic_and_loo_match_r():
    """R's loo 2.5 on the same matrix; see r/waic.R."""
    matrix = np.loadtxt(Path(__file__).parents[1] / "r" / "log_likelihood.csv", delimiter=",").T
    elpd, p_waic = estimators.waic_terms(matrix)
    found = [elpd.sum(), p_waic.sum(), _ranking(pd.DataFrame({"m": elpd}))["se"].item()]
    assert found == pytest.approx([-176.25400923948, 2.47205189356, 9.860674411427], abs=1e-9)
    assert estimators.loo_terms(matrix)[0].sum() == pytest.approx(-176.31075961677, abs=1e-3)


def test_the_integrated_likelihood_matches_quadrature(fits):
    fit, x = fits["q"], np.linspace(-5, 5, 61)
    rows = reference.by_subject(fit.trials.sort_values("trial"))["s09"]
    surface = [
        [
            reference.log_likelihood(rows, "q", {"alpha": ndtr(a), "temperature": np.exp(t)}, scale=25)
            for t in x
        ]
        for a in x
    ]
    posterior = fit.idata.posterior.to_dataset().sel(group="b")
    prior = [
        stats.norm.logpdf(
            x,
            p.linked(posterior[f"{n}_group"].values.reshape(-1, 1)),
            posterior[f"{n}_sd"].values.reshape(-1, 1),
        )
        for n, p in fit.learner.parameters.items()
    ]
    wanted = logsumexp(surface + prior[0][:, :, None] + prior[1][:, None, :], axis=(1, 2)) + 2 * np.log(
        x[1] - x[0]
    )
    resolved = (np.minimum(posterior["alpha_sd"], posterior["temperature_sd"]) > 0.12).values.ravel()
    found = hq.pointwise_log_likelihood(fit, "subject").log_likelihood["choice"].sel(subject="s09")
    error = (found.values.ravel() - wanted)[resolved]
    assert resolved.sum() > 50 and abs(error.mean()) < 0.05 and error.std() < 0.1


@pytest.mark.parametrize(("lead", "noise", "clear"), [(5, 0.1, True), (3.9, 0.1, False), (5, 1.0, False)])
def test_a_clear_winner_leads_by_4_and_2_dse(lead, noise, clear):
    terms = pd.DataFrame({"far": -9.0, "near": -lead / 10 + noise * np.tile([1, -1], 5), "best": 0.0})
    assert _ranking(terms)["clear_winner"].to_dict() == {"best": clear, "near": False, "far": False}


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_trial_loo_matches_arviz_and_clusters_its_errors(fits):
    fit, idata = fits["gain_loss"], hq.pointwise_log_likelihood(fits["gain_loss"])
    pointwise = idata.log_likelihood["choice"]
    assert (
        pointwise.sizes["trial"] == fit.trials["choice"].notna().sum() and "log_likelihood" not in fit.idata
    )
    first = pd.DataFrame(fit.values()[0], fit.lanes.units, list(fit.learner.parameters))
    assert pointwise[0, 0].sum() == pytest.approx(hq.log_likelihood(fit.trials, "gain_loss", first).sum())
    theirs, ours = az.loo(idata, reff=1, pointwise=True), hq.compare(fits, unit="trial").loc["gain_loss"]
    by_subject = theirs.elpd_i.to_series().groupby(fit.trials["subject"].to_numpy()[pointwise["trial"]]).sum()
    assert [ours["elpd"], ours["se"]] == pytest.approx([theirs.elpd, 4 * by_subject.std()], abs=0.01)
    assert "optimistic" in ours["method"]


def test_criteria_take_aic_and_bic_from_the_grid(fits, grid):
    table = hq.criteria(fits)
    assert table.loc[["AIC", "BIC"], "gain_loss"].tolist() == pytest.approx(
        grid.estimates[["aic", "bic"]].sum().tolist()
    )
    assert table["scale"].str.contains("better").all()


def test_fits_of_different_data_are_refused(fits, trials):
    other = hq.fit(trials, "q", window="first 60", draws=10, tune=20, chains=2)
    for function in (hq.compare, hq.criteria, hq.bms):
        with pytest.raises(hq.InputError, match="different data"):
            function({"whole": fits["q"], "part": other})
    with pytest.raises(hq.InputError, match="differ in trials"):
        hq.parity(other, hq.fit_grid(trials, "q"))
    with pytest.raises(hq.InputError, match="fix different values"):
        hq.criteria(fits, {name: hq.fit_grid(trials, name, fixed={"temperature": 0.3}) for name in fits})


def test_parity(fits, grid):
    result = hq.parity(fits["gain_loss"], grid)
    rows = result.subjects.loc["alpha_gain"]
    assert result.parameters.loc["alpha_gain", "pearson"] == pytest.approx(
        rows["grid"].corr(rows["posterior"])
    )
    lost = -hq.log_likelihood(grid.trials, "gain_loss", fits["gain_loss"].subjects()) - grid.estimates["nll"]
    np.testing.assert_allclose(rows["nll_lost"], lost)
    test = result.tests.iloc[0]
    assert test["p"] == pytest.approx(
        stats.ttest_ind(rows["grid"][:8], rows["grid"][8:], equal_var=test["test"] == "Student").pvalue
    )
    assert rows["shrinkage"].mean() > 0 and any("on a bound" in note for note in result.notes)


def test_regressors_are_aligned_with_the_input_rows(fits, grid, trials):
    table = hq.regressors(grid, draws=50)
    assert table.index.equals(trials.index) and table["prediction_error"].isna().equals(
        trials["choice"].isna()
    )
    own = trials[trials["subject"] == "s05"].sort_values("trial")
    p = grid.estimates.loc["s05", list(grid.learner.parameters)].to_dict()
    steps = np.array(
        [step or [np.nan] * 3 for step in reference.steps(own.to_dict("records"), "gain_loss", p, 25)]
    )
    steps[:, 0] = np.exp(steps[:, 0])
    np.testing.assert_allclose(
        table.loc[own.index, ["p_choice", "q_chosen", "prediction_error"]], steps, atol=1e-12
    )
    posterior, draws = hq.regressors(fits["gain_loss"], draws=5), fits["gain_loss"].values(5)[:, 5]
    runs = [
        reference.steps(own.to_dict("records"), "gain_loss", dict(zip(p, d, strict=True)), 25) for d in draws
    ]
    errors = np.array([[step[2] if step else np.nan for step in run] for run in runs])
    np.testing.assert_allclose(posterior.loc[own.index, "prediction_error"], errors.mean(axis=0), atol=1e-12)
    assert posterior["q_a"].notna().all()
    assert (posterior["q_a_high"] >= posterior["q_a_low"]).all() and posterior["q_a_sd"].max() > 0


def test_prior_sensitivity_notices_a_prior_that_fights_the_data(fits, trials):
    tight = hq.fit(trials, "gain_loss", priors={"alpha_gain": {"mean": "Normal(-0.5, 0.15)"}}, **MODEST)
    row = hq.prior_sensitivity(tight, "alpha_gain").iloc[0]
    assert (
        row["diagnosis"] == "possible prior-data conflict"
        and row["mean_weaker"] > row["mean"] > row["mean_stronger"]
    )
    assert hq.prior_sensitivity(fits["gain_loss"], "temperature", "a", "b")["prior"].item() < row["prior"] / 3
