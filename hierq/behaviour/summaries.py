"""Points and reaction times."""

from typing import Any

import pandas as pd

from hierq.behaviour.prepare import prepare, summarise
from hierq.behaviour.tables import Columns
from hierq.trials.declared import is_forced


def total_points(trials: Any, *, by: Columns = None, start: float = 500) -> pd.DataFrame:
    """Give the final tally: `start` plus the outcomes of the answered trials, as typed.

    Parameters
    ----------
    trials, by
        As for `percent_optimal`.
    start : float
        The tally before the first trial, added once to each row of the result.

    Returns
    -------
    DataFrame
        A row per subject: ``total_points``, ``n_missed``, ``n_trials``, and ``points_on_misses``, the sum of
        any outcomes recorded on missed trials, which the total leaves out.
    """
    table, keys = prepare(trials, by)
    missed, outcome = table["choice"].isna(), table["outcome"].astype(float)
    result = summarise(
        table,
        keys,
        total_points=(outcome.mask(missed), "sum"),
        n_missed=(missed, "sum"),
        n_trials=(missed, "size"),
        points_on_misses=(outcome.where(missed), "sum"),
    )
    return result.assign(total_points=start + result["total_points"])


def reaction_times(
    trials: Any,
    *,
    by: Columns = None,
    per: Columns = ("block", "trial_type", "optimal"),
    block_size: int | None = None,
    optimal: Any = None,
) -> pd.DataFrame:
    """Give the reaction times of free choices, by block, trial type and optimality, in the table's unit.

    Parameters
    ----------
    trials, by, per, block_size, optimal
        As for `percent_optimal`.

    Returns
    -------
    DataFrame
        A row per subject and cell: ``mean_rt``, ``median_rt``, ``n`` and ``n_invalid`` (answered trials whose
        time is missing, zero or negative, which are left out). A subject who made no optimal, or no
        non-optimal, response in a cell still has its row, with ``n`` 0.
    """
    table, keys = prepare(trials, by, per, needs=("rt",), block_size=block_size, optimal=optimal, phases=True)
    table = table[~is_forced(table)]
    answered = table["choice"].notna()
    table = table[list(dict.fromkeys([*keys, "rt"]))]
    if "optimal" in keys:
        # Unanswered placeholders give every cell both rows, so that an ANOVA can list who lacks one.
        cells = table.drop_duplicates([key for key in keys if key != "optimal"])
        table = pd.concat(
            [table[answered], cells.assign(optimal=0.0), cells.assign(optimal=1.0)], ignore_index=True
        )
        answered = pd.Series(table.index < answered.sum())
    rt = table["rt"].where(answered & (table["rt"] > 0))
    return summarise(
        table,
        keys,
        mean_rt=(rt, "mean"),
        median_rt=(rt, "median"),
        n=(rt, "count"),
        n_invalid=(answered & rt.isna(), "sum"),
    )
