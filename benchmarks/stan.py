"""Effective draws per second beside Stan on the same posterior, and whether the two agree.

Needs cmdstanpy and CmdStan. PROGRAM is a Stan program, or its compiled executable, and its name picks the case:

- gain_loss: r0_split on 72 x 160 simulated trials in three groups; data N, T, G, group, stimulus, chose_b, outcome.
- selection: gain_loss on a simulated selection task with its test phase; data N, K, M, first, chosen, other, test,
  outcome.
- diffusion: gain_loss+diffusion on that task's simulated learning phase; the same data, with rt in place of test.
- orl: Maia's 40 people in Steingroever et al. (2015), under --data; data N, T, deck, outcome.

Each has parameters mu and sigma, in units of their priors' scales, and the subjects' natural values theta.
"""

import itertools
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import cmdstanpy
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from learners import cohort, schedule

import hierq as hq

CHAINS = 4
CHANCES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3, "E": 0.6, "F": 0.4}
MEDIANS = {"alpha_gain": 0.3, "alpha_loss": 0.15, "temperature": 0.25, "boundary": 1.6, "non_decision": 0.3}


class Case(NamedTuple):
    learner: str
    trials: pd.DataFrame
    data: dict
    warmup: int
    draws: int
    by: str | None = None
    inits: float | None = None


def papers(seed, folder):
    trials = hq.datasets.trial_order(seed)
    columns = {
        "stimulus": trials["stimulus"].str[1],
        "chose_b": trials["choice"] == "B",
        "outcome": trials["outcome"] / 25,
    }
    data = {name: column.astype(int).to_numpy().reshape(72, 160) for name, column in columns.items()}
    group = np.unique(trials["condition"].to_numpy(str)[::160], return_inverse=True)[1] + 1
    return Case(
        "r0_split", trials, data | {"N": 72, "T": 160, "G": 3, "group": group}, 400, 1000, "condition"
    )


