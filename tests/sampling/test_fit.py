import _thread
import threading
import time

import arviz as az
import numpy as np
import pandas as pd
import pytest
import reference
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from scipy import stats
from scipy.special import expit, ndtr

import hierq as hq
from hierq.models.draws import Draws
from hierq.models.posterior import to_datatree
from hierq.results.marginals import interval
from hierq.sampling import shard, warm_up
from hierq.sampling import stopping as sampling
from hierq.sampling.description import describe
from hierq.sampling.diagnostics import diagnose
from hierq.sampling.options import Options

quiet = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
QUICK = {"draws": 40, "tune": 40, "chains": 2, "random_seed": 1}


@pytest.fixture(scope="module")
def trials():
    table = cohort("gain_loss", 16, 1, alpha_gain=np.repeat([0.5, -1.3], 8))
    table.loc[table["subject"] == "s03", "choice"] = "A"
    table.loc[table["subject"] == "s12", "choice"] = np.random.default_rng(0).choice(["A", "B"], 80)
    table.loc[::37, "choice"] = None
    return table.drop(columns="optimal").iloc[:-30]


@pytest.fixture(scope="module")
def fit(trials):
    return hq.fit(trials, "gain_loss", by="group", random_seed=1)


def test_a_default_fit_converges_by_arviz(fit):
    assert fit.diagnostics.converged
    r_hat, posterior = az.rhat(fit.idata), fit.idata.posterior
    for name in fit.learner.parameters:
        assert posterior[name].dims == ("chain", "draw", "subject")
        np.testing.assert_allclose(fit.diagnostics.subjects[name], r_hat[name], atol=1e-3)
        for variable in (f"{name}_group", f"{name}_group_mean", f"{name}_sd"):
            assert r_hat[variable].max() <= 1.01
            assert az.ess(fit.idata, var_names=variable)[variable].min() >= 400
    assert not fit.idata.sample_stats["diverging"].any()


def test_contrasts_come_from_group_level_draws(fit):
    posterior = fit.idata.posterior
    for quantity, variable in (("median", "alpha_gain_group"), ("mean", "alpha_gain_group_mean")):
        draws = (posterior[variable].sel(group="a") - posterior[variable].sel(group="b")).values
        row = fit.contrast("alpha_gain", "a", "b", quantity=quantity, rope=0.3).iloc[0]
        wanted = [draws.mean(), *az.hdi(draws.ravel(), 0.95), (draws > 0).mean(), (abs(draws) <= 0.3).mean()]
        assert row[["mean", "hdi_low", "hdi_high", "p_direction", "p_in_rope"]].tolist() == pytest.approx(
            wanted
        )
    assert row["hdi_low"] > 0 and row["effect_size"] > 1
    bias = (posterior["alpha_gain_group"] - posterior["alpha_loss_group"]).mean(["chain", "draw"]).values
    assert fit.contrast("alpha_gain - alpha_loss")["mean"].tolist() == pytest.approx(
        [*bias, bias[0] - bias[1]]
    )
    with pytest.raises(hq.InputError, match=r"Unknown level 'c'.*'a', 'b'"):
        fit.contrast("alpha_gain", "a", "c")


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda fit: hq.fit("q", fit.trials), "order of the arguments"),
        (lambda fit: hq.studies.power(fit, "alpha_gain", 0.1), "not a Fit"),
        (lambda fit: fit.slope("alpha_gain", "age"), "formula='age'"),
        (lambda fit: hq.plots.learning_curves(fit, block_size=20), "no 'block_size'"),
        (lambda fit: hq.studies.Cohort.like("fit.nc"), "hierq.load"),
        (lambda fit: hq.plots.groups("fit.nc"), "hierq.load"),
        (lambda fit: hq.compare({"a": fit, "b": "fit.nc"}), "hierq.load"),
        (lambda fit: hq.bms({"a": "a.nc", "b": "b.nc"}), "hierq.load"),
    ],
)
def test_slips_get_a_remedy(fit, slip, message):
    with pytest.raises(hq.InputError, match=message):
        slip(fit)


