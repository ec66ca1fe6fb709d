import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import hierq as hq
from hierq.likelihood import stepper
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.likelihood.lanes import encode
from hierq.likelihood.scan import scan
from hierq.trials import as_trials

SIX = ["q", "gain_loss", "r0", "r0_inverse", "r0_split", "r0_perseveration"]
PARTS = ["trace", "lapse", "bias", "pavlovian", "initial_q", "forgetting", "forgone", "outcome_rates"]
EVERYTHING = "+".join(["r0_split", *PARTS])
TRIALS = reference.ragged_trials(1)


def close(found, expected):
    assert np.all(np.abs(np.asarray(found) - expected) <= 1e-9 * np.maximum(1, np.abs(expected)))


def expected(trials, name, x):
    """The reference's log likelihood of each subject, and its gradient on the link scale."""
    values, gradients = [], []
    for row, rows in zip(x, reference.by_subject(trials).values(), strict=True):
        links = {
            p: reference.link(p, value) for p, value in zip(hq.learner(name).parameters, row, strict=True)
        }
        natural = {p: value for p, (value, _) in links.items()}
        values.append(reference.log_likelihood(rows, name, natural))
        gradients.append(np.multiply(reference.gradient(rows, name, natural), [s for _, s in links.values()]))
    return np.array(values), np.array(gradients)


def points(name, n_subjects):
    """Ordinary values; extreme ones, with logits in the thousands; and 0, where R0 = 0 makes PE exactly 0."""
    rng, size = np.random.default_rng(2), (n_subjects, len(hq.learner(name).parameters))
    return [rng.normal(size=size), rng.choice([-7.0, -3.0, 3.0, 6.0], size), np.zeros(size)]


def encoded(name, trials=TRIALS, **options):
    learner = hq.learner(name, toward="B")
    return learner, encode(as_trials(trials, within=options.get("within", ())), learner, **options)


def compile_scan(learner, lanes, mode):
    x = pt.dmatrix()
    pointwise = scan(learner, lanes, x)
    by_unit = pt.zeros(len(lanes.units))[lanes.unit[lanes.observed]].inc(pointwise)
    return pytensor.function([x], [by_unit, pytensor.grad(pointwise.sum(), x)], mode=mode)


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "name", [*SIX, EVERYTHING, *slow("pst_gainloss_Q", *(f"gain_loss+{p}" for p in PARTS))]
)
def test_the_kernel_matches_the_reference(name):
    kernel = likelihood(*encoded(name))
    for x in points(name, 5):
        values, gradient = expected(TRIALS, name, x)
        close(kernel(x)[0], values.sum())
        close(kernel(x)[1], gradient)


@pytest.mark.parametrize("mode", ["JAX", *slow("NUMBA")])
@pytest.mark.parametrize("name", ["r0_split", *slow("r0_perseveration", EVERYTHING)])
def test_the_scan_matches_the_reference(name, mode):
    scan = compile_scan(*encoded(name), mode)
    for x in points(name, 5):
        for found, wanted in zip(scan(x), expected(TRIALS, name, x), strict=True):
            assert found.dtype == np.float64
            close(found, wanted)


@pytest.mark.parametrize("name", [*SIX, "pst_gainloss_Q", EVERYTHING, *(f"gain_loss+{p}" for p in PARTS)])
def test_log_likelihood_matches_the_reference(name):
    names = list(hq.learner(name).parameters)
    for x in points(name, 5):
        natural = [[reference.link(p, value)[0] for p, value in zip(names, row, strict=True)] for row in x]
        parameters = pd.DataFrame(natural, TRIALS["subject"].unique(), names)
        close(
            hq.log_likelihood(TRIALS, hq.learner(name, toward="B"), parameters), expected(TRIALS, name, x)[0]
        )


def test_the_points_kernel_matches_the_reference():
    learner, lanes = encoded(EVERYTHING)
    x = np.vstack(points(EVERYTHING, 2))
    natural = np.array([p.natural(x[:, j]) for j, p in enumerate(learner.parameters.values())])
    first = TRIALS[TRIALS["subject"] == "p0"]
    found = PointLikelihood(learner, lanes)(lanes.answered_by_owner[0], natural)[0]
    close(found, [expected(first, EVERYTHING, row[None])[0][0] for row in x])


def test_a_prediction_error_of_zero_takes_the_loss_branch():
    rows = {"subject": 1, "stimulus": 1, "trial_type": "reward", "choice": list("BBA"), "outcome": [0, 0, 1]}
    kernel = likelihood(*encoded("r0", pd.DataFrame(rows)))
    slopes = [kernel(np.array([[gain, loss, 0.0, 0.0]]))[1][0, 3] for gain, loss in [(0, 0), (2, 0), (0, 2)]]
    assert slopes[0] == slopes[1] != slopes[2]


def test_a_very_long_lane_neither_overflows_nor_pads_the_others():
    trials = reference.ragged_trials(3, [6000] + [8] * 200).assign(session=1)
    kernel = likelihood(*encoded("gain_loss", trials))
    x = np.tile([-3.0, -3.0, 1.0], (201, 1))
    close(kernel(x)[0], expected(trials, "gain_loss", x)[0].sum())
    assert len(kernel.trials) < 1800


