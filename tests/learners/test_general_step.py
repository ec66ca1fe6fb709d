"""Steps with vectors, columns and parts of their own, and what is refused."""

import json
import pickle

import numpy as np
import pandas as pd
import plain
import pytensor.tensor as pt
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import hierq as hq
from hierq.learners.description import describe, restore
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.lanes import encode

pytestmark = pytest.mark.filterwarnings("ignore::hierq.DataWarning")
Q = {"q": hq.State(0, per_option=True)}
P = {"alpha": 0.3, "temperature": 0.4}


def read(size, recurring=False, seed=1):
    raw, reading = plain.ragged_trials(seed, size, recurring)
    return hq.read_trials(raw, **reading)


def two_options(state, trial, p):
    change = p.alpha * (trial.outcome - pt.switch(trial.choice > 0, state.q_b, state.q_a))
    q = {"q_a": state.q_a + (1 - trial.choice) * change, "q_b": state.q_b + trial.choice * change}
    return q | {"logit": (state.q_b - state.q_a) / p.temperature}


def by_mask(state, trial, p):
    error = trial.outcome - trial.chosen @ state.q
    return {
        "logit": pt.special.log_softmax(state.q / p.temperature, axis=0),
        "q": state.q + p.alpha * trial.chosen * error,
    }


def by_index(state, trial, p):
    old = state.q[trial.choice]
    return {
        "logit": (state.q - state.q.mean()) / p.temperature,
        "q": old.inc(p.alpha * (trial.outcome - old)),
    }


def own(step, start=Q, name="mine"):
    return hq.Learner(name, hq.learner("q").parameters, start, step)


def same(trials, first, second, p=P):
    found, wanted = (hq.log_likelihood(trials, learner, p).tolist() for learner in (first, second))
    assert found == pytest.approx(wanted, rel=1e-10)


def reloaded(learner, n_options=2):
    return restore(json.loads(json.dumps(describe(learner, n_options))))


@pytest.mark.parametrize("step", [by_mask, by_index])
@pytest.mark.parametrize(("size", "recurring"), [(2, False), (6, False), (6, True)])
def test_a_step_on_vectors_equals_the_built_in_live_and_saved(step, size, recurring):
    for learner in (own(step), reloaded(own(step), 2 if recurring else size)):
        same(read(size, recurring), learner, "q")


def test_values_named_a_and_b_follow_options_across_pairs():
    same(read(6, True), own(two_options, {"q_a": 0, "q_b": 0}), "q")
    with pytest.raises(hq.InputError, match="written for options A and B"):
        hq.log_likelihood(read(3), own(two_options, {"q_a": 0, "q_b": 0}), P)


@pytest.mark.parametrize(
    "parts",
    [
        "trace+lapse+bias+pavlovian+initial_q+forgetting+forgone",
        "fictive+relative+repeat+sensitivity+diffusion",
    ],
)
def test_parts_apply_to_a_learner_of_ones_own(parts):
    built_in = hq.learner(f"q+{parts}", toward="A")
    mine = hq.learner(own(two_options, {"q_a": 0, "q_b": 0}), parts=parts, toward="A")
    for learner in (mine, reloaded(mine), hq.learner("q", parts=parts.split("+"), toward="A")):
        same(read(2), learner, built_in, dict.fromkeys(built_in.parameters, 0.3))


@pytest.mark.parametrize("name", ["mine", "q", "pearce_hall"])
@pytest.mark.parametrize("source", ["r0_perseveration+lapse", "working_memory", "ewa+diffusion"])
def test_a_built_ins_step_under_another_name_is_saved_as_it_is(name, source):
    b = hq.learner(source)
    p = {n: parameter.natural(0.3) for n, parameter in b.parameters.items()}
    mine = hq.Learner(name, b.parameters, b.start, b.step)
    same(read(2), reloaded(mine), b, p)


def test_tied_parameters_share_a_value_and_a_gradient():
    tied, trials = hq.learner("gain_loss", tied={"alpha_loss": "alpha_gain"}), read(3)
    x = np.random.default_rng(0).normal(size=(4, 2))
    for learner in (tied, reloaded(tied), pickle.loads(pickle.dumps(tied))):
        found, wanted = (likelihood(model, encode(trials, model))(x) for model in (learner, hq.learner("q")))
        assert found[0] == pytest.approx(wanted[0]) and found[1] == pytest.approx(wanted[1])
    with pytest.raises(hq.InputError, match="can leave the bounds"):
        hq.learner("q", tied={"alpha": "temperature"})


