import numpy as np
import pandas as pd
import public_data
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq
from hierq.plots.predictive import plots_of

Q = {"alpha": 0.3, "temperature": 0.2}
TWO_STEP = {"alpha": 0.6, "beta": 6, "eligibility": 1, "model_based": 1, "stick": 0}
TIMED = {"alpha": 0.2, "temperature": 0.4, "boundary": 1.5, "non_decision": 0.3}


def fitted(trials, learner, parameters):
    """A grid fit of `alpha` alone, with the other parameters as given."""
    fixed = {name: value for name, value in parameters.items() if name != "alpha"}
    return hq.fit_grid(trials, hq.learner(learner, fixed=fixed))


def means(trials, name, *cells):
    return hq.measure(trials, name).groupby(list(cells), observed=True)["value"].mean()


def by_hand(values, trials, *keys):
    """The mean over subjects of each one's mean, in the cells of `keys`."""
    each = values.astype(float).groupby([*keys, trials["subject"]]).mean()
    return each.groupby(level=list(range(len(keys)))).mean()


def test_choose_a_and_avoid_b_are_found_from_the_learning_phase_alone():
    trials = schedules.play(schedules.selection, "q", Q).drop(columns="optimal")
    test = trials[trials["phase"] == "test"]
    has_a, has_b = (test[["left", "right"]].eq(option).any(axis=1) for option in "AB")
    wanted = [(test["choice"] == "A")[has_a & ~has_b].mean(), (test["choice"] != "B")[has_b & ~has_a].mean()]
    assert means(trials, "choose_avoid", "on_offer").tolist() == pytest.approx(wanted)
    # Each person has their own images for the six options.
    rng = np.random.default_rng(0)
    images = {
        (s, role): f"image{k}"
        for s in range(1, 11)
        for role, k in zip("ABCDEF", rng.permutation(6), strict=True)
    }
    own = trials[["subject", "trial", "phase", "outcome"]].assign(
        **{
            c: [images[key] for key in zip(trials["subject"], trials[c], strict=True)]
            for c in ("left", "right", "choice")
        }
    )
    own = hq.read_trials(own, offered=["left", "right"], test={"phase": "test"})
    assert means(own, "choose_avoid", "on_offer").tolist() == pytest.approx(wanted, abs=0.1)


def test_go_responses_to_the_four_cues():
    trials = schedules.play(schedules.go_nogo, "q", Q).drop(columns="optimal")
    showing = trials.groupby(["subject", "stimulus"]).cumcount() // 3
    best = trials["stimulus"].str.split().str[0]
    wanted = by_hand(trials["choice"] == "go", trials, best, trials["trial_type"], showing)
    np.testing.assert_allclose(means(trials, "go", "best", "trial_type", "showing"), wanted)


@pytest.mark.parametrize(
    "kept", [["chance_1", "chance_2", "chance_3"], ["optimal_choice"], ["optimal", "block"]]
)
def test_curves_around_a_reversal_from_whatever_tells_it(kept):
    trials = schedules.play(schedules.reversal, "q", Q | {"alpha": 0.6})
    trials["optimal_choice"] = trials.filter(like="chance").to_numpy().argmax(axis=1) + 1
    offset = (trials["trial"] + 2) % 15 - 3
    near = trials["trial"].between(13, 87)
    wanted = by_hand(trials["optimal"][near], trials, offset)
    told = trials.drop(columns={*trials.filter(regex="chance|optimal|block")} - {*kept})
    np.testing.assert_allclose(
        means(told, "reversal", "from_reversal"), wanted, atol=0.03 * ("block" in kept)
    )