def test_tables_have_a_row_per_group_and_subject(fit):
    summary, subjects = fit.summary(), fit.subjects()
    assert summary.loc[("temperature", "a"), "mean"] > summary.loc[("temperature", "a"), "median"]
    assert subjects["group"].tolist() == ["a"] * 8 + ["b"] * 8
    assert subjects["n_trials"].sum() == fit.trials["choice"].notna().sum()
    assert (subjects["alpha_gain_low"] < subjects["alpha_gain"]).all()


def test_the_pymc_model_observes_choices_through_a_scan(fit):
    model = fit.model
    assert [variable.name for variable in model.observed_RVs] == ["choice"] and not model.potentials
    assert any(
        v.owner and isinstance(v.owner.op, Scan) for v in ancestors([rewrite_graph(model.logp(), ["jax"])])
    )


@pytest.mark.parametrize(
    "nuts_sampler", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in ("nutpie", "numpyro"))]
)
def test_every_sampler_matches_quadrature(nuts_sampler):
    """One subject and one free rate: integrate the group's mean and sd out on a grid."""
    trials = cohort("q", 2, 3).query("subject == 's00'")
    x, sd = np.linspace(-6, 6, 401), np.linspace(0.005, 5, 500)[:, None]
    rows = trials.to_dict("records")
    fits = np.exp(
        [reference.log_likelihood(rows, "q", {"alpha": ndtr(v), "temperature": 0.3}, scale=25) for v in x]
    )
    joint = stats.halfnorm.pdf(sd) * stats.norm.pdf(x, 0, np.hypot(1, sd)) * fits
    joint /= joint.sum()
    result = hq.fit(
        trials, "q", fixed={"temperature": 0.3}, nuts_sampler=nuts_sampler, target_accept=0.9, random_seed=2
    )
    for name, values in (("alpha", ndtr(x)), ("alpha_sd", sd)):
        mean = (joint * values).sum()
        spread = np.sqrt((joint * (values - mean) ** 2).sum())
        assert result.idata.posterior[name].mean() == pytest.approx(mean, abs=0.08 * spread)
        assert result.idata.posterior[name].std() == pytest.approx(spread, rel=0.08)


@quiet
def test_the_seed_alone_decides_and_nothing_is_compiled_or_changed(fit, trials):
    before, compiled = trials.copy(), dict(shard._functions)
    first = hq.fit(trials, "gain_loss", cores=1, **QUICK)
    second = hq.fit(trials.sample(frac=1, random_state=0), "gain_loss", cores=2, **QUICK)
    assert first.idata.posterior.sizes["draw"] == 40
    assert first.idata.posterior.equals(second.idata.posterior)
    assert not first.idata.posterior.equals(
        hq.fit(trials, "gain_loss", **QUICK | {"random_seed": 2}).idata.posterior
    )
    assert shard._functions == compiled
    pd.testing.assert_frame_equal(trials, before)


def test_a_failed_fit_says_so_everywhere(trials):
    with pytest.warns(hq.ConvergenceWarning, match="alpha_gain_group"):
        short = hq.fit(trials, "gain_loss", by="group", **QUICK)
    assert (
        not short.diagnostics.converged
        and "NOT CONVERGED" in repr(short)
        and "NOT CONVERGED" in short._repr_html_()
    )
    for table in (short.summary, short.subjects, short.contrast):
        with pytest.warns(hq.ConvergenceWarning):
            assert not table()["converged"].any()


@quiet
def test_sampling_goes_on_within_its_bounds(trials, monkeypatch):
    for name, value in {"FIRST_DRAWS": 10, "MOST_STORED_DRAWS": 20, "MOST_ITERATIONS": 80}.items():
        monkeypatch.setattr(sampling, name, value)
    monkeypatch.setattr(warm_up, "MOST_THIN", 1)
    result = hq.fit(trials, "gain_loss", tune=40, random_seed=1)
    assert (result.idata.posterior.sizes["draw"], result.idata.posterior.attrs["thin"]) == (20, 4)
    assert not result.diagnostics.converged


