"""`hierq regressors`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import cohort

import hierq as hq
from hierq.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    trials = cohort("q", 4, 1).drop(columns="block")
    onset = 4.0 * ((trials["trial"] - 1) % 40)
    trials = trials.assign(run=(trials["trial"] > 40) + 1, onset=onset, shown_ms=1000 * onset + 1500)
    trials.loc[3, "choice"] = None
    return hq.fit(trials.iloc[::-1], "q", draws=10, tune=20, chains=2, random_seed=1)


@pytest.fixture
def run(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("fit.nc")
    fit.trials.to_csv("study.csv", index=False)
    line = ["regressors", "fit.nc", "--out", "."]
    return lambda more="": CliRunner().invoke(main, [*line, *more.split()], catch_exceptions=False)


def read(subject, number):
    return pd.read_csv(f"sub-{subject}/func/sub-{subject}_task-learning_run-{number}_events.tsv", sep="\t")


def test_each_run_has_its_events_and_centred_modulators(fit, run):
    assert "8 files of BIDS events" in run().output
    events = read("s00", 1)
    assert list(events) == ["onset", "duration", "trial_type", "modulation"] and events.notna().all(axis=None)
    counts = {"trial": 39, "q_chosen": 39, "prediction_error": 39, "trial_missed": 1}
    assert events["trial_type"].value_counts().to_dict() == counts
    wanted = (
        hq.regressors(fit).query("subject == 's02' and trial > 40").sort_values("trial")["prediction_error"]
    )
    found = read("s02", 2).query("trial_type == 'prediction_error'")
    np.testing.assert_allclose(found[["onset", "modulation"]].T, [4 * np.arange(40), wanted - wanted.mean()])


def test_each_remedy_works(run, tmp_path):
    event = "--event shown_ms=prediction_error"
    assert "give the file of trials too" in run(event).output
    assert "not the fit's trials" in run(f"study.csv {event} --exclude subject=s01").output
    assert "--milliseconds" in run(f"study.csv {event}").output
    assert "tells the runs apart" in run("--run group").output
    assert not list(tmp_path.glob("sub-*"))
    run(f"study.csv {event} --milliseconds --duration 0.5")
    assert read("s01", 2).iloc[0].tolist() == [1.5, 0.5, "shown_ms", 1]


def test_a_datasets_own_events_are_never_replaced(run, tmp_path):
    own = tmp_path / "sub-s03/func/sub-s03_task-learning_run-2_events.tsv"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    assert "would replace your file" in run().output
    assert list(tmp_path.rglob("*.tsv")) == [own] and own.read_text() == "mine"
