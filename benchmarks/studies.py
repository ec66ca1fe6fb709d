"""What the runner adds to sampling (target: a ratio of 1.3), and its memory over 200 replicates (flat)."""

import statistics
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import psutil

import hierq as hq
from hierq.studies import Cohort

MOST_RATIO, MOST_GROWTH = 1.3, 0.05
RUN = {"random_seed": 1, "cores": 1, "progressbar": False}
QUICK = {"chains": 2, "draws": 100, "tune": 100}


def cost(name, study):
    """The whole call, with its checks and files, over the time that its fits spent sampling."""
    study(replicates=1, **RUN, **QUICK)  # compile and import
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = study(folder=folder, **RUN)
        seconds = time.perf_counter() - started
    sampling, n = result.replicates["sampling_seconds"].sum(), len(result.replicates)
    print(f"{name}: {seconds / n:.2f} s each, {sampling / n:.2f} s sampling, ratio {seconds / sampling:.2f}")
    return seconds / sampling


def memory(replicates=200):
    """Growth of the process that runs the replicates, from the second tenth of them to the last."""
    process, seen, done = psutil.Process(), {}, threading.Event()
    with tempfile.TemporaryDirectory() as folder:

        def watch():
            while not done.wait(0.2):
                seen[len(list(Path(folder).glob("replicates/0-*")))] = process.memory_info().rss / 1e6

        threading.Thread(target=watch, daemon=True).start()
        hq.studies.parameter_recovery(
            "gain_loss", Cohort(8, 40), replicates=replicates, folder=folder, **RUN, **QUICK
        )
        done.set()
    tenths = [statistics.median(mb for n, mb in seen.items() if 10 * n // replicates == i) for i in range(10)]
    print(f"MB in each tenth of {replicates} replicates:", *(f"{mb:.0f}" for mb in tenths))
    return tenths[-1] / tenths[1] - 1


def recovery(replicates=1, **options):
    return hq.studies.parameter_recovery("r0_split", Cohort(72), replicates=replicates, **options)


def power(replicates=2, **options):
    return hq.studies.power(
        "r0_split", "r0_reward", 0.3, Cohort((17, 19)), null=False, replicates=replicates, **options
    )


def calibration(replicates=5, **options):
    return hq.studies.calibration("r0_split", replicates=replicates, **options)


if __name__ == "__main__":
    growth = memory()
    ratios = [
        cost("Calibration, 8 x 80", calibration),
        cost("Power, 36 x 160", partial(power, grid=False)),
        cost("Power, 36 x 160, with the grid", power),
        cost("Recovery, 72 x 160, with the grid", recovery),
    ]
    print(f"Worst ratio {max(ratios):.2f} ({MOST_RATIO} allowed); memory grew {growth:.1%}")
    sys.exit(int(max(ratios) > MOST_RATIO or growth > MOST_GROWTH))
