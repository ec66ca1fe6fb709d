"""Rival explanations: the variants, the verdicts, the folder and the plot."""

import json

import numpy as np
import pandas as pd
import public_data
import pytensor.tensor as pt
import pytest
import schedules
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import hierq as hq
from hierq.studies import variants, verdicts
from hierq.studies.questions import ESTIMATES, Question, questions
from hierq.studies.robustness import _Job

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning", "ignore::hierq.DataWarning")

RATES = "alpha_gain - alpha_loss"
BRIEF = {"draws": 10, "tune": 10, "chains": 2, "cores": 1, "random_seed": 1}
SHORT = BRIEF | {"draws": 200, "tune": 100}
ASYMMETRY = Question(RATES, ("all",), "", "median", 0.95)


def but(*kept):
    return [name for name in variants.USUAL if name not in kept]


def bandit(learner, n=20, **values):
    rng, people = np.random.default_rng(3), pd.Index([f"person{i:02}" for i in range(n)], name="subject")
    truth = pd.DataFrame({"alpha": ndtr(rng.normal(-0.5, 0.3, n)), "temperature": 0.25} | values, people)
    task = pd.DataFrame({"subject": people.repeat(120), "stimulus": np.tile(list("uvwxyz"), 20 * n)})
    return hq.simulate(
        learner, truth, task, rates={"A": {1: 0.7, 0: 0.3}, "B": {1: 0.3, 0: 0.7}}, random_seed=3
    )


@pytest.fixture(scope="module")
def misled():
    """One rate and a start of 0.5, fitted with two rates and a start of 0."""
    return hq.fit(bandit("q+initial_q", q0=0.5), "gain_loss", cores=1, random_seed=1)


@pytest.fixture(scope="module")
def result(misled):
    return hq.robustness(misled, RATES, skip=but("+initial_q"), cores=1)


@pytest.fixture(scope="module")
def trials():
    table = cohort("gain_loss", 8, 1, n_trials=40)
    return table.assign(
        age=20.0 + 3 * table["subject"].str[1:].astype(int) ** 1.5, stake=table["trial"] % 5 * 1.5
    )


@pytest.fixture(scope="module")
def grouped(trials):
    return hq.fit(trials, "gain_loss", by="group", **SHORT)


def test_a_false_asymmetry_is_withdrawn(result):
    assert result.verdict == (
        "The finding that alpha_gain is lower than alpha_loss does not hold: it is unclear with a free starting "
        "value (which predicts best)."
    )
    assert result.table["holds"].to_dict() == {"as fitted": True, "+initial_q": False}
    assert result.verdict in repr(result) and "Left out on request" in result._repr_html_()
    assert "We refitted the model with a free starting value." in result.methods


def test_the_rows_are_those_of_fits_made_by_hand(misled, result):
    fits = {
        "as fitted": misled,
        "+initial_q": hq.fit(misled.trials, "gain_loss+initial_q", cores=1, random_seed=1),
    }
    ranking = hq.compare(fits, cores=1)
    for name, fit in fits.items():
        wanted = [*fit.contrast(RATES).loc[0, ESTIMATES], ranking.loc[name, "elpd"]]
        assert result.table.loc[name, [*ESTIMATES, "elpd"]].tolist() == pytest.approx(wanted)
    assert np.allclose(
        result.variants.loc[ranking.index, ["elpd_diff", "dse"]], ranking[["elpd_diff", "dse"]]
    )
    assert result.variants.loc["as fitted", "counts"] != ranking["clear_winner"].any()


def test_the_plot_draws_the_table(result):
    figure = hq.plots.robustness(result)
    (ax,) = figure.axes
    bars = [line.get_xdata() for line in ax.lines[:4:2]]
    assert np.allclose(bars, result.table[["hdi_low", "hdi_high"]])
    assert "WITHDRAWN" in ax.get_title() and "Simulated" in figure.get_supxlabel()
    with pytest.raises(hq.InputError, match=r"hierq\.robustness"):
        hq.plots.robustness(result.table)