@given(st.integers(0, 10_000), st.lists(st.integers(20, 70), min_size=1, max_size=4))
def test_row_order_labels_and_outcome_units_do_not_matter(seed, lengths):
    trials = reference.ragged_trials(seed, lengths).assign(trial=lambda t: range(len(t)))
    p = {"alpha_gain": 0.4, "alpha_loss": 0.1, "temperature": 0.3, "r0": 0.2, "perseveration": 0.5}
    other = trials.sample(frac=1, random_state=seed).drop(columns="outcome_unchosen")
    other = other.assign(choice=other["choice"].map({"A": "z", "B": "y"}), outcome=25 * other["outcome"])
    wanted = [
        reference.log_likelihood(rows, "r0_perseveration", p)
        for rows in reference.by_subject(trials).values()
    ]
    close(hq.log_likelihood(other, "r0_perseveration", p), wanted)


def test_q_resets_or_carries_over_between_levels():
    trials = reference.ragged_trials(4, [50, 20]).drop(columns="session")
    trials["half"] = np.where(trials.groupby("subject").cumcount() < 25, 1, 2)
    x = np.random.default_rng(0).normal(size=(3, 2))
    units = pd.MultiIndex.from_tuples([("p0", 1), ("p0", 2), ("p1", 1)])
    values = pd.DataFrame(
        {"alpha": [reference.link("alpha", v)[0] for v in x[:, 0]], "temperature": np.exp(x[:, 1])}, units
    )

    def total(table, p):
        return sum(
            reference.log_likelihood(rows, "q", lambda row: p.loc[row["subject"], row["half"]].to_dict())
            for rows in reference.by_subject(table).values()
        )

    close(
        hq.log_likelihood(trials, "q", values, within="half", carry_over=False).sum(),
        total(trials.assign(session=trials["half"]), values),
    )
    close(hq.log_likelihood(trials, "q", values, within="half", carry_over=True).sum(), total(trials, values))
    learner, lanes = encoded("q", trials, within=["half"], carry_over=True)
    value, gradient = likelihood(learner, lanes)(x)
    close(value, total(trials, values))
    for (i, j), found in np.ndenumerate(gradient):
        nudged = values.astype(complex)
        nudged.iloc[i, j] += 1e-40j * reference.link(values.columns[j], x[i, j])[1]
        close(found, total(trials, nudged).imag / 1e-40)


def test_windows_start_afresh_or_carry_over():
    trials, p = reference.ragged_trials(5, [50, 30]), {"alpha": 0.3, "temperature": 0.4}
    for subject, rows in reference.by_subject(trials).items():
        late = [step[0] for step in list(reference.steps(rows, "q", p))[-20:] if step]
        close(hq.log_likelihood(trials, "q", p, window="last 20")[subject], sum(late))
        close(
            hq.log_likelihood(trials, "q", p, window="last 20", carry_over=False)[subject],
            reference.log_likelihood(rows[-20:], "q", p),
        )
        close(
            hq.log_likelihood(trials, "q", p, window=(6, 15), carry_over=False)[subject],
            reference.log_likelihood(rows[5:15], "q", p),
        )


def test_a_side_bias_follows_the_side_and_not_the_option():
    trials = TRIALS.assign(side=np.random.default_rng(0).choice(["left", "right"], len(TRIALS)))
    p = {"alpha": 0.3, "temperature": 0.4, "bias": 0.8}
    wanted = [
        reference.log_likelihood(rows, "q+bias", p, toward="left")
        for rows in reference.by_subject(trials).values()
    ]
    close(hq.log_likelihood(trials, hq.learner("q+bias", toward="left"), p), wanted)


def test_unused_parameters_may_be_nan_and_used_ones_may_not():
    p = {"alpha_gain": 0.4, "alpha_loss": 0.1, "temperature": 0.3, "r0_reward": 0.2, "r0_punish": np.nan}
    assert np.isfinite(hq.log_likelihood(TRIALS[TRIALS["trial_type"] == "reward"], "r0_split", p)).all()
    with pytest.raises(hq.InputError, match="'r0_punish' is NaN"):
        hq.log_likelihood(TRIALS, "r0_split", p)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": 0.2}, "needs a value for 'temperature'"),
        ({"alpha": 1.2, "temperature": 1}, "alpha must be a number from 0 to 1"),
        (pd.DataFrame({"alpha": 0.2, "temperature": 1}, ["p0"]), "no row for subject 'p1'"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(hq.InputError, match=message):
        hq.log_likelihood(TRIALS, "q", parameters)


@pytest.mark.parametrize(
    ("operation", "exact", "reach"),
    [
        ("exp", np.exp, 700),
        ("erfc", special.erfc, 20),
        ("expm1", np.expm1, 2),
        ("sigmoid", special.expit, 600),
        ("log", np.log, 1e300),
        ("log", np.log, 3),
        ("log1p", np.log1p, 1),
        ("log1p", np.log1p, 1e-12),
    ],
)
def test_the_kernels_functions_match_libm(operation, exact, reach):
    def step(state, trial, p):
        return {"logit": 0, "y": getattr(pt, operation)(p.x)}

    learner = hq.Learner("function", {"x": (None, None)}, {}, step)
    x = np.append(np.random.default_rng(0).uniform(-reach, reach, 2000), [0, 1, -1, 800, -800, np.nan])
    lanes = encode(as_trials(TRIALS[:1].assign(choice="A")), learner)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            stepper.run(learner, lanes, x[:, None, None], ["y"])["y"][:, 0], exact(x), 3e-13
        )
