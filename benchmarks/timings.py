"""Every public call and command on simulated cohorts of several sizes, with warm caches. Prints Markdown."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

import hierq as hq


def measure(size):
    n_subjects, n_trials = map(int, size.split("x"))
    people = (
        hq.datasets.true_parameters("trial_order", 11).iloc[np.arange(n_subjects) % 72].reset_index(drop=True)
    )
    task, seconds = hq.make_task(list(people.index), n_trials=n_trials, random_seed=1), {}

    def timed(name, function, *arguments, **options):
        started = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name] = f"{time.perf_counter() - started:.2f}"
        print(size, name, seconds[name], file=sys.stderr, flush=True)
        return result

    def command(name, *arguments):
        line = [Path(sys.executable).with_name("hierq"), name, *arguments]
        timed(f"`hierq {name}`", subprocess.run, line, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with warnings.catch_warnings(action="ignore"):  # imports and cache loads belong to the commands' rows
        small = hq.simulate("r0_split", people.iloc[:3], random_seed=1)
        warm = hq.fit(small, draws=50, tune=20)
        hq.compare({"warm": warm}, "waic"), hq.parity(warm, hq.fit_grid(small)), hq.plots.groups(warm)
        hq.prior_predictive_check(small, draws=2)

    trials = timed("`simulate`", hq.simulate, "r0_split", people, task, random_seed=1).assign(
        group=task["subject"] % 2
    )
    with tempfile.TemporaryDirectory() as folder:
        trials.to_csv(f"{folder}/trials.csv", index=False)
        trials = timed("`read_trials`", hq.read_trials, f"{folder}/trials.csv")
        timed("`check`", hq.check, trials)
        timed("`log_likelihood`", hq.log_likelihood, trials, "r0_split", people)
        fit = timed("`fit`", hq.fit, trials, by="group", random_seed=1)
        seconds["Converged; draws per chain"] = (
            f"{fit.diagnostics.converged}; {fit.idata.posterior.sizes['draw']}"
        )
        seconds["Peak memory so far, GB"] = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f}"
        timed("`summary`, `subjects`, `contrast`", lambda: (fit.summary(), fit.subjects(), fit.contrast()))
        timed("`save`", fit.save, f"{folder}/fit.nc")
        timed("`compare`, one fit by subject", hq.compare, {"a": fit})
        # A second fit of the same size, to hold two in memory as a comparison does.
        other = timed("`load`", hq.load, f"{folder}/fit.nc")
        hq.compare({"a": fit, "b": other})
        seconds["Peak memory comparing two fits, GB"] = (
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f}"
        )
        timed("`compare`, one fit by trial", hq.compare, {"a": fit}, unit="trial")
        timed("`pointwise_log_likelihood`, 400 draws", hq.pointwise_log_likelihood, fit, draws=100)
        grid = timed("`fit_grid`", hq.fit_grid, trials)
        timed("`bms`", hq.bms, {"a": grid, "b": grid})
        timed("`parity`", hq.parity, fit, grid)
        timed("`predictive_check`", hq.predictive_check, fit)
        timed("`prior_predictive_check`", hq.prior_predictive_check, trials)
        timed("`regressors`", hq.regressors, fit)
        timed("`prior_sensitivity`", hq.prior_sensitivity, fit, "r0_reward")
        measures = (
            "total_points",
            "solvers",
            "reward_punishment_bias",
            "win_stay_lose_shift",
            "percent_optimal",
        )
        tables = timed(
            "Five `behaviour` tables",
            lambda: [getattr(hq.behaviour, m)(trials, by="group") for m in measures],
        )
        late = tables[-1][tables[-1]["block"] <= 4]
        timed(
            "`stats.anova`",
            hq.stats.anova,
            late,
            "percent_optimal",
            within=["block", "trial_type"],
            between="group",
        )
        timed("`plots.subjects`, saved", lambda: hq.plots.subjects(fit).savefig(f"{folder}/plot.png"))
        timed("`report`, with LOO done", fit.report, f"{folder}/report.html")
        command("check", "trials.csv")
        command("grid", "trials.csv")
        command("report", "fit.nc", "--no-loo")
    return seconds


@click.command()
@click.argument("sizes", nargs=-1)
def main(sizes):
    """SIZES are SUBJECTSxTRIALS. Each runs in a process of its own, so that its peak memory is its own."""
    sizes = sizes or ("10x160", "72x160", "720x160", "10x2000")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        columns = list(pool.map(measure, sizes))
    print(
        "| Seconds | "
        + " | ".join(size.replace("x", " x ") for size in sizes)
        + " |\n|---"
        + "|--:" * len(sizes)
        + "|"
    )
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(column[name] for column in columns) + " |")


if __name__ == "__main__":
    main()
