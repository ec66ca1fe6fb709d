"""Time read_trials on two million simulated rows."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hierq.trials import read_trials

SUBJECTS, TRIALS = 12_500, 160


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


def seconds(path):
    start = time.process_time()
    read_trials(path)
    return time.process_time() - start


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
            print(f"{name}: {seconds(path):.1f} CPU-seconds")


if __name__ == "__main__":
    main()
