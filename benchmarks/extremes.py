"""Calls that can be slow at the edges of their range, and first compiles. Cohorts are simulated. Prints Markdown."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings

import numpy as np
import pandas as pd

import hierq as hq
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.models.problem import Problem, Settings
from hierq.studies import Cohort

QUICK = {"tune": 20, "random_seed": 1, "progressbar": False}
FIRST_FIT = """
import sys, time, warnings
import hierq as hq
warnings.simplefilter("ignore")
trials = hq.read_trials(sys.argv[1])
started = time.perf_counter()
hq.fit(trials, sys.argv[2], correlated=True, draws=4, tune=10)
print(time.perf_counter() - started)
"""


def row(name, function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    print(f"| {name} | {time.perf_counter() - started:.1f} s |", flush=True)


def gradient_seconds(lengths):
    trials = pd.DataFrame({"subject": np.repeat(np.arange(len(lengths)), lengths), "stimulus": "s"})
    rng = np.random.default_rng(0)
    trials = trials.assign(
        choice=rng.choice(["A", "B"], len(trials)), outcome=rng.integers(2, size=len(trials))
    )
    problem = Problem(trials, hq.learner("q"), Settings())
    kernel, x = likelihood(problem.learner, problem.lanes), np.zeros((len(lengths), 2))
    return min(timeit.repeat(lambda: kernel(x), number=20))


def first_fit(learner):
    with tempfile.TemporaryDirectory() as folder:
        Cohort(8).simulate(learner, 1)[0].to_csv(f"{folder}/trials.csv", index=False)
        caches = {"HIERQ_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        line = [sys.executable, "-c", FIRST_FIT, f"{folder}/trials.csv", learner]
        return float(subprocess.run(line, env=os.environ | caches, check=True, stdout=subprocess.PIPE).stdout)


def main():
    warnings.simplefilter("ignore")
    fit = hq.fit(Cohort(720).simulate("r0_split", 1)[0], draws=500, **QUICK)
    row("LOO by trial, 720 x 160", hq.compare, {"": fit}, unit="trial", progressbar=False)
    fit = hq.fit(Cohort([2] * 100, 40).simulate("q", 1)[0], "q", by="group", draws=1000, **QUICK)
    row("`contrast` of 100 groups: 4,950 rows", fit.contrast, "alpha")
    trials = Cohort(72).simulate("r0_perseveration", 1)[0]
    row(
        "`fit_grid` of `r0_perseveration`, 72 x 160",
        hq.fit_grid,
        trials,
        "r0_perseveration",
        progressbar=False,
    )
    ratio = gradient_seconds([10_000, *[100] * 99]) / gradient_seconds([199] * 100)
    print(
        f"| A gradient where one of 100 people has half the trials | {ratio:.1f} times as long as if even |"
    )
    for learner in ("r0_split", "gain_loss+diffusion"):
        print(
            f"| First fit ever, of `{learner}` with `correlated=True` | {first_fit(learner):.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
