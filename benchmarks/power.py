"""Power against a plain loop of simulations and fits, and the cost of a sample size.

`slope`, `within`: the loop draws its own subjects, plays its own Q-learner in NumPy and calls only `hq.fit`.
The exit status is 1 if the two shares of detections differ by Fisher's test at 1%.
`mccoy`: a sample size at the defaults for the design and population of McCoy et al. (2019).
"""

import os
import sys
import time
import warnings

import click
import numpy as np
import pandas as pd
from scipy import stats

import hierq as hq

SUBJECTS, TRIALS, CHANCES = 16, 60, (0.75, 0.25)
SLOPE, DIFFERENCE, SD, WITHIN_SD = 0.045, 0.15, 0.5, 0.25
SHORT = {"chains": 2, "draws": 250, "tune": 100, "cores": 1, "progressbar": False}
LEARNER = hq.learner("q", fixed={"alpha": 0.3})


def play(log_temperature, rng):
    """Each subject's choices on a two-armed bandit."""
    n = len(log_temperature)
    q, everyone, rows = np.zeros((n, 2)), np.arange(n), []
    for trial in range(TRIALS):
        choice = (rng.logistic(size=n) < (q[:, 1] - q[:, 0]) / np.exp(log_temperature)).astype(int)
        outcome = (rng.random(n) < np.take(CHANCES, choice)).astype(int)
        q[everyone, choice] += 0.3 * (outcome - q[everyone, choice])
        rows.append(
            pd.DataFrame({"subject": everyone, "trial": trial + 1, "choice": choice, "outcome": outcome})
        )
    return pd.concat(rows, ignore_index=True).assign(
        stimulus="pair", choice=lambda t: t["choice"].map({0: "A", 1: "B"})
    )


def looped(effect, seed):
    rng = np.random.default_rng([7, seed])
    own = rng.normal(0, SD, SUBJECTS)
    if effect == "slope":
        score = rng.normal(20, 8, SUBJECTS)
        trials = play(np.log(0.34) - SD**2 / 2 + SLOPE * (score - 20) + own, rng)
        trials["score"] = score[trials["subject"]]
        row = hq.fit(trials, LEARNER, formula="score", random_seed=seed, **SHORT).slope(
            "temperature", "score"
        )
    else:
        median, visits = 0.34 * np.exp(-(SD**2 + WITHIN_SD**2) / 2), []
        for session, (drug, sign) in enumerate([("off", -1), ("on", 1)]):
            link = np.log(median + sign * DIFFERENCE / 2) + own + rng.normal(0, WITHIN_SD, SUBJECTS)
            visits.append(play(link, rng).assign(drug=drug, session=session + 1))
        fit = hq.fit(pd.concat(visits, ignore_index=True), LEARNER, within="drug", random_seed=seed, **SHORT)
        row = fit.contrast("temperature", "on", "off")
    return row.loc[0, ["mean", "hdi_low", "hdi_high"]].to_numpy(float)


def studied(effect, replicates):
    schedule = pd.DataFrame({"subject": 1, "chance_A": [CHANCES[0]] * TRIALS, "chance_B": CHANCES[1]})
    task = {
        "trials": hq.simulate(LEARNER, {"temperature": 0.3}, schedule, random_seed=1),
        "sds": {"temperature": SD},
    }
    if effect == "slope":
        design, size, which = {"covariates": {"score": (20, 8)}, "formula": "score"}, SLOPE, "score"
    else:
        design = {"within": {"drug": ["off", "on"]}, "within_sds": {"temperature": WITHIN_SD}}
        size, which = DIFFERENCE, ("on", "off")
    cohort = hq.studies.Cohort(SUBJECTS, **task, **design)
    result = hq.studies.power(
        LEARNER,
        "temperature",
        size,
        cohort,
        effect=which,
        null=False,
        replicates=replicates,
        random_seed=1,
        **SHORT,
    )
    return result.rows[["estimate", "estimate_low", "estimate_high"]].to_numpy()


def agree(effect, replicates):
    counts = []
    loop = np.array([looped(effect, seed) for seed in range(replicates)])
    for name, rows in (("loop", loop), ("power", studied(effect, replicates))):
        estimate, low, high = rows.T
        found = int(((low > 0) | (high < 0)).sum())
        counts.append([found, len(rows) - found])
        print(
            f"{effect}, {name}: detected in {found} of {len(rows)}; mean estimate {estimate.mean():.4f} "
            f"(se {stats.sem(estimate):.4f}), mean width {(high - low).mean():.4f} (se {stats.sem(high - low):.4f})"
        )
    print(f"{effect}: Fisher's p = {(p := stats.fisher_exact(counts).pvalue):.2f}", flush=True)
    return p > 0.01


def mccoy(cores, folder):
    fit = hq.fit(
        hq.datasets.mccoy2019(), "gain_loss", by="group", within="medication", cores=cores, random_seed=1
    )
    cohort, started, before = hq.studies.Cohort.like(fit), time.perf_counter(), sum(os.times()[:4])
    print(cohort.sizes, fit.summary()[["median", "between_sd", "within_sd"]].round(2), sep="\n", flush=True)
    question = {"effect": ("on", "off"), "at": "parkinson"}
    print(
        hq.studies.sample_size(
            fit.learner, "alpha_gain", 0.1, cohort, **question, cores=cores, folder=folder, random_seed=1
        )
    )
    print(f"{time.perf_counter() - started:.0f} s, {sum(os.times()[:4]) - before:.0f} CPU seconds")


@click.command(help=__doc__)
@click.argument("studies", nargs=-1, type=click.Choice(["slope", "within", "mccoy"]))
@click.option("--replicates", default=200, help="For slope and within.")
@click.option("--cores", type=int, help="For mccoy.")
@click.option("--folder", help="For mccoy, to resume.")
def main(studies, replicates, cores, folder):
    warnings.simplefilter("ignore")
    studies = studies or ("slope", "within", "mccoy")
    met = [agree(effect, replicates) for effect in studies if effect != "mccoy"]
    if "mccoy" in studies:
        mccoy(cores, folder)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
