"""Is subject LOO right with several visits? Simulated cohorts against exact refits and a nested integral.

The learner, the simulation and the integral here share no code with hierq's. Each refit drops a subject's rows.
"""

import itertools
import time
import warnings

import click
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp, ndtr

import hierq as hq
from hierq.comparison.predictive_density import elpd

NAMES = ["alpha_gain", "alpha_loss", "temperature", "r0_reward", "r0_punish"]
CENTRE, BETWEEN_SD = np.array([-0.4, -0.4, -1.5, 0.8, -0.8]), 0.4


def natural(x):
    """From link-scale values on the last axis. `gain_loss` has the first three, and both R0s at 0."""
    r0 = 2 * ndtr(np.moveaxis(x[..., 3:], -1, 0)) - 1 if x.shape[-1] > 3 else (0, 0)
    return ndtr(x[..., 0]), ndtr(x[..., 1]), np.exp(x[..., 2]), *r0


def simulate(subjects, visits, within_sd, carry_over, rng):
    rows, length = [], max(60, 120 // visits)
    for subject in range(subjects):
        own, q = CENTRE + BETWEEN_SD * rng.normal(size=5), np.zeros((4, 2))
        for visit in range(visits):
            gain, loss, temperature, *r0 = natural(own + within_sd * rng.normal(size=5))
            q *= carry_over
            for t, s in enumerate(rng.permutation(np.arange(length) % 4)):
                choice = int(rng.random() < expit((q[s, 1] - q[s, 0]) / temperature))
                outcome = int(rng.random() < (0.8 if choice == s % 2 else 0.2)) - s // 2
                error = (outcome or r0[s // 2]) - q[s, choice]
                q[s, choice] += (gain if error > 0 else loss) * error
                trial, kind = 1 + t + carry_over * visit * length, ["reward", "punishment"][s // 2]
                rows.append((f"s{subject:02}", f"v{visit}", trial, f"S{s}", kind, "AB"[choice], outcome))
    return pd.DataFrame(
        rows, columns=["subject", "visit", "trial", "stimulus", "trial_type", "choice", "outcome"]
    )


def visit_likelihood(rows, x, q):
    """Play one visit's rows at every point, changing `q` (stimulus, option, ...) in place."""
    gain, loss, temperature, *r0 = (np.float32(value) for value in natural(x))
    total = np.zeros_like(gain)
    for s, choice, outcome, punished in rows:
        y = (q[s, 1 - choice] - q[s, choice]) / temperature
        total -= np.maximum(y, 0) + np.log1p(np.exp(-np.abs(y)))
        error = (outcome or r0[punished]) - q[s, choice]
        q[s, choice] += gain * np.maximum(error, 0) + loss * np.minimum(error, 0)
    return total.astype(float)


def held_out(refit, own, guide, carry_over, rng, outer, inner=16):
    """A new subject's log predictive density, and its standard error.

    Outside are the refit's draws and the subject's effect, proposed from a Student t around the draws `guide`.
    Inside, each visit's own effect is drawn from its prior, and values that carry over are resampled by weight.
    """
    posterior, names = refit.idata.posterior, NAMES[: len(refit.learner.parameters)]

    def flat(name):
        return posterior[name].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)

    means = np.stack([refit.learner.parameters[n].linked(flat(f"{n}_group")) for n in names], -1)
    between = np.stack([flat(f"{n}_sd")[:, 0] for n in names], -1)
    within = np.stack(
        [flat(f"{n}_within_sd")[:, 0] if means.shape[1] > 1 else 0 * between[:, 0] for n in names], -1
    )
    inner = inner if means.shape[1] > 1 else 1
    coded = own.assign(
        s=own["stimulus"].str[1].astype(int), b=own["choice"] == "B", p=own["trial_type"] != "reward"
    )
    visits = [part[["s", "b", "outcome", "p"]].to_numpy(int).tolist() for _, part in coded.groupby("visit")]
    proposal, found = stats.multivariate_t(guide.mean(axis=0), np.cov(guide.T), df=5, seed=rng), []
    for draws in np.array_split(np.arange(outer) * len(means) // outer, max(1, outer * inner // 16_000)):
        average = means[draws].mean(axis=1)
        # A third come from the prior, which bounds the weights.
        prior = stats.norm(average, between[draws])
        centre = np.where(
            rng.random((len(draws), 1)) < 1 / 3, prior.rvs(random_state=rng), proposal.rvs(len(draws))
        )
        log_prior = prior.logpdf(centre).sum(axis=1)
        total = log_prior - np.logaddexp(log_prior + np.log(1 / 3), proposal.logpdf(centre) + np.log(2 / 3))
        q = np.zeros((4, 2, len(draws), inner), np.float32)
        for v, rows in enumerate(visits):
            noise = within[draws, None] * rng.normal(size=(len(draws), inner, len(names)))
            terms = visit_likelihood(rows, (means[draws, v] + centre - average)[:, None] + noise, q)
            total += (mass := logsumexp(terms, axis=1)) - np.log(inner)
            steps = np.exp(terms - mass[:, None]).cumsum(axis=1)[:, None, :-1]
            kept = (steps < rng.random((len(draws), inner, 1))).sum(axis=2)
            q = np.ascontiguousarray(q[:, :, np.arange(len(draws))[:, None], kept]) * carry_over
        found.append(total)
    batches = logsumexp(np.concatenate(found).reshape(40, -1), axis=1) - np.log(outer / 40)
    value = logsumexp(batches) - np.log(40)
    return value, np.exp(batches - value).std(ddof=1) / np.sqrt(40)


def check(trials, carry_over, exact_for, every, draws, seed):
    """Print both criteria's leads, and LOO less the exact value.

    The most influential subject is refitted, and every `every`-th of the others, who stand for the rest.
    """
    rng, settings = np.random.default_rng(seed), {"random_seed": seed, "cores": 1, "progressbar": False}
    if trials["visit"].nunique() > 1:
        settings |= {"within": "visit", "carry_over": carry_over}
    started = time.process_time()
    fits = {name: hq.fit(trials, name, **settings) for name in ("r0_split", "gain_loss")}
    fitted = time.process_time()
    loo, waic = (hq.compare(fits, criterion, cores=1, progressbar=False) for criterion in ("loo", "waic"))
    leads = [table.loc["r0_split", "elpd"] - table.loc["gain_loss", "elpd"] for table in (loo, waic)]
    print(
        f"  r0_split leads by {leads[0]:.1f} (LOO) and {leads[1]:.1f} (WAIC); {loo['n_refits'].sum()} refits; "
        f"CPU seconds: fits {fitted - started:.1f}, LOO {time.process_time() - fitted:.1f}. {' '.join(loo['doubt'])}"
    )
    for name in exact_for:
        fit = fits[name]
        ours = elpd(fit, "loo", "subject").subjects
        ranks, exact = [0, *range(1 + every // 2, len(ours), every)], []
        shares = np.append(1, np.full(len(ranks) - 1, (len(ours) - 1) / (len(ranks) - 1))) / len(ours)
        ours = ours.sort_values("p_eff", ascending=False).iloc[ranks]
        for subject in ours.index:
            values = fit.values()[:, fit.lanes.subjects[fit.lanes.subject_of_unit] == subject]
            guide = np.stack(
                [p.linked(values[..., j]) for j, p in enumerate(fit.learner.parameters.values())], -1
            )
            own = trials["subject"] == subject
            refit = hq.fit(trials[~own], name, draws=draws, **settings)
            exact.append(
                held_out(refit, trials[own], guide.clip(-8, 8).mean(axis=1), carry_over, rng, 40 * draws)
            )
        value, error = np.transpose(exact)
        difference = ours["elpd"] - value
        print(
            f"  {name}, {len(ours)} subjects: exact {value.sum():.1f}; LOO is {difference @ shares:+.3f} a subject "
            f"(se {np.linalg.norm(error * shares):.3f}), at most {difference.abs().max():.2f}",
            flush=True,
        )


@click.command()
@click.option("--subjects", default=12)
@click.option("--every", default=3, help="Refit without every n-th subject, in order of influence.")
@click.option(
    "--draws", default=1000, help="In each chain of a refit. The integral has 40 times as many outer points."
)
@click.option("--only", type=(int, float, bool), help="One design, such as: 4 0.1 false.")
@click.option("--seed", default=1)
@click.option(
    "--file", type=click.Path(exists=True), help="Check both learners on tests/cases/four_visits.csv instead."
)
def main(subjects, every, draws, only, seed, file):
    warnings.simplefilter("ignore", hq.ConvergenceWarning)  # a refit's noise is in its standard error
    if file:
        return check(pd.read_csv(file), False, ["r0_split", "gain_loss"], 1, draws, seed)
    # With one visit nothing carries over, and the within-subject sd only adds to the one between subjects.
    designs = [only] if only else itertools.product([1, 2, 4, 8], [0.1, 0.25], [False, True])
    for visits, within_sd, carry_over in designs:
        if visits > 1 or not carry_over:
            print(f"{visits} visits, within-subject sd {within_sd}, carry-over {carry_over}")
            rng = np.random.default_rng([seed, visits, int(100 * within_sd), carry_over])
            check(
                simulate(subjects, visits, within_sd, carry_over, rng),
                carry_over,
                ["r0_split"],
                every,
                draws,
                seed,
            )


if __name__ == "__main__":
    main()
