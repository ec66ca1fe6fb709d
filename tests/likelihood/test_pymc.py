"""hierq's likelihood inside other people's PyMC models."""

import pickle
import warnings

import numpy as np
import pandas as pd
import plain
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from scipy.special import logsumexp

import hierq as hq

PLAIN = Mode("py", "fast_compile").including("canonicalize")
TRIALS = reference.ragged_trials(1, (90, 30, 40))
VALUES = pd.DataFrame({"alpha": [0.2, 0.5, 0.7], "temperature": 0.4}, ["p0", "p1", "p2"])
WANTED = [
    reference.log_likelihood(rows, "q", dict(VALUES.loc[s]))
    for s, rows in reference.by_subject(TRIALS).items()
]


def own_model(trials=TRIALS, learner="q", **others):
    likelihood = hq.Likelihood(trials, learner)
    with pm.Model(coords=likelihood.coords) as model:
        alpha = pm.Beta("alpha", 1, 1, dims="subject", default_transform=None)
        likelihood.observe("choice", alpha=alpha, temperature=0.4, **others)
    return model


@pytest.mark.parametrize(
    "mode", [PLAIN, *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("NUMBA", "JAX"))]
)
def test_the_density_and_its_gradient_match_the_reference(mode):
    model = own_model()
    function = model.compile_fn([model.logp(), model.dlogp()], mode=mode)
    value, gradient = function({"alpha": VALUES["alpha"].to_numpy()})
    slopes = [
        reference.gradient(rows, "q", dict(VALUES.loc[s]))[0]
        for s, rows in reference.by_subject(TRIALS).items()
    ]
    assert value == pytest.approx(sum(WANTED), rel=1e-9) and gradient == pytest.approx(slopes, rel=1e-9)
    ops = {type(node.op).__name__ for node in function.f.maker.fgraph.apply_nodes}
    assert ops & {"Scan", "LogLikelihood", "Pointwise"} == {"Scan" if mode == "JAX" else "LogLikelihood"}


def test_choices_are_observed_scored_by_trial_and_drawn_one_step_ahead():
    model, point = own_model(), {"alpha": VALUES["alpha"].to_numpy()}
    answered = TRIALS.dropna(subset="choice")
    assert list(model.coords["trial"]) == list(answered.index)
    assert np.array_equal(model.rvs_to_values[model["choice"]].data, answered["choice"] == "B")
    rows = reference.by_subject(TRIALS).items()
    wanted = np.array(
        [step[0] for s, r in rows for step in reference.steps(r, "q", dict(VALUES.loc[s])) if step]
    )
    assert model.compile_logp(model["choice"], sum=False, mode=PLAIN)(point)[0] == pytest.approx(
        wanted, rel=1e-9
    )
    drawn = pm.draw(pm.do(model, point)["choice"], 2000, mode=PLAIN, random_seed=1)
    same = (drawn == (answered["choice"] == "B").to_numpy()).mean(axis=0)
    assert np.abs(same - np.exp(wanted)).max() < 0.045


def test_a_mixture_weights_each_subjects_gradient():
    likelihood, alpha = hq.Likelihood(TRIALS, "q"), pt.tensor(shape=(3,))
    guessing = TRIALS.groupby("subject")["choice"].count().to_numpy() * np.log(0.5)
    total = pt.logaddexp(likelihood.logp(alpha=alpha, temperature=0.4), guessing).sum()
    function, x = (
        pytensor.function([alpha], [total, pytensor.grad(total, alpha)], mode=PLAIN),
        VALUES["alpha"].to_numpy(),
    )
    assert function(x)[0] == pytest.approx(logsumexp([WANTED, guessing], axis=0).sum(), rel=1e-9)
    assert function(x)[1] == pytest.approx(
        [(function(x + e)[0] - function(x - e)[0]) / 2e-6 for e in 1e-6 * np.eye(3)], abs=1e-6
    )


