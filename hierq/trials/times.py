"""Response times: their unit, and those that cannot be times."""

import numpy as np
import pandas as pd

from hierq.errors import InputError, require_known
from hierq.trials.declared import declare, declared

_PER_SECOND = {"s": 1, "ms": 1000}
# The median times that leave no doubt about the unit.
_USUAL = {"s": (0.05, 10), "ms": (100, 30_000)}


def in_seconds(table: pd.DataFrame, unit: str | None = None) -> pd.DataFrame:
    """Give a validated table with `rt` in seconds, or ask for the unit if the times leave it open."""
    if unit is not None:
        require_known(unit, _PER_SECOND, "rt_unit")
    if "rt" not in table or not (valid := has_time(table)).any():
        return table
    median, seen = table["rt"][valid].median(), time_unit(table)
    if (unit or seen) is None:
        raise InputError(
            f"Cannot tell the unit of 'rt': the median is {median:g}, and subjects' medians run from "
            f"{_by_visit(table, 'median').min():g} to {_by_visit(table, 'median').max():g}. If all are in one "
            "unit, read the trials with rt_unit='s' or rt_unit='ms' (--rt-unit). Otherwise convert them first."
        )
    if unit == "ms" and median < _USUAL["s"][1]:
        raise InputError(f"rt_unit is 'ms', but the median time is {median:g}. Leave rt_unit out.")
    table = declare(table.assign(rt=table["rt"] / _PER_SECOND[unit or seen or "s"]), seconds=False)
    return declare(table, seconds=time_unit(table) != "s")


def time_unit(table: pd.DataFrame) -> str | None:
    """Tell whether `rt` is in "s" or "ms"; None if that is unclear, or differs between people."""
    if declared(table).seconds:
        return "s"
    if "rt" not in table or not (valid := has_time(table)).any():
        return None
    median = table["rt"][valid].median()
    if _USUAL["s"][0] <= median < _USUAL["s"][1] and _by_visit(table, "median").max() < _USUAL["ms"][0]:
        return "s"
    if _USUAL["ms"][0] <= median < _USUAL["ms"][1] and _by_visit(table, "max").min() > 3 * _USUAL["s"][1]:
        return "ms"
    return None


def has_time(table: pd.DataFrame) -> np.ndarray:
    """Which rows are answered, with a time above zero. The other answered rows count as choices alone."""
    return (table["choice"].notna() & (table["rt"] > 0)).to_numpy(bool)


def _by_visit(table: pd.DataFrame, how: str) -> pd.Series:
    names = [name for name in dict.fromkeys(["subject", "session", *declared(table).within]) if name in table]
    timed = table.loc[has_time(table), [*names, "rt"]].reset_index(drop=True)
    found = timed.groupby(names, observed=True, dropna=False)["rt"].agg([how, "size"])
    # A few stray times say nothing about a unit.
    return found[how][found["size"] >= min(5, found["size"].max())]
