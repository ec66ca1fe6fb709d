"""Default fits of each of `problems.py`, on several seeds: how often they converge at once, and how long they take.

FOLDER holds the public data sets. NAMES pick problems, or a whole half. The exit status is 1 if a target is missed.
"""

import math
import sys
import time
import warnings
from pathlib import Path

import click
import pandas as pd
from problems import HELD_OUT, TUNED

import hierq as hq

HALVES = {"tuned": TUNED, "held out": HELD_OUT}
LOO_SEEDS = 3


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options, progressbar=False), time.perf_counter() - started


def runs(trials, learner, design, seeds, cores):
    # Compile this learner's kernels, which happens once on a machine.
    hq.compare(
        {"": hq.fit(trials, learner, **design, draws=10, tune=10, progressbar=False)},
        criterion="waic",
        progressbar=False,
    )
    for seed in seeds:
        fit, seconds = timed(hq.fit, trials, learner, **design, random_seed=seed, cores=cores)
        notes, converged = fit.idata.posterior.attrs, fit.diagnostics.converged
        row = {"at_once": converged and notes["runs"] == 1, "converged": converged, "thin": notes["thin"]}
        row |= {"seconds": seconds, "loo": math.nan}
        if seed in seeds[:LOO_SEEDS]:
            table, row["loo"] = timed(hq.compare, {"": fit}, cores=cores)
            row["refits"] = table["n_refits"].sum()
        yield row


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*HALVES, *TUNED, *HELD_OUT]))
@click.option("--seeds", default=8)
@click.option("--first-seed", default=1)
@click.option("--cores", type=int)
def main(folder, names, seeds, first_seed, cores):
    warnings.simplefilter("ignore")
    found = {}
    for half, problems in HALVES.items():
        for name, problem in problems.items():
            if not names or {half, name} & set(names):
                rows = list(runs(*problem(folder), range(first_seed, first_seed + seeds), cores))
                found[half, name] = pd.DataFrame(rows)
                each = (
                    f"{r['seconds']:.1f}{'' if r['at_once'] else '*'} + {r['loo']:.1f}".removesuffix(" + nan")
                    for r in rows
                )
                print(f"{name}: fit + LOO seconds (* ran on)", *each, sep="; ", flush=True)
    table = pd.concat(found, names=["half", "problem"])
    summary = table.groupby(["half", "problem"], sort=False).agg(
        at_once=("at_once", "sum"),
        converged=("converged", "sum"),
        thin=("thin", "median"),
        seconds=("seconds", "median"),
        slowest=("seconds", "max"),
        loo=("loo", "median"),
        refits=("refits", "max"),
    )
    summary[["slowest", "loo"]] = summary[["slowest", "loo"]].div(summary["seconds"], axis=0)
    shares = table.groupby("half", sort=False)[["at_once", "converged"]].mean()
    print(f"Of {seeds} seeds. The slowest fit and the median LOO are multiples of the median fit's seconds.")
    print(summary.round(2).to_string(), shares.round(3), sep="\n")
    met = {
        "90% converge at once": (shares["at_once"] >= 0.9).all(),
        "all converge": table["converged"].all(),
        "no seed takes twice the median": (summary["slowest"] <= 2).all(),
        "LOO takes no longer than the fit": (summary["loo"] <= 1).all(),
    }
    missed = [target for target, passed in met.items() if not passed]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