def test_deck_shares_by_block_and_learning_by_set_size():
    trials = schedules.play(schedules.iowa, "q", Q | {"temperature": 1})
    wanted = pd.crosstab((trials["trial"] - 1) // 20, trials["choice"], normalize="index")
    np.testing.assert_allclose(means(trials, "shares", "showing", "choice"), wanted.stack())
    trials = schedules.play(schedules.working_memory, "q", Q)
    showing = trials.groupby(["subject", "block", "stimulus"]).cumcount()
    wanted = by_hand(trials["choice"] == trials["optimal_choice"], trials, trials["set_size"], showing)
    np.testing.assert_allclose(means(trials, "set_size", "set_size", "showing"), wanted)


def test_staying_by_reward_and_transition_tells_model_based_from_model_free():
    trials = schedules.play(schedules.two_step, "two_step", TWO_STEP, n_trials=200)
    assert (trials["choice"] == trials["second_state"]).equals(trials["common"])
    assert trials["common"].mean() == pytest.approx(0.7, abs=0.03)
    chance = trials.filter(like="chance").to_numpy()[
        trials.index, 2 * trials["second_state"] + trials["second_choice"] - 3
    ]
    assert np.polyfit(chance, trials["outcome"], 1)[0] == pytest.approx(1, abs=0.2)
    before = trials.groupby("subject")[["choice", "outcome", "common"]].shift()
    wanted = by_hand(
        trials["choice"] == before["choice"], trials, -before["outcome"], -before["common"].astype(float)
    )
    right, wrong = (
        hq.predictive_check(fitted(trials, "two_step", TWO_STEP | {"model_based": w}), draws=50)
        for w in (1, 0)
    )
    np.testing.assert_allclose(right.measures["transitions"]["observed"], wanted)
    assert right.measures["transitions"]["p"].min() > 0.01 > wrong.measures["transitions"]["p"].min()


def test_simulated_times_are_checked_by_their_quantiles_without_the_unusable_ones():
    trials = hq.simulate("q+diffusion", pd.DataFrame(TIMED, range(12)), random_seed=1)
    assert trials["rt"].between(0.3, 3).mean() > 0.95 and trials["rt"].nunique() == len(trials)
    trials.loc[::9, "rt"], trials.loc[1::50, "rt"] = np.nan, -1
    right, wrong = (
        hq.predictive_check(fitted(trials, "q+diffusion", TIMED | {"boundary": a}), draws=60)
        for a in (1.5, 1.2)
    )
    usable = trials[trials["rt"] > 0]
    showing = trials.groupby(["subject", "stimulus"]).cumcount() // 4
    each = usable["rt"].groupby([-usable["optimal"], showing, usable["subject"]]).quantile([0.1, 0.5, 0.9])
    times = right.measures["times"]
    np.testing.assert_allclose(times["observed"], each.groupby(level=[0, 1, 3]).mean())
    assert times["n_trials"].sum() == 3 * len(usable) and right.curves["n_trials"].sum() == len(trials)
    assert (times["p"] < 0.05).mean() < 0.15 < 0.4 < (wrong.measures["times"]["p"] < 0.05).mean()
    replayed = hq.simulate("q+diffusion", TIMED, trials, random_seed=2)
    assert (replayed["rt"] > 0).equals(trials["rt"] > 0) and (replayed["rt"] != trials["rt"])[
        usable.index
    ].all()
    assert "rt" not in hq.simulate("q", Q, trials)
    one_step = hq.predictive_check(fitted(trials, "q+diffusion", TIMED), "one-step", draws=60).measures[
        "times"
    ]
    assert (one_step["p"] < 0.05).mean() < 0.15


@pytest.mark.parametrize(
    ("task", "name"),
    [
        (schedules.selection, "choose_avoid"),
        (schedules.go_nogo, "go"),
        (schedules.reversal, "reversal"),
        (schedules.iowa, "shares"),
        (schedules.restless, "shares"),
        (schedules.working_memory, "set_size"),
    ],
)
def test_each_task_gets_its_own_check_and_figure(task, name):
    trials = schedules.play(task, "q", Q, seed=1)
    fit = fitted(trials, "q", Q)
    check = hq.predictive_check(fit, draws=60)
    assert list(check.measures) == [name] and check.curves["n_trials"].sum() == len(trials)
    assert (check.measures[name]["p"] < 0.02).mean() < 0.2
    figure = list(plots_of(check).values())[-1](fit, check=check)
    drawn = [
        y
        for ax in figure.axes
        for line in ax.lines
        if line.get_linestyle() == "None"
        for y in line.get_ydata()
    ]
    np.testing.assert_allclose(sorted(drawn), sorted(check.measures[name]["observed"]))
    assert "standard errors" in hq.plots.measure(trials, name).get_supxlabel()


@given(st.integers(0, 1000), st.lists(st.floats(0, 1), min_size=1, max_size=3, unique=True))
def test_quantiles_are_numpys_in_ragged_cells(seed, shares):
    rng = np.random.default_rng(seed)
    columns = {"subject": 3, "choice": 2, "outcome": 2, "cue": 4, "pupil": 1000}
    trials = pd.DataFrame({name: rng.integers(0, top, 30) for name, top in columns.items()}).assign(
        stimulus="s"
    )
    found = hq.measure(trials, hq.Measure("pupil", per="cue", quantiles=shares))
    wanted = [np.quantile(own, shares) for _, own in trials.groupby(["subject", "cue"])["pupil"]]
    np.testing.assert_allclose(found["value"], np.concatenate(wanted))


@pytest.mark.realdata
def test_measures_give_the_published_figures(real_data):
    # The authors count the trained pair AB toward both measures.
    turi = public_data.turi(real_data)
    for end, published in [("best", [0.76, 0.79, 0.72]), ("worst", [0.74, 0.72, 0.74])]:
        theirs = hq.Measure("optimal", where={"trial_type": "test", "on_offer": [end, "both"]})
        found = hq.measure(turi, theirs, by="condition").groupby("group")["value"].mean()
        assert found.tolist() == pytest.approx(published, abs=0.01)
    kool = public_data.kool(real_data, where={"included": 1})
    found = means(kool, "transitions", "previous_result", "previous_transition")
    assert found.tolist() == pytest.approx([0.746, 0.701, 0.628, 0.684], abs=0.002)
    horstmann = public_data.steingroever(real_data, where={"study": "Horstmann"})
    assert means(horstmann, "shares", "choice").tolist() == pytest.approx(
        [0.145, 0.348, 0.201, 0.305], abs=0.0006
    )
    best = hq.measure(public_data.bahrami(real_data), hq.Measure("optimal"))
    assert np.average(best["value"], weights=best["n_trials"]) == pytest.approx(0.6135, abs=0.003)


@pytest.mark.realdata
@pytest.mark.parametrize("read", [public_data.zorowitz, public_data.collins, public_data.fontanesi])
def test_the_better_option_is_recovered_from_real_outcomes_alone(read, real_data):
    trials = read(real_data)
    told, found = (
        hq.measure(t, hq.Measure("optimal"))["value"] for t in (trials, trials.drop(columns="optimal"))
    )
    assert found.mean() == pytest.approx(told.mean(), abs=0.005) and np.corrcoef(told, found)[0, 1] > 0.95


@pytest.mark.realdata
def test_iowa_replays_keep_each_studys_decks(real_data):
    trials = public_data.steingroever(real_data)
    replayed = hq.simulate("q", {"alpha": 0.1, "temperature": 5}, trials, random_seed=1)
    # Only three studies' decks grow in their gains.
    for table in (trials, replayed):
        largest = table.groupby("study")["outcome"].max()
        assert set(largest.index[largest > 100]) == {"Kjome", "Premkumar", "Wood"}
