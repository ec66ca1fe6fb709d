"""Small simulated cohorts with known effects."""

import numpy as np
import pandas as pd

import hierq as hq

CENTRES = {"alpha": -0.4, "alpha_gain": -0.3, "alpha_loss": -0.6, "temperature": -1.3}


def natural(learner, x):
    return pd.DataFrame({name: p.natural(x[name]) for name, p in hq.learner(learner).parameters.items()})


def people(learner, n, seed, sd=0.35, **centres):
    """Link-scale values. A centre may be an array with a value per subject."""
    rng, index = np.random.default_rng(seed), pd.Index([f"s{i:02}" for i in range(n)], name="subject")
    names = hq.learner(learner).parameters
    return pd.DataFrame({p: (CENTRES | centres).get(p, 0.0) + sd * rng.normal(size=n) for p in names}, index)


def cohort(learner, n, seed, n_trials=80, sd=0.35, **centres):
    """Trials in two equal groups, "a" and "b"."""
    x = people(learner, n, seed, sd, **centres)
    task = hq.make_task(list(x.index), n_trials=n_trials, random_seed=seed)
    trials = hq.simulate(learner, natural(learner, x), task, random_seed=seed)
    return trials.assign(group=np.where(trials["subject"] < x.index[n // 2], "a", "b"))
