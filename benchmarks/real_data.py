"""Default fits and comparisons of the public data sets in FOLDER, with their times."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import pandas as pd

import hierq as hq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import public_data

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


def _read(name, **options):
    return lambda folder: getattr(public_data, name)(folder, **options)


_HALF = hq.learner("gain_loss+initial_q", fixed={"q0": 0.5})
# Each data set's reader, its learner, rivals for that learner, and the limit in minutes.
TASKS = {
    "steingroever": (_read("steingroever"), "orl", ["pvl_delta"], 5),
    "zorowitz": (_read("zorowitz"), _HALF, [hq.learner("q+initial_q", fixed={"q0": 0.5})], 5),
    "bahrami": (_read("bahrami"), "q+forgetting", ["q"], 5),
    "collins": (_read("collins"), hq.learner("working_memory", fixed={"loss_learning": 0}), ["gain_loss"], 5),
    "kool": (_read("kool"), "two_step", [hq.learner("two_step", fixed={"model_based": 0})], 5),
    "fontanesi": (_read("fontanesi"), "q+forgone", ["q"], 5),
    "turi-n": (_read("turi", where={"condition": "N"}), "gain_loss", ["q"], 5),
    "turi-diffusion": (_read("turi"), "gain_loss+diffusion", ["q+diffusion"], 3),
    "fontanesi-diffusion": (_read("fontanesi"), "q+forgone+diffusion", ["q+diffusion"], 3),
}


def task(folder, name, seed, cores, judge):
    """Fit one data set, and say whether that met the limits on time and memory."""
    read, learner, rivals, minutes = TASKS[name]
    trials, started, cpu = read(folder), time.perf_counter(), time.process_time()
    fit = hq.fit(trials, learner, random_seed=seed, cores=cores)
    seconds, gigabytes = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    )
    posterior = fit.idata.posterior
    print(
        f"{name}, {fit.learner.name}, {posterior.sizes['subject']} people, seed {seed}: {seconds:.0f} s "
        f"({time.process_time() - cpu:.0f} of CPU), peak {gigabytes:.2f} GB, {posterior.sizes['draw']} draws x "
        f"thinning {posterior.attrs['thin']}. {fit.diagnostics.message}",
        flush=True,
    )
    # How far out in its prior each group-level value lies, on the link scale.
    for p, parameter in fit.learner.parameters.items():
        mean, sd = (
            parameter.linked(posterior[f"{p}_group"].median().item()),
            posterior[f"{p}_sd"].mean().item(),
        )
        print(f"  {p}: mean {mean:.2f} ~ {parameter.mean}, sd {sd:.2f} ~ {parameter.sd}")
    if judge:
        print(hq.predictive_check(fit, random_seed=seed), flush=True)
        fits = {
            f"rival {k}: {hq.learner(r).name}": hq.fit(trials, r, random_seed=seed)
            for k, r in enumerate(rivals, 1)
        }
        print(hq.compare({fit.learner.name: fit} | fits).round(1).to_string(), flush=True)
    return fit.diagnostics.converged and seconds < 60 * minutes and gigabytes < 2


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["commands", "comparisons", "designs", "tasks", *TASKS]))
@click.option("--seed", default=1, help="For the tasks.")
@click.option("--cores", type=int, help="For the tasks.")
@click.option(
    "--judge", is_flag=True, help="Also check each task's predictions, and compare its learner with rivals."
)
def main(folder, parts, seed, cores, judge):
    os.environ["HIERQ_DATA_DIR"] = str(folder)
    pd.set_option("display.width", 220, "display.max_columns", 30)
    for part in (commands, comparisons, designs):
        if not parts or part.__name__ in parts:
            part(folder)
    missed = []
    for name in TASKS:
        if not parts or {name, "tasks"} & set(parts):
            # A process each, so that the peak memory is the task's own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                missed += [] if pool.submit(task, folder, name, seed, cores, judge).result() else [name]
    sys.exit(f"Missed the limits: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
