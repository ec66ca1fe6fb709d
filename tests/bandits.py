"""Simulated two-armed bandits unlike the papers', played by a plain learner that shares no code with hierq."""

import numpy as np
import pandas as pd

KINDS = [
    "counterbalanced",
    "neutral pair",
    "reversing",
    "reversing together",
    "drifting",
    "drifting together",
]
OPTIMAL = ["whole", "gappy", "absent"]


def chances(kind, n, showings, rng):
    """Each option's chance of a win, as (subject, stimulus, showing, option)."""
    if kind.startswith("drifting"):
        walk = rng.uniform(0.2, 0.8, (1 if "together" in kind else n, 1, 1, 2))
        walk = walk + np.cumsum(rng.normal(0, 0.04, (len(walk), 1, 2 * showings, 2)), axis=2)
        return np.broadcast_to(0.1 + np.abs((walk - 0.1 + 0.8) % 1.6 - 0.8), (n, 1, 2 * showings, 2))
    first = np.array([0.8, 0.5 if kind == "neutral pair" else 0.7])[None, :, None] * np.ones((n, 2, showings))
    swapped = rng.random((n, 2, 1)) < (0 if "together" in kind else 0.5)
    if kind.startswith("reversing"):
        shift = 0 if "together" in kind else rng.integers(-6, 7, (n, 2, 1))
        swapped = swapped ^ ((np.arange(showings) + shift).clip(0, showings - 1) // 20 % 2 == 1)
    first = np.where(swapped, 1 - first, first)
    return np.stack([first, 1 - first], axis=-1)


def bandit(kind, optimal, seed, n=30, showings=60):
    """The trials, each row's better option ("" for none), and the true parameters of `gain_loss`."""
    rng = np.random.default_rng(seed)
    chance = chances(kind, n, showings, rng)
    gain, loss, temperature = rng.uniform([0.3, 0.3, 0.1], [0.6, 0.6, 0.25], (n, 3)).T
    q, (chose, won) = np.zeros((*chance.shape[:2], 2)), np.zeros((2, *chance.shape[:3]), int)
    for t in range(chance.shape[2]):
        b = rng.random(q.shape[:2]) < 1 / (1 + np.exp((q[..., 0] - q[..., 1]) / temperature[:, None]))
        chose[..., t], won[..., t] = (
            b,
            rng.random(b.shape) < np.where(b, chance[..., t, 1], chance[..., t, 0]),
        )
        error = won[..., t] - np.where(b, q[..., 1], q[..., 0])
        q += (
            np.stack([~b, b], axis=-1)
            * (np.where(error > 0, gain[:, None], loss[:, None]) * error)[..., None]
        )
    subject, stimulus, showing = np.indices(chose.shape).reshape(3, -1)
    lead = np.sign(np.diff(chance)).ravel()
    trials = pd.DataFrame(
        {
            "subject": subject,
            "trial": showing * chance.shape[1] + stimulus + 1,
            "stimulus": np.array(["moon", "star"])[stimulus],
            "choice": np.array(["A", "B"])[chose.ravel()],
            "outcome": won.ravel(),
        }
    )
    best = pd.Series(np.array(["", "B", "A"])[lead.astype(int)])
    if optimal != "absent":
        empty = (best == "") | (rng.random(len(best)) < (0.2 if optimal == "gappy" else 0))
        trials["optimal"] = (trials["choice"] == best).astype(float).mask(empty)
    return trials, best, pd.DataFrame({"alpha_gain": gain, "alpha_loss": loss, "temperature": temperature})


def accuracy(trials, best):
    """Percent of choices of the truly better option."""
    return 100 * (trials["choice"] == best)[best != ""].mean()