@quiet
def test_a_study_in_shards_and_single_precision_gives_the_same_results(trials, fit, monkeypatch, tmp_path):
    monkeypatch.setattr(shard, "_SHARD_TRIALS", 1)
    monkeypatch.setattr(shard, "_LEAST_SUBJECTS", 8)
    monkeypatch.setattr("hierq.models.draws._LARGE_BYTES", 0)
    hq.fit(trials, "gain_loss", by="group", random_seed=1).save(tmp_path / "fit.nc")
    large = hq.load(tmp_path / "fit.nc")
    assert large.idata.posterior["alpha_gain"].dtype == np.float32 and large.diagnostics.converged
    for name in ("alpha_gain", "temperature", "alpha_gain_group", "alpha_loss_sd", "subject_z"):
        ours, theirs = (each.idata.posterior[name] for each in (large, fit))
        assert (abs((ours - theirs).mean(["chain", "draw"])) < 0.2 * theirs.std(["chain", "draw"])).all()
    for unit in ("subject", "trial"):
        elpds = [hq.compare({"": each}, "waic", unit=unit)["elpd"].item() for each in (large, fit)]
        assert elpds[0] == pytest.approx(elpds[1], abs=1)


def test_making_room_keeps_draws_and_counts_what_it_drops(fit):
    store, flat = Draws(fit.problem, 1, 4), np.arange(4.0)[:, None] + np.zeros(12 + 2 * 16 * 3)
    store.put(0, 0, flat)
    store.complete(
        {"diverging": np.array([[True, False, False, False]]), "n_steps": np.array([[1, 2, 3, 4]])}
    )
    store.make_room(3, 2)
    store.put(0, store.filled, flat[:1])
    store.complete({"diverging": np.array([[False]]), "n_steps": np.array([[9]])})
    idata = to_datatree(store)
    assert idata.posterior["alpha_gain"].values[0, :, 5] == pytest.approx(ndtr([1, 3, 0]))
    assert idata.posterior["alpha_gain_sd"].values[0, :, 0].tolist() == [1, 3, 0]
    assert idata.sample_stats["n_steps"].values.tolist() == [[3, 7, 9]]
    assert idata.sample_stats["diverging"].values.tolist() == [[True, False, False]]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_part_that_is_absent_is_sampled_to_the_mouth_of_its_funnel(seed):
    """With 10,000 draws at a target acceptance of 0.95, nutpie put 13% of this posterior there."""
    trials, _ = hq.studies.Cohort(30).simulate("q", 1)
    result = hq.fit(trials, "q+trace", random_seed=seed)
    assert result.diagnostics.converged
    assert (result.idata.posterior["trace_weight_sd"] > 1).mean() == pytest.approx(0.14, abs=0.05)


@quiet
def test_a_parameter_that_no_trial_touches_is_marked():
    trials = cohort("r0_split", 6, 2)
    result = hq.fit(
        trials[(trials["group"] == "a") | (trials["trial_type"] == "reward")], by="group", **QUICK
    )
    summary = result.summary()
    assert summary["median"].isna().tolist() == [False] * 9 + [True]
    assert "not informed" in summary.loc[("r0_punish", "b"), "note"]
    assert result.subjects()["r0_punish"].isna().tolist() == [False] * 3 + [True] * 3
    assert (
        result.contrast("r0_punish")["mean"].isna().all()
        and result.contrast("r0_reward")["mean"].notna().all()
    )


def greedy_step(state, trial, p):
    import pytensor.tensor as pt

    change = p.rate * (trial.outcome - pt.switch(trial.choice > 0, state.q_b, state.q_a))
    return {
        "logit": pt.sign(state.q_b - state.q_a) * pt.log(2 / p.slips - 1),
        "q_a": state.q_a + (1 - trial.choice) * change,
        "q_b": state.q_b + trial.choice * change,
    }


