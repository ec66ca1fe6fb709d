"""Do the learners and parts recover their group means? All cohorts are simulated.

`means` fits one cohort for each, with default settings, and times subject LOO beside the fit. `times` measures
the coverage of the diffusion's parameters, and how much response times narrow the learning rates.
"""

import itertools
import time
import warnings

import click
import numpy as np
import pandas as pd

import hierq as hq


def schedule(subjects, count, **columns):
    """`count` trials for each subject. Each column is a value, or one for each of a subject's trials."""
    run = pd.DataFrame({"trial": np.arange(1, count + 1), **columns})
    return pd.concat([run.assign(subject=f"s{i:03}") for i in range(subjects)], ignore_index=True)


def reversing(subjects, rng, count=200, shown=False):
    chance = np.where(np.arange(count) // 25 % 2, 0.25, 0.75)
    table = schedule(subjects, count, a=chance, full_feedback=shown)
    for option, good in zip("AB", (table.pop("a"), 1 - np.tile(chance, subjects)), strict=True):
        table[f"outcome_{option}"] = np.where(rng.random(len(table)) < good, 1, -1)
    return table if shown else table.drop(columns="full_feedback"), {}


def pairs(subjects, rng, count=200):
    """Two pairs with gains and two with losses, on either side at random."""
    table = schedule(subjects, count, pair=np.arange(count) % 4)
    better, worse, swapped = (
        table["pair"].astype(str) + "+",
        table["pair"].astype(str) + "-",
        rng.random(len(table)) < 0.5,
    )
    table = table.assign(left=better.where(swapped, worse), right=worse.where(swapped, better))
    rates = {
        f"{pair}{mark}": {1 - pair // 2: chance, -(pair // 2): 1 - chance}
        for pair in range(4)
        for mark, chance in (("+", 0.75), ("-", 0.25))
    }
    return table.rename(columns={"pair": "stimulus"}), {"rates": rates, "offered": ["left", "right"]}


def cues(subjects, rng, count=200):
    rates = {
        (f"{right} {kind}", choice): {1 - loss: 0.8, -loss: 0.2}
        if choice == right
        else {1 - loss: 0.2, -loss: 0.8}
        for right, choice, (loss, kind) in itertools.product(
            ["go", "wait"], ["go", "wait"], enumerate(["win", "avoid"])
        )
    }
    return schedule(subjects, count, stimulus=np.resize(sorted({cue for cue, _ in rates}), count)), {
        "rates": rates
    }


def decks(subjects, rng):
    rates = {
        "A": {100: 0.5, -150: 0.5},
        "B": {100: 0.9, -1150: 0.1},
        "C": {50: 0.5, 0: 0.5},
        "D": {50: 0.9, -200: 0.1},
    }
    return schedule(subjects, 150), {"rates": rates, "outcome_scale": 100}


def walks(subjects, rng, count, labels, step):
    """Values between 0 and 1 that drift, reflected at both."""
    paths = rng.random((len(labels), subjects, 1)) + rng.normal(
        0, step, (len(labels), subjects, count)
    ).cumsum(axis=2)
    return dict(zip(labels, np.abs((paths + 1) % 2 - 1).reshape(len(labels), -1), strict=True))


def restless(subjects, rng):
    means = walks(subjects, rng, 200, [f"outcome_{arm}" for arm in range(1, 5)], 0.04)
    return schedule(subjects, 200).assign(
        **{n: m + rng.normal(0, 0.05, len(m)) for n, m in means.items()}
    ), {}


def two_steps(subjects, rng):
    labels = [f"chance_{state}_{option}" for state in (1, 2) for option in (1, 2)]
    chances = {name: 0.2 + 0.6 * path for name, path in walks(subjects, rng, 200, labels, 0.05).items()}
    return schedule(subjects, 200).assign(**chances), {}


def set_sizes(subjects, rng):
    blocks = [
        pd.DataFrame(
            {
                "block": b,
                "set_size": size,
                "stimulus": np.concatenate([rng.permutation(size) for _ in range(12)]),
            }
        )
        for b, size in enumerate([2, 3, 4, 5, 6] * 2)
    ]
    run = pd.concat(blocks, ignore_index=True)
    right = {f"outcome_{key + 1}": (run["stimulus"] % 3 == key).astype(int) for key in range(3)}
    return schedule(subjects, len(run), **run, **right), {"restart": "block"}


RATES = {"alpha_gain": 0.35, "alpha_loss": 0.2, "temperature": 0.3}
TIMES = RATES | {"temperature": 0.4, "boundary": 1.6, "non_decision": 0.3}
PROSPECT = {"alpha": 0.2, "shape": 0.6, "loss_aversion": 1.2, "consistency": 1.0}
# Each learner's task, and its population's medians.
CASES = {
    "confirmation": (
        lambda *given: reversing(*given, shown=True),
        {"alpha_confirm": 0.4, "alpha_disconfirm": 0.15, "temperature": 0.4},
    ),
    "pearce_hall": (reversing, {"alpha": 0.4, "eta": 0.3, "temperature": 0.4}),
    "ewa": (reversing, {"phi": 0.7, "rho": 0.5, "temperature": 0.6}),
    "kalman": (
        restless,
        {"decay": 0.1, "centre": 0.4, "noise": 1.5, "uncertainty": 2, "exploration": 0.3, "temperature": 0.1},
    ),
    "pvl_delta": (decks, PROSPECT),
    "vpp": (decks, PROSPECT | {"gain_impact": 0.8, "loss_impact": -0.8, "retention": 0.5}),
    "orl": (
        decks,
        {"alpha_gain": 0.25, "alpha_loss": 0.1, "decay": 0.6, "frequency_weight": 1.5, "perseveration": 1.5},
    ),
    "two_step": (two_steps, {"alpha": 0.5, "beta": 5, "eligibility": 0.6, "model_based": 0.5, "stick": 0.15}),
    "working_memory": (
        set_sizes,
        {"alpha": 0.05, "reliance": 0.85, "capacity": 3.5, "decay": 0.12}
        | {"loss_learning": 0.3, "loss_memory": 0.6, "stick": 0.03, "lapse": 0.03},
    ),
    "q+sensitivity+bias+pavlovian": (
        cues,
        {"alpha": 0.2, "reward_sensitivity": 4, "punishment_sensitivity": 2.5, "bias": 0.5, "pavlovian": 0.5},
    ),
    "gain_loss+fictive": (reversing, RATES | {"temperature": 0.6}),
    "gain_loss+relative": (pairs, RATES | {"alpha_context": 0.25}),
    "gain_loss+repeat": (pairs, RATES | {"repeat": 0.6}),
    "gain_loss+diffusion": (reversing, TIMES),
    "gain_loss+diffusion+start_point": (cues, TIMES | {"start_point": 0.58}),
}  # fmt: skip
NARROW = {"boundary": 0.2, "non_decision": 0.2, "start_point": 0.1, "stick": 0.05}


def cohort(learner, task, medians, subjects, rng):
    """Trials, and the true values. People vary with an sd of 0.3 on the link scale, or that in `NARROW`."""
    table, reading = task(subjects, rng)
    people = {
        name: p.natural(p.linked(medians[name]) + NARROW.get(name, 0.3) * rng.normal(size=subjects))
        for name, p in learner.parameters.items()
    }
    people = pd.DataFrame(people, pd.Index(table["subject"].unique(), name="subject"))
    return hq.simulate(learner, people, table, random_seed=rng, **reading), people


@click.group()
def main():
    warnings.simplefilter("ignore", hq.ConvergenceWarning)  # each line says whether it converged


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--subjects", default=30)
@click.option("--seed", default=1)
def means(names, subjects, seed):
    shifts, inside = [], []
    for name in names or CASES:
        task, medians = CASES[name]
        learner = hq.learner(name, toward="go" if task is cues else None)
        trials, _ = cohort(learner, task, medians, subjects, np.random.default_rng([seed, *name.encode()]))
        started = time.process_time()
        fit = hq.fit(trials, learner, random_seed=seed, cores=1)
        fitted = time.process_time()
        loo = hq.compare({name: fit}, cores=1).iloc[0]
        print(
            f"{name}: converged {fit.diagnostics.converged}; CPU seconds: fit {fitted - started:.1f}, LOO "
            f"{time.process_time() - fitted:.1f} ({loo['n_refits']} refits, integration error "
            f"{loo['integration_error']:.2f}) {loo['doubt']}"
        )
        for parameter, p in learner.parameters.items():
            draws, true = fit.idata.posterior[f"{parameter}_group"].values, medians[parameter]
            low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
            shifts.append(abs(p.linked(draws).mean() - p.linked(true)) / p.linked(draws).std())
            inside.append(low < true < high)
            print(
                f"  {parameter:24}{true:6.2f} {middle:6.2f} [{low:.2f}, {high:.2f}]",
                "" if inside[-1] else "missed",
                flush=True,
            )
    print(
        f"{sum(inside)} of {len(inside)} inside their 95% intervals; the furthest is {max(shifts):.1f} sd away"
    )


@main.command()
@click.option("--cohorts", default=200)
@click.option("--subjects", default=12)
@click.option("--trials", "count", default=80)
@click.option("--draws", default=300, help="In each of two chains.")
def times(cohorts, subjects, count, draws):
    learner, rows = hq.learner("gain_loss+diffusion"), []
    for seed in range(cohorts):
        rng = np.random.default_rng(seed)
        trials, people = cohort(learner, lambda *given: reversing(*given, count), TIMES, subjects, rng)
        # Widths need far fewer cohorts than coverage does.
        for name in [learner.name, "gain_loss"][: 2 if seed < 40 else 1]:
            fit = hq.fit(trials, name, draws=draws, tune=150, chains=2, random_seed=seed, cores=1)
            for parameter in fit.learner.parameters:
                row = {"learner": name, "parameter": parameter, "seed": seed}
                for level, suffix, true in (
                    ("group", "_group", TIMES[parameter]),
                    ("subject", "", people[parameter]),
                ):
                    low, high = np.quantile(
                        fit.idata.posterior[parameter + suffix], [0.025, 0.975], axis=(0, 1)
                    )
                    row |= {
                        f"{level} coverage": np.mean((low < true) & (true < high)),
                        f"{level} width": np.mean(high - low),
                    }
                rows.append(row | {"r_hat": fit.diagnostics.groups["r_hat"].max()})
    table = pd.DataFrame(rows).set_index(["learner", "parameter", "seed"]).sort_index()
    timed = table.loc[learner.name]
    print(f"Coverage of 95% intervals in {cohorts} cohorts of {subjects} x {count}")
    print(timed.filter(like="coverage").groupby("parameter").mean().round(3))
    print(
        f"Group R-hat: median of each fit's largest {timed['r_hat'].median():.3f}, most {timed['r_hat'].max():.2f}"
    )
    print("Width of the intervals with times, over that from the same choices alone (median)")
    print(
        (timed / table.loc["gain_loss"]).filter(like="width").groupby("parameter").median().dropna().round(2)
    )


if __name__ == "__main__":
    main()
