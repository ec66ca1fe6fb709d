import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq
from hierq import behaviour
from hierq.errors import InputError
from hierq.trials import as_trials

BEST = {"S1": "A", "S2": "B", "S3": "A", "S4": "B"}


def simulate(seed=0, subjects=4, sessions=1, miss=0.1):
    """Biased random responders on four blocks of 20 trials of the papers' task."""
    rng, rows = np.random.default_rng(seed), []
    for subject, session, block in np.ndindex(subjects, sessions, 4):
        for i, stimulus in enumerate(rng.permutation(list(BEST) * 5)):
            optimal = rng.random() < 0.7
            choice = BEST[stimulus] if optimal else {"A": "B", "B": "A"}[BEST[stimulus]]
            kind = "reward" if stimulus < "S3" else "punishment"
            outcome = 25 * (optimal == (rng.random() < 0.8)) - 25 * (kind == "punishment")
            row = dict(
                subject=f"s{subject + 8}", condition="xy"[subject % 2], session=session, block=block + 1
            )
            row |= dict(
                trial=20 * block + i, stimulus=str(stimulus), trial_type=kind, rt=rng.uniform(300, 900)
            )
            answer = dict(choice=choice, outcome=outcome, optimal=float(optimal))
            rows.append(row | (answer if rng.random() >= miss else {}))
    return pd.DataFrame(rows)


TRIALS = simulate()


def sequence(choices, outcomes, **columns):
    choices = [None if c == "-" else c for c in choices]
    return pd.DataFrame(dict(subject=1, stimulus="S", choice=choices, outcome=outcomes) | columns)


def plain_counts(trials):
    last, counts = {}, Counter()
    for row in trials.dropna(subset="choice").itertuples():
        lane = (row.subject, row.session, row.stimulus)
        if lane in last:
            won = last[lane].outcome == (25 if row.trial_type == "reward" else 0)
            key = (row.subject, row.stimulus, "win-stay" if won else "lose-shift")
            counts[*key, "opportunities"] += 1
            counts[*key, "count"] += won == (row.choice == last[lane].choice)
        last[lane] = row
    return counts


@given(st.integers(0, 1000), st.sampled_from([0, 0.2, 0.7]))
def test_win_stay_lose_shift_matches_a_plain_loop(seed, miss):
    trials = simulate(seed, subjects=2, sessions=2, miss=miss)
    expected = plain_counts(trials)
    result = behaviour.win_stay_lose_shift(trials.sample(frac=1, random_state=seed))
    assert len(result) == 16
    for row in result.to_dict("records"):
        for column in ("count", "opportunities"):
            assert row[column] == expected[row["subject"], row["stimulus"], row["response"], column]


@pytest.mark.parametrize(("win", "loss"), [(1, 0), (1, -1), (0, -25)])
def test_win_stay_lose_shift_in_other_tasks(win, loss):
    result = behaviour.win_stay_lose_shift(sequence("AA-BBA", [win, loss, win, loss, win, win]))
    assert result[["response", "count", "opportunities", "rate", "n_missed"]].to_numpy().tolist() == [
        ["win-stay", 1, 2, 0.5, 1],
        ["lose-shift", 1, 2, 0.5, 1],
    ]


def test_zero_is_neutral_where_a_stimulus_both_wins_and_loses():
    assert list(behaviour.win_stay_lose_shift(sequence("AABA", [1, 0, -1, 1])).opportunities) == [1, 1]


def test_pairs_cross_blocks_but_not_visits():
    data = sequence("AAAB", [1, 1, 1, 0], part=[1, 1, 2, 2])

    def pairs(trials, by):
        return behaviour.win_stay_lose_shift(trials, by=by).opportunities.sum()

    assert pairs(data, "part") == pairs(data.rename(columns={"part": "block"}), "block") == 3
    assert pairs(data.assign(trial=[1, 2, 1, 2]), "part") == pairs(as_trials(data, within="part"), None) == 2


def test_replicates_are_classified_one_by_one():
    table = as_trials(TRIALS.sample(frac=1, random_state=0))
    rng = np.random.default_rng(0)
    choices, outcomes = rng.integers(-1, 2, (2, 2, 3, len(table)))
    together = behaviour.stay_shift(table, choices, outcomes)
    for i in np.ndindex(2, 3):
        alone = behaviour.stay_shift(table, np.where(choices[i] < 0, np.nan, choices[i]), outcomes[i])
        np.testing.assert_array_equal([part[i] for part in together], alone)
    observed = behaviour.stay_shift(table, pd.factorize(table.choice)[0], table.outcome)
    in_order = behaviour.stay_shift(table.sort_index(), pd.factorize(TRIALS.choice)[0], TRIALS.outcome)
    np.testing.assert_array_equal(observed.win_stay, in_order.win_stay[table.index])


