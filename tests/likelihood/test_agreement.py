"""The kernels, both scans and plain Python agree, for every learner and part, on any number of options."""

import cmath

import numpy as np
import pandas as pd
import plain
import pytensor
import pytensor.tensor as pt
import pytest

import hierq as hq
from hierq.learners.catalogue import LEARNERS
from hierq.learners.parts import PARTS
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.compile.points_kernel import PointLikelihood
from hierq.likelihood.lanes import encode
from hierq.likelihood.scan import scan

pytestmark = pytest.mark.filterwarnings("ignore::hierq.DataWarning")
PAIRS = "pairs among 6"
CASES = [
    *(
        (name, 2)
        for name in ("confirmation", "two_step", "q+sensitivity+bias+pavlovian+lapse", "gain_loss+fictive")
    ),
    *((name, 2) for name in ("q+relative+forgone", "gain_loss+diffusion", "q+diffusion+start_point+lapse")),
    *((name, 3) for name in ("pearce_hall", "ewa", "kalman", "working_memory", "q+fictive+repeat+relative")),
    *((name, 6) for name in ("pvl_delta", "vpp", "orl", "gain_loss+trace+lapse+forgetting+bias+pavlovian")),
    *((name, PAIRS) for name in ("gain_loss", "confirmation+relative", "orl", "q+repeat+diffusion")),
    ("q+trace+lapse+forgetting+forgone+sensitivity", PAIRS),
]
SCANNED = [("gain_loss+diffusion", 2), ("working_memory", 3), ("orl", 6), ("q+repeat+diffusion", PAIRS)]


def close(found, expected):
    assert np.all(np.abs(np.asarray(found) - expected) <= 1e-9 * np.maximum(1, np.abs(expected)))


def posed(name, size, seed=1):
    """The learner, its lanes, natural values, and plain Python's log likelihoods and gradients."""
    raw, reading = plain.ragged_trials(seed, 6 if size == PAIRS else size, recurring=size == PAIRS)
    learner, rng = hq.learner(name, toward="A"), np.random.default_rng(seed)
    if name == "two_step":
        raw = raw.assign(
            second_state=rng.choice(["X", "Y"], len(raw)), second_choice=rng.choice([1, 2], len(raw))
        )
    x = np.array(
        [p.natural(p.prior("mean").location + 0.7 * rng.normal(size=4)) for p in learner.parameters.values()]
    ).T

    def reference(rows, v):
        return plain.log_likelihood(rows, name, v, reading.get("options"))

    return learner, hq.read_trials(raw, **reading), x, *expected(reference, raw, learner, x)


def expected(reference, raw, learner, x):
    values, gradients = [], []
    for row, (_, part) in zip(x.tolist(), raw.groupby("subject"), strict=True):
        rows, v = part.to_dict("records"), dict(zip(learner.parameters, row, strict=True))
        values.append(reference(rows, v).real)
        gradients.append([reference(rows, v | {n: v[n] + 1e-40j}).imag / 1e-40 for n in v])
    return np.array(values), np.array(gradients)


def check_kernels(learner, trials, x, values, gradients):
    lanes = encode(trials, learner)
    found = likelihood(learner, lanes, linked=False).by_unit(x)
    close(found[0], values)
    close(found[1], gradients)
    close(
        hq.log_likelihood(trials, learner, pd.DataFrame(x, lanes.subjects, list(learner.parameters))), values
    )
    points = PointLikelihood(learner, lanes)
    close([points.of_subject(i, row[:, None])[0] for i, row in enumerate(x)], values)


def check_scan(mode, learner, trials, x, values, gradients):
    symbol = pt.dmatrix()
    total = scan(learner, encode(trials, learner), symbol, linked=False).sum()
    found = pytensor.function([symbol], [total, pytensor.grad(total, symbol)], mode=mode)(x)
    close(found[0], values.sum())
    close(found[1], gradients)


@pytest.mark.parametrize(("name", "size"), CASES)
def test_the_kernels_match_plain_python(name, size):
    for seed in (1, 2):
        check_kernels(*posed(name, size, seed))


