"""Coverage of a trial-level slope, and how often an unrelated signal is found, in simulated cohorts.

python benchmarks/trial_terms.py [COHORTS]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import hierq as hq

SUBJECTS, TRIALS, SLOPE = 20, 160, 0.3


def cohort(seed):
    """People whose loss rate follows theta. Those with more theta overall have lower rates, as a trap."""
    rng, people = np.random.default_rng(seed), np.arange(SUBJECTS)
    level = rng.normal(size=SUBJECTS)
    change, unrelated = rng.normal(size=(2, TRIALS, SUBJECTS))
    for t in range(1, TRIALS):  # it drifts, as EEG does
        unrelated[t] = 0.7 * unrelated[t - 1] + np.sqrt(0.51) * unrelated[t]
    gain, loss, temperature = rng.normal([[-0.3], [-0.5], [-1.4]], 0.4, (3, SUBJECTS))
    slope, q, rows = rng.normal(SLOPE, 0.15, SUBJECTS), np.zeros((SUBJECTS, 2)), []
    for t in range(TRIALS):
        choice = (rng.random(SUBJECTS) < expit((q[:, 1] - q[:, 0]) / np.exp(temperature))).astype(int)
        outcome = np.where(rng.random(SUBJECTS) < np.where(choice == t // 40 % 2, 0.75, 0.25), 1, -1)
        error = outcome - q[people, choice]
        q[people, choice] += ndtr(np.where(error > 0, gain, loss - 0.3 * level + slope * change[t])) * error
        columns = {
            "subject": people,
            "stimulus": "pair",
            "trial": t + 1,
            "choice": np.array(["A", "B"])[choice],
        }
        rows.append(
            pd.DataFrame(
                columns | {"outcome": outcome, "theta": level + change[t], "unrelated": unrelated[t]}
            )
        )
    return pd.concat(rows, ignore_index=True)


def main(count):
    warnings.simplefilter("ignore")
    found, started = [], time.process_time()
    for seed in range(count):
        options = {"formula": {"alpha_loss": "theta + unrelated"}, "cores": 1, "progressbar": False}
        found.append(hq.fit(cohort(seed), "gain_loss", random_seed=seed, **options).slope())
    table = pd.concat(found)
    table["truth"] = table["covariate"].map(
        {"theta": SLOPE, "mean(theta)": -0.3, "unrelated": 0.0, "mean(unrelated)": 0.0}
    )
    table["covered"] = table["truth"].between(table["hdi_low"], table["hdi_high"])
    table["found"] = table["hdi_low"] * table["hdi_high"] > 0
    shown = table.groupby("covariate")[["truth", "mean", "sd", "covered", "found", "converged"]].mean()
    print(shown.assign(cohorts=table["covariate"].value_counts()).round(3).to_string())
    print(
        f"{SUBJECTS} subjects x {TRIALS} trials; {(time.process_time() - started) / count:.1f} CPU seconds a cohort"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
