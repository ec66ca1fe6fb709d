"""The kernels beside their peers: the gradient's growth, the docs' own learner, and the grid against NumPy."""

import contextlib
import sys
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import hierq as hq
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.likelihood.lanes import encode

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from markdown import run_page


def cohort(n):
    people = hq.datasets.true_parameters("trial_order", 7)
    return hq.simulate("r0_split", people.iloc[np.arange(n) % 72].reset_index(drop=True), random_seed=n)


def gradient_time(learner, trials):
    kernel = likelihood(learner, encode(trials, learner))
    x = np.random.default_rng(0).normal(size=(kernel.n_units, len(learner.parameters)))
    return min(timeit.repeat(lambda: kernel(x), number=20, repeat=15)) / 20


def numpy_grid(rows):
    """One subject's least negLLE over the full five-dimensional grid, vectorised over its points."""
    unit, r0 = np.linspace(0, 1, 21), np.linspace(-1, 1, 21)
    gain, loss, r0_reward, r0_punish, temperature = np.meshgrid(
        unit, unit, r0, r0, unit + 1e-300, indexing="ij", sparse=True
    )
    q, total = {}, np.zeros([21] * 5)
    for row in rows.itertuples():
        mine, other = (
            q.setdefault((row.stimulus, same == (row.choice == "A")), np.zeros([21] * 4 + [1]))
            for same in (True, False)
        )
        x = np.where(np.abs(mine - other) <= 1e-12, 0, mine - other) / temperature
        total += np.log1p(np.exp(-np.abs(x))) - np.minimum(x, 0)
        error = (row.outcome / 25 or (r0_reward if row.trial_type == "reward" else r0_punish)) - mine
        mine += np.where(error > 0, gain, loss) * error
    return total.min()


def large_learner():
    """12 states and 8 parameters: three values for each of four options."""

    def step(state, trial, p):
        error = trial.outcome - state.q[trial.choice]
        return {
            "logit": p.beta * state.q + p.habit * state.trace + p.bonus * state.surprise,
            "q": state.q + trial.chosen * pt.switch(error > 0, p.gain, p.loss) * error - p.decay * state.q,
            "trace": state.trace + p.trace_rate * (trial.chosen - state.trace),
            "surprise": state.surprise + p.eta * trial.chosen * (abs(error) - state.surprise),
        }

    bounds = dict.fromkeys(["gain", "loss", "decay", "trace_rate", "eta"], (0, 1))
    bounds |= dict.fromkeys(["beta", "habit", "bonus"], (None, None))
    return hq.Learner(
        "large", bounds, dict.fromkeys(["q", "trace", "surprise"], hq.State(per_option=True)), step
    )


def large_step():
    schedule = pd.DataFrame({"subject": np.repeat(range(64), 160)})
    rates = {
        arm: {1: chance, 0: 1 - chance} for arm, chance in zip("ABCD", (0.2, 0.4, 0.6, 0.8), strict=True)
    }
    trials = hq.simulate("q", {"alpha": 0.3, "temperature": 0.3}, schedule, rates=rates, random_seed=1)
    started, learner = time.perf_counter(), large_learner()
    likelihood(learner, encode(trials, learner))
    built, each = time.perf_counter() - started, gradient_time(learner, trials) / len(trials)
    print(
        f"12 states x 8 parameters: {1e9 * each:.1f} ns a trial; built in {built:.2f} s (empty HIERQ_CACHE_DIR first)"
    )


def inside_pymc(trials):
    """The notebook's model, whose symptom score follows the latent r0, called as PyMC's NUTS calls it."""
    own = hq.Likelihood(trials, "r0")
    with pm.Model(coords=own.coords) as model:
        z = pm.Normal("z", shape=(72, 4))
        x = pm.Normal("mean", [0, 0, -1, 0]) + pm.HalfNormal("sd", shape=4) * z
        gain, loss, r0 = (pm.math.invprobit(x[:, j]) for j in (0, 1, 3))
        own.observe("choice", alpha_gain=gain, alpha_loss=loss, temperature=pt.exp(x[:, 2]), r0=2 * r0 - 1)
        expected = pm.Normal("intercept") + pm.Normal("slope") * z[:, 3]
        pm.Normal("score", expected, pm.HalfNormal("noise"), observed=np.linspace(-2, 2, 72))
    function = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function
    point = 0.5 * np.random.default_rng(0).normal(size=72 * 4 + 11)
    whole = min(timeit.repeat(lambda: function(point), number=20, repeat=50)) / 20
    bare = gradient_time(hq.learner("r0"), trials)
    print(
        f"A model of one's own: {1e6 * whole:.0f} us, {whole / bare:.2f} x the bare kernel's {1e6 * bare:.0f}"
    )


def main():
    large_step()
    inside_pymc(cohort(72))
    rows = {n: gradient_time(hq.learner("r0_split"), cohort(n)) for n in (10, 72, 720, 5000)}
    print(
        pd.DataFrame(
            {
                "gradient, us": {n: 1e6 * t for n, t in rows.items()},
                "ns per trial": {n: 1e9 * t / n / 160 for n, t in rows.items()},
            }
        ).round(1)
    )
    with contextlib.redirect_stdout(None):
        own, trials = run_page("docs/own-learner.md")["attentive"], cohort(72)
    print(f"The docs' own learner: {gradient_time(own, trials) / rows[72]:.2f} x r0_split's gradient time")

    hq.fit_grid(cohort(1))
    started = time.perf_counter()
    estimates = hq.fit_grid(trials).estimates
    ours, started = time.perf_counter() - started, time.perf_counter()
    gaps = [abs(numpy_grid(trials[trials["subject"] == s]) - estimates.loc[s, "nll"]) for s in (0, 1)]
    theirs = (time.perf_counter() - started) * 36
    print(
        f"Grid of 72: {ours:.2f} s; NumPy {theirs:.0f} s, from two subjects; {theirs / ours:.0f} x; "
        f"minima differ by {max(gaps):.0e}"
    )
    for table in (cohort(10), trials, cohort(288)):
        tracemalloc.start()
        hq.fit_grid(table)
        print(
            f"Grid of {len(table) // 160}: peak allocation {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        )
        tracemalloc.stop()


if __name__ == "__main__":
    main()