def judged(**rivals):
    """The verdict where a fit finds 0.2 ± 0.1, and each rival is (estimate, elpd a subject, changes)."""
    records, rows = {}, {}
    for name, (mean, gain, *changes) in ({"as fitted": (0.2, 0)} | rivals).items():
        own = {} if gain is None else {"elpd": gain + np.arange(20.0), "error": 0.1}
        records[name] = {"converged": True, "doubt": ""} | own | dict(*changes)
        rows[name] = {"mean": mean, "hdi_low": mean - 0.1, "hdi_high": mean + 0.1}
        rows[name]["p_direction"] = ndtr(abs(mean) / 0.051)
    table = verdicts.standing(records).assign(words=list(records))
    return verdicts.judge(ASYMMETRY, pd.DataFrame(rows).T, table)


UNCONVERGED, ROUGH = {"converged": False, "doubt": "no"}, {"doubt": "Pareto k"}


@pytest.mark.parametrize(
    ("rivals", "verdict", "words"),
    [
        ({"x": (0.3, 0)}, "holds", "as well as the best (2 of 2)."),
        ({"x": (0.09, 0)}, "holds", "(2 of 2)"),
        ({"x": (-0.3, -1)}, "holds", "(1 of 2)"),
        ({"x": (0.3, 1), "y": (0.0, 0)}, "holds", "(1 of 3)"),
        ({"x": (0.05, -0.1)}, "withdrawn", "is unclear x."),
        ({"x": (-0.3, 1)}, "withdrawn", "reverses x (which predicts best)."),
        ({"x": (0.0, None)}, "withdrawn", "is unclear x."),
        ({"x": (0.0, -1, {"error": 10})}, "withdrawn", "is unclear x."),
        ({"x": (0.0, -1, ROUGH)}, "withdrawn", "x (whose elpd is unreliable)"),
        ({"x": (0.3, 1, ROUGH), "y": (0.0, 0)}, "withdrawn", "is unclear y."),
        ({"x": (0.3, 1, ROUGH)}, "holds", "whose elpd is unreliable (x)"),
        ({"x": (0.3, -1, UNCONVERGED)}, "undecided", "did not converge x."),
        ({"x": (0.0, 0, UNCONVERGED)}, "undecided", "did not converge x."),
        ({"x": (0.3, 0, UNCONVERGED), "y": (0.0, 0)}, "withdrawn", "is unclear y."),
        ({"x": (np.nan, 0)}, "undecided", "no estimate x."),
        ({}, "undecided", "no variant"),
        ({"as fitted": (0.2, 0, UNCONVERGED), "x": (0.3, 1)}, "undecided", "The fit did not converge"),
        (
            {"as fitted": (0.0, 0), "x": (-0.3, 1)},
            "no finding",
            "though alpha_gain is lower than alpha_loss x",
        ),
    ],
)
def test_verdicts(rivals, verdict, words):
    found = judged(**rivals)
    assert found["verdict"] == verdict and words in found["sentence"]


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-2, 2)), min_size=1, max_size=4), st.booleans())
def test_doubting_a_variant_never_upholds_a_finding(rivals, converged):
    named = {f"v{i}": rival for i, rival in enumerate(rivals)}
    doubted = judged(**named | {"v0": (*rivals[0], ROUGH if converged else UNCONVERGED)})
    if doubted["verdict"] == "holds":
        assert converged and "unreliable" in doubted["sentence"] and rivals[0][0] > 0.08