def test_no_learner_or_part_lacks_a_reference():
    # The papers' learners and the oldest parts are in test_likelihood.py.
    elsewhere = {
        "r0",
        "r0_inverse",
        "r0_split",
        "r0_perseveration",
        "pst_gainloss_Q",
        "initial_q",
        "outcome_rates",
    }
    assert {word for name, _ in CASES for word in name.split("+")} | elsewhere == {*LEARNERS, *PARTS}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["JAX", "NUMBA"])
@pytest.mark.parametrize(("name", "size"), SCANNED)
def test_the_scans_match_plain_python(name, size, mode):
    check_scan(mode, *posed(name, size))


def staked(state, trial, p):
    stakes = pt.stack([trial.stake_1, trial.stake_2])
    error = trial.outcome - state.q[trial.choice]
    return {"logit": p.beta * state.q * stakes, "q": state.q + p.rate * trial.chosen * error}


def plain_staked(rows, v):
    q, total = {1: 0.5, 2: 0.5}, 0
    for row in rows:
        total += cmath.log(plain.softmax({k: v["beta"] * q[k] * row[f"stake_{k}"] for k in q})[row["choice"]])
        q[row["choice"]] += v["rate"] * (row["outcome"] - q[row["choice"]])
    return total


STAKES = hq.Learner(
    "stakes", {"rate": (0, 1), "beta": (0, None)}, {"q": hq.State(0.5, per_option=True)}, staked
)


@pytest.mark.parametrize("mode", ["JAX", pytest.param("NUMBA", marks=pytest.mark.slow)])
def test_a_step_reads_the_stakes(cases, mode):
    trials, x = hq.read_trials(cases / "stakes.csv"), np.array([[0.3, 0.5]] * 2)
    wanted = expected(plain_staked, pd.read_csv(cases / "stakes.csv"), STAKES, x)
    assert wanted[0].sum() == pytest.approx(-13.705811, abs=1e-6)
    check_kernels(STAKES, trials, x, *wanted)
    check_scan(mode, STAKES, trials, x, *wanted)


def test_a_parameter_that_varies_by_trial_is_shifted_on_its_link_scale():
    raw, reading = plain.ragged_trials(3, 3)
    learner = hq.learner("q", priors={"alpha": {"link": "logit"}}).varying(
        "alpha", "set_size", "slope", hq.Parameter()
    )

    def reference(rows, v):
        q, total = {}, 0
        for row in (row for row in rows if not pd.isna(row["choice"])):
            own = q.setdefault((row["session"], row["stimulus"]), dict.fromkeys("ABC", 0))
            total += cmath.log(plain.softmax({o: own[o] / v["temperature"] for o in own})[row["choice"]])
            odds = v["alpha"] / (1 - v["alpha"]) * cmath.exp(v["slope"] * row["set_size"])
            own[row["choice"]] += odds / (1 + odds) * (row["outcome"] - own[row["choice"]])
        return total

    x, trials = np.random.default_rng(0).uniform(0.1, 0.6, (4, 3)), hq.read_trials(raw, **reading)
    values, gradients = expected(reference, raw, learner, x)
    close(
        hq.log_likelihood(
            trials, learner, pd.DataFrame(x, raw["subject"].unique(), list(learner.parameters))
        ),
        values,
    )
    linked = np.column_stack(
        [p.linked(column) for p, column in zip(learner.parameters.values(), x.T, strict=True)]
    )
    slopes = np.column_stack([x[:, 0] * (1 - x[:, 0]), x[:, 1], np.ones(4)])
    close(likelihood(learner, encode(trials, learner))(linked)[1], gradients * slopes)


@pytest.mark.parametrize(("name", "size"), [("q+trace", 3), ("q+repeat", PAIRS), ("working_memory", 3)])
def test_the_greedy_limit_and_other_bounds_give_no_nan(name, size):
    learner, trials, *_ = posed(name, size)
    for end in ("lower", "upper"):
        p = {n: np.clip(getattr(parameter, end), -2, 7) for n, parameter in learner.parameters.items()}
        assert hq.log_likelihood(trials, learner, p).notna().all()