def test_percent_optimal():
    before = TRIALS.copy()
    result = behaviour.percent_optimal(TRIALS, by="condition")
    assert list(result.subject.unique()) == ["s8", "s9", "s10", "s11"] and len(result) == 32
    for row in result.itertuples():
        cell = TRIALS.query(
            "subject == @row.subject and block == @row.block and trial_type == @row.trial_type"
        )
        assert row.percent_optimal == pytest.approx(100 * (cell.optimal == 1).sum() / cell.choice.count())
        assert (row.n_missed, row.n_trials, row.condition) == (10 - row.n_scored, 10, cell.condition.iloc[0])
    strict = behaviour.percent_optimal(TRIALS, missed="non-optimal")
    np.testing.assert_allclose(strict.percent_optimal, result.percent_optimal * result.n_scored / 10)
    pd.testing.assert_frame_equal(TRIALS, before)


def test_blocks_and_optimal_can_be_stated():
    trials = simulate(sessions=2)
    bare = trials.drop(columns=["block", "optimal"]).sample(frac=1, random_state=0)
    for measure in (behaviour.percent_optimal, behaviour.reward_punishment_bias, behaviour.reaction_times):
        stated = measure(bare, by="session", block_size=20, optimal=BEST)
        pd.testing.assert_frame_equal(stated, measure(trials, by="session"))
    unscored = behaviour.percent_optimal(
        bare, per="stimulus", optimal=BEST | {"S4": None}, missed="non-optimal"
    )
    assert list(unscored.n_scored[:4]) == [40, 40, 40, 0]


def test_rows_without_a_label_are_kept():
    trials = TRIALS.assign(sex=TRIALS.subject.map({"s8": "f"}).astype("category"))
    assert behaviour.percent_optimal(trials, by="sex").n_trials.sum() == len(trials)


def test_total_points_leaves_out_misses():
    row = behaviour.total_points(sequence("AB-A", [25, -25, 25, 25])).iloc[0]
    assert (row.total_points, row.points_on_misses, row.n_missed) == (525, 25, 1)


def test_bias_uses_the_last_block():
    last = TRIALS.query("block == 4").groupby(["subject", "trial_type"]).optimal.mean().unstack()
    result = behaviour.reward_punishment_bias(TRIALS).set_index("subject")
    np.testing.assert_allclose(result.bias[last.index], 100 * (last.reward - last.punishment))
    apart = TRIALS[(TRIALS.block <= 2) == (TRIALS.trial_type == "reward")]
    assert behaviour.reward_punishment_bias(apart).bias.isna().all()
    early = TRIALS.query("block == 2 and trial_type == 'reward'").groupby("subject").optimal.mean()
    result = behaviour.reward_punishment_bias(apart, separated=True).set_index("subject")
    np.testing.assert_allclose(result.bias[last.index], 100 * (early - last.punishment))


def test_solver_thresholds():
    people = [sequence("A" * n + "B" * (80 - n), 1, subject=n) for n in (27, 28, 51, 52)]
    people += [sequence("AB", -1, subject=52, stimulus="P"), sequence("--", 0, subject=99)]
    result = behaviour.solvers(pd.concat(people), optimal="A")
    assert list(result.solver[:5]) == [False, False, False, False, True] and result.solver[5] is pd.NA
    assert list(result.below_chance[:5]) == [True, False, False, False, False]
    assert list(result.solver_any[:5]) == [False, False, False, True, True]


def test_reaction_times():
    data = sequence("AAA-AB", 1, rt=[100, 200, 600, 5000, -3, None], block=1)
    result = behaviour.reaction_times(data, optimal="A")[
        ["optimal", "mean_rt", "median_rt", "n", "n_invalid"]
    ]
    np.testing.assert_array_equal(result, [[0, np.nan, np.nan, 0, 1], [1, 300, 200, 3, 1]])
    assert behaviour.reaction_times(data, per=None).mean_rt.item() == 300


def test_anova_lists_subjects_without_errors():
    trials = simulate(subjects=8, miss=0)
    trials.loc[trials.subject == "s8", "optimal"] = 1.0
    times = behaviour.reaction_times(trials, per=["block", "optimal"]).query("optimal == 0")
    assert list(hq.stats.anova(times, "mean_rt", within="block").excluded.subject) == ["s8"]