def test_by_default_every_finding_is_asked(trials):
    fit = hq.fit(trials, "gain_loss", by="group", formula={"alpha_gain": "age + stake"}, **BRIEF)
    asked = questions(fit, None, None, None, None, None, "median", 0.9)
    assert [question.words(1) for question in asked] == [
        "alpha_gain is higher than alpha_loss in a",
        "alpha_gain is higher than alpha_loss in b",
        "alpha_gain − alpha_loss is higher in a than in b",
        "alpha_loss is higher in a than in b",
        "temperature is higher in a than in b",
        "alpha_gain rises with stake",
        "alpha_gain rises with age",
    ]
    assert [question.answer(fit)["hdi_low"] for question in asked[-2:]] == list(
        fit.slope(prob=0.9)["hdi_low"]
    )
    # A rival may change with whatever differs between people, and the fit's trial-level slope stays.
    rival = variants.with_rivals(fit, ["+trace"]).problem()
    assert rival.design.columns("trace_weight") == ["age", "group"]
    assert rival.learner.slopes == fit.learner.slopes
    found = hq.robustness(fit, "alpha_gain", covariate="age", skip=but("wider priors"), **SHORT)
    assert found.table["covariate"].tolist() == ["age"] * 2 and found.table["mean"].notna().all()


def test_an_empty_cell_costs_only_the_means_over_it(trials):
    table = trials.assign(ward=np.where(trials["subject"] < "s02", "x", "y"))
    asked = questions(hq.fit(table, "q", by=["group", "ward"], **BRIEF), *[None] * 5, "mean", 0.95)
    assert len(asked) == 6 and asked[0].words(-1) == "alpha is lower in (a, x) than in (a, y)"


def reasons(fit):
    return {name: one for name, one in variants.usual(fit, ()) if isinstance(one, str) and name[0] == "+"}


def test_what_is_there_is_skipped_and_what_is_held_is_freed(trials):
    fit = hq.fit(trials, "q+lapse+initial_q", fixed={"q0": 0.5, "temperature": 0.3}, **BRIEF)
    assert reasons(fit) == {"+lapse": "The learner already has it."}
    freed = variants.with_rivals(fit, ["+initial_q", "+trace"]).learner.learner
    assert list(freed.parameters) == ["alpha", "lapse", "q0", "trace_weight", "trace_rate"]
    assert freed.fixed == {"temperature": 0.3}


def test_a_part_that_no_trial_informs_is_skipped(trials):
    both = trials.assign(outcome_unchosen=trials["outcome"] * 0)
    assert reasons(hq.fit(both, "q+forgone", **BRIEF)) == {
        "+forgetting": "It would change nothing on these trials."
    }


def own_learner():
    def step(state, trial, p):
        q = state.q[trial.choice]
        return {
            "logit": 4 * state.q,
            "q": q.set(q + p.rate * (trial.outcome - q)),
            "response": hq.Choice(p.slip),
        }

    parameters = {"rate": (0, 1), "first": (-1, 1), "slip": (0, 0.2)}
    return hq.Learner("mine", parameters, lambda p: {"q": hq.State(p.first, per_option=True)}, step)


def test_a_learner_of_ones_own_gets_the_parts_that_it_lacks(trials, tmp_path):
    played = schedules.play(schedules.reversal, "q", {"alpha": 0.4, "temperature": 0.3}, n_trials=30)
    fit = hq.load(hq.fit(played, own_learner(), **SHORT).save(tmp_path / "fit.nc"))
    found = hq.robustness(fit, "first", "all", skip=but(*variants.RIVALS), **SHORT)
    assert list(found.table.dropna(subset="elpd").index)[:3] == ["as fitted", "+trace", "+forgetting"]
    assert "'first'" in found.skipped["+initial_q"] and "'slip'" in found.skipped["+lapse"]

    def step(state, trial, p):
        return {"logit": p.weight * state.last, "last": pt.sign(trial.outcome) * (2 * trial.choice - 1)}

    valueless = reasons(hq.fit(trials, hq.Learner("stay", {"weight": (-3, 3)}, {"last": 0}, step), **BRIEF))
    assert list(valueless) == ["+initial_q", "+forgetting"] and "cannot find" in valueless["+forgetting"]


