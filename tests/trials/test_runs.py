"""Values run on wherever a person's trials do."""

import numpy as np
import pandas as pd
import public_data
import pytest

import hierq as hq
from hierq.trials import as_trials
from hierq.trials.runs import restarting

TRUTH = {"alpha": 0.15, "temperature": 0.25}


def halves(subjects=2, seed=0):
    trials = hq.simulate("q", TRUTH, hq.make_task(subjects, random_seed=seed), random_seed=seed)
    return trials.assign(half=np.where(trials["trial"] <= 80, "first", "second"))


@pytest.mark.parametrize(
    ("change", "restarts"),
    [
        (lambda t: t, []),
        (lambda t: t.assign(half=np.where(t["trial"] % 2, "odd", "even")).drop(columns="trial"), []),
        (lambda t: t.assign(trial=(t["trial"] - 1) % 80).drop(columns="block"), ["half"]),
        (lambda t: t.assign(trial=(t["trial"] - 1) % 40, block=(t["block"] - 1) % 2), ["half"]),
        (lambda t: t.assign(session=t["half"]), ["session"]),
        (lambda t: t.assign(trial=(t["trial"] - 1) % 40, session=(t["block"] - 1) % 2), ["session", "half"]),
    ],
    ids=["run on", "interleaved", "by level", "blocks recur", "sessions", "sessions recur"],
)
def test_trial_numbers_tell_whether_a_level_is_a_new_run(change, restarts):
    table = change(halves())
    if "session" in table:
        table = table.drop(columns="block")
    assert restarting(as_trials(table, within=["half"])) == restarts


@pytest.mark.parametrize("by_block", [False, True])
def test_a_table_that_cannot_tell_is_asked_about_and_either_answer_works(by_block):
    whole = halves()
    unnumbered = (
        whole.assign(trial=(whole["trial"] - 1) % 40) if by_block else whole.drop(columns=["trial", "block"])
    )
    with pytest.raises(hq.InputError, match="does not tell whether people start afresh"):
        hq.log_likelihood(unnumbered, "q", TRUTH, within="half")
    for carry_over, same in ((True, whole), (False, whole.assign(session=whole["half"]))):
        found = hq.log_likelihood(unnumbered, "q", TRUTH, within="half", carry_over=carry_over).sum()
        assert found == pytest.approx(hq.log_likelihood(same, "q", TRUTH).sum())


def test_cutting_the_table_changes_no_trials_likelihood():
    trials = halves()
    parts = [
        hq.log_likelihood(trials, "q", TRUTH, window=w, within="half").sum() for w in ("first 30", "last 50")
    ]
    assert sum(parts) == pytest.approx(hq.log_likelihood(trials, "q", TRUTH).sum())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_constant_parameters_show_no_change_between_halves_or_in_a_window(seed):
    trials = halves(40, seed)
    change = hq.fit(trials, "q", within="half", random_seed=seed).contrast("alpha", "second", "first").iloc[0]
    assert change["hdi_low"] < 0 < change["hdi_high"] and abs(change["mean"]) < 0.06
    late = hq.fit(trials, "q", window="last 80", random_seed=seed).summary().loc["alpha"]
    assert late["median"].item() == pytest.approx(0.15, abs=0.06)


@pytest.mark.realdata
def test_turis_conditions_and_vrizzis_visits_restart(real_data):
    assert restarting(public_data.turi(real_data)) == ["condition"]
    assert restarting(public_data.vrizzi(real_data)) == ["session", "visit"]
    learning = pd.read_csv(real_data / "turi2017/both_phases.csv").query("phase == 'learning'")
    assert restarting(hq.read_trials(learning, offered=["left", "right"], within="condition")) == [
        "condition"
    ]
