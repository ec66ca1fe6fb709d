"""Real files, and the recipes of the manual exactly as it prints them."""

import re
from pathlib import Path

import pandas as pd
import public_data
import pytest

import hierq as hq

pytestmark = pytest.mark.realdata


@pytest.fixture
def recipe(real_data, monkeypatch):
    def run(folder):
        page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
        (code,) = [block for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL) if folder in block]
        monkeypatch.chdir(real_data)
        exec(code, namespace := {})
        return namespace["trials"]

    return run


def test_psychopy_files_give_the_authors_export(recipe, real_data):
    trials = recipe("turi2017/psychopy").sort_values(["subject", "condition"], kind="stable")
    export = pd.read_csv(real_data / "turi2017" / "placebo_tdcs_learn.csv")
    export = export[export["Participant"] <= "P04"].sort_values(["Participant", "condition"], kind="stable")
    assert len(trials) == 4 * 3 * 360
    assert trials["choice"].map({"better": 1, "worse": 0}).fillna(-1).tolist() == export["ACC"].tolist()
    for ours, theirs in {"subject": "Participant", "stimulus": "pair", "outcome": "reward"}.items():
        assert trials[ours].tolist() == export[theirs].tolist()
    assert trials["rt"].tolist() == pytest.approx(export["RT"].tolist(), nan_ok=True)


def test_bids_events_give_the_symbol_chosen(recipe):
    trials = recipe("bids-pst")
    assert trials.groupby("subject").size().tolist() == [360, 360, 120, 360, 360, 120]
    assert trials.groupby("subject")["stimulus"].agg(set).tolist() == [{"A vs B", "C vs D", "E vs F"}] * 6
    answered = trials.dropna(subset="choice")
    assert len(trials) - len(answered) == 15 and trials["age"].dtype.kind == "i"
    assert (answered["choice"].isin(["A", "C", "E"]) == answered["optimal"]).all()


@pytest.mark.parametrize(
    ("name", "n_subjects", "n_trials"),
    [("mccoy2019/off_medication.csv", 46, 13289), ("vrizzi2025/first_visit_partial.csv", 169, 13520)],
)
def test_tidy_files_need_no_options(real_data, name, n_subjects, n_trials):
    trials = hq.read_trials(real_data / name)
    assert (trials["subject"].nunique(), len(trials)) == (n_subjects, n_trials)


def test_both_visits_of_vrizzi(real_data):
    options = {
        "columns": {"stimulus": "pair", "trial_type": "valence", "rt": "rt_ms"},
        "values": {"valence": {1: "reward", -1: "punishment"}, "choice": {1: "worse", 2: "better"}},
        "within": "visit",
    }
    trials = hq.read_trials(real_data / "vrizzi2025" / "trials.csv", **options)
    assert len(trials) == 169 * 320
    partial = hq.read_trials(real_data / "vrizzi2025" / "first_visit_partial.csv")
    part = trials.query("visit == 0 and full_feedback == 0")[partial.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(part, partial)


@pytest.mark.slow
def test_the_bids_recipe_fits(recipe):
    fit = hq.fit(recipe("bids-pst"), "gain_loss", random_seed=1)
    assert fit.diagnostics.converged and fit.idata.posterior.sizes["subject"] == 6


@pytest.mark.parametrize("read", public_data.READERS)
def test_no_public_data_set_is_called_miscoded(real_data, read):
    assert hq.check(read(real_data)).miscoding == []