def test_wider_priors_have_twice_the_scale(trials):
    priors = {"temperature": {"mean": "StudentT(3, -1, 0.5)", "sd": "Exponential(4)"}}
    fit = hq.fit(trials, "gain_loss", priors=priors, **BRIEF)
    wider = dict(variants.usual(fit, but("wider priors")))["wider priors"].learner.learner.priors
    assert wider.loc["temperature", ["mean", "sd"]].tolist() == ["StudentT(3, -1, 1)", "Exponential(2)"]
    assert wider.loc["alpha_gain", ["mean", "sd"]].tolist() == ["Normal(0, 2)", "HalfNormal(2)"]


def test_without_the_flagged_is_a_fit_of_the_others():
    table = bandit("q", 10)
    table = table.assign(choice=table["choice"].mask(table["subject"] >= "person07", "B"))
    careless = table["subject"].isin(flagged := hq.check(table).flagged.index)
    settings = SHORT | {"draws": 500}
    found = hq.robustness(
        hq.fit(table, "q", **settings), "alpha", "all", skip=but(variants.UNFLAGGED), **settings
    )
    assert found.variants["words"].iloc[1] == f"without the {len(flagged)} flagged subjects"
    wanted = hq.fit(table[~careless], "q", **settings).contrast("alpha", "all").iloc[0]
    row = found.table.iloc[1]
    assert row["mean"] == pytest.approx(wanted["mean"], abs=0.3 * wanted["sd"])
    assert np.isnan(row["elpd"]) and row["counts"]


def test_variants_of_ones_own(grouped):
    more = {"late": {"window": "last 20"}, "fewer": {"without": "s00"}, "one rate": "q", "$same": grouped}
    with pytest.warns(hq.ConvergenceWarning, match="'late'.*no finding is upheld"):
        found = hq.robustness(grouped, RATES, "a", variants=more, skip=but(), **SHORT)
    assert found.table["elpd"].notna().tolist() == [True, False, False, True, True]
    assert found.table["mean"].isna().tolist() == [False, False, False, True, False]
    assert "no such parameter" in found.table.loc["one rate", "note"]
    assert found.findings["verdict"].tolist() == ["undecided"]
    assert "NOT CONVERGED" in hq.plots.robustness(found).get_supxlabel()


def test_a_folder_resumes_and_holds_nothing_private(grouped, trials, tmp_path, monkeypatch):
    ran, record = [], _Job._record

    def counted(job):
        ran.append(job.name)
        if ran == ["as fitted", "+lapse"]:
            raise MemoryError("s03")
        return record(job)

    def run(fit, **more):
        return hq.robustness(fit, RATES, skip=but("+lapse"), folder=tmp_path, **SHORT | more).table

    monkeypatch.setattr(_Job, "_record", counted)
    (tmp_path / "notes.txt").write_text("mine")
    assert "could not be fitted" in run(grouped).loc["+lapse", "note"].iloc[0]
    whole = run(grouped)
    pd.testing.assert_frame_equal(
        run(grouped, variants=["+initial_q"]).drop("+initial_q")[ESTIMATES], whole[ESTIMATES]
    )
    assert ran == ["as fitted", "+lapse", "+lapse", "+initial_q"]
    swapped = hq.fit(
        trials.assign(group=trials["group"].map({"a": "b", "b": "a"})), "gain_loss", by="group", **SHORT
    )
    assert run(swapped).loc["+lapse", "mean"].iloc[0] != whole.loc["+lapse", "mean"].iloc[0]
    saved = [json.loads(file.read_text()) for file in tmp_path.rglob("*.json")]
    assert len(saved) == 6 and "s0" not in str(saved) and (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(hq.InputError, match="random_seed"):
        run(grouped, random_seed=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parameter": "alpha"}, "Unknown parameter"),
        ({"parameter": "alpha_gain", "a": "c"}, "Unknown level"),
        ({"covariate": "age"}, "no covariate"),
        ({"covariate": "age", "factor": "group"}, "neither b nor factor"),
        ({"prob": 95}, "prob must"),
        ({"skip": "trace"}, r"'\+trace'"),
        ({"variants": ["+habit"]}, r"In the variant '\+habit': Unknown part"),
        ({"variants": [{"window": "last 9"}]}, "a name"),
        ({"variants": {"x": {"draws": 9}}}, "Unknown setting"),
        ({"variants": {"x": {"by": "ward"}}}, "In the variant 'x'"),
        ({"variants": {"x": {"without": "s99"}}}, "Unknown subject"),
        ({"variants": {"x": 3}}, "no variant"),
        ({"variants": {"as fitted": "q"}}, "another name"),
        ({"folder": __file__}, "is a file"),
    ],
)
def test_bad_input_is_refused_before_any_fit(grouped, arguments, message, monkeypatch):
    monkeypatch.delattr(_Job, "__call__")
    with pytest.raises(hq.InputError, match=message):
        hq.robustness(grouped, **arguments)


