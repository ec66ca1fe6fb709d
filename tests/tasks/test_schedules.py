import numpy as np
import pandas as pd
import pytest
import schedules

import hierq as hq

Q = {"alpha": 0.3, "temperature": 0.2}
COINS = {"x": {1: 0.8, 0: 0.2}, "y": {1: 0.2, 0: 0.8}}
ROWS = pd.DataFrame({"subject": np.arange(600) // 60, "trial": np.arange(600) % 60})


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        (schedules.selection, "gain_loss"),
        (schedules.go_nogo, "q+sensitivity+bias+pavlovian"),
        (schedules.reversal, "q+fictive"),
        (schedules.iowa, "orl"),
        (schedules.restless, "kalman"),
        (schedules.two_step, "two_step"),
        (schedules.working_memory, "working_memory"),
        (schedules.selection, "q+repeat+diffusion"),
    ],
)
def test_every_task_simulates_reads_back_and_replays(task, learner, tmp_path):
    parameters = {
        name: p.natural(p.prior("mean").location) for name, p in hq.learner(learner).parameters.items()
    }
    trials = schedules.play(task, learner, parameters)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    fit = hq.log_likelihood(trials, learner, parameters)
    np.testing.assert_allclose(
        hq.log_likelihood(hq.read_trials(tmp_path / "trials.csv"), learner, parameters), fit
    )
    replayed = hq.simulate(learner, parameters, trials, random_seed=1)
    assert list(replayed) == list(trials) and (replayed["choice"] != trials["choice"]).any()
    assert replayed["outcome"].isna().equals(trials["outcome"].isna())
    assert hq.log_likelihood(replayed, learner, parameters).mean() == pytest.approx(fit.mean(), rel=0.2)


def test_outcomes_belong_to_options_and_sides_follow_the_choice():
    trials = schedules.play(schedules.selection, "q", Q | {"temperature": 2}, n_trials=600)
    for table in (
        trials,
        hq.simulate("q", Q | {"temperature": 2}, trials.drop(columns="optimal"), random_seed=1),
    ):
        rates = table.groupby("choice")["outcome"].mean()
        assert rates.tolist() == pytest.approx([0.8, 0.2, 0.7, 0.3, 0.6, 0.4], abs=0.06)
        assert (table["left"].where(table["side"] == "left", table["right"]) == table["choice"]).all()


def test_forced_trials_stay_as_they_are_and_the_schedule_is_not_changed():
    schedule = ROWS.assign(forced_choice=np.where(ROWS["trial"] < 4, "y", None)).sample(
        frac=1, random_state=0
    )
    before, trials = schedule.copy(), hq.simulate("q", Q, schedule, rates=COINS, random_seed=1)
    pd.testing.assert_frame_equal(schedule, before)
    forced = schedule["trial"] < 4
    assert trials.index.equals(schedule.index) and (trials["choice"][forced] == "y").all()
    replayed = hq.simulate("q", Q, trials, random_seed=2)
    pd.testing.assert_frame_equal(replayed[forced], trials[forced])
    assert hq.predictive_check(hq.fit_grid(trials, "q"), draws=2).curves["n_trials"].sum() == (~forced).sum()


def test_the_other_outcome_is_shown_where_the_schedule_says():
    schedule = ROWS.assign(
        outcome_x=ROWS["trial"] % 2, outcome_y=-(ROWS["trial"] % 3 // 2), full_feedback=ROWS["trial"] < 30
    )
    trials = hq.simulate("q+forgone", Q | {"alpha_forgone": 0.3}, schedule, random_seed=1)
    both = (schedule["outcome_x"] + schedule["outcome_y"]).where(schedule["full_feedback"])
    np.testing.assert_array_equal(trials["outcome"] + trials["outcome_unchosen"], both)


def test_stimuli_may_have_options_of_their_own_and_trials_may_offer_two_or_three():
    schedule = ROWS.assign(stimulus=np.where(ROWS["trial"] % 2, "xy", "uv"))
    rates = {("xy", "x"): {1: 1}, ("xy", "y"): {0: 1}, ("uv", "u"): {0: 1}, ("uv", "v"): {-1: 1}}
    trials = hq.simulate(
        "r0_inverse", {"alpha_gain": 0.3, "alpha_loss": 0.3, "temperature": 1, "r0": 0}, schedule, rates=rates
    )
    seen = trials[["stimulus", "choice", "outcome", "trial_type"]].drop_duplicates().sort_values("choice")
    assert seen.to_numpy().tolist() == [
        ["uv", "u", 0, "punishment"],
        ["uv", "v", -1, "punishment"],
        ["xy", "x", 1, "reward"],
        ["xy", "y", 0, "reward"],
    ]
    schedule = ROWS.assign(a="x", b="y", c=np.where(ROWS["trial"] % 2, "z", None))
    trials = hq.simulate(
        "q", Q, schedule, rates=COINS | {"z": {1: 1}}, offered=["a", "b", "c"], random_seed=1
    )
    assert (trials["choice"] == "z").groupby(ROWS["trial"] % 2).any().tolist() == [False, True]
    assert trials["optimal"].astype(bool).equals(trials["choice"] == schedule["c"].fillna("x"))


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (ROWS, {}, "what the options give"),
        (ROWS[:0], {"rates": COINS}, "a row for each trial"),
        (ROWS.assign(outcome_x=1), {}, "fewer than two options"),
        (ROWS.assign(outcome_x=1, outcome_y=0), {"rates": COINS}, "its own schedule"),
        (ROWS.assign(outcome_x=1, outcome_y=ROWS["trial"].replace(3, np.nan)), {}, "choice 'y' gives"),
        (ROWS.assign(chance_x=80, chance_y=20), {}, "from 0 to 1"),
        (ROWS.assign(forced_choice="z"), {"rates": COINS}, "must name an option"),
        (ROWS.assign(a="x", b="z"), {"rates": COINS, "offered": ["a", "b"]}, "choice 'z' gives"),
        (ROWS, {"rates": COINS, "test": {"phase": "test"}}, "names the column 'phase'"),
        (ROWS, {"rates": COINS, "ofered": ["a"]}, "Unknown argument"),
        (ROWS.assign(choice="x"), {"restart": "block"}, "is for schedules"),
    ],
)
def test_bad_schedules_are_refused(schedule, options, message):
    with pytest.raises(hq.InputError, match=message):
        hq.simulate("q", Q, schedule, **options)
