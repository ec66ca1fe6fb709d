"""Time per subject and peak memory of default fits of r0_split, on simulated cohorts of SIZES subjects x 160 trials.

Each cohort is read from a file and fitted in a process of its own, with warm caches.
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import click

import hierq as hq
from hierq.studies import Cohort


def write(size, path):
    Cohort(size).simulate("r0_split", size)[0].to_csv(path, index=False)


def measure(size, path, seed):
    trials = hq.read_trials(path)
    started = time.perf_counter()
    fit = hq.fit(trials, "r0_split", random_seed=seed, progressbar=False)
    seconds, notes = time.perf_counter() - started, fit.idata.posterior.attrs
    return (
        f"{size} subjects, seed {seed}: {seconds:.0f} s, {1000 * seconds / size:.1f} ms a subject, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB, "
        f"{notes['runs']} run(s) at {notes['thin']} iterations a draw. {fit.diagnostics.message}"
    )


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes):
    with (
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        for seed, size in enumerate(sizes or (720, 720, 10_000, 720), 1):
            pool.submit(write, size, path := f"{folder}/trials.csv").result()
            print(pool.submit(measure, size, path, seed).result(), flush=True)


if __name__ == "__main__":
    main()