@pytest.mark.parametrize("name", ["r0_split+sensitivity+initial_q", "kalman"])
def test_a_built_in_survives_pickling(name):
    learner = hq.learner(name, priors={"all": {"sd": "HalfNormal(0.3)"}})
    assert describe(pickle.loads(pickle.dumps(learner))) == describe(learner)


def test_the_first_best_option_is_the_argmax():
    def greedy(place):
        def step(state, trial, p):
            return by_index(state, trial, p) | {"logit": pt.eq(pt.arange(3), place(state.q)) / p.temperature}

        return own(step)

    by_hand = greedy(lambda q: pt.switch((q[0] >= q[1]) & (q[0] >= q[2]), 0, pt.switch(q[1] >= q[2], 1, 2)))
    same(read(3), reloaded(greedy(pt.argmax), 3), by_hand)


def test_priors_take_keywords():
    changed = hq.learner(
        "q", priors={"alpha": {"mean": "StudentT(4, sigma=2, mu=-1)", "sd": "HalfNormal(sigma=0.5)"}}
    )
    assert changed.priors.loc["alpha", ["mean", "sd"]].tolist() == ["StudentT(4, -1, 2)", "HalfNormal(0.5)"]
    for text in ("Normal(mu=0, tau=1)", "Normal(0, mu=1)", "Normal(sigma=1)"):
        with pytest.raises(hq.InputError, match=r"Normal\(mu, sigma\)"):
            hq.Parameter(mean=text)


def test_a_parameter_that_the_learner_lacks_is_refused():
    with pytest.raises(hq.InputError, match="Unknown free parameter of 'q': 'lapse'"):
        hq.log_likelihood(read(2), "q", P | {"lapse": 0.1})


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (None, "reads the column 'stake', which no row"),
        ([1.0, 2, np.nan, 4], "'stake', which is empty in rows '2'"),
        ([1, "high", 3, 4], r"'stake', which is not a number \('high'\) in rows '1'"),
    ],
)
def test_a_column_that_cannot_be_read_is_named_with_its_rows(column, message):
    trials = pd.DataFrame({"subject": 1, "stimulus": 1, "choice": list("ABBA"), "outcome": [1, 0, 1, 1]})
    learner = hq.Learner("mine", {"w": (0, 1)}, {}, lambda state, trial, p: {"logit": p.w * trial.stake})
    with pytest.raises(hq.InputError, match=message):
        hq.log_likelihood(trials if column is None else trials.assign(stake=column), learner, {"w": 0.5})


@pytest.mark.parametrize("field", ["chosen", "rt", "optimal", "outcome_unchosen", "second_choice"])
def test_a_prediction_may_not_look_at_the_response(field):
    learner = hq.Learner(
        "mine", {"w": (0, 1)}, {}, lambda state, trial, p: {"logit": p.w * getattr(trial, field)}
    )
    with pytest.raises(
        hq.InputError,
        match=f"depends on this trial's '{field.replace('chosen', 'choice', field == 'chosen')}'",
    ):
        hq.log_likelihood(read(2), learner, {"w": 0.5})


def test_a_state_too_large_to_unroll_is_refused_with_its_size_and_the_limit():
    n = 600
    trials = pd.DataFrame(
        {"subject": 1, "stimulus": np.tile(range(n), 2), "choice": ["A", "B"] * n, "outcome": 1}
    )
    with pytest.raises(hq.InputError, match=r"1,203 or more values.* limit is 1,000"):
        hq.log_likelihood(trials, "q+repeat", P | {"repeat": 1})
    # Stimuli that are done with give up their room.
    assert np.isfinite(
        hq.log_likelihood(trials.assign(stimulus=np.arange(2 * n) // 2), "q+repeat", P | {"repeat": 1})
    ).all()


@given(st.integers(0, 10_000), st.integers(2, 30))
def test_values_run_on_through_any_number_of_levels(seed, n_levels):
    trials = reference.ragged_trials(seed, [60]).assign(trial=range(60))
    trials["level"] = np.random.default_rng(seed).permutation(60) % n_levels
    values = pd.DataFrame(
        {"alpha": np.linspace(0.1, 0.9, n_levels), "temperature": 0.5},
        pd.MultiIndex.from_product([["p0"], range(n_levels)]),
    )
    wanted = reference.log_likelihood(
        trials.to_dict("records"), "q", lambda row: dict(values.loc["p0", row["level"]])
    )
    assert hq.log_likelihood(trials, "q", values, within="level").sum() == pytest.approx(wanted, rel=1e-10)


@pytest.mark.slow
def test_an_operation_on_whole_vectors_that_kernels_lack_is_called():
    def step(state, trial, p):
        return by_index(state, trial, p) | {"logit": (state.q - pt.sort(state.q)[1]) / p.temperature}

    same(read(3), own(step), "q")
