"""The manual's table from hBayesDM's models to ours, against plain statements of their equations."""

import numpy as np
import pandas as pd
import pytest
from markdown import run_page
from scipy.special import softmax

import hierq as hq

RNG, N = np.random.default_rng(0), 60
TWO = pd.DataFrame({"subjID": 1, "choice": RNG.integers(1, 3, N), "outcome": RNG.choice([-25, 25], N)})
GNG = pd.DataFrame(
    {"subjID": 1, "cue": 1, "keyPressed": TWO["choice"] - 1, "outcome": RNG.integers(-1, 2, N)}
)
FOUR = pd.DataFrame({"subjID": 1, "choice": RNG.integers(1, 5, N)})
IOWA = FOUR.assign(gain=RNG.choice([50, 100], N), loss=RNG.choice([0, -50, -250], N))
NET = (IOWA["gain"] + IOWA["loss"]) / 100


def total(choices, outcomes, start, chances, update):
    state, found = np.array(start, float), 0.0
    for choice, outcome in zip(choices, outcomes, strict=True):
        found += np.log(chances(state)[choice])
        state = np.array(update(state, np.arange(state.shape[-1]) == choice, outcome))
    return pytest.approx(found, abs=1e-9)


def ours(data, name, values, scale=None, **settings):
    return hq.log_likelihood(data, hq.learner(name, **settings), values, outcome_scale=scale).sum()


def prl(start, chances, update):
    return total(TWO["choice"] - 1, np.sign(TWO["outcome"]), start, chances, update)


def utility(x):
    return abs(x) ** 0.6 * (1 if x >= 0 else -1.5)


def test_delta():
    right = total(
        TWO["choice"] - 1,
        TWO["outcome"],
        [0, 0],
        lambda q: softmax(0.1 * q),
        lambda q, c, r: q + c * 0.3 * (r - q),
    )
    assert ours(TWO, "q", {"alpha": 0.3, "temperature": 1 / (0.1 * 25)}) == right


def test_prl():
    def ewa(s, c, r):
        return np.where(c, (0.7 * s[1] * s[0] + r) / (0.4 * s[1] + 1), s[0]), np.where(
            c, 0.4 * s[1] + 1, s[1]
        )

    assert ours(TWO, "ewa", {"phi": 0.7, "rho": 0.4, "temperature": 0.5}) == prl(
        np.zeros((2, 2)), lambda s: softmax(2 * s[0]), ewa
    )
    right = prl([0, 0], lambda q: softmax(2 * q), lambda q, c, r: q + c * (0.3 if r > 0 else 0.6) * (r - q))
    assert (
        ours(TWO, "gain_loss+outcome_rates", {"alpha_gain": 0.3, "alpha_loss": 0.6, "temperature": 0.5})
        == right
    )
    right = prl(
        [0, 0], lambda q: softmax(2 * (q - [0.2, 0])), lambda q, c, r: q + 0.3 * (np.where(c, r, -r) - q)
    )
    assert ours(TWO, "q+fictive+bias", {"alpha": 0.3, "temperature": 0.5, "bias": 0.4}, toward=2) == right


@pytest.mark.parametrize("punish", [3, 5])
def test_gng(punish):
    def update(s, c, r):
        felt = r * (3 if r >= 0 else punish)
        return s[0] + c * 0.2 * (felt - s[0]), s[1] + 0.2 * (felt - s[1])

    right = total(
        GNG["keyPressed"],
        GNG["outcome"],
        np.zeros((2, 2)),
        lambda s: 0.9 * softmax(s[0] + [0, 0.3 + 0.7 * s[1, 0]]) + 0.05,
        update,
    )
    values = {"alpha": 0.2, "reward_sensitivity": 3, "lapse": 0.1, "bias": 0.3, "pavlovian": 0.7}
    tied = {"punishment_sensitivity": "reward_sensitivity"} if punish == 3 else {}
    values |= {} if tied else {"punishment_sensitivity": punish}
    assert ours(GNG, "q+sensitivity+lapse+bias+pavlovian", values, toward=1, tied=tied) == right


