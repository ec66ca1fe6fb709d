import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.special import logsumexp

import hierq as hq

SIX = ["q", "gain_loss", "r0", "r0_inverse", "r0_split", "r0_perseveration"]
COARSE = {"alpha": [0, 0.3, 1], "temperature": [0, 0.2, 1], "r0": [-1, 0, 0.6], "perseveration": [-1, 0, 2]}


def responders(n_trials):
    """An always-optimal, a one-key, a random and a learning subject."""
    task = hq.make_task(["optimal", "one key", "random", "learner"], n_trials=n_trials, random_seed=1)
    trials = hq.simulate("q", {"alpha": 0.3, "temperature": 0.2}, task, random_seed=1)
    rules = {
        "optimal": task["optimal_choice"],
        "one key": "A",
        "random": np.random.default_rng(1).choice(["A", "B"], len(task)),
    }
    for subject, choice in rules.items():
        trials["choice"] = trials["choice"].mask(trials["subject"] == subject, choice)
    trials["outcome"] = np.where(trials["choice"] == "A", task["outcome_A"], task["outcome_B"])
    trials.loc[[125, 150], "choice"] = None
    return trials.drop(columns="optimal")


@pytest.mark.parametrize("name", SIX)
def test_the_grid_equals_brute_force(name):
    trials = responders(40)
    grid = {p: COARSE[p.split("_")[0]] for p in hq.learner(name).parameters}
    result = hq.fit_grid(trials, name, grid=grid)
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    for subject, rows in reference.by_subject(trials).items():
        nll = np.array([-reference.log_likelihood(rows, name, point, scale=25) for point in points])
        found, n, k = result.estimates.loc[subject], sum(pd.notna(row["choice"]) for row in rows), len(grid)
        ties = [point for point, value in zip(points, nll, strict=True) if value <= nll.min() + 1e-9]
        assert found["nll"] == pytest.approx(nll.min(), abs=1e-8)
        assert found[list(grid)].to_dict() in ties
        assert (found["n_ties"], found["n_trials"]) == (len(ties), n)
        r0 = [p for p in grid if p.startswith("r0")]
        assert (found[r0] == 0).sum() == max(sum(tie[p] == 0 for p in r0) for tie in ties)
        wanted = [
            np.exp(-nll.min() / n),
            2 * nll.min() + 2 * k,
            2 * nll.min() + k * np.log(n),
            logsumexp(-nll, b=1 / len(nll)),
        ]
        assert found[["p_choice", "aic", "bic", "log_evidence"]].tolist() == pytest.approx(wanted)
        assert set(filter(None, found["on_bound"].split(", "))) == {p for p in grid if found[p] != grid[p][1]}
        first, *_, last = grid
        least = pd.DataFrame(points).assign(nll=nll).pivot_table("nll", last, first, aggfunc="min")
        np.testing.assert_allclose(result.surface(subject, first, last), least, atol=1e-8)


@pytest.mark.parametrize("name", SIX)
def test_the_papers_grid_agrees_with_log_likelihood(name):
    trials = responders(160)
    estimates = hq.fit_grid(trials, name).estimates
    np.testing.assert_allclose(estimates["nll"], -hq.log_likelihood(trials, name, estimates), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("q", {}),
        ("pst_gainloss_Q", {"alpha_neg": 0.2}),
        ("r0_perseveration", {"alpha_loss": 0.2, "r0": 0.1, "perseveration": 0}),
        ("r0_perseveration", {"alpha_loss": 0.2, "r0": 0.1, "perseveration": 0.5}),
        ("q+lapse", {"lapse": 0.1}),
    ],
)
def test_the_surface_is_exact_from_the_greedy_limit_to_chance(name, fixed):
    learner, trials = hq.learner(name, fixed=fixed), responders(160)
    rate, scale = learner.parameters
    grid = {rate: [0.3], scale: [0, *(2.0 ** np.arange(-11, 4)), *(0.3 * 2.0 ** np.arange(-5, 5))]}
    result = hq.fit_grid(trials, learner, grid=grid)
    for subject, rows in reference.by_subject(trials).items():
        found = result.surface(subject, rate, scale).iloc[:, 0]
        points = [fixed | {rate: 0.3, scale: value} for value in found.index]
        wanted = [-reference.log_likelihood(rows, name, point, scale=25) for point in points]
        np.testing.assert_allclose(found, wanted, rtol=1e-11, atol=1e-10)


