from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq

P = {"alpha_gain": 0.5, "alpha_loss": 0.2, "temperature": 0.3, "r0_reward": 0.3, "r0_punish": -0.4}


@given(st.integers(0, 10_000), st.sampled_from(["intermixed", "reward-first", "punish-first"]))
def test_the_task_follows_the_papers(seed, order):
    task = hq.make_task(2, order, random_seed=seed)
    assert (task.groupby(["subject", "block"]).size() == 40).all()
    assert (task.groupby(["subject", "stimulus"]).size() == 40).all()
    category = np.where(task["outcome_A"] > task["outcome_B"], "A", "B")
    common = (category == task["optimal_choice"]).groupby([task["subject"], task["block"], task["stimulus"]])
    assert (common.mean() == 0.8).all()
    assert (
        task["outcome_A"] + task["outcome_B"] == task["trial_type"].map({"reward": 25, "punishment": -25})
    ).all()
    early = {"intermixed": 0.5, "reward-first": 1, "punish-first": 0}[order]
    assert (task.loc[task["block"] <= 2, "trial_type"] == "reward").mean() == early


def test_simulated_choices_have_the_references_probabilities():
    trials = hq.simulate("r0_split", pd.DataFrame(P, range(150)), random_seed=1)
    steps = [
        s for rows in reference.by_subject(trials).values() for s in reference.steps(rows, "r0_split", P, 25)
    ]
    chose_b, chance = (trials["choice"] == "B").to_numpy(), np.exp([step[0] for step in steps])
    chance_b = np.where(chose_b, chance, 1 - chance)
    for band in range(5):
        p, made = (v[np.floor(5 * chance_b) == band] for v in (chance_b, chose_b))
        assert abs(made.sum() - p.sum()) < 3.5 * np.sqrt((p * (1 - p)).sum())


def test_outcomes_come_from_the_schedule_and_the_seed_decides():
    task = hq.make_task(3, random_seed=1)
    before, trials = task.copy(), hq.simulate("r0_split", P, task, random_seed=2)
    pd.testing.assert_frame_equal(task, before)
    assert (
        trials["outcome"] == np.where(trials["choice"] == "A", task["outcome_A"], task["outcome_B"])
    ).all()
    assert (trials["optimal"] == (trials["choice"] == task["optimal_choice"])).all()
    pd.testing.assert_frame_equal(trials, hq.simulate("r0_split", P, task, random_seed=2))
    replayed = hq.simulate("r0_split", P, trials, random_seed=3)
    assert (replayed["choice"] != trials["choice"]).any()
    assert (
        replayed["outcome"] == np.where(replayed["choice"] == "A", task["outcome_A"], task["outcome_B"])
    ).all()


@pytest.mark.parametrize(
    ("rates", "wanted"), [(None, [0.3, 0.9]), ({"x": {1: 0.6, 0: 0.4}, "y": {1: 0.1, 0: 0.9}}, [0.6, 0.1])]
)
def test_other_tasks_replay_with_empirical_or_stated_rates(rates, wanted):
    rng = np.random.default_rng(0)
    choice = rng.choice(["x", "y", None], 8000)
    outcome = (rng.random(8000) < np.where(choice == "x", 0.3, 0.9)).astype(int)
    trials = pd.DataFrame(
        {"subject": np.arange(8000) // 80, "stimulus": "pair", "choice": choice, "outcome": outcome}
    )
    replayed = hq.simulate("q", {"alpha": 0.2, "temperature": 1}, trials, rates=rates, random_seed=1)
    assert replayed["choice"].isna().equals(trials["choice"].isna())
    assert replayed.groupby("choice")["outcome"].mean().tolist() == pytest.approx(wanted, abs=0.04)


@pytest.mark.parametrize(
    ("name", "column", "sizes"),
    [
        ("trial_order", "condition", {"intermixed": 36, "reward-first": 17, "punish-first": 19}),
        ("ptsd", "group", {"control": 39, "ptss": 48}),
    ],
)
def test_the_cohorts_have_the_papers_sizes_and_equal_their_csv_files(name, column, sizes):
    trials, truth = getattr(hq.datasets, name)(), hq.datasets.true_parameters(name)
    assert trials.groupby(column)["subject"].nunique().to_dict() == sizes
    folder = Path(__file__).parents[2] / "data"
    assert trials.pop("hierq_simulated").all()
    pd.testing.assert_frame_equal(pd.read_csv(folder / f"{name}.csv"), trials, check_dtype=False)
    pd.testing.assert_frame_equal(
        pd.read_csv(folder / f"{name}_parameters.csv", index_col=0), truth, check_dtype=False
    )
    learner = "r0" if name == "ptsd" else "r0_split"
    shuffled = truth.set_axis(np.roll(truth.index, 1))
    assert (
        hq.log_likelihood(trials, learner, truth).sum()
        > hq.log_likelihood(trials, learner, shuffled).sum() + 500
    )
