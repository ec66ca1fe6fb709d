"""The five studies, on tiny simulated cohorts. The long runs are in benchmarks/validation.py."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hierq as hq
from hierq.studies import Cohort, Power
from hierq.studies.effects import t_test

QUICK = {"draws": 100, "tune": 60, "chains": 2, "cores": 1, "random_seed": 1}


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return [axes.get_title() for axes in figure.axes]


@pytest.fixture(scope="module")
def recovery():
    return hq.studies.parameter_recovery("q", Cohort(16), replicates=2, **QUICK)


def test_recovery_scores_match_a_plain_calculation(recovery):
    rows = recovery.rows.query("level == 'subject' and parameter == 'alpha' and method == 'hierarchical'")
    true, estimate, low, high = (
        rows[c].to_numpy() for c in ("true", "estimate", "estimate_low", "estimate_high")
    )
    expected = [
        np.corrcoef(true, estimate)[0, 1],
        np.mean(estimate - true),
        np.sqrt(np.mean((estimate - true) ** 2)),
        np.mean((low <= true) & (true <= high)),
        32,
        0,
    ]
    assert recovery.table.loc[("alpha", "hierarchical")].tolist() == pytest.approx(expected)
    errors = recovery.rows.query("level == 'subject' and method == 'grid'").eval("estimate - true")
    alpha, temperature = (part for _, part in errors.groupby(recovery.rows["parameter"]))
    found = recovery.trade_offs.loc[("grid", "alpha"), "temperature"]
    assert found == pytest.approx(np.corrcoef(alpha, temperature)[0, 1])


def test_parameters_are_recovered(recovery):
    assert (recovery.table["correlation"] > 0.4).all()
    assert recovery.table["coverage"].mean() > 0.8
    assert recovery.table.xs("grid", level="method")["coverage"].isna().all()
    assert recovery.groups.loc[("alpha", "hierarchical"), "rmse"] < 0.15
    assert len(drawn(hq.plots.parameter_recovery(recovery))) == 4
    with pytest.raises(hq.InputError, match=r"studies\.power"):
        hq.plots.power(recovery)


def test_unconverged_replicates_are_shown_and_kept(recovery):
    assert recovery.counts == {"converged": 0, "unconverged": 2, "failed": 0}
    assert "2 did not" in repr(recovery)
    assert recovery.replicates["message"].str.contains("NOT CONVERGED").all()
    assert set(recovery.rows["replicate"]) == {0, 1}


def test_a_large_difference_is_detected_with_its_sign():
    cohort = Cohort({"slow": 8, "fast": 8}, 80, means={"alpha": 0.45}, sds={"alpha": 0.1})
    result = hq.studies.power("q", "alpha", -0.8, cohort, replicates=2, **QUICK)
    table = result.table.loc[("8 vs 8", 80)]
    assert table.loc[-0.8, "detected"].tolist() == [1, 1]
    assert table.loc[-0.8, "estimate"].tolist() == pytest.approx([-0.8, -0.8], abs=0.25)
    assert table.loc[0.0, "estimate"].tolist() == pytest.approx([0, 0], abs=0.25)
    assert drawn(hq.plots.power(result)) == ["Difference 0, 80 trials", "Difference -0.8, 80 trials"]


def test_power_counts_intervals_that_exclude_zero():
    ends = [(0.1, 0.5), (0.2, 0.6), (-0.4, -0.1), (-0.1, 0.3), (np.nan, np.nan)]
    labels = {"subjects": "2 vs 2", "n_trials": 40, "difference": 0.3, "parameter": "r0", "method": "grid"}
    rows = pd.DataFrame(ends, columns=["estimate_low", "estimate_high"]).assign(
        **labels, target=True, true=0.3, against=0, estimate=0.1
    )
    found = Power(rows, pd.DataFrame(), 1).table.iloc[0]
    assert found[["detected", "wrong_sign", "n", "untested"]].tolist() == pytest.approx([0.6, 0.2, 5, 1])
    wilson = stats.binomtest(3, 5).proportion_ci(method="wilson")
    assert found[["detected_low", "detected_high"]].tolist() == pytest.approx(list(wilson))


@pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
def test_the_grids_effects_are_t_tests():
    trials, truth = Cohort({"b": 4, "a": 4}, 40).simulate("gain_loss", 1)
    fit, grid = hq.fit(trials, "gain_loss", by="group", **QUICK), hq.fit_grid(trials, "gain_loss")
    papers = t_test(fit, grid, "alpha_gain", ["b", "a"])
    b, a = (grid.estimates[truth["group"] == group] for group in "ba")
    equal = stats.levene(b["alpha_gain"], a["alpha_gain"], center="mean").pvalue >= 0.05
    test = stats.ttest_ind(b["alpha_gain"], a["alpha_gain"], equal_var=equal)
    assert [papers["estimate_low"], papers["estimate_high"]] == pytest.approx(
        list(test.confidence_interval())
    )
    paired = t_test(fit, grid, "alpha_gain - alpha_loss", ["a"])
    test = stats.ttest_rel(a["alpha_gain"], a["alpha_loss"])
    assert [paired["estimate_low"], paired["estimate_high"]] == pytest.approx(
        list(test.confidence_interval())
    )


def test_mimicry_reads_one_learner_in_anothers_terms():
    # r0_inverse is r0_split with r0_punish = -r0_reward, so the signs are known.
    cohort = Cohort(16, means={"r0": 0.6}, sds={"r0": 0.1})
    result = hq.studies.mimicry("r0_inverse", "r0_split", cohort, grid=False, replicates=1, **QUICK)
    table = result.table.xs(("all", "hierarchical"), level=["group", "method"])
    assert table.index.tolist() == ["r0_reward", "r0_punish", "alpha_gain - alpha_loss"]
    assert table[["above", "below"]].to_numpy()[:2].tolist() == [[1, 0], [0, 1]]
    assert "r0_split fitted to r0_inverse" in repr(result)
    assert len(drawn(hq.plots.mimicry(result))) == 3


def test_every_criterion_tells_two_distinct_learners_apart():
    learners = {name: hq.learner("q", fixed={"alpha": a}) for name, a in (("slow", 0.03), ("fast", 0.95))}
    cohort = Cohort(8, means={"temperature": 0.2}, sds={"temperature": 0.2})
    result = hq.studies.model_recovery(learners, cohort, replicates=1, **QUICK | {"draws": 300})
    assert result.table["correct"].to_dict() == dict.fromkeys(hq.studies.models.CRITERIA, 1.0)
    assert result.confusion.loc["bic"].to_dict("index") == {
        "slow": {"slow": 1, "fast": 0},
        "fast": {"slow": 0, "fast": 1},
    }
    assert len(drawn(hq.plots.model_recovery(result))) == 6


def test_calibration_passes_and_its_controls_fail():
    result = hq.studies.calibration("gain_loss", Cohort(4, 80), replicates=20, **QUICK)
    assert result.passed
    assert result.controls["passed"].to_dict() == {
        "data ignored": False,
        "alpha_gain and alpha_loss swapped": False,
    }
    assert result.controls.loc["data ignored", "worst_quantity"] == "log_likelihood"
    assert result.rows["n_draws"].between(1, 200).all()
    titles = drawn(hq.plots.calibration(result, "data ignored"))
    assert titles[-1] == "log_likelihood\n(leaves the band)"
    assert not replace(result, replicates=result.replicates.assign(status="failed")).passed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.power("q", "r0", 0.3), "free parameter"),
        (lambda s: s.power("q", "alpha", 0.9), "must lie inside"),
        (lambda s: s.power("q", "alpha", 0.1, Cohort(8)), "two groups"),
        (lambda s: s.power("q", "alpha", 0.1, subjects=[1]), "at least 2"),
        (lambda s: s.power("q", "alpha", 0.1, subjects=[(4, 4, 4)]), "one for each group"),
        (lambda s: s.power("q", "alpha", 0.1, n_trials=[50]), "multiple of 40"),
        (lambda s: s.parameter_recovery("q", Cohort(means={"r0": 0.1})), "free parameter"),
        (lambda s: s.parameter_recovery("q", replicates=0), "at least 1"),
        (lambda s: s.parameter_recovery("q", replicates=10**9), "limit"),
        (lambda s: s.parameter_recovery("q", Cohort(2), client=3), "Dask Client"),
        (lambda s: s.parameter_recovery("q", 36), "Cohort"),
        (lambda s: s.model_recovery(["q", "q"]), "different names"),
        (lambda s: s.model_recovery(["q", "r0"], criteria="dic"), "criterion"),
        (lambda s: s.calibration("q", Cohort(means={"alpha": 0.2})), "from the prior"),
        (lambda s: s.mimicry("r0", "q"), "Nothing to test"),
        (lambda s: s.mimicry("r0", "q", effects="alpha"), "one sign"),
    ],
)
def test_bad_settings_are_refused_before_any_fit(call, message):
    with pytest.raises(hq.InputError, match=message):
        call(hq.studies)