def test_r0_bias():
    index = pd.Index(["s8", "s9"], name="subject")
    estimates = pd.DataFrame({"r0_reward": [0.2, np.nan], "r0_punish": [0.7, 0.1]}, index)
    fit = SimpleNamespace(estimates=estimates, trials=TRIALS)
    result = behaviour.r0_bias(fit, by="condition")
    np.testing.assert_array_equal(result.r0_bias, [-0.5, np.nan])
    assert list(result.condition) == ["x", "y"]
    pd.testing.assert_frame_equal(behaviour.r0_bias(estimates), result.drop(columns="condition"))
    with pytest.raises(InputError, match="changes within"):
        behaviour.r0_bias(fit, by="block")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: behaviour.percent_optimal(TRIALS.drop(columns="block")), "block_size="),
        (lambda: behaviour.percent_optimal(TRIALS.drop(columns="optimal")), "optimal='better'"),
        (lambda: behaviour.percent_optimal(TRIALS, optimal="C"), "not an option"),
        (lambda: behaviour.percent_optimal(TRIALS, optimal={"S1": "A"}), "lacks stimuli 'S2'"),
        (lambda: behaviour.percent_optimal(TRIALS, block_size=0), "whole number"),
        (lambda: behaviour.percent_optimal(TRIALS, by="grup"), "Unknown column"),
        (lambda: behaviour.percent_optimal(TRIALS.assign(n_trials=1), by="n_trials"), "Rename"),
        (lambda: behaviour.solvers(TRIALS, threshold=0.65), "percentage"),
        (lambda: behaviour.reaction_times(TRIALS.drop(columns="rt")), "no column 'rt'"),
        (
            lambda: behaviour.reward_punishment_bias(TRIALS.query("trial_type == 'reward'")),
            "punishment trial",
        ),
        (lambda: behaviour.r0_bias(pd.DataFrame({"r0": [0.1]})), "r0_split"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_is_light():
    code = "import sys, hierq.behaviour; assert 'scipy.stats' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["mccoy2019/off_medication.csv", "vrizzi2025/first_visit_partial.csv"])
def test_real_people_learn(real_data, name):
    result = behaviour.percent_optimal(real_data / name, per=None, optimal="better").set_index("subject")
    raw = pd.read_csv(real_data / name, dtype={"subject": str})
    expected = 100 * (raw.choice == "better").groupby(raw.subject).mean()
    np.testing.assert_allclose(result.percent_optimal[expected.index], expected)
    rates = behaviour.win_stay_lose_shift(real_data / name, per=None).groupby("response").rate.mean()
    assert rates["win-stay"] > 1 - rates["lose-shift"]


@pytest.fixture
def three_options():
    raw = pd.DataFrame(
        {
            "subject": "s",
            "phase": ["learn"] * 6 + ["test"] * 2,
            "free": [1, 0, 1, 1, 1, 1, 1, 1],
            "choice": [1, 2, 2, 3, 1, 1, 1, 2],
            "outcome": [0, 1, 0, 0, 1, 1, None, None],
            "best": 1,
            "rt": [1, 9, 1, 1, 1, 1, 2, 2],
        }
    )
    return hq.read_trials(raw, options=[1, 2, 3], test={"phase": "test"}, forced={"free": 0})


def test_forced_trials_are_not_scored_and_test_trials_stand_apart(three_options):
    accuracy = behaviour.percent_optimal(three_options, per=None, optimal="best")
    assert accuracy[["test", "percent_optimal", "n_scored"]].to_numpy().tolist() == [
        [False, 60, 5],
        [True, 50, 2],
    ]
    assert "test" not in behaviour.percent_optimal(three_options, per="phase", optimal=1)
    assert behaviour.reaction_times(three_options, per=None)["mean_rt"].tolist() == [1, 2]
    assert behaviour.total_points(three_options, start=0)["total_points"].tolist() == [3]


def test_a_forced_win_can_be_followed_but_a_forced_shift_is_no_response(three_options):
    found = behaviour.win_stay_lose_shift(three_options, per=None).set_index("response")
    assert found.loc["win-stay", ["count", "opportunities"]].tolist() == [2, 2]
    assert found.loc["lose-shift", ["count", "opportunities"]].tolist() == [2, 2]


@pytest.mark.parametrize("block_size", [None, 1])
def test_staying_is_not_counted_across_a_restart(block_size):
    raw = pd.DataFrame({"subject": 1, "block": [1, 1, 2, 2], "trial": [1, 2] * 2, "choice": [1, 1, 2, 2]})
    trials = hq.read_trials(raw.assign(outcome=1), options=[1, 2], restart="block")
    found = behaviour.win_stay_lose_shift(trials, per=None, block_size=block_size).set_index("response")
    assert found.loc["win-stay", ["count", "opportunities"]].tolist() == [2, 2]
