"""Default fits of many kinds of problem, on several seeds: how often they converge at once, and how long they take.

The sampler was tuned on the problems in TUNED, and not on those in HELD_OUT. FOLDER holds the public data sets.
"""

import sys
import time
import warnings
from pathlib import Path

import click
import pandas as pd

import hierq as hq
from hierq.sampling.stopping import FIRST_DRAWS
from hierq.studies import Cohort

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
import public_data  # noqa: E402
import schedules  # noqa: E402

LOGIT = {name: {"link": "logit"} for name in ("alpha_gain", "alpha_loss")}
BANDIT = hq.learner("gain_loss+initial_q", fixed={"q0": 0.5}, priors=LOGIT)


def case(name, **reading):
    return lambda folder: hq.read_trials(TESTS / "cases" / f"{name}.csv", **reading)


def cohort(learner, *sizes, **population):
    return lambda folder: Cohort(*sizes, **population).simulate(learner, 1)[0]


def played(task, learner, subjects=30, **means):
    def trials(folder):
        truth = (
            Cohort(subjects, 40, means=means).population(model := hq.learner(learner))[0].iloc[0].to_dict()
        )
        return Cohort(subjects, trials=schedules.play(task, model, truth), means=means).simulate(model, 1)[0]

    return trials


# Each problem's trials, learner and other arguments of fit.
TUNED = {
    "2015 design": (lambda folder: hq.datasets.trial_order(101), "r0_split", {"by": "condition"}),
    "reversal bandit": (case("reversal_bandit"), BANDIT, {}),
    "lapse, absent": (case("no_lapses"), "gain_loss+lapse", {}),
    "McCoy, correlated": (public_data.mccoy, "gain_loss", {"correlated": True}),
    "Vrizzi, first visit": (lambda folder: folder / "vrizzi2025/first_visit_partial.csv", "r0_split", {}),
    "Iowa, Maia": (lambda folder: public_data.steingroever(folder, where={"study": "Maia"}), "orl", {}),
}
HELD_OUT = {
    "8 subjects": (cohort("r0_split", (4, 4), 80), "r0_split", {"by": "group"}),
    "four visits": (case("four_visits", within="visit"), "r0_split", {"within": "visit"}),
    "lapse, present": (cohort("q+lapse", 30, means={"lapse": 0.15}), "q+lapse", {}),
    "trace, present": (cohort("q+trace", 30, means={"trace_weight": 1}), "q+trace", {}),
    "trace, absent": (cohort("q", 30), "q+trace", {}),
    "forgetting, absent": (cohort("q", 30), "q+forgetting", {}),
    "go/no-go": (played(schedules.go_nogo, "q+bias+pavlovian", pavlovian=1), "q+bias+pavlovian", {}),
    "two-step": (played(schedules.two_step, "two_step"), "two_step", {}),
    "restless bandit": (played(schedules.restless, "q+forgetting"), "q+forgetting", {}),
    "diffusion": (played(schedules.selection, "gain_loss+diffusion", 12), "gain_loss+diffusion", {}),
}


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*TUNED, *HELD_OUT]))
@click.option("--seeds", default=8)
@click.option("--cores", type=int)
def main(folder, names, seeds, cores):
    warnings.simplefilter("ignore")
    hq.fit(cohort("q", 4, 40)(folder), "q", draws=10, progressbar=False)  # compile
    rows = []
    for name in names or TUNED | HELD_OUT:
        read, learner, arguments = (TUNED | HELD_OUT)[name]
        trials = read(folder)
        for seed in range(1, seeds + 1):
            started = time.process_time()
            fit = hq.fit(trials, learner, **arguments, random_seed=seed, cores=cores, progressbar=False)
            seconds, posterior, converged = (
                time.process_time() - started,
                fit.idata.posterior,
                fit.diagnostics.converged,
            )
            at_once = converged and posterior.attrs["runs"] == 1
            rows.append(
                {"half": "tuned" if name in TUNED else "held out", "problem": name, "seconds": seconds}
            )
            rows[-1] |= {"at_once": at_once, "converged": converged}
        runs = (f"{r['seconds']:.1f} s{'' if r['at_once'] else ' (ran on)'}" for r in rows[-seeds:])
        print(name, *runs, sep="; ", flush=True)
    table = pd.DataFrame(rows)
    summary = table.groupby(["half", "problem"], sort=False).agg(
        at_once=("at_once", "sum"),
        converged=("converged", "sum"),
        median=("seconds", "median"),
        slowest=("seconds", "max"),
    )
    print(
        f"Of {seeds} seeds; at once is in the first {FIRST_DRAWS:,} draws; CPU seconds.",
        summary.round(1),
        sep="\n",
    )
    print(table.groupby("half")[["at_once", "converged"]].mean().round(2))


if __name__ == "__main__":
    main()
