"""The problems of `suite.py`. Each is a function from the folder of public data to trials, a learner and a design.

Those that name a study are real, and the rest are simulated. The sampler was tuned on TUNED, and not on HELD_OUT.
"""

import sys
from functools import partial
from pathlib import Path

import learners
import numpy as np
from learners import RATES, TIMES, cues, pairs, restless, reversing, set_sizes, two_steps

import hierq as hq
from hierq.studies import Cohort

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
import public_data  # noqa: E402

MEDIANS = RATES | {"alpha": 0.25, "trace_weight": 1, "trace_rate": 0.4, "lapse": 0.15, "q0": 0.5}
MEDIANS |= {"forgetting": 0.2, "alpha_forgone": 0.2, "alpha_context": 0.25, "repeat": 0.6, "bias": 0.5}
MEDIANS |= {"pavlovian": 0.5, "reward_sensitivity": 4, "punishment_sensitivity": 2.5}


def recorded(read, learner, design=None, **reading):
    return lambda folder: (read(folder, **reading), learner, design or {})


def first_of_vrizzi(folder):
    trials = public_data.vrizzi(folder)
    return trials[trials["subject"].isin(trials["subject"].unique()[:40])]


def case(name, learner, **design):
    trials = partial(hq.read_trials, TESTS / "cases" / f"{name}.csv", within=design.get("within", ()))
    return lambda folder: (trials(), learner, design)


def papers(truth, cohort, learner=None, **design):
    """A cohort on the papers' task."""
    return lambda folder: (cohort.simulate(truth, 1)[0], learner or truth, design)


def played(task, truth, learner=None, subjects=20, medians=None):
    """People who follow `truth` on a task of `learners.py`, to be fitted with `learner`."""

    def problem(folder):
        player, fitted = (
            hq.learner(name, toward="go" if task is cues else None) for name in (truth, learner or truth)
        )
        typical = medians or learners.CASES.get(truth, (None, MEDIANS))[1]
        rng = np.random.default_rng([*f"{truth} {learner}".encode()])
        return learners.cohort(player, task, typical, subjects, rng)[0], fitted, {}

    return problem


LOGIT = {name: {"link": "logit"} for name in ("alpha_gain", "alpha_loss")}
FROM_HALF = partial(hq.learner, "gain_loss+initial_q", fixed={"q0": 0.5})
GO, TIMED = "q+sensitivity+bias+pavlovian", "gain_loss+diffusion"
shown = partial(reversing, shown=True)

TUNED = {
    "2015 design, 72": lambda folder: (hq.datasets.trial_order(101), "r0_split", {"by": "condition"}),
    "8 subjects": papers("r0_split", Cohort((4, 4), 80), by="group"),
    "reversal bandit": case("reversal_bandit", FROM_HALF(priors=LOGIT)),
    "four visits": case("four_visits", "r0_split", within="visit"),
    "McCoy, correlated": recorded(public_data.mccoy, "gain_loss", {"correlated": True}),
    "Vrizzi, 40 twice": recorded(first_of_vrizzi, "gain_loss+forgone", {"within": "visit"}),
    "Maia, Iowa": recorded(public_data.steingroever, "orl", where={"study": "Maia"}),
    "two-step": played(two_steps, "two_step"),
    "lapse, absent": case("no_lapses", "gain_loss+lapse"),
    "lapse, present": papers("q+lapse", Cohort(20, means={"lapse": 0.15})),
    "trace, absent": papers("q", Cohort(30), "q+trace"),
    "trace and lapse, absent": papers("gain_loss", Cohort(16), "gain_loss+trace+lapse"),
    "go/no-go parts, absent": played(cues, "q", GO),
    "forgetting, present": played(restless, "q+forgetting", medians=MEDIANS | {"temperature": 0.1}),
    "forgone, absent": played(shown, "gain_loss", "gain_loss+forgone"),
    "relative, absent": played(pairs, "gain_loss", "gain_loss+relative"),
    "repeat, present": played(pairs, "gain_loss+repeat"),
    "start point, present": played(cues, f"{TIMED}+start_point", subjects=16),
    "initial Q, absent": played(pairs, "gain_loss", "gain_loss+initial_q"),
    "fictive, absent": played(reversing, "gain_loss", "gain_loss+fictive"),
    "outcome rates, present": played(reversing, "gain_loss+outcome_rates"),
}
HELD_OUT = {
    "300 subjects": papers("r0", Cohort((200, 100), 80), by="group"),
    "6 subjects": played(reversing, "gain_loss", subjects=6),
    "two visits, correlated": papers(
        "gain_loss",
        Cohort((20, 12), within={"visit": [1, 2]}, correlations={("alpha_gain", "alpha_loss"): 0.5}),
        by="group",
        within="visit",
        correlated=True,
    ),
    "Turi, selection": recorded(public_data.turi, "gain_loss", {"within": "condition"}),
    "Zorowitz, reversal": recorded(public_data.zorowitz, FROM_HALF()),
    "Fontanesi, diffusion": recorded(public_data.fontanesi, "q+forgone+diffusion"),
    "Iowa, prospect": played(learners.decks, "pvl_delta"),
    "working memory": played(set_sizes, "working_memory", subjects=16),
    "lapse, absent, reversing": played(reversing, "q", "q+lapse"),
    "trace, present": played(reversing, "gain_loss+trace"),
    "trace, absent, pairs": played(pairs, "gain_loss", "gain_loss+trace"),
    "go/no-go parts, present": played(cues, GO),
    "forgetting, absent": played(restless, "q", "q+forgetting", medians=MEDIANS | {"temperature": 0.1}),
    "forgone, present": played(shown, "gain_loss+forgone"),
    "relative, present": played(pairs, "gain_loss+relative"),
    "repeat, absent": played(pairs, "gain_loss", "gain_loss+repeat"),
    "start point, absent": played(cues, TIMED, f"{TIMED}+start_point", 16, TIMES),
    "initial Q, present": played(pairs, "gain_loss+initial_q"),
    "fictive, present": played(reversing, "gain_loss+fictive"),
    "outcome rates, absent": played(reversing, "gain_loss", "gain_loss+outcome_rates"),
}