@quiet
def test_a_rate_is_informed_where_the_likelihood_changes_in_steps(cases):
    parameters = {"rate": (0, 1), "slips": (0, 1), "idle": (0, 1)}
    learner = hq.Learner("greedy", parameters, {"q_a": 0.0, "q_b": 0.0}, greedy_step)
    informed = hq.fit(hq.read_trials(cases / "greedy.csv"), learner, **QUICK).informed
    assert informed.any().tolist() == [True, True, False]


@pytest.mark.filterwarnings("ignore::hierq.DataWarning")
def test_people_who_learn_backwards_are_fitted(cases):
    trials = hq.read_trials(cases / "below_chance.csv")
    result = hq.fit(trials, "q", by="group", priors={"alpha": {"bounds": (-1, 1)}}, random_seed=1)
    alpha = result.subjects()["alpha"]
    assert result.diagnostics.converged and alpha[["d0", "d1", "d2", "d3"]].max() < 0 < alpha["c0"]


@quiet
@pytest.mark.parametrize("least", [0.8, 1.5])
def test_a_likelihood_that_is_undefined_where_chains_start(trials, least):
    import pytensor.tensor as pt

    def step(state, trial, p):
        return {"logit": pt.log(p.weight - least) * state.last, "last": 2 * trial.choice - 1}

    learner = hq.Learner("partial", {"weight": (0, 1)}, {"last": 0.5}, step)
    if least < 1:
        assert hq.fit(trials, learner, **QUICK | {"tune": 300}).idata.posterior["weight"].min() > least
    else:
        with pytest.raises(hq.InputError, match=r"subject 's00'.*not finite"):
            hq.fit(trials, learner, **QUICK)


@pytest.mark.slow
def test_a_likelihood_in_steps_converges_by_default():
    learner = hq.Learner("greedy", {"rate": (0, 1), "slips": (0, 1)}, {"q_a": 0.0, "q_b": 0.0}, greedy_step)
    trials, _ = hq.studies.Cohort(20, 80, means={"slips": 0.2}).simulate(learner, 1)
    result = hq.fit(trials, learner, random_seed=1)
    assert result.diagnostics.converged
    assert result.summary().loc[("slips", "all"), "mean"] == pytest.approx(0.2, abs=0.08)


@quiet
def test_choices_that_look_miscoded_are_named_before_sampling():
    flipped = cohort("q", 12, 1).assign(optimal=lambda t: 1 - t["optimal"])
    with pytest.warns(hq.DataWarning, match="optimal"):
        hq.fit(flipped, "q", **QUICK)


def test_paths_that_diverged_and_were_tried_again_are_reported(fit):
    idata = fit.idata.copy(deep=True)
    idata["sample_stats"]["retries"].values[:] = 0
    idata["sample_stats"]["retries"].values[0, :5] = 31
    assert "0 divergences (155 paths diverged" in diagnose(idata, list(fit.learner.parameters)).message
    assert "diverged (155)" in describe(fit.options, idata)


def test_the_methods_name_the_move_of_the_sds(fit):
    assert "sds were then moved" in describe(fit.options, fit.idata)


@quiet
def test_priors_links_and_bounds_can_be_changed(trials):
    priors = {
        "all": {"sd": "HalfNormal(0.01)"},
        "alpha": {"bounds": (0, 0.5), "link": "logit", "mean": "Normal(1, 0.01)"},
    }
    result = hq.fit(trials, "q", priors=priors, **QUICK)
    assert result.priors.loc["alpha"].tolist() == [0, 0.5, "logit", "Normal(1, 0.01)", "HalfNormal(0.01)"]
    assert result.summary().loc["alpha", ["median", "mean"]].to_numpy() == pytest.approx(
        0.5 * expit(1), abs=0.003
    )
    assert "HalfNormal(1)" in repr(hq.learner("q"))