def test_values_go_by_subject_or_by_unit():
    likelihood = hq.Likelihood(TRIALS, "q", within="session")
    assert likelihood.coords["unit"] == ["p0, 1", "p0, 2", "p1, 1", "p2, 1"]
    assert likelihood.units[["subject", "session"]].values.tolist() == [
        ["p0", 1],
        ["p0", 2],
        ["p1", 1],
        ["p2", 1],
    ]
    for alpha in (VALUES["alpha"][::-1], [0.2, 0.2, 0.5, 0.7]):
        assert likelihood.logp(alpha=alpha, temperature=0.4).eval(mode=PLAIN) == pytest.approx(WANTED)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"alpha": 0.2}, "needs a value for 'temperature'"),
        ({"alpha": 0.2, "temperature": 1, "beta": 1}, "Unknown free parameter"),
        ({"alpha": 1.2, "temperature": 1}, "from 0 to 1"),
        ({"alpha": pt.zeros(5), "temperature": 1}, "each of the 3 subjects"),
    ],
)
def test_wrong_values_are_refused(values, message):
    with pytest.raises(hq.InputError, match=message):
        hq.Likelihood(TRIALS, "q").logp(**values)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, "pymc", "nutpie", "numpyro"])
def test_pymcs_samplers_recover_a_simulated_rate(sampler):
    trials = hq.simulate(
        "q",
        pd.DataFrame({"alpha": [0.05, 0.6], "temperature": 0.3}),
        hq.make_task([0, 1], n_trials=400, random_seed=1),
        random_seed=1,
    )
    likelihood, rates = hq.Likelihood(trials, "q"), np.linspace(0.005, 0.995, 100)
    exact = np.exp([hq.log_likelihood(trials, "q", {"alpha": rate, "temperature": 0.3}) for rate in rates])
    with pm.Model(coords=likelihood.coords), warnings.catch_warnings():
        warnings.filterwarnings("error", "Numba will use object mode")
        likelihood.observe("choice", alpha=pm.Beta("alpha", 1, 1, dims="subject"), temperature=0.3)
        found = pm.sample(
            1000, tune=300, chains=2, cores=2, nuts_sampler=sampler, random_seed=1, progressbar=False
        )
        assert found.posterior["alpha"].mean(["chain", "draw"]).values == pytest.approx(
            rates @ exact / exact.sum(axis=0), abs=0.02
        )
        if sampler is None:
            few = found.isel(draw=slice(20))
            assert (
                pm.compute_log_likelihood(few, progressbar=False).log_likelihood["choice"].sizes["trial"]
                == 800
            )
            assert pm.sample_posterior_predictive(few, progressbar=False).posterior_predictive[
                "choice"
            ].shape == (2, 20, 800)
            assert pm.sample_prior_predictive(5).prior_predictive["choice"].shape == (1, 5, 800)
            best = pm.find_MAP(progressbar=False)
            assert np.asarray(
                best["alpha"] if isinstance(best, dict) else best.posterior["alpha"]
            ).ravel() == pytest.approx(rates[exact.argmax(axis=0)], abs=0.02)


def test_a_response_with_a_time_is_one_row():
    raw, reading = plain.ragged_trials(1, 2)
    trials, timing = hq.read_trials(raw, **reading), {"boundary": 1.5, "non_decision": 0.2}
    model, point = own_model(trials, "q+diffusion", **timing), {"alpha": np.full(4, 0.3)}
    wanted = hq.log_likelihood(trials, "q+diffusion", {"alpha": 0.3, "temperature": 0.4, **timing}).sum()
    assert model.compile_logp(mode=PLAIN)(point) == pytest.approx(wanted)
    assert model.named_vars_to_dims["choice"] == ("trial", "choice_part")
    assert (pm.draw(model["choice"], mode=PLAIN, random_seed=1)[:, 1] > 0).all()


def test_the_op_holds_a_scan_and_travels_without_its_machine_code():
    op = pickle.loads(pickle.dumps(hq.Likelihood(TRIALS, "q")._op))
    assert op(VALUES.to_numpy())[0].eval(mode=PLAIN) == pytest.approx(WANTED)
    assert any(v.owner and isinstance(v.owner.op, Scan) for v in ancestors([op.scan(pt.dmatrix())]))
