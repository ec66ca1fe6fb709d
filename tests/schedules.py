"""A small schedule for each task. `play(task, learner, parameters)` gives simulated trials."""

from itertools import permutations

import numpy as np
import pandas as pd

import hierq as hq


def _rows(subjects, n_trials):
    return pd.MultiIndex.from_product(
        [subjects, range(1, n_trials + 1)], names=["subject", "trial"]
    ).to_frame(index=False)


def _coin(chance, win=1, lose=0):
    return {win: chance, lose: 1 - chance}


def _walks(rng, n, n_trials, count, low, high, step):
    walk = rng.uniform(low, high, (n, 1, count)) + rng.normal(0, step, (n, n_trials, count)).cumsum(axis=1)
    return (low + np.abs((walk - low + (high - low)) % (2 * (high - low)) - (high - low))).reshape(-1, count)


def selection(subjects, rng, n_trials=120):
    """Pairs AB, CD and EF, then a test of all 30 ordered pairs."""
    learning = [("A", "B"), ("B", "A"), ("C", "D"), ("D", "C"), ("E", "F"), ("F", "E")] * (n_trials // 6)
    phases = [learning, list(permutations("ABCDEF", 2))]
    pairs = np.vstack([rng.permutation(phase) for _ in subjects for phase in phases])
    rows = _rows(subjects, len(learning) + 30).assign(left=pairs[:, 0], right=pairs[:, 1])
    rates = dict(zip("ABCDEF", map(_coin, [0.8, 0.2, 0.7, 0.3, 0.6, 0.4]), strict=True))
    rows["phase"] = np.where(rows["trial"] > len(learning), "test", "learning")
    return rows, {"rates": rates, "offered": ["left", "right"], "test": {"phase": "test"}}


def go_nogo(subjects, rng, n_trials=120):
    """Four cues: go or no-go, to win or to avoid a loss."""
    cues, rates = ["go to win", "nogo to win", "go to avoid", "nogo to avoid"], {}
    for cue in cues:
        for action in ("go", "nogo"):
            chance = 0.8 if cue.split()[0] == action else 0.2
            rates[cue, action] = _coin(chance) if cue.endswith("win") else _coin(chance, 0, -1)
    shown = np.concatenate([rng.permutation(cues * (n_trials // 4)) for _ in subjects])
    return _rows(subjects, n_trials // 4 * 4).assign(stimulus=shown), {"rates": rates}


def reversal(subjects, rng, n_trials=90):
    """Three options; the one that pays 80% rather than 20% changes every 15 trials."""
    rows = _rows(subjects, n_trials)
    rows["block"] = (rows["trial"] - 1) // 15 + 1
    steps = rng.integers(1, 3, (len(subjects), rows["block"].max())).cumsum(axis=1)
    best = (steps % 3 + 1).repeat(15, axis=1)[:, :n_trials].ravel()
    return rows.assign(**{f"chance_{k}": np.where(best == k, 0.8, 0.2) for k in (1, 2, 3)}), {}


def iowa(subjects, rng, n_trials=100):
    """Four decks, of which C and D pay in the long run."""
    rates = {
        "A": _coin(0.5, 100, -150),
        "B": _coin(0.9, 100, -1150),
        "C": _coin(0.5, 50),
        "D": _coin(0.9, 50, -200),
    }
    return _rows(subjects, n_trials), {"rates": rates, "outcome_scale": 100}


def restless(subjects, rng, n_trials=100):
    """Four arms whose payoffs wander between 0 and 100."""
    payoffs = _walks(rng, len(subjects), n_trials, 4, 0, 100, 4).round()
    columns = {f"outcome_{k + 1}": payoffs[:, k] for k in range(4)}
    return _rows(subjects, n_trials).assign(**columns), {"outcome_scale": 100}


def two_step(subjects, rng, n_trials=150):
    """Two second-stage states with two options each, whose chances wander between 0.25 and 0.75."""
    chances = _walks(rng, len(subjects), n_trials, 4, 0.25, 0.75, 0.025)
    columns = {f"chance_{k // 2 + 1}_{k % 2 + 1}": chances[:, k] for k in range(4)}
    return _rows(subjects, n_trials).assign(**columns), {}


def working_memory(subjects, rng, showings=8):
    """Blocks of 2 to 6 new stimuli, each with one rewarded response of three."""
    parts = []
    for subject in subjects:
        for block, size in enumerate(rng.permutation([2, 3, 4, 5, 6]), 1):
            shown = rng.permuted(np.tile(np.arange(size), (showings, 1)), axis=1).ravel()
            correct = rng.integers(1, 4, size)[shown]
            own = {"trial": np.arange(len(shown)) + 1, "stimulus": shown + 1, "optimal_choice": correct}
            parts.append(pd.DataFrame({"subject": subject, "block": block, "set_size": size} | own))
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(**{f"outcome_{k}": (rows["optimal_choice"] == k) * 1 for k in (1, 2, 3)}), {
        "restart": "block"
    }


def play(task, learner, parameters, seed=0, **sizes):
    """`task` is a function of this file. `parameters` are a table by subject, or one value each for 10 subjects."""
    subjects = list(parameters.index) if isinstance(parameters, pd.DataFrame) else list(range(1, 11))
    rng = np.random.default_rng(seed)
    schedule, options = task(subjects, rng, **sizes)
    return hq.simulate(learner, parameters, schedule, random_seed=rng, **options)