def test_a_fit_with_nothing_to_test_is_refused(trials):
    with pytest.raises(hq.InputError, match="no contrast or slope"):
        hq.robustness(hq.fit(trials, "q", **BRIEF))
    with pytest.raises(hq.InputError, match=r"hierq\.load"):
        hq.robustness("fit.nc")


@pytest.mark.slow
def test_processes_give_the_same_result(trials):
    fit = hq.fit(trials, own_learner(), by="group", **SHORT)
    one, two = (hq.robustness(fit, **SHORT | {"cores": cores}).table for cores in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "learner", "skipped"),
    [
        (schedules.selection, "gain_loss+diffusion", []),
        (schedules.iowa, "orl", []),
        (schedules.two_step, "two_step", []),
        (schedules.working_memory, "working_memory", ["+lapse"]),
    ],
)
def test_other_tasks(task, learner, skipped):
    free = hq.learner(learner).parameters
    played = schedules.play(
        task, learner, {name: p.natural(p.prior("mean").location) for name, p in free.items()}
    )
    fit = hq.fit(played, learner, **BRIEF)
    found = hq.robustness(fit, next(iter(free)), "all", **BRIEF)
    assert [name for name in found.skipped if name in variants.RIVALS] == skipped
    assert found.table["mean"].notna().all()


@pytest.mark.slow
def test_a_released_fit_and_one_of_several_visits(cases):
    visits = hq.fit(hq.read_trials(cases / "four_visits.csv", within="visit"), "gain_loss", **BRIEF)
    for fit in (visits, hq.load(cases.parent / "saved" / "format-1.nc")):
        again = variants.own(fit, {"again": {}})["again"].problem()
        assert again.lanes.fingerprint == fit.fingerprint
        assert all(np.array_equal(values, again.data[name]) for name, values in fit.problem.data.items())
        assert np.array_equal(again.lanes.lane, fit.lanes.lane)


@pytest.mark.slow
def test_two_faults_are_tried_together():
    table = bandit("q+initial_q+trace", q0=0.8, trace_weight=1.5, trace_rate=0.5)
    fit = hq.fit(table, "gain_loss", random_seed=1)
    found = hq.robustness(fit, RATES, skip=but("+trace", "+initial_q"), cores=1)
    assert found.variants["best"].idxmax() == "+trace+initial_q"
    assert (
        found.table.loc["+trace+initial_q", "hdi_low"] < 0 < found.table.loc["+trace+initial_q", "hdi_high"]
    )


@pytest.mark.realdata
def test_a_choice_trace_explains_an_asymmetry_in_the_selection_task(real_data):
    learning = public_data.turi(real_data).query("condition == 'B' and phase != 'test'")
    found = hq.robustness(
        hq.fit(learning, "gain_loss", random_seed=1), RATES, prob=0.99, skip=but("+trace"), cores=1
    )
    assert found.findings["verdict"].tolist() == ["withdrawn"]
    assert found.variants.loc["as fitted", "elpd_diff"] < -50
