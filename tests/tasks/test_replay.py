import bandits
import numpy as np
import pandas as pd
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq
from hierq.likelihood.simulation import Game
from hierq.tasks import classes
from hierq.tasks.feedback import Feedback
from hierq.tasks.recorded import UnknownTask
from hierq.trials.declared import declare

Q = {"alpha": 0.4, "temperature": 0.2}
UNKNOWABLE = {("reversing", "absent"), ("drifting", "absent")}


def seeds(quick, slow):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.slow) for seed in slow)]


@pytest.mark.parametrize("seed", seeds([0], [1, 2, 3]))
@pytest.mark.parametrize("optimal", bandits.OPTIMAL)
@pytest.mark.parametrize("kind", bandits.KINDS)
def test_the_true_learner_replays_as_accurately_as_it_played(kind, optimal, seed):
    trials, best, truth = bandits.bandit(kind, optimal, seed, n=40)
    if (kind, optimal) in UNKNOWABLE:
        with pytest.raises(UnknownTask, match=r"outcome rates change.*rates=.*'optimal'.*'block'"):
            hq.simulate("gain_loss", truth, trials)
        return
    replayed = hq.simulate("gain_loss", truth, trials, random_seed=seed)
    assert bandits.accuracy(replayed, best) == pytest.approx(bandits.accuracy(trials, best), abs=5)
    if optimal != "absent":
        assert replayed["optimal"].isna().equals(trials["optimal"].isna())
        assert (replayed["optimal"] == (replayed["choice"] == best)).equals(replayed["optimal"].notna())


@pytest.mark.parametrize("remedy", ["optimal_choice", "block", "chance columns", "rates"])
def test_each_remedy_for_an_unknown_reversal_works(remedy):
    trials, best, truth = bandits.bandit("reversing", "absent", 4)
    turn = best.groupby([trials["subject"], trials["stimulus"]]).transform(
        lambda own: (own != own.shift()).cumsum()
    )
    chance = np.where(trials["stimulus"] == "moon", 0.8, 0.7)
    chance = np.where(best == "A", chance, 1 - chance)
    added = {
        "optimal_choice": {"optimal_choice": best},
        "block": {"block": turn.astype(int)},
        "chance columns": {"chance_A": chance, "chance_B": 1 - chance},
        "rates": {"pa": chance, "pb": 1 - chance},
    }[remedy]
    rates = {"A": "pa", "B": "pb"} if remedy == "rates" else None
    replayed = hq.simulate("gain_loss", truth, trials.assign(**added), rates=rates, random_seed=1)
    assert bandits.accuracy(replayed, best) == pytest.approx(bandits.accuracy(trials, best), abs=5)


def test_one_empty_optimal_cell_and_the_order_of_rows_change_nothing():
    trials, _, truth = bandits.bandit("reversing", "whole", 5, n=12)
    whole = hq.simulate("gain_loss", truth, trials, random_seed=1)
    gappy = trials.assign(optimal=trials["optimal"].mask(trials.index == 3)).sample(frac=1, random_state=0)
    again = hq.simulate("gain_loss", truth, gappy, random_seed=1)
    assert again.index.equals(gappy.index)
    pd.testing.assert_frame_equal(again.sort_index()[["choice", "outcome"]], whole[["choice", "outcome"]])


def test_a_cohort_plays_each_persons_own_task():
    trials, best, _ = bandits.bandit("counterbalanced", "absent", 6, n=20)
    means = {"alpha_gain": 0.45, "alpha_loss": 0.45, "temperature": 0.17}
    cohort = hq.studies.Cohort(trials=trials, means=means, sds=dict.fromkeys(means, 0.2))
    played = cohort.simulate("gain_loss", random_seed=1)[0]
    accuracy = bandits.accuracy(played.set_axis(_order(trials)).sort_index(), best)
    assert accuracy == pytest.approx(bandits.accuracy(trials, best), abs=5)


def test_images_that_differ_for_everyone_and_graded_outcomes_are_replayed():
    trials, best, truth = bandits.bandit("counterbalanced", "absent", 7)
    points = 60 * trials["outcome"] + np.random.default_rng(0).integers(0, 20, len(trials))
    own = trials.assign(stimulus=trials["stimulus"] + trials["subject"].astype(str), outcome=points)
    replayed = hq.simulate("gain_loss", truth, declare(own, outcome_scale=60), random_seed=1)
    assert bandits.accuracy(replayed.sort_index(), best) == pytest.approx(
        bandits.accuracy(trials, best), abs=6
    )


def _order(trials):
    return trials.sort_values(["subject", "trial"]).index


