"""Is subject LOO right? Exact refits of a small simulated cohort, and verdicts on fresh ones of 72."""

import click
import numpy as np
import pandas as pd
from scipy.special import logsumexp

import hierq as hq


def simulated(learner, n, seed):
    """Subjects with the intermixed pattern of R0, playing `learner` on the intermixed task."""
    seeds = range(10 * seed, 10 * seed + 2)
    people = pd.concat(hq.datasets.true_parameters("trial_order", s).iloc[:36] for s in seeds)
    return hq.simulate(learner, people.iloc[:n].reset_index(drop=True), random_seed=seed)


def held_out(refit, own, rng, per_draw=25):
    """A new subject's log predictive density by plain Monte Carlo, with its error. No importance sampling."""
    posterior, values = refit.idata.posterior, []
    for name, parameter in refit.learner.parameters.items():
        mu = parameter.linked(posterior[f"{name}_group"].values.ravel())
        x = mu[:, None] + posterior[f"{name}_sd"].values.reshape(-1, 1) * rng.normal(size=(len(mu), per_draw))
        values.append(parameter.natural(x).ravel())
    gain, loss, temperature, r0_reward, r0_punish = values
    q, total = {}, np.zeros(len(gain))
    for row in own.itertuples():
        mine, other = (
            q.setdefault((row.stimulus, same == (row.choice == "A")), 0 * gain) for same in (True, False)
        )
        total -= np.logaddexp(0, (other - mine) / temperature)
        error = (row.outcome / 25 or (r0_reward if row.trial_type == "reward" else r0_punish)) - mine
        mine += np.where(error > 0, gain, loss) * error
    batches = logsumexp(total.reshape(20, -1), axis=1) - np.log(len(total) / 20)
    value = logsumexp(batches) - np.log(20)
    return value, np.exp(batches - value).std(ddof=1) / np.sqrt(20)


@click.command()
@click.option("--cohorts", default=5)
def main(cohorts):
    trials, rng = simulated("r0_split", 20, 99), np.random.default_rng(0)
    row = hq.compare({"all": hq.fit(trials, random_seed=1)}).iloc[0]
    exact = [
        held_out(hq.fit(trials[trials["subject"] != s], random_seed=s), own, rng)
        for s, own in trials.groupby("subject")
    ]
    total, error = np.sum(exact, axis=0)[0], np.linalg.norm(exact, axis=0)[1]
    combined = np.linalg.norm([error, row["mcse"], row["integration_error"]])
    print(
        f"20 subjects: LOO {row['elpd']:.2f} ({row['n_refits']} refits), "
        f"exact refits {total:.2f}, combined error {combined:.2f}"
    )

    for truth in ("r0_split", "gain_loss"):
        for seed in range(1, cohorts + 1):
            trials = simulated(truth, 72, seed)
            fits = {name: hq.fit(trials, name, random_seed=seed) for name in ("r0_split", "gain_loss")}
            table = hq.compare(fits)
            k = pd.concat(fit.cache["integrated"]["loo"]["pareto_k"] for fit in fits.values())
            print(
                f"From {truth}, seed {seed}: {table.index[0]} leads by {-table['elpd_diff'].iloc[1]:.1f} "
                f"(dse {table['dse'].iloc[1]:.1f}), clear: {table['clear_winner'].any()}; "
                f"k under 0.7 before refits: {(k < 0.7).sum()} of {len(k)}; "
                f"most {k.max():.2f}; converged: {table['converged'].all()}",
                flush=True,
            )


if __name__ == "__main__":
    main()
