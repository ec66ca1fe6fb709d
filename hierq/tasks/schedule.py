"""The reward and punishment task of Myers et al. (2013) and Moustafa et al. (2015)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, require_known
from hierq.tasks.offers import Offers
from hierq.trials import limits

ORDERS = ("intermixed", "reward-first", "punish-first")
BLOCK_TRIALS = 40
POINTS = 25
# Each stimulus is in its common category 8 times in every 10 showings.
SHOWINGS, COMMON = 10, 8


def make_task(
    subjects: int | Sequence[Any] = 1,
    order: str | Mapping[Any, str] = "intermixed",
    *,
    n_trials: int = 160,
    random_seed: Any = None,
) -> pd.DataFrame:
    """Schedule the papers' task: four stimuli, +25/0/-25 points, and blocks of 40 trials.

    S1 and S2 reward a correct answer; S3 and S4 punish a wrong one. S1 and S3 are in category A, and S2 and
    S4 in category B, on exactly 8 of every 10 showings.

    Parameters
    ----------
    subjects : int or sequence
        How many subjects, or their labels.
    order : {"intermixed", "reward-first", "punish-first"} or mapping
        The order of trial types, for everyone or by subject. The separated orders change type halfway.
    n_trials : int
        A multiple of 40, and of 80 for the separated orders.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same schedule.

    Returns
    -------
    DataFrame
        One row per trial, with ``outcome_A`` and ``outcome_B``, what each answer would earn, and
        ``optimal_choice``. `simulate` plays a learner on it.

    Examples
    --------
    >>> len(make_task(2, "reward-first", random_seed=1))
    320
    """
    count = subjects if isinstance(subjects, int | np.integer) else len(subjects)
    if count < 1:
        raise InputError("A task needs at least one subject.")
    limits.require_at_most(int(count * n_trials), limits.MAX_ROWS, "rows", "the task")
    labels = pd.Index(
        subject_labels(int(count)) if isinstance(subjects, int | np.integer) else list(subjects)
    )
    orders = np.array([order if isinstance(order, str) else order.get(label) for label in labels])
    for name in set(orders.tolist()):
        require_known(name, ORDERS, "trial order")
    multiple = BLOCK_TRIALS * (1 if (orders == "intermixed").all() else 2)
    if n_trials < 1 or n_trials % multiple:
        raise InputError(f"n_trials must be a multiple of {multiple} in this order, not {n_trials}.")

    n_blocks = n_trials // BLOCK_TRIALS
    slots = np.broadcast_to(np.arange(BLOCK_TRIALS), (len(labels), n_blocks, BLOCK_TRIALS))
    slots = np.random.default_rng(random_seed).permuted(slots, axis=2)
    stimulus = slots // SHOWINGS
    second_half = (np.arange(n_blocks) >= n_blocks / 2)[:, None]
    punishing = second_half != (orders == "punish-first")[:, None, None]
    stimulus = np.where(
        (orders == "intermixed")[:, None, None], stimulus, stimulus % 2 + 2 * punishing
    ).ravel()
    usually_b = stimulus % 2 == 1
    is_b = usually_b == (slots.ravel() % SHOWINGS < COMMON)
    floor = np.where(stimulus < 2, 0, -POINTS)
    trial = np.tile(np.arange(n_trials), len(labels))
    return pd.DataFrame(
        {
            "subject": labels.repeat(n_trials),
            "block": trial // BLOCK_TRIALS + 1,
            "trial": trial + 1,
            "stimulus": np.array(["S1", "S2", "S3", "S4"])[stimulus],
            "trial_type": np.where(stimulus < 2, "reward", "punishment"),
            "optimal_choice": np.where(usually_b, "B", "A"),
            "outcome_A": floor + POINTS * ~is_b,
            "outcome_B": floor + POINTS * is_b,
        }
    )


def subject_labels(count: int) -> list[str]:
    """s01, s02 and so on."""
    return [f"s{i:0{max(2, len(str(count)))}}" for i in range(1, count + 1)]


def unchosen_outcomes(offers: Offers) -> np.ndarray:
    """The other option's outcome if this is the papers' task, where exactly one answer is correct; else NaN.

    The task is recognised by its signature: read that way, every stimulus is in one category 8 times in 10.
    """
    paid, sizes = offers.paid, np.abs(offers.outcome[offers.paid])
    unknown, size = np.full(len(paid), np.nan), sizes.max(initial=0)
    if (
        offers.options.shape[1] != 2
        or (offers.valence[paid] == 0).any()
        or not np.isin(sizes, [0, size]).all()
    ):
        return unknown
    is_b = (offers.chosen == 1) == ((offers.outcome != 0) == (offers.valence > 0))
    a, b, shown = (np.bincount(offers.series, mask) for mask in (~is_b & paid, is_b & paid, ~offers.test))
    fits = (np.maximum(a, b) * SHOWINGS <= shown * COMMON) & (
        np.minimum(a, b) * SHOWINGS <= shown * (SHOWINGS - COMMON)
    )
    return offers.valence * size - offers.outcome if fits.all() else unknown
