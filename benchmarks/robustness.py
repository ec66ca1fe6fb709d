"""Does `robustness` withdraw false asymmetries between two learning rates, and uphold true ones?

Each simulated cohort is fitted with `gain_loss`. The learner that simulates shares no code with hierq's.
"""

import itertools
import time
import warnings

import click
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from scipy.stats import binomtest

import hierq as hq

RATES, PAIRS, BETTER_PAYS = "alpha_gain - alpha_loss", 4, 0.7
OTHERS = ["+lapse", "+forgetting", "wider priors", "without flagged subjects"]
# Population medians: the rates after positive and negative errors, the weight of a choice trace, and the start.
TRUTHS = {
    "perseveration": (0.3, 0.3, 1.5, 0.0),
    "start": (0.3, 0.3, 0.0, 0.5),
    "true": (0.45, 0.2, 0.0, 0.0),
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


def one(truth, subjects, trials, seed, quick):
    """A cohort's verdict, whether every counted interval excludes 0 as well, and the sentence."""
    rng = np.random.default_rng([seed, list(TRUTHS).index(truth)])
    sampling = {"cores": 1, "random_seed": seed} | ({"chains": 2, "tune": 150} if quick else {})
    fit = hq.fit(simulate(truth, subjects, trials, rng), "gain_loss", **sampling)
    plain = fit.contrast(RATES).iloc[0]
    if plain["hdi_low"] <= 0 <= plain["hdi_high"]:
        return "no finding", False, ""
    result = hq.robustness(fit, RATES, skip=OTHERS if quick and truth != "true" else (), **sampling)
    counted = result.table.query("counts")
    strict = (counted[["hdi_low", "hdi_high"]] * plain["mean"] > 0).all(axis=None)
    return result.findings.loc[0, "verdict"], strict, result.verdict


@click.command(help=__doc__)
@click.option("--cohorts", default=40, help="How many of each kind.")
@click.option("--subjects", default=20)
@click.option("--trials", default=96)
@click.option("--seed", default=2000, help="The first cohort's seed.")
@click.option(
    "--quick",
    is_flag=True,
    help="Two chains, and for false asymmetries only the trace and the starting value.",
)
def main(cohorts, subjects, trials, seed, quick):
    warnings.simplefilter("ignore")
    rows = []
    for own, truth in itertools.product(range(seed, seed + cohorts), TRUTHS):
        rows.append((truth, *one(truth, subjects, trials, own, quick)))
        print(own, *rows[-1], sep=" | ", flush=True)
    table = pd.DataFrame(rows, columns=["truth", "verdict", "strict", "sentence"])
    for truth, found in table.query("verdict != 'no finding'").groupby("truth"):
        wanted, counts = "holds" if truth == "true" else "withdrawn", found["verdict"].value_counts()
        low, high = binomtest(counts.get(wanted, 0), len(found)).proportion_ci(method="wilson")
        print(
            f"{truth}: {len(found)} findings in {cohorts} cohorts, {counts.to_dict()}; {wanted} {low:.0%} to "
            f"{high:.0%} (95% interval). Every counted interval excludes 0 in {found['strict'].sum()}."
        )
    print(f"{time.process_time():.0f} CPU-s")


if __name__ == "__main__":
    main()