def test_columns_of_outcomes_are_found_by_their_agreement_with_the_trials():
    rng = np.random.default_rng(0)
    schedule = pd.DataFrame({"subject": np.arange(200) // 50, "outcome_1": rng.integers(0, 99, 200)})
    trials = hq.simulate("q", Q, schedule.assign(outcome_2=rng.integers(0, 99, 200)), random_seed=1)
    trials = trials.rename(columns={"outcome_1": "payoff_1", "outcome_2": "payoff_2"}).assign(
        rt_1=1.0, rt_2=2.0
    )
    for rates in (None, {1: "payoff_1", 2: "payoff_2"}):
        replayed = hq.simulate("q", Q, trials, rates=rates, random_seed=2)
        assert (replayed["choice"] != trials["choice"]).any()
        assert (
            replayed["outcome"] == trials["payoff_1"].where(replayed["choice"] == 1, trials["payoff_2"])
        ).all()
    with pytest.raises(hq.InputError, match="do not match 'outcome'"):
        hq.simulate("q", Q, trials, rates={1: "payoff_2", 2: "payoff_1"})


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("chance", "rates takes a mapping"),
        ({"A": {1: 0.8, 0: 0.2}}, "what choice 'B' gives on stimulus 'moon'"),
        ({"A": {1: 0.8}, "B": {1: 1}}, "sum to 1 for choice 'A'"),
        ({"A": 0.8, "B": 0.2}, "sum to 1 for choice"),
        ({"A": "absent", "B": "absent"}, "names the column 'absent'"),
        ({"A": "stimulus", "B": "stimulus"}, "must hold finite numbers"),
        ({"A": "pb", "B": "pa"}, "which column goes with which option"),
    ],
)
def test_bad_rates_are_refused(rates, message):
    trials, best, _ = bandits.bandit("counterbalanced", "absent", 0, n=6)
    trials = trials.assign(pa=np.where(best == "A", 0.75, 0.25), pb=np.where(best == "A", 0.25, 0.75))
    with pytest.raises(hq.InputError, match=message):
        hq.simulate("q", Q, trials, rates=rates)


def test_an_option_that_nobody_chose_is_not_made_up():
    trials = bandits.bandit("counterbalanced", "absent", 0, n=12)[0]
    trials.loc[trials["stimulus"] == "moon", "choice"] = "A"
    trials.loc[trials["stimulus"] == "moon", "outcome"] = np.random.default_rng(0).integers(0, 2, 720)
    with pytest.raises(UnknownTask, match="'moon', so its outcomes are unknown"):
        hq.simulate("q", Q, trials)


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=4).filter(any), min_size=1, max_size=4))
def test_pools_are_drawn_at_their_chances(weights):
    parts = [([k] * len(own), 10 * k + np.arange(len(own)), own) for k, own in enumerate(weights)]
    feedback = Feedback.of("", np.full((len(weights), 1), np.nan), np.arange(len(weights))[:, None], parts)
    drawn = feedback.draw(4000, np.random.default_rng(0))[..., 0]
    for k, own in enumerate(weights):
        shares = np.bincount((drawn[:, k] - 10 * k).astype(int), minlength=len(own)) / 4000
        np.testing.assert_allclose(shares, np.divide(own, sum(own)), atol=0.04)
        assert not shares[np.equal(own, 0)].any()
        assert feedback.expected()[k, 0] == pytest.approx(10 * k + np.average(range(len(own)), weights=own))


@pytest.mark.parametrize("kind", ["reversing", "drifting"])
def test_blocks_that_are_only_rests_do_not_pass_for_the_schedule(kind):
    trials, _, truth = bandits.bandit(kind, "absent", 1)
    with pytest.raises(UnknownTask, match="outcome rates change"):
        hq.simulate("gain_loss", truth, trials.assign(block=(trials["trial"] - 1) // 20))


@given(st.integers(0, 1000))
def test_the_switching_model_finds_reversals_and_only_those(seed):
    rng = np.random.default_rng(seed)
    stretch, time = np.divmod(np.arange(1500), 250)
    slot, start = rng.integers(0, 2, 1500), rng.integers(0, 2, 6)[stretch]
    for best, (least, most) in [(start, (-25, 5)), ((start + (time + 7 * stretch) // 40) % 2, (-190, -20))]:
        chance = np.where(slot == best, 0.85, 0.15)
        won = (rng.random(1500) < chance).astype(int)
        known = np.log(np.where(won, chance, 1 - chance)).sum()
        assert least < classes.switching(stretch, time, slot, won, 2) - known < most


def test_columns_that_belong_to_the_recorded_choices_are_neither_kept_nor_read():
    trials = schedules.play(schedules.iowa, "q", Q | {"temperature": 2})
    gain = np.where(trials["choice"] < "C", 100, 50)
    trials = trials.assign(
        gain=gain, loss=gain - trials["outcome"], good=trials["optimal"] == 1, age=trials["subject"] % 4
    )
    assert set(trials) - set(hq.simulate("q", Q, trials)) == {"gain", "loss", "good"}
    reads_loss = hq.learner("q").varying("alpha", "loss", "slope", hq.Parameter())
    with pytest.raises(UnknownTask, match="reads 'loss'"):
        hq.simulate(reads_loss, Q | {"slope": 0}, trials)


def test_copies_and_beginnings_of_people_play_the_task_that_the_whole_table_told():
    trials, best, truth = bandits.bandit("counterbalanced", "absent", 8, n=12)
    rows = np.tile(np.flatnonzero(trials["trial"] <= 8), 30)
    copies = trials.iloc[rows].assign(subject=np.arange(len(rows)) // 8).reset_index(drop=True)
    game = Game.of(hq.learner("gain_loss"), trials).resampled(copies, rows)
    played = game.trials(np.tile(truth.to_numpy(), (30, 1)), np.random.default_rng(0))
    chose_best = played["choice"].to_numpy() == best.to_numpy()[rows]
    assert played["outcome"].groupby(chose_best).mean().tolist() == pytest.approx([0.25, 0.75], abs=0.08)
