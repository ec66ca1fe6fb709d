"""Each design, and each added part, recovers known effects from simulated data."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, natural, people
from scipy import stats

import hierq as hq
from hierq.models.problem import Problem, Settings

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
MODEST = {"draws": 200, "tune": 120, "chains": 2, "random_seed": 1}


def recovered(table, truth):
    """The truth is within 3 posterior sds, and the posterior rules out no effect."""
    row = table.iloc[0]
    assert abs(row["mean"] - truth) < 3 * row["sd"]
    assert row["hdi_low"] * np.sign(truth) > 0 and row["hdi_high"] * np.sign(truth) > 0


def play(learner, x, seed=1, n_trials=160, **options):
    task = hq.make_task(list(x.index), n_trials=n_trials, random_seed=seed)
    return hq.simulate(learner, natural(learner, x), task, random_seed=seed, **options)


@pytest.fixture(scope="module")
def crossed():
    traits = pd.DataFrame(
        {
            "group": np.repeat(["a", "b"], 24),
            "drug": np.tile(["no", "yes"], 24),
            "age": np.random.default_rng(0).uniform(20, 70, 48),
        }
    )
    effect = 0.9 * ((traits["group"] == "b") & (traits["drug"] == "yes")) + 0.02 * (traits["age"] - 45)
    x = people("q", 48, 1, sd=0.2, temperature=effect.to_numpy() - 1.5)
    return play("q", x).join(traits.set_axis(x.index), on="subject")


def test_a_formula_recovers_cells_marginal_means_and_slopes(crossed):
    fit = hq.fit(crossed, "q", formula={"temperature": "group * drug + age"}, **MODEST)
    recovered(fit.contrast("temperature", "b, yes", {"group": "b", "drug": "no"}, quantity="link"), 0.9)
    recovered(fit.contrast("temperature", "b", "a", quantity="link"), 0.45)
    recovered(fit.slope("temperature", "age"), 0.02)
    means = fit.marginal_means("temperature", "drug", quantity="link")["mean"]
    assert means["no"] - means["yes"] == pytest.approx(
        fit.contrast("temperature", factor="drug", quantity="link")["mean"][0]
    )
    with pytest.raises(hq.InputError, match=r"'b' is a level of 'group' and 'yes' of 'drug'.*'b, yes'"):
        fit.contrast("temperature", "b", "yes")
    assert fit.contrast("alpha", rope=0.1)["p_in_rope"].isna().all()
    assert hq.prior_sensitivity(fit, "alpha")["diagnosis"].eq("equal by the model's design").all()


@pytest.mark.parametrize("formula", ["site * drug + age", "site + site:drug + age:site"])
def test_priors_depend_on_neither_reference_levels_nor_units(crossed, formula):
    def prior_covariance(trials):
        matrix = Problem(trials, hq.learner("q"), Settings(formula=formula)).matrices["alpha"]
        return matrix @ matrix.T

    trials = crossed.assign(site=crossed["subject"].str[1:].astype(int).mod(3).map(dict(enumerate("xyz"))))
    renamed = trials.replace({"site": {"x": "zz"}, "drug": {"yes": "drug"}}).assign(
        age=1e4 - 365 * trials["age"]
    )
    np.testing.assert_allclose(prior_covariance(trials), prior_covariance(renamed), atol=1e-10)


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda t: t, "group + iq", "Unknown column in formula 'iq'"),
        (
            lambda t: t.assign(age=t["age"].mask(t["subject"] == "s05")),
            "age",
            "'age' is missing for subject 's05'",
        ),
        (
            lambda t: t.assign(age=t["age"].astype(str).mask(t["subject"] == "s05", "old")),
            "age",
            "stored as text.*'old'",
        ),
        (
            lambda t: t.query("group == 'a' or drug == 'no'"),
            "group * drug",
            "'group:drug'.*group = b, drug = yes",
        ),
        (lambda t: t.assign(months=12 * t["age"]), "age + months", "cannot identify 'months'"),
        (lambda t: t, "{open('x', 'w')}", "is not a column"),
        (lambda t: t, "group +* drug", "Cannot read the formula"),
    ],
)
def test_bad_formulas_are_refused(crossed, change, formula, message):
    with pytest.raises(hq.InputError, match=message):
        hq.fit(change(crossed), "q", formula=formula)


def visits(seed, repeaters=40, n=56):
    """Patients off and on a drug, and controls once. Stable sd 0.5 and passing sd 0.25: reliability 0.8."""
    stable, parts = people("q", n, seed, sd=0.5), []
    for session, (drug, shift, size) in enumerate([("off", 0, n), ("on", 0.5, repeaters)]):
        x = stable + people("q", n, seed + session + 1, sd=0.25, alpha=0, temperature=shift)
        parts.append(play("q", x.iloc[:size], seed + session).assign(session=session, drug=drug))
    trials = pd.concat(parts, ignore_index=True)
    return trials.assign(group=np.where(trials["subject"] < stable.index[repeaters], "patient", "control"))


@pytest.mark.slow
def test_a_mixed_design_recovers_the_drug_effect_and_reliability():
    fit = hq.fit(visits(1), "q", formula="group + drug", random_seed=1)
    assert fit.diagnostics.converged and fit.lanes.within == ("drug",) and len(fit.subjects()) == 96
    recovered(fit.contrast("temperature", "on", "off", quantity="link"), 0.5)
    low, high = fit.reliability().loc["temperature", ["reliability_low", "reliability_high"]].iloc[-1]
    assert 0.4 < low < 0.8 < high
    assert len(hq.bms({"a": fit, "b": fit}).subject_probabilities) == 56


def test_a_formula_for_one_parameter_leaves_the_others_their_within_subject_means():
    problem = Problem(visits(1, 3, 6), hq.learner("q"), Settings(formula={"alpha": "group"}, within=["drug"]))
    assert problem.design.by == ["drug"] and problem.matrices["temperature"].shape[1] == 2


def test_an_empty_cell_is_fine_until_a_mean_needs_it():
    design = Problem(visits(1, 3, 6), hq.learner("q"), Settings(by=["group", "drug"])).design
    assert design.groups == ["control, off", "patient, off", "patient, on"]
    with pytest.raises(hq.InputError, match="Nobody is in 'group = control, drug = on'"):
        design.weights("alpha", design.locate("on"))


@pytest.mark.slow
@pytest.mark.parametrize("carry_over", [False, True])
def test_halves_within_a_session(carry_over):
    first = people("q", 32, 3, sd=0.2)
    x = pd.concat({"first": first, "second": first + np.array([0, 0.7])}, names=["half"]).swaplevel()
    task = hq.make_task(list(first.index), random_seed=1).assign(
        half=lambda t: np.where(t["trial"] <= 80, "first", "second")
    )
    options = {"within": "half", "carry_over": carry_over}
    fit = hq.fit(hq.simulate("q", natural("q", x), task, random_seed=1, **options), "q", **options, **MODEST)
    recovered(fit.contrast("temperature", "second", "first", quantity="link"), 0.7)
    assert hq.compare({"q": fit})["integration_error"].item() < 0.5


@pytest.mark.slow
def test_correlated_effects_are_recovered():
    x = people("q+bias", 64, 1, sd=0.6)
    x["bias"] = 0.8 * (x["temperature"] + 1.3) + 0.6 * x["bias"]
    learner = hq.learner("q+bias", toward="B")
    fit = hq.fit(play(learner, x), learner, correlated=True, random_seed=1)
    assert fit.diagnostics.converged
    recovered(fit.correlations().loc[[("temperature", "bias")]], 0.8)


@pytest.mark.slow
def test_correlated_effects_keep_the_prior_when_the_data_say_nothing():
    """Only first trials, whose likelihood is constant: the LKJ(2) marginal of three is Beta(2.5, 2.5)."""
    trials = cohort("q", 8, 1).drop_duplicates(["subject", "stimulus"])
    posterior = hq.fit(trials, "gain_loss", correlated=True, draws=3000, random_seed=1).idata.posterior
    assert posterior["correlation"].std(["chain", "draw"]).values == pytest.approx(
        2 * stats.beta(2.5, 2.5).std(), rel=0.05
    )
    assert posterior["subject_z"].std() == pytest.approx(1, rel=0.03)


def test_groups_have_their_own_sd():
    x = people("q", 48, 2, sd=0.1)
    x["temperature"] += np.repeat([0, 0.9], 24) * np.random.default_rng(1).normal(size=48)
    trials = play("q", x).assign(group=lambda t: np.where(t["subject"] < "s24", "a", "b"))
    sd = hq.fit(trials, "q", by="group", **MODEST).summary().loc["temperature"]
    assert (
        sd.loc["a", "between_sd_high"] < sd.loc["b", "between_sd_low"] < 0.9 < sd.loc["b", "between_sd_high"]
    )


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 1),
        ({"by": "group"}, 2),
        ({"by": "group", "group_sd": False}, 1),
        ({"formula": "group + drug"}, 2),
        ({"by": "drug"}, 1),
        ({"by": "drug", "within": "session"}, 1),
    ],
)
def test_sds_are_split_by_what_never_changes_within_a_subject(settings, count):
    problem = Problem(visits(1, 3, 6), hq.learner("q"), Settings(**settings))
    assert len(set(problem.between[:, 0])) == count and problem.settings.group_sd is (count > 1)


def test_the_model_can_be_had_without_sampling(crossed):
    model = hq.model(crossed, "gain_loss", by="group", fixed={"alpha_loss": 0.2})
    assert model.coords["group"] == ("a", "b") and model.coords["parameter"] == ("alpha_gain", "temperature")
    with pytest.raises(hq.InputError, match="Unknown argument of the model 'draws'"):
        hq.model(crossed, "q", draws=10)


@pytest.mark.slow
def test_no_pooling_and_complete_pooling():
    x = people("q", 12, 1, sd=0, temperature=np.repeat([-1.8, -0.6], 6))
    trials = play("q", x, n_trials=320).assign(group=lambda t: np.where(t["subject"] < "s06", "a", "b"))
    pooled = hq.fit(trials, "q", by="group", pooling="complete", random_seed=1)
    recovered(pooled.contrast("temperature", "b", "a", quantity="link"), 1.2)
    assert pooled.subjects().groupby("group")["alpha"].nunique().max() == 1
    apart = hq.fit(trials, "q", pooling="none", random_seed=1)
    alone = hq.fit(trials.query("subject == 's00'"), "q", pooling="none", random_seed=2).subjects()
    assert apart.diagnostics.converged and pooled.diagnostics.converged
    assert apart.subjects().loc["s00", "alpha"] == pytest.approx(alone["alpha"].item(), abs=0.01)
    assert np.corrcoef(apart.subjects()["temperature"], x["temperature"])[0, 1] > 0.8
    assert hq.compare({"pooled": pooled, "apart": apart}, unit="trial").index[0] == "pooled"
    assert hq.compare({"pooled": pooled})["integration_error"].item() < 1e-9
    with pytest.raises(hq.InputError, match="no group-level draws"):
        apart.contrast("alpha")


@pytest.mark.slow
def test_other_prior_families_are_sampled_as_stated():
    trials = cohort("q", 4, 1).drop_duplicates(["subject", "stimulus"])
    priors = {"alpha": {"sd": "LogNormal(-1, 0.5)"}, "temperature": {"mean": "Logistic(-2, 0.5)"}}
    posterior = hq.fit(trials, "q", priors=priors, draws=2000, random_seed=1).idata.posterior
    for draws, wanted in [
        (posterior["alpha_sd"], stats.lognorm(0.5, scale=np.exp(-1))),
        (posterior["temperature_sd"], stats.halfnorm()),
        (np.log(posterior["temperature_group"]), stats.logistic(-2, 0.5)),
    ]:
        assert stats.kstest(draws.values.ravel(), wanted.cdf).statistic < 0.04


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "parameter", "centres", "others"),
    [
        ("q+trace", "trace_weight", (0.8, -0.4), {}),
        ("q+trace", "trace_rate", (0.8, -1.0), {"trace_weight": 1.2}),
        ("q+lapse", "lapse", (-0.2, -1.8), {"temperature": -2.5}),
        ("q+bias", "bias", (0.6, -0.2), {}),
        ("q+pavlovian", "pavlovian", (1.5, 0.0), {}),
        ("q+initial_q", "q0", (0.7, -0.4), {}),
        ("q+forgetting", "forgetting", (0.0, -2.0), {"temperature": -1.8}),
        ("q+forgone", "alpha_forgone", (0.0, -1.6), {}),
        ("gain_loss+outcome_rates", "alpha_loss", (0.3, -1.2), {}),
        ("pst_gainloss_Q", "beta", (0.3, -0.7), {}),
    ],
)
def test_each_part_recovers_a_group_difference(learner, parameter, centres, others):
    model = hq.learner(learner, toward="B")
    trials = cohort(model, 32, 5, n_trials=160, sd=0.2, **{parameter: np.repeat(centres, 16)}, **others)
    recovered(
        hq.fit(trials, model, by="group", **MODEST).contrast(parameter, quantity="link"), -np.diff(centres)[0]
    )


def test_the_hbayesdm_learner_has_its_priors():
    priors = hq.learner("pst_gainloss_Q").priors
    assert priors["upper"].to_dict() == {"alpha_pos": 1, "alpha_neg": 1, "beta": 10}
    assert priors[["link", "mean", "sd"]].drop_duplicates().values.tolist() == [
        ["probit", "Normal(0, 1)", "HalfNormal(0.2)"]
    ]
