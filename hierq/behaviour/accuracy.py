"""Measures of optimal responding."""

from typing import Any

import pandas as pd

from hierq.behaviour.prepare import prepare, runs, summarise
from hierq.behaviour.tables import Columns, names, require_free
from hierq.errors import InputError, require_known
from hierq.trials.declared import is_forced, is_test


def _scores(table: pd.DataFrame, missed: str) -> pd.Series:
    """100 for an optimal response, 0 for another, and NaN where the trial does not count."""
    require_known(missed, ("exclude", "non-optimal"), "value of `missed`")
    free = ~is_forced(table)
    scores = 100 * table["optimal"].where(free)
    if missed == "exclude":
        return scores
    # A stimulus that was answered but never scored has no optimal choice to miss.
    counts = table[["optimal", "choice"]].groupby(runs(table, "stimulus")).transform("count")
    scorable = (counts["optimal"] > 0) | (counts["choice"] == 0)
    return scores.mask(table["choice"].isna() & scorable & free, 0.0)


def percent_optimal(
    trials: Any,
    *,
    by: Columns = None,
    per: Columns = ("block", "trial_type"),
    block_size: int | None = None,
    optimal: Any = None,
    missed: str = "exclude",
) -> pd.DataFrame:
    """Give the percentage of optimal responses, by block and trial type.

    Parameters
    ----------
    trials : DataFrame
        A trials table.
    by : str or list of str, optional
        Columns to carry into the result, between or within subjects.
    per : str or list of str, optional
        The cells within a subject. None gives one value per subject and level of `by`.
    block_size : int, optional
        Number the blocks of each session afresh, with this many trials each, misses included.
    optimal : label or mapping, optional
        The optimal choice, each stimulus's (None where it has none), or a column that names it on each trial,
        in place of the column ``optimal``.
    missed : {"exclude", "non-optimal"}
        Whether missed trials are left out of the percentage, or count against it.

    Returns
    -------
    DataFrame
        A row per subject and cell: ``percent_optimal``, ``n_scored`` (its denominator), ``n_missed`` and
        ``n_trials``. Forced trials are not scored, and test trials have cells of their own.
    """
    table, keys = prepare(
        trials, by, per, needs=("optimal",), block_size=block_size, optimal=optimal, phases=True
    )
    scores = _scores(table, missed)
    return summarise(
        table,
        keys,
        percent_optimal=(scores, "mean"),
        n_scored=(scores, "count"),
        n_missed=(table["choice"].isna(), "sum"),
        n_trials=(scores, "size"),
    )


def solvers(
    trials: Any,
    *,
    by: Columns = None,
    threshold: float = 65,
    below: float = 35,
    optimal: Any = None,
    missed: str = "exclude",
) -> pd.DataFrame:
    """Classify subjects as solvers or below-chance responders on each trial type, as Myers et al. (2013) do.

    Parameters
    ----------
    trials, by, optimal, missed
        As for `percent_optimal`.
    threshold : float
        A solver makes at least this percentage of optimal responses.
    below : float
        A below-chance responder makes less than this percentage.

    Returns
    -------
    DataFrame
        A row per subject and trial type: the columns of `percent_optimal`, ``solver``, ``below_chance``, and
        ``solver_any`` (on at least one trial type). They are missing where no trial was scored.
    """
    if not 0 <= below <= 50 <= threshold <= 100:
        raise InputError("`threshold` is a percentage from 50 to 100, and `below` one from 0 to 50.")
    require_free(names(by), ("solver", "below_chance", "solver_any"))
    result = percent_optimal(trials, by=by, per="trial_type", optimal=optimal, missed=missed)
    percent = result["percent_optimal"].astype("Float64")
    people = [result[c] for c in ["subject", *names(by), *{"test"} & {*result}] if c != "trial_type"]
    best = percent.groupby(people, observed=True, dropna=False).transform("max")
    return result.assign(
        solver=percent >= threshold, below_chance=percent < below, solver_any=best >= threshold
    )


def reward_punishment_bias(
    trials: Any,
    *,
    by: Columns = None,
    block_size: int | None = None,
    optimal: Any = None,
    missed: str = "exclude",
    separated: bool = False,
) -> pd.DataFrame:
    """Give percent optimal on reward trials less that on punishment trials, in each session's last block.

    Parameters
    ----------
    trials, by, block_size, optimal, missed
        As for `percent_optimal`.
    separated : bool
        Take each trial type's own last block. Otherwise a subject whose last block lacks a type has NaN.

    Returns
    -------
    DataFrame
        A row per subject: ``bias``, the percentages ``reward`` and ``punishment``, their denominators
        ``n_reward`` and ``n_punishment``, and the block's ``n_missed``.
    """
    table, keys = prepare(trials, by, needs=("optimal", "block"), block_size=block_size, optimal=optimal)
    require_free(keys, ("bias",))
    table = table[~is_test(table)]
    for kind in ("reward", "punishment"):
        if not (table["trial_type"] == kind).any():
            raise InputError(
                f"The bias compares two trial types, but no trial is a {kind} trial. Use percent_optimal."
            )
    run = runs(table, "trial_type") if separated else runs(table)
    last = table["block"].eq(table["block"].groupby(run).transform("last")).fillna(False)
    scores = _scores(table, missed)
    reward, punishment = (
        scores.where(last & (table["trial_type"] == kind)) for kind in ("reward", "punishment")
    )
    result = summarise(
        table,
        keys,
        reward=(reward, "mean"),
        punishment=(punishment, "mean"),
        n_reward=(reward, "count"),
        n_punishment=(punishment, "count"),
        n_missed=(last & table["choice"].isna(), "sum"),
    )
    result.insert(len(keys), "bias", result["reward"] - result["punishment"])
    return result
