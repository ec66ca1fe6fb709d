"""Effective draws per second beside Stan on the same posterior, and whether the two agree.

Needs cmdstanpy and CmdStan. PROGRAM is the r0_split model in Stan (or its compiled executable), with data N, T,
G, group, stimulus, chose_b and outcome, and parameters mu, sigma and theta.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import cmdstanpy
import numpy as np
from arviz_stats.base import array_stats

import hierq as hq


def least_ess(draws):
    return array_stats.ess(np.moveaxis(draws, -1, 0)).min()


def hierq_draws(fit):
    posterior, names = fit.idata.posterior, list(fit.learner.parameters)
    parts = [
        np.stack([posterior[name + suffix].values for name in names], -1) for suffix in ("_group", "_sd", "")
    ]
    return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)


def run_stan(program, trials, folder, seed, warmup):
    program = Path(shutil.copy(program, folder))
    if program.suffix == ".stan":
        options = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}
        model = cmdstanpy.CmdStanModel(stan_file=program, **options)
    else:
        model = cmdstanpy.CmdStanModel(exe_file=program)
    columns = {
        "stimulus": trials["stimulus"].str[1],
        "chose_b": trials["choice"] == "B",
        "outcome": trials["outcome"] / 25,
    }
    data = {name: column.astype(int).to_numpy().reshape(72, 160) for name, column in columns.items()}
    group = np.unique(trials["condition"].to_numpy(str)[::160], return_inverse=True)[1] + 1
    started = time.perf_counter()
    run = model.sample(
        data | {"N": 72, "T": 160, "G": 3, "group": group},
        chains=4,
        iter_warmup=warmup,
        seed=seed,
        show_progress=False,
    )
    seconds, mu = time.perf_counter() - started, run.stan_variable("mu") + np.array([0, 0, -1, 0, 0])
    medians = np.stack([p.natural(mu[..., j]) for j, p in enumerate(hq.learner().parameters.values())], -1)
    parts = (medians, run.stan_variable("sigma"), run.stan_variable("theta"))
    return seconds, np.concatenate([part.reshape(4, 1000, -1) for part in parts], axis=-1)


@click.command()
@click.argument("program", type=click.Path(exists=True))
@click.option("--seed", default=101)
@click.option("--warmup", default=400, help="Stan's default of 1000 would lower its rate.")
def main(program, seed, warmup):
    logging.getLogger("cmdstanpy").disabled = True
    trials = hq.datasets.trial_order(seed)
    with tempfile.TemporaryDirectory() as folder:
        seconds, theirs = run_stan(program, trials, folder, seed, warmup)
        peer = least_ess(theirs) / seconds

        def show(what, seconds, draws):
            ess = least_ess(draws)
            print(
                f"{what:34}{seconds:7.1f} s  ESS {ess:5.0f}  "
                f"{ess / seconds:6.1f} per s  {ess / seconds / peer:5.1f} x Stan",
                flush=True,
            )

        show("Stan", seconds, theirs)
        trials.to_csv(f"{folder}/trials.csv", index=False)
        empty_caches = {
            "HIERQ_CACHE_DIR": f"{folder}/cache",
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
        }
        for use, what in enumerate(["hierq fit, first use ever", "hierq fit, second use"]):
            command = [
                Path(sys.executable).with_name("hierq"),
                "fit",
                "trials.csv",
                "--by",
                "condition",
                "--seed",
                str(use),
            ]
            started = time.perf_counter()
            subprocess.run(
                command, cwd=folder, env=os.environ | empty_caches, check=True, stdout=subprocess.DEVNULL
            )
            show(what, time.perf_counter() - started, hierq_draws(hq.load(f"{folder}/hierq-out/fit.nc")))

    hq.fit(hq.datasets.trial_order(seed + 1), by="condition", draws=1000, random_seed=0)
    for what, cohort, options in [
        ("repeat fit, Stan's cohort", trials, {}),
        ("repeat fit, another new cohort", hq.datasets.trial_order(seed + 2), {}),
        ("repeat fit, plain NUTS in nutpie", trials, {"nuts_sampler": "nutpie", "draws": 1000}),
    ]:
        started = time.perf_counter()
        fit = hq.fit(cohort, by="condition", random_seed=seed, **options)
        show(what, time.perf_counter() - started, ours := hierq_draws(fit))
        if cohort is trials:
            sd = theirs.std(axis=(0, 1))
            shift, ratio = (
                np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / sd,
                ours.std(axis=(0, 1)) / sd,
            )
            print(
                f"  {len(sd)} values: means within {shift.max():.3f} sd of Stan's; "
                f"sds {ratio.min():.2f} to {ratio.max():.2f} of Stan's"
            )


if __name__ == "__main__":
    main()
