import bandits
import cohorts
import numpy as np
import pandas as pd
import pytest

import hierq as hq
from hierq.plots.predictive import plots_of
from hierq.tasks.recorded import UnknownTask

DEAF = hq.learner("gain_loss", fixed={"alpha_loss": 0})


@pytest.fixture(scope="module")
def neutral():
    """A counterbalanced pair and a neutral one, in two groups, with one person who left early."""
    trials = bandits.bandit("neutral pair", "whole", 1, n=16)[0]
    trials = trials[(trials["subject"] > 0) | (trials["trial"] <= 60)]
    return hq.fit_grid(trials.assign(arm=np.where(trials["subject"] < 8, "a", "b")), "q")


def outside(check):
    return sum(map(len, check.misses.values())) / sum(map(len, check.tables.values()))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize(
    ("kind", "optimal"),
    [
        ("counterbalanced", "absent"),
        ("neutral pair", "gappy"),
        ("reversing", "gappy"),
        ("reversing together", "absent"),
        ("drifting", "whole"),
    ],
)
def test_the_true_learner_passes_and_one_that_ignores_losses_fails(kind, optimal, seed):
    trials = bandits.bandit(kind, optimal, seed)[0]
    right, wrong = (hq.predictive_check(hq.fit_grid(trials, name), draws=60) for name in ("gain_loss", DEAF))
    accuracy = right.curves[["observed", "predicted"]].mul(right.curves["n_trials"], axis=0).sum() / len(
        trials
    )
    assert accuracy["predicted"] == pytest.approx(accuracy["observed"], abs=5)
    assert outside(right) < 0.25 < 0.35 < outside(wrong)
    assert right.curves["n_trials"].sum() == len(trials)


def test_an_unknown_schedule_is_refused_and_one_step_predictions_still_cover_every_trial():
    trials = bandits.bandit("reversing", "absent", 0)[0]
    right, wrong = (hq.fit_grid(trials, name) for name in ("gain_loss", DEAF))
    with pytest.raises(UnknownTask, match="One-step predictions"):
        hq.predictive_check(right)
    right, wrong = (hq.predictive_check(fit, "one-step", draws=60) for fit in (right, wrong))
    assert (
        right.curves["n_trials"].sum() == len(trials)
        and "3,600 trials no option is known" in right.description
    )
    assert outside(right) < 0.25 < 0.5 < outside(wrong)


