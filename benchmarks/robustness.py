"""Does `robustness` withdraw false asymmetries between two learning rates, and uphold true ones?

Each simulated cohort is fitted with `gain_loss`. The learner that simulates shares no code with hierq's.
"""

import time
import warnings

import click
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from scipy.stats import binomtest

import hierq as hq

PAIRS, BETTER_PAYS = 4, 0.7
# Population medians: the rates after positive and negative errors, the weight of a choice trace, and the start.
TRUTHS = {
    "perseveration": (0.3, 0.3, 1.5, 0.0),
    "start": (0.3, 0.3, 0.0, 0.5),
    "true": (0.45, 0.2, 0.0, 0.0),
    "true-and-perseveration": (0.45, 0.2, 1.5, 0.0),
}


def simulate(truth, subjects, trials, rng):
    gain, loss, weight, start = TRUTHS[truth]
    shift = 0.4 * rng.normal(size=(2, subjects))
    # Where the rates are equal, they are so for each person.
    gain, loss = ndtr(ndtri(gain) + shift[0]), ndtr(ndtri(loss) + shift[int(gain != loss)])
    temperature = 0.25 * np.exp(0.3 * rng.normal(size=subjects))
    weight, rate = weight * (1 + 0.3 * rng.normal(size=subjects)), ndtr(rng.normal(-0.5, 0.3, subjects))
    who, rows = np.arange(subjects), []
    for pair in range(PAIRS):
        q, trace = np.full((subjects, 2), start), np.zeros((subjects, 2))
        for _ in range(trials // PAIRS):
            logit = np.diff(q)[:, 0] / temperature + weight * np.diff(trace)[:, 0]
            choice = (rng.random(subjects) < expit(logit)).astype(int)
            outcome = rng.random(subjects) < np.where(choice == pair % 2, BETTER_PAYS, 1 - BETTER_PAYS)
            error = outcome - q[who, choice]
            q[who, choice] += np.where(error > 0, gain, loss) * error
            trace += rate[:, None] * (np.eye(2)[choice] - trace)
            labels = {"subject": who, "stimulus": pair, "choice": np.array(["A", "B"])[choice]}
            rows.append(pd.DataFrame(labels | {"outcome": outcome.astype(int)}))
    return pd.concat(rows).sort_values("subject", kind="stable", ignore_index=True)


def one(truth, subjects, trials, seed):
    rng = np.random.default_rng([seed, list(TRUTHS).index(truth)])
    fit = hq.fit(simulate(truth, subjects, trials, rng), "gain_loss", cores=1, random_seed=seed)
    plain = fit.contrast("alpha_gain - alpha_loss").iloc[0]
    if plain["hdi_low"] <= 0 <= plain["hdi_high"]:
        return "no finding", ""
    found = hq.robustness(fit, "alpha_gain - alpha_loss", cores=1).findings.iloc[0]
    return found["verdict"], f"p_direction {plain['p_direction']:.3f} as fitted. {found['sentence']}"


@click.command(help=__doc__)
@click.option("--truth", "truths", type=click.Choice(list(TRUTHS)), multiple=True, default=list(TRUTHS)[:3])
@click.option("--cohorts", default=40, help="How many of each kind.")
@click.option("--subjects", default=20)
@click.option("--trials", default=96)
@click.option("--seed", default=1000, help="The first cohort's seed.")
def main(truths, cohorts, subjects, trials, seed):
    warnings.simplefilter("ignore")
    for truth in truths:
        started, verdicts = time.process_time(), []
        for own in range(seed, seed + cohorts):
            verdict, words = one(truth, subjects, trials, own)
            print(f"{truth} {own}: {verdict}. {words}", flush=True)
            verdicts.append(verdict)
        wanted = "holds" if truth.startswith("true") else "withdrawn"
        found, right = len(verdicts) - verdicts.count("no finding"), verdicts.count(wanted)
        low, high = binomtest(right, found).proportion_ci(method="wilson") if found else (np.nan, np.nan)
        print(
            f"== {truth}: {len(verdicts)} cohorts, {found} findings, {right} {wanted} (95% interval {low:.0%} to "
            f"{high:.0%}), {verdicts.count('undecided')} undecided; {time.process_time() - started:.0f} CPU-s",
            flush=True,
        )


if __name__ == "__main__":
    main()