def selecting(learner, subjects, learning, tests, seed):
    """Trials of the selection task, with each of the 15 pairs `tests` times in a test phase, and Stan's data."""

    def task(subjects, rng):
        pairs = [rng.permutation(["AB", "CD", "EF"]) for _ in range(learning // 3)]
        pairs = [*np.concatenate(pairs), *list(itertools.combinations(CHANCES, 2)) * tests]
        left, right = np.transpose([rng.permutation(list(pair)) for pair in pairs])
        phase = np.where(np.arange(len(pairs)) < learning, "learn", "test")
        reading = {
            "rates": {option: {1: p, 0: 1 - p} for option, p in CHANCES.items()},
            "offered": ["left", "right"],
        }
        reading |= {"test": {"phase": "test"}} if tests else {}
        return schedule(subjects, len(pairs), left=left, right=right, phase=phase), reading

    trials, _ = cohort(hq.learner(learner), task, MEDIANS, subjects, np.random.default_rng(seed))
    other = trials["left"].where(trials["choice"] == trials["right"], trials["right"])
    data = {
        "N": subjects,
        "K": len(CHANCES),
        "M": len(trials),
        "outcome": trials["outcome"].fillna(0).to_numpy(float),
    }
    data |= {
        name: pd.Index(CHANCES).get_indexer(c) + 1
        for name, c in (("chosen", trials["choice"]), ("other", other))
    }
    return trials, data | {"first": 1 + np.arange(subjects + 1) * (len(trials) // subjects)}


def selection(seed, folder):
    trials, data = selecting("gain_loss", 30, 240, 4, seed)
    return Case("gain_loss", trials, data | {"test": (trials["phase"] == "test").to_numpy(int)}, 400, 1000)


def diffusion(seed, folder):
    trials, data = selecting("gain_loss+diffusion", 12, 120, 0, seed)
    return Case(
        "gain_loss+diffusion", trials, data | {"rt": trials["rt"].to_numpy(float)}, 300, 500, inits=0.3
    )


def orl(seed, folder):
    if folder is None:
        raise click.UsageError("orl needs --data, the folder that holds steingroever2015/trials.csv.")
    file = Path(folder) / "steingroever2015/trials.csv"
    trials = hq.read_trials(file, options=list("ABCD"), outcome_scale=100, where={"study": "Maia"})
    trials = trials.sort_values(["subject", "trial"])
    deck = pd.Index(list("ABCD")).get_indexer(trials["choice"]).reshape(40, -1) + 1
    outcome = trials["outcome"].to_numpy(float).reshape(40, -1) / 100
    return Case("orl", trials, {"N": 40, "T": deck.shape[1], "deck": deck, "outcome": outcome}, 400, 600)


CASES = {"gain_loss": papers, "selection": selection, "diffusion": diffusion, "orl": orl}


def least_ess(draws):
    return array_stats.ess(np.moveaxis(draws, -1, 0)).min()


def hierq_draws(fit):
    posterior, names = fit.idata.posterior, list(fit.learner.parameters)
    parts = [
        np.stack([posterior[name + suffix].values for name in names], -1) for suffix in ("_group", "_sd", "")
    ]
    return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)


def built(program, folder):
    program = Path(shutil.copy(program, folder))
    if program.suffix != ".stan":
        return cmdstanpy.CmdStanModel(exe_file=program)
    return cmdstanpy.CmdStanModel(
        stan_file=program, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )


def run_stan(model, case, seed):
    """Seconds of sampling, the draws in the order of `hierq_draws`, and the divergences."""
    started = time.perf_counter()
    run = model.sample(
        case.data,
        chains=CHAINS,
        iter_warmup=case.warmup,
        iter_sampling=case.draws,
        inits=case.inits,
        seed=seed,
        show_progress=False,
    )
    seconds, mu = time.perf_counter() - started, run.stan_variable("mu")
    parameters = list(hq.learner(case.learner).parameters.values())
    centre, scale = np.transpose([p.prior("mean").values for p in parameters])
    medians = np.stack([p.natural(centre[j] + scale[j] * mu[..., j]) for j, p in enumerate(parameters)], -1)
    sds = run.stan_variable("sigma") * [p.prior("sd").values[0] for p in parameters]
    parts = [part.reshape(CHAINS, case.draws, -1) for part in (medians, sds, run.stan_variable("theta"))]
    return seconds, np.concatenate(parts, axis=-1), int(run.divergences.sum())


def agreement(ours, theirs):
    sd = theirs.std(axis=(0, 1))
    shift = np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / sd
    # Not sds, which a few draws decide where a subject's temperature has a long tail.
    ratio = np.divide(
        *(np.ptp(np.quantile(draws, [0.05, 0.95], axis=(0, 1)), axis=0) for draws in (ours, theirs))
    )
    error = np.sqrt(
        sum(1 / array_stats.ess(draws[..., shift.argmax()], method="mean") for draws in (ours, theirs))
    )
    return (
        f"  {len(sd)} values: means within {shift.max():.3f} sd of Stan's (Monte Carlo error there {error:.3f}); "
        f"90% intervals {ratio.min():.2f} to {ratio.max():.2f} of Stan's"
    )


def command(case, folder, seed):
    """The whole `hierq fit` command, with caches in `folder`."""
    case.trials.to_csv(f"{folder}/trials.csv", index=False)
    caches = {"HIERQ_CACHE_DIR": f"{folder}/cache", "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor"}
    line = [Path(sys.executable).with_name("hierq"), "fit", "trials.csv", "--by", case.by, "--no-group-sd"]
    started = time.perf_counter()
    subprocess.run(
        [*line, "--seed", str(seed)],
        cwd=folder,
        env=os.environ | caches,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - started, hierq_draws(hq.load(f"{folder}/hierq-out/fit.nc"))


def call(case, **options):
    started = time.perf_counter()
    fit = hq.fit(case.trials, case.learner, by=case.by, group_sd=False, progressbar=False, **options)
    return time.perf_counter() - started, hierq_draws(fit)


def race(model, case, folder, seed, first):
    """Print each run on one cohort, and return the multiples of Stan's rate."""
    print(f"{case.learner}, {case.data['N']} subjects, {len(case.trials)} trials, seed {seed}")
    seconds, theirs, divergences = run_stan(model, case, seed)
    peer, ratios = least_ess(theirs) / seconds, []

    def show(what, seconds, draws):
        ess, r_hat = least_ess(draws), array_stats.rhat(np.moveaxis(draws, -1, 0)).max()
        ratios.append((what, ess / seconds / peer))
        print(
            f"{what:28}{seconds:7.1f} s  R-hat {r_hat:.3f}  ESS {ess:5.0f}  {ratios[-1][1]:5.1f} x Stan",
            flush=True,
        )
        if draws is not theirs:
            print(agreement(draws, theirs))

    show(f"Stan, {case.warmup} + {case.draws}", seconds, theirs)
    print(f"  {divergences} divergences")
    for own in range(seed, seed + 3):
        show("repeat fit", *call(case, random_seed=own))
    if case.by:
        if first:
            show("hierq fit, first use ever", *command(case, folder, 0))
        show("hierq fit", *command(case, folder, seed + 3))
    return pd.DataFrame(ratios[1:], columns=["run", "ratio"]).groupby("run")["ratio"].median()


@click.command(help=__doc__)
@click.argument("program", type=click.Path(exists=True))
@click.option("--data", type=click.Path(exists=True), help="The folder of public data sets.")
@click.option("--seed", default=201, help="The first cohort's.")
@click.option("--cohorts", default=3)
@click.option(
    "--warmup", type=int, help="Stan's, by default 300 or 400. Its own default of 1000 would lower its rate."
)
@click.option("--draws", type=int, help="Stan's for each chain, by default 500 to 1000.")
def main(program, data, seed, cohorts, warmup, draws):
    if (name := Path(program).stem) not in CASES:
        raise click.UsageError(f"Name the program one of {', '.join(CASES)}.")
    logging.getLogger("cmdstanpy").disabled = True
    call(CASES[name](seed - 1, data), random_seed=0)  # compiles
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        model = built(program, folder)
        for own in range(seed, seed + cohorts):
            case = CASES[name](own, data)
            case = case._replace(warmup=warmup or case.warmup, draws=draws or case.draws)
            ratios.append(race(model, case, folder, own, own == seed))
    print(
        "Times Stan, as the median over cohorts:", pd.DataFrame(ratios).median().round().to_string(), sep="\n"
    )


if __name__ == "__main__":
    main()
