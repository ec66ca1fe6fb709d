"""Formula terms that change from trial to trial."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, ndtr

import hierq as hq
from hierq.cli import main
from hierq.models.problem import Problem, Settings
from hierq.report import blocks

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
N, T = 24, 160
FORMULA = {"alpha": "group * theta", "temperature": "cue"}


def play(rate, temperature, choices=None, outcomes=None):
    """A plain Q-learner with (trial, subject) parameters: its choices, outcomes and their probabilities."""
    rng, q, people, played = np.random.default_rng(1), np.zeros((N, 2)), np.arange(N), []
    for t in range(T):
        chance = expit((q[:, 1] - q[:, 0]) / temperature[t])
        choice = (rng.random(N) < chance).astype(int) if choices is None else choices[t]
        paid = np.where(rng.random(N) < np.where(choice == t // 20 % 2, 0.8, 0.2), 1, -1)
        outcome = paid if outcomes is None else outcomes[t]
        q[people, choice] += rate[t] * (outcome - q[people, choice])
        played.append([choice, outcome, np.where(choice, chance, 1 - chance)])
    return np.moveaxis(played, 1, 0)


@pytest.fixture(scope="module")
def trials():
    """The rate rises with theta within the people of group b, and falls with it between people."""
    rng, in_b = np.random.default_rng(0), np.arange(N) >= N // 2
    level, change, cue = rng.normal(size=N), rng.normal(size=(T, N)), rng.random((T, N)) < 0.3
    rate = ndtr(-0.4 - 0.4 * level + 0.1 * rng.normal(size=N) + 0.6 * in_b * change)
    choice, outcome, _ = play(rate, np.exp(-1.3 + 0.8 * cue))
    columns = {"subject": np.arange(N), "trial": np.arange(T)[:, None] + 1, "group": np.where(in_b, "b", "a")}
    columns |= {"theta": 50 + 10 * (level + change), "cue": np.where(cue, "loud", "calm")}
    columns |= {"choice": np.where(choice, "B", "A"), "outcome": outcome}
    return pd.DataFrame({name: np.broadcast_to(v, (T, N)).ravel() for name, v in columns.items()}).assign(
        stimulus="s"
    )


@pytest.fixture(scope="module")
def fit(trials):
    return hq.fit(trials, "q", formula=FORMULA, draws=200, tune=150, chains=2, cores=1, random_seed=1)


def pose(trials, formula, learner="q", **settings):
    return Problem(trials, hq.learner(learner), Settings(formula=formula, **settings))


def near(table, truth):
    assert abs(table["mean"].item() - truth) < 3 * table["sd"].item() < (abs(truth) or np.inf)


def test_changes_within_people_are_told_from_differences_between_them(fit):
    near(fit.slope("alpha", "theta", at="b"), 0.06)
    near(fit.slope("alpha", "theta", at="a"), 0)
    near(fit.slope("alpha", "mean(theta)"), -0.04)
    assert fit.slope()["covariate"].tolist() == ["theta", "mean(theta)"]
    assert fit.slope(None, "theta").equals(fit.slope("alpha", "theta"))
    ends = fit.contrast("alpha", {"theta": 60}, {"theta": 40}, quantity="link")
    assert ends["mean"].item() == pytest.approx(20 * fit.slope("alpha", "theta")["mean"].item())
    assert fit.contrast("alpha_theta_slope", "b", "a")["hdi_low"].item() > 0


def test_a_factors_levels_are_contrasted(fit):
    near(fit.contrast("temperature", "loud", "calm", quantity="link"), 0.8)
    assert fit.contrast(factor="cue")[["parameter", "a", "b"]].values.tolist() == [
        ["temperature", "calm", "loud"]
    ]
    means = fit.marginal_means("temperature", "cue", quantity="link")
    near(means.loc[["calm"]], -1.3)
    with pytest.raises(hq.InputError, match=r"contrast\(factor='cue'\)"):
        fit.slope("temperature", "cue")


def test_the_likelihood_is_that_of_a_plain_learner_whose_parameters_change(fit, trials):
    own = fit.subjects()[list(fit.learner.parameters)]
    theta, cue, chose_b, outcome = (
        np.reshape(column.to_numpy(float), (T, N))
        for column in (trials["theta"], trials["cue"] == "loud", trials["choice"] == "B", trials["outcome"])
    )
    theta, cue = theta - theta.mean(axis=0), cue - cue.mean(axis=0)
    x = hq.Parameter(0, 1).linked(own["alpha"].to_numpy())
    rate = ndtr(x + own["alpha_theta_slope"].to_numpy() * theta / (2 * theta.std()))
    temperature = own["temperature"].to_numpy() * np.exp(own["temperature_cue_slope"].to_numpy() * cue)
    wanted = np.log(play(rate, temperature, chose_b.astype(int), outcome)[2]).sum(axis=0)
    np.testing.assert_allclose(np.ravel(hq.log_likelihood(fit.trials, fit.learner, own)), wanted, rtol=1e-10)


def test_the_fit_is_saved_posed_again_and_replayed(fit, tmp_path):
    loaded = hq.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.slope().equals(fit.slope()) and loaded.contrast(factor="cue").equals(
        fit.contrast(factor="cue")
    )
    assert hq.regressors(loaded, draws=4).equals(hq.regressors(fit, draws=4))
    again = Problem(loaded.trials, loaded.learner, Settings(formula=FORMULA))
    assert list(again.learner.parameters) == list(fit.learner.parameters)
    simulated = hq.simulate(
        fit.learner, fit.subjects()[list(fit.learner.parameters)], fit.trials, random_seed=1
    )
    assert simulated["theta"].equals(fit.trials["theta"])
    assert "within a subject" in hq.plots.covariate(fit, "alpha", "theta").get_supxlabel().replace("\n", " ")


@pytest.mark.slow
def test_loo_prefers_the_true_terms_and_the_report_lists_them(fit, trials, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "picture", lambda title, figure: blocks.Block("text", title))
    plain = hq.fit(trials, "q", draws=200, tune=150, chains=2, cores=1, random_seed=1)
    assert hq.compare({"plain": plain, "terms": fit}, "waic", cores=1).index[0] == "terms"
    page = fit.report(tmp_path / "report.html", loo=False).read_text(encoding="utf-8")
    assert "could not be given" not in page
    assert all(
        words in page for words in ("mean(theta)", "levels of cue", "changed from trial to trial with theta")
    )
    trials.to_csv(tmp_path / "trials.csv", index=False)
    line = f"fit {tmp_path / 'trials.csv'} --learner q --draws 10 --tune 20 --out {tmp_path}".split()
    CliRunner().invoke(main, [*line, "--formula", "alpha ~ theta + cue"], catch_exceptions=False)
    assert pd.read_csv(tmp_path / "slopes.csv")["covariate"].tolist() == ["theta", "mean(theta)"]
    assert pd.read_csv(tmp_path / "contrasts.csv")["a"].tolist() == ["calm"]


def test_terms_expand_into_slopes(trials):
    table = trials.assign(cue=np.array(list("xyz"))[trials["trial"] % 3], age=30.5 + trials["subject"])
    problem = pose(table, {"alpha": "cue:theta + age:theta"})
    slopes = ["alpha_theta_slope", "alpha_cue_theta_1_slope", "alpha_cue_theta_2_slope"]
    assert list(problem.learner.parameters) == ["alpha", "temperature", *slopes]
    assert problem.design.columns("alpha_theta_slope") == ["age"]
    both = pose(trials, "theta")
    assert list(pose(both.lanes.table, "theta", both.learner).learner.parameters) == list(
        both.learner.parameters
    )
    centred = trials.assign(theta=trials["theta"] - trials.groupby("subject")["theta"].transform("mean"))
    assert pose(centred, "theta").design.covariates == []
    # Means that only tell the groups apart cannot have a slope beside them.
    apart = centred.assign(theta=centred["theta"] + 30 * (trials["group"] == "b"))
    assert pose(apart, "group + theta").design.columns("alpha") == ["theta", "group"]


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda t: t.assign(rt=t["theta"].abs() / 50), "rt", "response that temperature predicts"),
        (lambda t: t, "outcome", "depends on this trial's response"),
        (lambda t: t.assign(theta=t["theta"].mask(t.index == 7, -999)), "theta", "'-999' for subject '7'"),
        (lambda t: t.assign(theta=t["trial"] % 3 + 1), "theta", "labels or amounts"),
        (
            lambda t: t.assign(age=(t["subject"] + 20).mask(t.index == 7, 72)),
            "age",
            "changes within subject '7'",
        ),
        (lambda t: t.assign(cue=t["trial"] % 30), "C(cue)", "30 levels"),
        (lambda t: t.assign(cue=t["trial"] % 12), "C(cue)", "more than 16 trial-level slopes"),
        (lambda t: t.assign(cue=t["trial"] > 80).drop(columns="trial"), "cue", "share an ID"),
    ],
)
def test_bad_terms_are_refused(trials, change, formula, message):
    with pytest.raises(hq.InputError, match=message):
        pose(change(trials), formula)


def test_the_remedies_for_gaps_and_for_by_work(trials):
    gappy = trials.assign(theta=trials["theta"].mask(trials.index == 7))
    with pytest.raises(hq.InputError, match="empty on 1 answered trials, in rows '7'") as caught:
        pose(gappy, "theta")
    filled = gappy.assign(theta=eval(str(caught.value).rpartition(": ")[2][:-1], {"trials": gappy}))
    assert pose(filled, "theta").lanes.table["hierq_term_theta"][7] == pytest.approx(0)
    pose(gappy.assign(choice=gappy["choice"].mask(gappy.index == 7)), "theta")
    for column in ("theta", "stimulus"):
        table = trials.assign(stimulus=trials["cue"])
        with pytest.raises(hq.InputError, match="by= is for groups") as caught:
            pose(table, None, by=column)
        assert "within=" not in str(caught.value)
        assert (
            len(pose(table, eval(re.search(r"formula=(\{.*?\})", str(caught.value))[1])).learner.parameters)
            == 3
        )