def test_an_r0_that_a_subject_never_met_is_nan_and_free():
    trials = hq.simulate(
        "q", pd.DataFrame({"alpha": 0.3, "temperature": 0.2}, [1, 2]), "reward-first", random_seed=1
    )
    estimates = hq.fit_grid(trials, window="first 80").estimates
    assert estimates["r0_punish"].isna().all()
    np.testing.assert_allclose(estimates["aic"], 2 * estimates["nll"] + 8)
    np.testing.assert_allclose(
        estimates["nll"], -hq.log_likelihood(trials, "r0_split", estimates, window="first 80")
    )
    late = hq.fit_grid(trials, window="last 80", carry_over=True).estimates
    assert late["r0_reward"].isna().all() and late["r0_punish"].notna().all()


def test_nearly_optimal_responders_get_r0_punish_near_1_but_not_r0_reward_near_minus_1():
    """The figures in docs/papers.md."""
    task = hq.make_task(30, random_seed=1)
    choice = np.where(
        (task["optimal_choice"] == "A") == (np.random.default_rng(1).random(len(task)) < 0.95), "A", "B"
    )
    trials = task.assign(choice=choice, outcome=np.where(choice == "A", task["outcome_A"], task["outcome_B"]))
    estimates = hq.fit_grid(trials).estimates
    assert estimates["r0_punish"].median() >= 0.8 and estimates["r0_reward"].median() > -0.5


def test_fixing_and_refining():
    trials = responders(160)
    fixed = hq.fit_grid(trials, "q", fixed={"temperature": 0.33}).estimates
    assert (fixed["n_parameters"] == 1).all()
    np.testing.assert_allclose(fixed["nll"], -hq.log_likelihood(trials, "q", fixed))
    fine = hq.fit_grid(
        trials, "q", grid={p: np.linspace(0, 1, 401) for p in ("alpha", "temperature")}
    ).estimates
    coarse, refined = (hq.fit_grid(trials, "q", refine=refine).estimates for refine in (False, True))
    assert (refined["nll"] <= coarse["nll"]).all()
    assert refined.loc["learner", "nll"] <= fine.loc["learner", "nll"] < coarse.loc["learner", "nll"]
    np.testing.assert_allclose(refined["nll"], -hq.log_likelihood(trials, "q", refined), atol=1e-8)


def test_grid_draws_follow_the_likelihood():
    trials = responders(40).query("subject == 'learner'")
    grid = {p: COARSE[p.split("_")[0]] for p in hq.learner("r0_split").parameters}
    points = pd.DataFrame(itertools.product(*grid.values()), columns=list(grid))
    rows = trials.to_dict("records")
    weight = np.exp(
        [reference.log_likelihood(rows, "r0_split", p, scale=25) for p in points.to_dict("records")]
    )
    drawn = hq.fit_grid(trials, grid=grid).values(20_000)[:, 0]
    np.testing.assert_allclose(drawn.mean(axis=0), weight @ points / weight.sum(), atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"grid": dict.fromkeys(["alpha_gain", "alpha_loss", "temperature"], np.linspace(0, 1, 1000))},
            "441,000,000,000 points",
        ),
        ({"grid": {"beta": [1]}}, "Unknown free parameter in grid 'beta'"),
        ({"grid": {"alpha_gain": [0, 2]}}, "from 0 to 1"),
        ({"window": "middle"}, "Cannot read the window"),
        ({"window": (500, 600)}, "No answered trial"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(hq.InputError, match=message):
        hq.fit_grid(responders(40), **options)


def test_the_grid_does_not_import_pymc():
    code = "import sys, hierq as hq; hq.bms({n: hq.fit_grid(hq.datasets.ptsd(), n) for n in ('q', 'gain_loss')});"
    code += "assert not {'pymc', 'jax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
