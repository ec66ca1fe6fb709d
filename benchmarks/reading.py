"""Time read_trials against pandas.read_csv on two million simulated rows. The target is a ratio of 3."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hierq.trials import read_trials

SUBJECTS, TRIALS, REPEATS = 12_500, 160, 3


def simulated_table():
    rng = np.random.default_rng(1)
    n = SUBJECTS * TRIALS
    subject = np.repeat(np.arange(SUBJECTS), TRIALS)
    trial = np.tile(np.arange(TRIALS), SUBJECTS)
    stimulus = rng.integers(4, size=n)
    return pd.DataFrame(
        {
            "subject": np.char.add("s", subject.astype(str)),
            "group": np.array(["control", "patient"])[subject % 2],
            "block": trial // 40 + 1,
            "trial": trial + 1,
            "stimulus": np.array(["S1", "S2", "S3", "S4"])[stimulus],
            "choice": rng.choice(["A", "B", ""], p=[0.49, 0.49, 0.02], size=n),
            "outcome": np.where(stimulus < 2, 25, -25) * rng.integers(2, size=n),
            "rt": rng.lognormal(size=n).round(4),
        }
    )


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main():
    table = simulated_table()
    cases = {
        "8 columns": table,
        "8 columns, rows shuffled": table.sample(frac=1, random_state=1),
        "the 4 required columns": table[["subject", "stimulus", "choice", "outcome"]],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trials.csv"
        for name, case in cases.items():
            case.to_csv(path, index=False)
            times = [(seconds(read_trials, path), seconds(pd.read_csv, path)) for _ in range(REPEATS)]
            ours, theirs = np.min(times, axis=0)
            print(
                f"{name}: read_trials {ours:.2f} s, pandas.read_csv {theirs:.2f} s, ratio {ours / theirs:.2f}"
            )


if __name__ == "__main__":
    main()
