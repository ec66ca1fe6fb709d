"""Default fits and comparisons of the public data sets in FOLDER, with their times."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import pandas as pd

import hierq as hq

SIX = ["q", "gain_loss", "r0", "r0_inverse", "r0_split", "r0_perseveration"]
FILES = {"McCoy": "mccoy2019/off_medication.csv", "Vrizzi": "vrizzi2025/first_visit_partial.csv"}


def timed(what, *arguments, seed=1, **options):
    started = time.perf_counter()
    fit = hq.fit(*arguments, random_seed=seed, **options)
    print(
        f"{what}, seed {seed}: {time.perf_counter() - started:.0f} s. {fit.diagnostics.message}", flush=True
    )
    return fit


def commands(folder):
    for name, options in (
        ("McCoy", ["--learner", "gain_loss", "--by", "group"]),
        ("Vrizzi", ["--learner", "r0_split"]),
    ):
        for seed in "123":
            with tempfile.TemporaryDirectory() as out:
                command = [Path(sys.executable).with_name("hierq"), "fit", folder / FILES[name], *options]
                started = time.perf_counter()
                run = subprocess.run(
                    [*command, "--seed", seed, "--out", out], capture_output=True, text=True, check=False
                )
                print(
                    f"{name}, seed {seed}: {time.perf_counter() - started:.0f} s.",
                    run.stdout.splitlines()[1],
                    flush=True,
                )


def comparisons(folder):
    for name, learners, by in (("McCoy", SIX[:2], "group"), ("Vrizzi", SIX, None)):
        fits = {
            learner: timed(f"{name}, {learner}", folder / FILES[name], learner, by=by) for learner in learners
        }
        print(hq.compare(fits).round(2), hq.criteria(fits).round(2), sep="\n")
        for learner, fit in fits.items():
            print(learner, hq.predictive_check(fit).description.rpartition(". ")[2], flush=True)


def designs(folder):
    authors = hq.learner("gain_loss+initial_q+outcome_rates", fixed={"q0": 0.5})
    for seed in (4, 3, 2, 1):
        fit = timed(
            "McCoy, all visits", hq.datasets.mccoy2019(), authors, formula="group + medication", seed=seed
        )
    print(fit.contrast(None, "on", "off", quantity="link").round(2))
    print(timed("Turi", hq.datasets.turi2017(), "gain_loss", within="condition").contrast().round(3))
    trials = hq.read_trials(folder / "vrizzi2025/trials.csv", columns={"stimulus": "pair"}, within="visit")
    for seed in (4, 3, 2, 1):
        fit = timed("Vrizzi, both visits", trials, "gain_loss+forgone", within="visit", seed=seed)
    print(fit, fit.reliability().round(2), sep="\n")


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["commands", "comparisons", "designs"]))
def main(folder, parts):
    os.environ["HIERQ_DATA_DIR"] = str(folder)
    pd.set_option("display.width", 220, "display.max_columns", 30)
    for part in (commands, comparisons, designs):
        if not parts or part.__name__ in parts:
            part(folder)


if __name__ == "__main__":
    main()
