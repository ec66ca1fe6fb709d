"""Give a trials table the columns that a measure needs, and sum it over cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour.tables import Columns, in_order, names, require_free
from hierq.errors import InputError, listing, require_known
from hierq.trials import as_trials, levels, presentation_order
from hierq.trials.declared import TEST, declare, declared, is_test
from hierq.trials.labels import fold

# Columns that change within one run of the task, and so never mark a new one.
_OF_A_TRIAL = {"subject", "trial", "block", "stimulus", "trial_type", "choice", "outcome", "optimal", "side"}


def _visit_columns(table: pd.DataFrame) -> list[str]:
    told = declared(table)
    factors = [name for name in ["session", *told.within] if name in table and name not in _OF_A_TRIAL]
    return ["subject", *factors, *told.restart]


def runs(table: pd.DataFrame, *more: str) -> np.ndarray:
    """Number the unbroken runs of the task (session, `within` and `restart` levels), split by `more`."""
    columns = dict.fromkeys([*_visit_columns(table), *more])
    keys = [table[column].array for column in columns]
    return table.groupby(keys, sort=False, observed=True, dropna=False).ngroup().to_numpy()


def _validate(trials: Any, by: list[str]) -> pd.DataFrame:
    """Validate, letting trial numbers restart in the levels of `by`."""
    factors = [column for column in by if column not in _OF_A_TRIAL]
    known = declared(trials).within if isinstance(trials, pd.DataFrame) else []
    if isinstance(trials, pd.DataFrame):
        factors = [column for column in factors if column in trials]
    table = as_trials(trials, within=factors)
    told = declared(table)
    return declare(table, within=[c for c in told.within if c in known or c in told.recounted])


def _optimal_labels(table: pd.DataFrame, optimal: Any) -> dict[Any, Any]:
    stimuli = levels(table["stimulus"])
    if not isinstance(optimal, Mapping | pd.Series):
        return dict.fromkeys(stimuli, optimal)
    given = {fold(stimulus): label for stimulus, label in optimal.items()}
    if absent := [stimulus for stimulus in stimuli if fold(stimulus) not in given]:
        raise InputError(f"`optimal` lacks stimuli {listing(absent)}. Give each its optimal choice, or None.")
    return {stimulus: given[fold(stimulus)] for stimulus in stimuli}


def _score(table: pd.DataFrame, optimal: Any) -> np.ndarray:
    told = declared(table)
    best, scores = _optimal_labels(table, optimal), np.full(len(table), np.nan)
    choices = table["choice"].astype(object).map({label: fold(label) for label in levels(table["choice"])})
    anywhere = set(choices.dropna())
    if isinstance(optimal, str) and optimal in table and fold(optimal) not in anywhere:
        named = table[optimal].astype(object).map(fold, na_action="ignore")
        if not anywhere.intersection(named):
            raise InputError(f"Column {optimal!r} holds none of the choices, {listing(sorted(anywhere))}.")
        return (choices == named).astype(float).where(choices.notna() & named.notna()).to_numpy()
    for stimulus, chosen in choices.dropna().groupby(table["stimulus"], observed=True):
        if pd.isna(best[stimulus]) is True:
            continue
        offered = (
            table.loc[chosen.index, list(told.offered)].stack().dropna().unique()
            if told.offered
            else told.options
        )
        label, options = fold(best[stimulus]), {*chosen, *map(fold, offered)}
        if label not in (options if len(options) > 1 else anywhere):
            raise InputError(
                f"The optimal choice {best[stimulus]!r} is not an option of stimulus {stimulus!r}, whose "
                f"choices are {listing(sorted(options))}. Correct `optimal`."
            )
        scores[chosen.index] = chosen == label
    return scores


def prepare(
    trials: Any,
    by: Columns,
    per: Columns = None,
    *,
    needs: tuple[str, ...] = (),
    block_size: int | None = None,
    optimal: Any = None,
    phases: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """The validated trials in order of presentation, and the columns that define a row of the result.

    With `phases`, a column ``test`` keeps test trials apart, unless the other columns already do.
    """
    keys = list(dict.fromkeys(["subject", *names(by), *names(per)]))
    table = _validate(trials, names(by))
    table = table.iloc[presentation_order(table)].reset_index(drop=True)
    if block_size is not None:
        if not isinstance(block_size, int | np.integer) or block_size < 1:
            raise InputError(
                f"`block_size` must be a whole number of trials, such as 40, not {block_size!r}."
            )
        if "block" in (restart := declared(table).restart):
            table = declare(table, restart=[f"{c}_original" if c == "block" else c for c in restart])
            table["block_original"] = table["block"]
        table["block"] = table.groupby(runs(table, *{TEST} & {*table})).cumcount() // block_size + 1
        if "trial" not in keys:  # its numbers may restart with the old blocks; the rows are in order
            table = table.drop(columns="trial", errors="ignore")
    if optimal is not None:
        table["optimal"] = _score(table, optimal)
    remedies = {
        "block": "Pass block_size=, such as 40, to number the blocks.",
        "optimal": "Add it (1 where the choice made was optimal, else 0), or state the optimal choice: "
        "optimal='better', or by stimulus, optimal={'S1': 'A', 'S2': 'B'}.",
        "rt": "Name your column of reaction times when reading: columns={'rt': NAME}.",
    }
    for column in [*needs, *keys]:
        if column not in table and column in remedies:
            raise InputError(f"The trials have no column {column!r}. {remedies[column]}")
        require_known(column, table.columns, "column")
    if phases and is_test(table).any() and table.groupby(keys, dropna=False)[TEST].nunique().max() > 1:
        require_free(keys, ["test"])
        table, keys = table.assign(test=is_test(table)), [*keys, "test"]
    return table, keys


def summarise(table: pd.DataFrame, keys: list[str], **columns: tuple[Any, str]) -> pd.DataFrame:
    """Reduce each of `columns`, given as (a value per row, the reduction), over the cells of `keys`.

    Rows with a missing label form a cell of their own.
    """
    require_free(keys, columns)
    values = table[keys].assign(**{name: np.asarray(value) for name, (value, _) in columns.items()})
    grouped = values.groupby(keys, sort=False, observed=True, dropna=False)
    result = in_order(grouped.agg({name: how for name, (_, how) in columns.items()}).reset_index(), keys)
    result.attrs = {}
    return result