def test_checks_take_columns_of_trials_and_count_the_people(neutral):
    check, trials = hq.predictive_check(neutral, by=["arm", "stimulus"], draws=20), neutral.trials
    curves = check.curves.reset_index()
    assert curves.groupby("group", observed=True)["trial_type"].first().to_dict() == {
        "a, moon": "reward",
        "a, star": "reward, no better option",
        "b, moon": "reward",
        "b, star": "reward, no better option",
    }
    assert curves["n_trials"].sum() == len(trials)
    moon = trials.query("arm == 'a' and stimulus == 'moon'")
    each = moon.groupby([(moon["trial"] - 1) // 12, "subject"])["optimal"].mean().groupby(level=0)
    own = curves[curves["group"] == "a, moon"]
    np.testing.assert_allclose(own["observed"], 100 * each.mean())
    assert own["n_subjects"].tolist() == [8] * 5 + [7] * 5
    spread = 100 * moon.groupby("subject")["optimal"].mean().std()
    assert check.spread.loc[("a, moon", "reward"), "observed"] == pytest.approx(spread)
    figure = hq.plots.learning_curves(neutral, by=["arm", "stimulus"], draws=20)
    assert [[t.get_text() for t in ax.texts] for ax in figure.axes[1:3]] == [["8"] * 5 + ["7"] * 5, ["n = 8"]]
    assert list(plots_of(check)) == list(check.tables)
    prior = hq.prior_predictive_check(trials, "q", by=["arm", "stimulus"], draws=5)
    assert prior.curves["observed"].equals(check.curves["observed"])


def test_the_leading_option_is_the_one_that_paid_best_lately(neutral):
    trials, found = neutral.trials.sort_values(["subject", "trial"]), []
    for _, rows in trials.groupby(["subject", "stimulus"]):
        lately = dict.fromkeys("AB", trials["outcome"].mean())
        for row in rows.itertuples():
            ahead = [option for option in lately if lately[option] == max(lately.values())]
            found.append((row.subject, (row.choice in ahead) / len(ahead)))
            lately[row.choice] += 0.3 * (row.outcome - lately[row.choice])
    wanted = pd.DataFrame(found).groupby(0)[1].mean()
    np.testing.assert_allclose(hq.measure(trials, hq.Measure("leading"))["value"], wanted)


def test_a_neutral_pair_marked_optimal_throughout_has_no_better_option(neutral):
    marked = hq.fit_grid(neutral.trials.fillna({"optimal": 1}), "q")
    ours, theirs = (hq.predictive_check(fit, draws=5).curves for fit in (marked, neutral))
    pd.testing.assert_frame_equal(ours, theirs)


def test_cells_follow_each_runs_own_history(neutral):
    streaks = hq.Measure("stay", per=["previous_previous_outcome", "previous_outcome"])
    trials = neutral.trials.sort_values(["subject", "trial"])

    def by_hand(table):
        own = table.groupby(["subject", "stimulus"])
        keys = [own["outcome"].shift(2), own["outcome"].shift(1), table["subject"]]
        return (table["choice"] == own["choice"].shift()).groupby(keys).mean().groupby(level=[0, 1]).mean()

    table = hq.predictive_check(neutral, measures={"streaks": streaks}, draws=100).measures["streaks"]
    np.testing.assert_allclose(table["observed"], by_hand(trials))
    estimates = neutral.estimates[list(neutral.learner.parameters)]
    played = [by_hand(hq.simulate("q", estimates, trials, random_seed=seed)) for seed in range(8)]
    np.testing.assert_allclose(table["predicted"], np.mean(played, axis=0), atol=0.04)


def test_a_window_is_checked_on_its_own_trials_of_the_whole_task():
    trials = hq.simulate("q", pd.DataFrame({"alpha": 0.3, "temperature": 0.2}, range(4)), random_seed=1)
    check = hq.predictive_check(hq.fit_grid(trials, "q", window="last 70"), draws=10)
    assert check.feedback == "the task's schedule" and check.curves["n_trials"].sum() == 4 * 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "outcome"}, "depends on the choices made"),
        ({"by": "colour"}, "no column 'colour'"),
        ({"prob": 95}, "between 0 and 1"),
        ({"measures": "choose"}, "Unknown measure"),
        ({"measures": "reversal"}, "No scored trial has a value"),
        ({"measures": hq.Measure("stay", where={"arm": "c"})}, "holds 'a', 'b'"),
        ({"measures": hq.Measure("choice", quantiles=[0.5])}, "column of numbers"),
        ({"measures": hq.Measure("outcome"), "kind": "one-step"}, "of the response alone"),
    ],
)
def test_bad_requests_are_refused(neutral, options, message):
    with pytest.raises(hq.InputError, match=message):
        hq.predictive_check(neutral, draws=2, **options)


def test_a_users_columns_change_no_measure_by_their_names_alone(neutral):
    own = dict.fromkeys(["stay", "result", "previous_result", "showing", "best"], 1)
    named = hq.fit_grid(neutral.trials.assign(success=neutral.trials["arm"], **own), "q")
    ours, theirs = (
        hq.predictive_check(fit, by=by, draws=5) for fit, by in [(named, "success"), (neutral, "arm")]
    )
    for title, table in theirs.tables.items():
        pd.testing.assert_frame_equal(ours.tables[title], table)


def test_checks_observe_what_the_behaviour_tables_do_and_one_step_predicts_as_the_regressors():
    trials = cohorts.cohort("gain_loss", 12, 3)
    trials.loc[::17, ["choice", "outcome", "optimal"]] = np.nan
    fit, keys = hq.fit_grid(trials, "q"), ["group", "trial_type", "block"]
    check = hq.predictive_check(fit, by="group", draws=5)
    curves = hq.behaviour.percent_optimal(trials, by="group").groupby(keys)["percent_optimal"]
    np.testing.assert_allclose(check.curves["observed"], curves.mean())
    rates = hq.behaviour.win_stay_lose_shift(trials, per="trial_type", by="group")
    rates = rates.groupby(["group", "trial_type", "response"])["rate"].mean()
    np.testing.assert_allclose(check.stay_shift["observed"], rates[check.stay_shift.index.tolist()])
    assert (check.feedback, check.kind) == ("the task's schedule", "grid")
    assert check.curves.equals(hq.predictive_check(fit, by="group", draws=5).curves)

    table = hq.regressors(fit, draws=2).dropna(subset="choice")
    table["p"] = 100 * np.where(table["optimal"] == 1, table["p_choice"], 1 - table["p_choice"])
    one_step = hq.predictive_check(fit, "one-step", by="group", draws=500)
    wanted = table.groupby([*keys, "subject"])["p"].mean().groupby(keys).mean()
    np.testing.assert_allclose(one_step.curves["predicted"], wanted, atol=0.8)
    assert "One-step" in repr(one_step)
