"""The Wiener density and its draws, through the kernels, against the hddm-wfpt library and plain series."""

import numpy as np
import pandas as pd
import plain
import pytest
from hddm_wfpt import wfpt
from scipy import integrate, stats

import hierq as hq
from hierq.likelihood import stepper
from hierq.likelihood.lanes import encode
from hierq.trials import as_trials
from hierq.trials.declared import declare

FREE = dict.fromkeys(["drift", "boundary", "start", "non_decision", "lapse"], (None, None))


def process(centred):
    def step(state, trial, p):
        arguments = {name: getattr(p, name) for name in list(FREE)[1:] if not (centred and name == "start")}
        return {"logit": p.drift, "response": hq.Diffusion(**arguments)}

    return hq.Learner("process", FREE, {}, step)


def lanes_of(learner, rt, choice):
    table = pd.DataFrame({"subject": 1, "stimulus": 1, "choice": choice, "outcome": 1, "rt": rt})
    return encode(as_trials(declare(table, seconds=True, options=("A", "B"))), learner)


def log_density(learner, rt, choice, points):
    return stepper.pointwise(learner, lanes_of(learner, rt, choice), np.array(points, float)[:, None])


@pytest.mark.parametrize("centred", [True, False])
def test_the_log_density_matches_an_independent_library(centred):
    rng, times, n = np.random.default_rng(0), np.geomspace(0.005, 20, 60), 300
    # The priors' range: a boundary from 0.15 to 18, and any drift that a temperature of 0.1 gives.
    drift, boundary = rng.uniform(-10, 10, n), np.exp(rng.uniform(-1.9, 2.9, n))
    start = np.full(n, 0.5) if centred else rng.uniform(0.02, 0.98, n)
    rt, upper = np.tile(times, 2), np.repeat([True, False], len(times))
    points = np.column_stack([drift, boundary, start, np.zeros((n, 2))])
    found = log_density(process(centred), rt, np.where(upper, "B", "A"), points)
    with np.errstate(divide="ignore", invalid="ignore"):
        library = np.array(
            [
                wfpt.pdf_array(np.where(upper, rt, -rt), v, 0, a, z, 0, 0, 0, 1e-200, True)
                for v, a, z, *_ in points
            ]
        )
    # The library's own terms underflow, or cancel, far out in the tails. Plain series in logs cover those.
    u = rt / boundary[:, None] ** 2
    usable = (library > -600) & (u > 1e-3) & (u < 100)
    assert usable.mean() > 0.75 and np.abs(found - library)[usable].max() < 1e-8
    for i, j in np.argwhere(~usable):
        sides = (drift[i], boundary[i], 1 - start[i]) if upper[j] else (-drift[i], boundary[i], start[i])
        assert found[i, j] == pytest.approx(plain.wiener(rt[j], *sides).real, abs=1e-8)


POINTS = [[0, 1, 0.5, 0.2, 0], [1.5, 2, 0.5, 0.3, 0.02], [-2, 1.2, 0.8, 0.1, 0.1], [6, 3, 0.13, 0.4, 0.3]]


def test_the_density_integrates_to_one_and_to_each_choices_probability():
    learner, times = process(False), np.linspace(1e-9, 25, 50_001)
    masses = [integrate.simpson(np.exp(log_density(learner, times, side, POINTS)), x=times) for side in "AB"]
    assert sum(masses) == pytest.approx(1, abs=1e-6)
    untimed = np.exp(log_density(learner, [1, np.nan, 0, -1], list("AABB"), POINTS))
    assert untimed[:, 1:] == pytest.approx(np.transpose([masses[0], masses[1], masses[1]]), abs=1e-6)


@pytest.mark.parametrize("point", POINTS)
def test_simulated_choices_and_times_follow_the_density(point):
    learner, times = process(False), np.linspace(1e-9, 12, 24_001)
    lanes = lanes_of(learner, np.full(100, 12.0), "A")
    drawn = stepper.one_step(learner, lanes, np.tile(point, (1000, 1, 1)), np.random.default_rng(1))
    a, b = (np.exp(log_density(learner, times, side, [point])[0]) for side in "AB")
    signed = np.append(-times[::-1], times)
    cdf = integrate.cumulative_trapezoid(np.append(a[::-1], b), signed, initial=0)
    sample = np.where(drawn["choice"], drawn["rt"], -drawn["rt"]).ravel()
    assert stats.kstest(sample, lambda t: np.interp(t, signed, cdf)).pvalue > 0.01


def test_milliseconds_give_the_same_likelihood_and_one_early_press_does_little():
    raw, reading = plain.ragged_trials(1, 2)
    p = {"alpha": 0.3, "temperature": 0.5, "boundary": 1.5, "non_decision": 0.3}
    seconds = hq.log_likelihood(hq.read_trials(raw, **reading), "q+diffusion", p)
    as_typed = raw.assign(rt=raw["rt"] * 1000)
    for trials in (hq.read_trials(as_typed, **reading), declare(as_typed, outcome_scale=1)):
        assert hq.log_likelihood(trials, "q+diffusion", p).tolist() == pytest.approx(seconds.tolist())
    raw.loc[raw["choice"].first_valid_index(), "rt"] = 0.02
    assert 0 < abs((hq.log_likelihood(hq.read_trials(raw, **reading), "q+diffusion", p) - seconds).sum()) < 8


@pytest.mark.parametrize(
    ("name", "size", "dropped", "message"),
    [
        ("q+diffusion", 2, ["rt"], "the table has none"),
        ("q+diffusion", 3, [], "between two options"),
        ("two_step+diffusion", 2, [], "times a single choice"),
        ("q+start_point", 2, [], "Add '\\+diffusion'"),
    ],
)
def test_what_a_diffusion_cannot_model_is_refused(name, size, dropped, message):
    raw, reading = plain.ragged_trials(1, size)
    with pytest.raises(hq.InputError, match=message):
        encode(hq.read_trials(raw.drop(columns=dropped), **reading), hq.learner(name, toward="A"))
