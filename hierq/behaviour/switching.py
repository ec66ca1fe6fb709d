"""Win-stay and lose-shift."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hierq.behaviour.prepare import prepare, runs, summarise
from hierq.behaviour.tables import Columns, in_order, require_free
from hierq.errors import InputError
from hierq.trials import presentation_order
from hierq.trials.declared import is_forced, is_test


class StayShift(NamedTuple):
    """For each trial, whether it followed a win or a loss, and whether it was a win-stay or a lose-shift."""

    after_win: np.ndarray
    after_loss: np.ndarray
    win_stay: np.ndarray
    lose_shift: np.ndarray


def _meaning_of_zero(table: pd.DataFrame) -> np.ndarray:
    """+1 where no feedback is the better outcome, -1 where it is the worse, and 0 where it is neither."""
    answered = table["outcome"][table["choice"].notna()]
    # Where a stimulus has no type, a table with only gains, or only losses, still tells.
    otherwise = int((answered < 0).any()) - int((answered > 0).any())
    return table["trial_type"].map({"reward": -1, "punishment": 1}).fillna(otherwise).to_numpy(dtype=np.int8)


def stay_shift(table: pd.DataFrame, choices: np.ndarray, outcomes: np.ndarray) -> StayShift:
    """Classify each trial by the last answered trial with the same stimulus in the same session.

    A win is a gain, or no feedback on a punishment trial. A loss is a loss, or no feedback on a reward trial.
    Test trials are skipped. A forced trial can be a win or a loss, but is neither a stay nor a shift.

    Parameters
    ----------
    table : DataFrame
        A validated trials table in any row order, which gives the sequence of stimuli and their types.
    choices : array of shape (..., rows)
        A code for each row's choice; negative or NaN on a missed trial. Leading axes are replicates.
    outcomes : array of shape (..., rows)
        Each row's outcome. Only its sign matters.

    Returns
    -------
    StayShift
        Boolean arrays shaped like `choices`, in the table's row order. A rate is ``win_stay.sum(-1) /
        after_win.sum(-1)``.
    """
    choices, outcomes = np.asarray(choices), np.asarray(outcomes)
    if (
        choices.shape != outcomes.shape
        or choices.shape[-1:] != (len(table),)
        or choices.dtype.kind not in "biuf"
    ):
        raise InputError(
            f"`choices` and `outcomes` must be numbers of one shape that ends in {len(table)}, the number of "
            f"trials, not {choices.shape} and {outcomes.shape}."
        )
    lanes, order = runs(table, "stimulus"), presentation_order(table)
    order = order[np.argsort(lanes[order], kind="stable")]
    lanes, choices, outcomes = lanes[order], choices[..., order], outcomes[..., order]
    valence = np.where(
        outcomes == 0, _meaning_of_zero(table)[order], (outcomes > 0).astype(np.int8) - (outcomes < 0)
    )

    answered = (choices >= 0) & ~is_test(table)[order]
    latest = np.maximum.accumulate(np.where(answered, np.arange(len(table), dtype=np.int32), -1), axis=-1)
    previous = np.roll(latest, 1, axis=-1)
    previous[..., :1] = -1
    follows = answered & ~is_forced(table)[order] & (previous >= np.searchsorted(lanes, lanes))
    before = np.take_along_axis(valence, previous, axis=-1) * follows
    stayed = np.take_along_axis(choices, previous, axis=-1) == choices

    back = np.argsort(order)
    before, stayed = before[..., back], stayed[..., back]
    return StayShift(before > 0, before < 0, (before > 0) & stayed, (before < 0) & ~stayed)


def win_stay_lose_shift(
    trials: Any,
    *,
    by: Columns = None,
    per: Columns = ("stimulus", "trial_type"),
    block_size: int | None = None,
    optimal: Any = None,
) -> pd.DataFrame:
    """Count win-stay and lose-shift responses, by stimulus and trial type.

    `stay_shift` has the definition. A response belongs to the cell of the trial on which it was made.

    Parameters
    ----------
    trials, by, per, block_size, optimal
        As for `percent_optimal`.

    Returns
    -------
    DataFrame
        Two rows per subject and cell, with ``response`` "win-stay" and "lose-shift": ``count`` (the measure
        of Moustafa et al. 2015), ``opportunities`` (answered trials after a win, or after a loss), their
        ratio ``rate``, and the cell's ``n_missed``.
    """
    table, keys = prepare(trials, by, per, block_size=block_size, optimal=optimal)
    require_free(keys, ("response", "rate"))
    table = table[~is_test(table)]
    choices = pd.factorize(table["choice"])[0]
    found = stay_shift(table, choices, table["outcome"].to_numpy(dtype=float))
    responses = {
        "win-stay": (found.win_stay, found.after_win),
        "lose-shift": (found.lose_shift, found.after_loss),
    }
    parts = []
    for response, (made, possible) in responses.items():
        part = summarise(
            table, keys, count=(made, "sum"), opportunities=(possible, "sum"), n_missed=(choices < 0, "sum")
        )
        part.insert(len(keys), "response", response)
        part.insert(len(keys) + 1, "rate", part["count"] / part["opportunities"])
        parts.append(part)
    return in_order(pd.concat(parts), keys)
