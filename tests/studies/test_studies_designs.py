"""Studies of scores, visits, interactions and reliability, and the sample size for a wanted power."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import schedules
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hierq as hq
from hierq.cli import main
from hierq.studies import Cohort, SampleSize
from hierq.studies.calibrating import _lkj_root
from hierq.studies.replicate import pose
from hierq.studies.targets import Target

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning", "ignore::hierq.DataWarning")
QUICK = {"draws": 60, "tune": 60, "chains": 2, "cores": 1, "random_seed": 1}
Q = hq.learner("q")
DRUG = {"drug": ["off", "on"]}
GRANT = {"within": DRUG, "covariates": {"score": (20, 8)}, "formula": {"alpha": "drug * score"}}


def target(cohort, effect, across=None, at=None, quantity="median", against=0):
    return Target.read(cohort, Q, "alpha", effect, across, at, quantity, against)


def planted(cohort, size, *effect, **more):
    return replace(cohort, **target(cohort, *effect, **more).planted(cohort.truth(Q), size).arguments())


@pytest.fixture(scope="module")
def fit():
    trials, _ = Cohort(12, 40, slopes={"alpha": {"score": 0.05}}, **GRANT).simulate("q", 1)
    return hq.fit(trials, "q", formula=GRANT["formula"], correlated=True, **QUICK)


def test_subjects_follow_the_stated_population():
    population = {
        "slopes": {"alpha": {"score": {"off": 0.0, "on": 0.05}}},
        "means": {"temperature": {"off": 0.2, "on": 0.4}},
        "sds": {"alpha": 0.3, "temperature": 0.4},
        "within_sds": {"alpha": 0, "temperature": 0.3},
        "correlations": {("alpha", "temperature"): -0.5},
    }
    truth = Cohort(800, 40, **GRANT, **population).simulate("q", 1)[1]
    off, on = (truth.xs(level, level="drug") for level in DRUG["drug"])
    assert [off["score"].mean(), off["score"].std()] == pytest.approx([20, 8], rel=0.07)
    slopes = [stats.linregress(visit["score"], stats.norm.ppf(visit["alpha"])).slope for visit in (off, on)]
    assert slopes == pytest.approx([0, 0.05], abs=0.004)
    assert [off["temperature"].mean(), on["temperature"].mean()] == pytest.approx([0.2, 0.4], rel=0.06)
    r = np.corrcoef([np.log(off["temperature"]), np.log(on["temperature"]), stats.norm.ppf(off["alpha"])])
    assert r[0, 1:] == pytest.approx([0.16 / 0.25, -0.5 * 0.4 / 0.5], abs=0.08)


@settings(max_examples=4)
@given(st.floats(-0.2, 0.2), st.sampled_from(["median", "mean"]))
def test_a_planted_contrast_has_its_size_and_leaves_other_groups_alone(size, quantity):
    visits = {"drug": {"patient": ["off", "on"], "control": ["off"]}}
    cohort = Cohort({"patient": 3, "control": 2}, 40, within=visits)
    means, _ = planted(cohort, size, ("on", "off"), at="patient", quantity=quantity).population(Q)
    alpha = means["alpha"]
    assert alpha["control, off"] == pytest.approx(0.25)
    if quantity == "median":
        alpha = pd.Series(stats.norm.cdf(stats.norm.ppf(alpha) * np.sqrt(1 + 0.8**2 + 0.4**2)), alpha.index)
    assert alpha["patient, on"] - alpha["patient, off"] == pytest.approx(size, abs=1e-8)


def test_planted_slopes_interactions_and_reliabilities_have_their_sizes():
    cohort = Cohort(6, 40, **GRANT)
    assert planted(cohort, 0.03, "score").slopes["alpha"]["score"] == pytest.approx({"off": 0.03, "on": 0.03})
    crossed = planted(cohort, 0.04, ("on", "off"), "score")
    assert crossed.slopes["alpha"]["score"] == pytest.approx({"off": -0.02, "on": 0.02})
    assert crossed.means["alpha"] == pytest.approx({"off": 0.25, "on": 0.25})
    steady = planted(cohort, 0.6, "reliability", against=0.3)
    assert [steady.sds["alpha"]["on"] ** 2, steady.within_sds["alpha"]["on"] ** 2] == pytest.approx(
        [0.48, 0.32]
    )


@pytest.mark.parametrize(
    "question",
    [
        {"effect": ("on", "off")},
        {"effect": "drug", "quantity": "mean"},
        {"effect": ("on", "off"), "at": {"score": 30}},
        {"effect": "score", "at": "on"},
        {"effect": ("on", "off"), "across": "score"},
    ],
)
def test_power_judges_the_interval_of_the_call_that_it_names(fit, question):
    asked = target(Cohort.like(fit), **question)
    row = eval(asked.call("alpha"), {"fit": fit}).iloc[0]
    assert list(asked.measure(fit, "alpha").values()) == pytest.approx(
        row[["mean", "hdi_low", "hdi_high"]].tolist()
    )


def test_an_interaction_is_the_difference_of_two_slopes(fit):
    on, off = (fit.slope("alpha", "score", at=level).loc[0, "mean"] for level in ("on", "off"))
    assert fit.interaction("alpha", ("on", "off"), "score").loc[0, "mean"] == pytest.approx(on - off)
    assert (
        fit.interaction("temperature", ("on", "off"), "score").loc[0, "note"] == "equal by the model's design"
    )


def test_a_cohort_like_a_fit_has_its_estimates_and_recovers_them(fit):
    cohort, summary = Cohort.like(fit, subjects=16), fit.summary()
    assert cohort.slopes["alpha"]["score"]["on"] == pytest.approx(fit.slope("alpha", at="on").loc[0, "mean"])
    assert cohort.within_sds["alpha"]["on"] == pytest.approx(summary.loc[("alpha", "on"), "within_sd"])
    assert list(cohort.correlations.values()) == pytest.approx(fit.correlations()["mean"].tolist())
    table = hq.studies.parameter_recovery("q", cohort, grid=False, replicates=1, **QUICK).population
    assert set(table.index.unique("quantity")) == {
        "between_sd",
        "within_sd",
        "effect",
        "reliability",
        "correlation",
    }
    assert table["coverage"].mean() > 0.7


@pytest.mark.parametrize(
    "model", [{}, {"window": "last 20"}, {"window": "last 20", "carry_over": False}, {"pooling": "complete"}]
)
def test_a_pilot_with_one_visit_can_plan_two(model):
    pilot = hq.fit(Cohort(4, 40).simulate("q", 1)[0], "q", **model, **QUICK)
    cohort = Cohort.like(pilot, subjects=5, within=DRUG, sds={"alpha": 1.5})
    assert cohort.sds["temperature"] == Cohort.like(pilot).sds["temperature"]
    lanes = pose(cohort.simulate("q", 1)[0], Q, cohort).lanes
    assert lanes.n_trials.tolist() == [pilot.lanes.n_trials[0]] * 10 and not lanes.carried


def test_trial_level_slopes_and_new_visits_on_another_task():
    task = schedules.play(schedules.reversal, "q", {"alpha": 0.3, "temperature": 0.3})
    task = task.assign(stress=np.random.default_rng(1).normal(size=len(task)))
    cohort = Cohort(6, trials=task, within=DRUG, formula={"temperature": "stress"})
    result = hq.studies.power(
        "q", "temperature", 0.8, cohort, effect="stress", null=False, replicates=1, **QUICK
    )
    assert result.analysis == "fit.slope('temperature', 'stress')"
    assert result.table[["detected", "estimate"]].iloc[0].tolist() == pytest.approx([1, 0.8], abs=0.35)
    again = Cohort.like(hq.fit(cohort.simulate("q", 1)[0], "q", formula=cohort.formula, **QUICK), subjects=7)
    assert again.simulate("q", 1)[1]["temperature_stress_slope"].size == 14


def test_lkj_draws_have_the_known_margins():
    root = _lkj_root(4000, 4, 2.0, np.random.default_rng(1))
    for r in (root @ root.mT)[:, *np.triu_indices(4, 1)].T:
        assert stats.kstest((r + 1) / 2, stats.beta(3, 3).cdf).pvalue > 0.001


@pytest.mark.slow
def test_calibration_passes_with_visits_a_score_and_correlations():
    cohort = Cohort(6, 40, **GRANT, fitting={"correlated": True})
    result = hq.studies.calibration("q", cohort, replicates=20, **QUICK)
    assert result.passed and not result.controls["passed"].any()
    assert {"alpha_coefficient_3", "alpha_within_sd", "alpha_with_temperature"} <= set(result.table.index)


@pytest.mark.parametrize("size", [0.4, -0.4])
def test_the_sample_size_of_a_z_test_is_the_textbooks(size):
    estimate = size + stats.norm.ppf((np.arange(200) + 0.5) / 200) * (se := np.sqrt(2 / 60))
    rows = pd.DataFrame(
        {"estimate": estimate, "estimate_low": estimate - 1.96 * se, "estimate_high": estimate + 1.96 * se}
    )
    rows = rows.assign(target=True, true=size, against=0, round=1)
    result = SampleSize(rows, pd.DataFrame(), 1, 0.8, {"a": 60, "b": 60})
    n, low, high = result.needed.loc["a"]
    assert n == pytest.approx(2 * (1.96 + 0.8416) ** 2 / size**2, abs=1) and 80 < low < n < high < 120
    assert result.curve.loc[120, "power"] == pytest.approx(stats.norm.cdf(0.4 / se - 1.96), abs=0.005)
    assert not result.extrapolated and replace(result, wanted=0.99).extrapolated


@pytest.mark.slow
def test_the_sample_size_command_resumes_and_matches_python(tmp_path):
    line = (
        "sample-size --learner q --subjects 8 --n-trials 40 --covariate score=0,1 --formula score --parameter alpha "
        "--difference 1 --most 12 --replicates 10 --draws 60 --tune 60 --chains 2 --cores 1 --seed 1 --out"
    )
    assert (
        "80% power" in CliRunner().invoke(main, [*line.split(), str(tmp_path)], catch_exceptions=False).output
    )
    saved = {file: file.read_bytes() for file in tmp_path.glob("round-*/replicates/*.json")}
    cohort = Cohort(8, 40, covariates={"score": (0.0, 1.0)}, formula={"all": "score"})
    result = hq.studies.sample_size("q", "alpha", 1, cohort, most=12, replicates=10, folder=tmp_path, **QUICK)
    assert pd.read_csv(tmp_path / "needed.csv")["subjects"].tolist() == result.needed["subjects"].tolist()
    assert len(saved) >= 20 and all(file.read_bytes() == text for file, text in saved.items())
    hq.plots.sample_size(result).savefig(io.BytesIO(), dpi=30)


def test_the_commands_take_a_saved_fit(fit, tmp_path):
    sampling = "--draws 20 --tune 20 --chains 2 --cores 1 --replicates 1"
    line = f"power --parameter alpha --effect reliability --difference 0.8 --against 0.4 --no-null {sampling}"
    paths = ["--like", str(fit.save(tmp_path / "fit.nc")), "--out", str(tmp_path / "out")]
    assert (
        "fit.reliability()"
        in CliRunner().invoke(main, [*line.split(), *paths], catch_exceptions=False).output
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cohort(within="drug"), "levels of each visit"),
        (lambda: Cohort(within={"drug": ["on"]}), "two or more"),
        (lambda: Cohort(within={"choice": [1, 2]}), "another name"),
        (lambda: Cohort(covariates={"score": (0, 1)}), "Put it in the formula"),
        (lambda: Cohort(covariates={"score": 3}, formula="score"), "positive sd"),
        (lambda: Cohort(slopes={"alpha": 1}), "Name the covariate"),
        (lambda: Cohort(fitting={"by": "x"}), "argument in fitting"),
        (lambda: Cohort(2, slopes={"alpha": {"age": 1}}).simulate("q"), "Unknown covariate"),
        (lambda: Cohort(2, within_sds={"alpha": 1}).simulate("q"), "several visits"),
        (lambda: Cohort(2, correlations={("alpha", "temperature"): 1.2}).simulate("q"), "No population"),
        (lambda: hq.studies.power("q", "alpha", 0.1, Cohort(4, **GRANT)), "which effect"),
        (
            lambda: hq.studies.power("q", "temperature", 0.1, Cohort(4, **GRANT), effect="score"),
            "no fit could",
        ),
        (lambda: hq.studies.power("q", "alpha", 0.8, Cohort(4, **GRANT), effect="reliability"), "against"),
        (lambda: hq.studies.sample_size("q", "alpha", 0), "other than 0"),
        (lambda: hq.studies.sample_size("q", "alpha", 0.1, power=80), "below 1"),
    ],
)
def test_bad_designs_are_refused(call, message):
    with pytest.raises(hq.InputError, match=message):
        call()
