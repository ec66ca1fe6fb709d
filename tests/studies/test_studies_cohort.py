"""Cohorts on the papers' task, and on the design of recorded trials."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hierq as hq
from hierq.studies import Cohort


@pytest.fixture(scope="module")
def recorded():
    trials, _ = Cohort({"patient": 3, "control": 2}, 80).simulate("q", 1)
    trials.loc[trials["trial"] == 7, ["choice", "optimal"]] = np.nan
    return trials.rename(columns={"group": "arm"})


def test_means_are_on_the_natural_scale_and_sds_on_the_link_scale():
    cohort = Cohort((800, 800), 40, means={"alpha": {"g1": 0.1, "g2": 0.4}}, sds={"temperature": 0.3})
    truth = cohort.simulate("q", 1)[1]
    assert truth.groupby("group")["alpha"].mean().tolist() == pytest.approx([0.1, 0.4], abs=0.02)
    assert truth["temperature"].mean() == pytest.approx(0.34, abs=0.01)
    assert np.log(truth["temperature"]).std() == pytest.approx(0.3, abs=0.02)


@settings(max_examples=5)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_the_same_seed_gives_the_same_cohort_of_the_sizes_asked_for(sizes, seed):
    (trials, truth), (again, _) = (Cohort(sizes, 40).simulate("q", seed) for _ in range(2))
    pd.testing.assert_frame_equal(trials, again)
    assert truth.groupby("group").size().tolist() == sizes
    assert (trials["group"] == trials["subject"].map(truth["group"])).all()


def test_a_group_named_after_an_order_gets_it():
    trials, _ = Cohort({"punish-first": 1, "other": 1}).simulate("q", 1)
    kinds = trials[trials["trial"] <= 80].groupby("group")["trial_type"].agg(set)
    assert kinds.to_dict() == {"other": {"reward", "punishment"}, "punish-first": {"punishment"}}


def test_recorded_designs_keep_their_stimuli_and_misses(recorded):
    before = recorded.copy()
    trials, truth = Cohort(trials=recorded, by="arm").simulate("r0", 2)
    both = recorded.merge(trials, on=["subject", "trial", "stimulus"])
    assert len(both) == len(recorded)
    assert (both["choice_x"].isna() == both["choice_y"].isna()).all()
    assert (both["choice_x"] != both["choice_y"]).mean() > 0.1
    assert truth["group"].tolist() == ["patient"] * 3 + ["control"] * 2
    pd.testing.assert_frame_equal(recorded, before)


def test_recorded_designs_can_be_resized(recorded):
    trials, truth = Cohort({"patient": 7, "control": 1}, 40, trials=recorded, by="arm").simulate("q", 2)
    assert truth["group"].value_counts().to_dict() == {"patient": 7, "control": 1}
    orders = trials.groupby("subject")["stimulus"].agg(tuple)
    assert orders["s01"] == orders["s04"] == tuple(recorded["stimulus"][:40])
    assert orders["s01"] != orders["s02"]


@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning", "ignore::hierq.DataWarning")
def test_a_study_runs_on_a_cohort_like_a_fit(recorded):
    quick = {"draws": 50, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}
    fit = hq.fit(recorded, "q", by="arm", **quick)
    cohort = Cohort.like(fit)
    means, sds = cohort.population(fit.learner)
    centre = stats.norm.ppf(fit.idata.posterior["alpha_group"].sel(group="patient")).mean()
    expected = stats.norm.cdf(centre / np.hypot(1, sds.loc["patient", "alpha"]))
    assert means.loc["patient", "alpha"] == pytest.approx(expected)
    assert sds["alpha"].tolist() == pytest.approx(
        fit.idata.posterior["alpha_sd"].mean(["chain", "draw"]).values
    )
    sizes = {"subjects": [(2, 4)], "n_trials": [40, 80], "null": False, "grid": False}
    result = hq.studies.power("q", "alpha", 0.1, cohort, replicates=1, **sizes, **quick)
    assert result.table.index.tolist() == [("2 vs 4", n, 0.1, "hierarchical") for n in (40, 80)]


def test_groups_can_differ_in_spread():
    _, truth = Cohort((300, 300), 40, sds={"temperature": {"g1": 0.2, "g2": 1.0}}).simulate("q", 1)
    assert np.log(truth["temperature"]).groupby(truth["group"]).std().tolist() == pytest.approx(
        [0.2, 1], rel=0.15
    )
    assert truth.groupby("group")["temperature"].mean().tolist() == pytest.approx([0.34, 0.34], rel=0.2)


@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
def test_power_gives_a_recorded_designs_mean_length(recorded):
    ragged = recorded[(recorded["subject"] == recorded["subject"].iloc[0]) | (recorded["trial"] <= 30)]
    quick = {"draws": 10, "tune": 20, "chains": 2, "cores": 1, "random_seed": 1, "null": False, "grid": False}
    result = hq.studies.power("q", "alpha", 0.1, Cohort(trials=ragged, by="arm"), replicates=1, **quick)
    assert result.rows["n_trials"].unique().tolist() == [round(ragged.groupby("subject").size().mean())]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subjects": 0}, "at least 1"),
        ({"subjects": 2.5}, "whole number"),
        ({"subjects": 10**9}, "limit"),
        ({"by": "arm"}, "Give trials"),
        ({"subjects": (2, 2), "means": {"alpha": {"g1": 0.2}}}, "exactly the groups"),
        ({"means": {"alpha": "high"}}, "finite number"),
        ({"sds": {"alpha": -1}}, "negative"),
        ({"trials": True, "by": "block"}, "changes for subject"),
        ({"trials": True, "by": "arm", "subjects": {"nobody": 2}}, "Unknown group"),
        ({"trials": True, "n_trials": 81}, "at most"),
        ({"trials": True, "order": "intermixed"}, "keep their order"),
    ],
)
def test_bad_cohorts_are_refused(arguments, message, recorded):
    own = {"trials": recorded} if "trials" in arguments else {}
    with pytest.raises(hq.InputError, match=message):
        Cohort(**arguments | own).simulate("q")


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["mccoy2019/off_medication.csv", "vrizzi2025/first_visit_partial.csv"])
def test_parameters_are_recovered_on_real_designs(real_data, name):
    cohort = Cohort(24, trials=hq.read_trials(real_data / name))
    quick = {"draws": 200, "chains": 2, "cores": 1, "random_seed": 1}
    result = hq.studies.parameter_recovery("gain_loss", cohort, replicates=1, **quick)
    assert result.table["coverage"].mean() > 0.85
    assert result.table.xs("hierarchical", level="method")["correlation"].mean() > 0.4