def test_pvl_and_vpp():
    choices, theta = IOWA["choice"] - 1, 3**0.8 - 1
    values = {"alpha": 0.3, "shape": 0.6, "loss_aversion": 1.5, "consistency": 0.8}
    right = total(
        choices, NET, [0] * 4, lambda e: softmax(theta * e), lambda e, c, x: e + c * 0.3 * (utility(x) - e)
    )
    assert ours(IOWA, "pvl_delta", values) == right
    right = total(
        choices, NET, [0] * 4, lambda e: softmax(theta * e), lambda e, c, x: 0.7 * e + c * utility(x)
    )
    sharper = {"consistency": np.log(theta / 0.3 + 1) / np.log(3)}
    assert ours(IOWA, "pvl_delta+forgetting", values | sharper, tied={"forgetting": "alpha"}) == right

    def vpp(s, c, x):
        return s[0] + c * 0.3 * (utility(x) - s[0]), 0.5 * s[1] + c * (0.4 if x >= 0 else -0.2)

    right = total(choices, NET, np.zeros((2, 4)), lambda s: softmax(theta * (0.6 * s[0] + 0.4 * s[1])), vpp)
    more = {"gain_impact": theta * 0.4 * 0.4, "loss_impact": theta * 0.4 * -0.2, "retention": 0.5}
    more["consistency"] = np.log(theta * 0.6 + 1) / np.log(3)
    assert ours(IOWA, "vpp", values | more) == right


def test_orl():
    def update(s, c, x):
        a, b = (0.3, 0.1) if x >= 0 else (0.1, 0.3)
        frequency = np.where(c, a * (np.sign(x) - s[1]), b * (-np.sign(x) / 3 - s[1]))
        return s[0] + c * a * (x - s[0]), s[1] + frequency, np.where(c, 1, s[2]) * 3**-0.5

    right = total(IOWA["choice"] - 1, NET, np.zeros((3, 4)), lambda s: softmax([1, 2, -1] @ s), update)
    values = {"alpha_gain": 0.3, "alpha_loss": 0.1, "decay": 0.5, "frequency_weight": 2, "perseveration": -1}
    assert ours(IOWA, "orl", values) == right


def test_kalman():
    def update(s, c, r):
        gain = c * s[1] / (s[1] + 16)
        return 0.9 * (s[0] + gain * (r - s[0])) + 0.1 * 50, 0.81 * (1 - gain) * s[1] + 3**2

    data = FOUR.assign(outcome=RNG.integers(20, 101, N))
    right = total(
        data["choice"] - 1, data["outcome"], [[80] * 4, [36] * 4], lambda s: softmax(0.1 * s[0]), update
    )
    values = {"decay": 0.1, "centre": 0.5, "q0": 0.8, "noise": 4 / 3, "uncertainty": 2, "temperature": 0.1}
    trials = hq.read_trials(data, options=[1, 2, 3, 4], outcome_scale=100)
    assert ours(trials, "kalman+initial_q", values, fixed={"exploration": 0}) == right


def test_the_manuals_bandit4arm():
    def update(s, c, r):
        return s[0] + 0.3 * (c * 4 * r[0] - s[0]), s[1] + 0.5 * (c * 2 * r[1] - s[1])

    data = FOUR.assign(gain=RNG.integers(2, size=N), loss=-RNG.integers(2, size=N))
    right = total(
        data["choice"] - 1,
        data[["gain", "loss"]].to_numpy(),
        np.zeros((2, 4)),
        lambda s: 0.9 * softmax(s.sum(0)) + 0.025,
        update,
    )
    learner = run_page("docs/hbayesdm.md")["bandit4arm_lapse"]
    assert ours(data, learner, {"Arew": 0.3, "Apun": 0.5, "R": 4, "P": 2, "lapse": 0.1}) == right