@given(
    st.sampled_from([(0, 1, "probit"), (-1, 3, "logit"), (2, None, "log"), (None, 2, "log")]),
    st.floats(-2, 2),
    st.floats(0, 2),
)
def test_links_invert_and_give_the_population_mean(bounds, mu, sd):
    parameter = hq.Parameter(*bounds)
    assert parameter.linked(parameter.natural(mu)) == pytest.approx(mu, abs=1e-9)
    z = np.linspace(-12, 12, 4001)
    mean = np.trapezoid(parameter.natural(mu + sd * z) * stats.norm.pdf(z), z)
    assert parameter.natural_mean(mu, sd) == pytest.approx(mean, abs=1e-6)


@given(st.integers(0, 1000), st.floats(0.5, 0.99))
def test_intervals_are_arvizs(seed, prob):
    draws = np.random.default_rng(seed).gamma(2, size=(2, 101, 3))
    np.testing.assert_array_equal(interval(draws, prob).T, az.hdi(draws.reshape(-1, 3).T, prob, axis=-1))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="choice"), {}, "Missing column 'choice'"),
        (lambda t: t.iloc[:0], {}, "empty"),
        (
            lambda t: t.assign(outcome=t["outcome"].replace(0, 25)).drop(columns="trial_type"),
            {},
            "no outcome is 0",
        ),
        (lambda t: t, {"learner": "r1"}, "Unknown learner 'r1'.*'r0_split'"),
        (lambda t: t, {"by": "sex"}, "by names the column 'sex'"),
        (lambda t: t, {"by": "block"}, "'block' changes within subjects"),
        (lambda t: t, {"priors": {"r0": {}}}, "Unknown parameter in priors 'r0'.*'r0_reward'"),
        (lambda t: t, {"priors": {"all": {"sd": "Normal(0, 1)"}}}, "'HalfNormal'"),
        (lambda t: t, {"priors": {"all": {"mean": "Normal(0, -1)"}}}, "positive scale"),
        (lambda t: t, {"fixed": {"temperature": 0}}, "temperature of 0"),
        (lambda t: t, {"by": pd.Series([1, 2])}, "takes column names"),
        (lambda t: t, {"formula": ["group"]}, "takes text"),
        (lambda t: t, {"fixed": "r0"}, "a value for each name"),
        (lambda t: t, {"draws": 0}, "draws must be a whole number"),
        (lambda t: t, {"draws": 10**8}, "GB"),
        (lambda t: t, {"learner": "q+bias"}, "toward="),
        (lambda t: t, {"learner": "q+forgone"}, "outcome_unchosen"),
    ],
)
def test_bad_input_is_refused_before_compiling(trials, change, options, message, monkeypatch):
    monkeypatch.setattr(sampling, "Sampler", None)
    with pytest.raises(hq.InputError, match=message):
        hq.fit(change(trials), **options)


@pytest.mark.parametrize(
    ("nuts_sampler", "shards"), [(None, 1), (None, 4), pytest.param("nutpie", 1, marks=pytest.mark.slow)]
)
def test_ctrl_c_stops_a_fit_that_would_run_for_hours(fit, nuts_sampler, shards, monkeypatch):
    monkeypatch.setattr(shard, "_SHARD_TRIALS", 1)
    monkeypatch.setattr(shard, "_LEAST_SUBJECTS", 16 // shards)
    timer = threading.Timer(0.3, _thread.interrupt_main)

    def progress(stage, done, total):
        if stage.startswith("Sampling") and timer.ident is None:
            timer.start()

    options = Options(1, 200_000, 10**6 if nuts_sampler else 40, nuts_sampler=nuts_sampler)
    with pytest.raises(KeyboardInterrupt):
        sampling.sample(fit.problem, options, progress)
    time.sleep(0.2)
    idle = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - idle < 0.15, "the chains are still running"
