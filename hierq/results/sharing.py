"""What of a trials table goes into a file that may be shared."""

from collections.abc import Iterable

import pandas as pd

from hierq.likelihood.simulation import task_columns
from hierq.models.problem import Problem
from hierq.trials.declared import PREFIX, declared
from hierq.trials.headers import OPTIONAL, REQUIRED

# BIDS names these, and `hierq regressors` needs them.
_TIMING = ("onset", "duration", "run")


def used_columns(problem: Problem) -> list[str]:
    """The columns that a fit's design, learner and task are read from."""
    design = problem.design
    return [
        *problem.lanes.within,
        *design.frame,
        *design.trial.codings,
        *problem.lanes.columns,
        *task_columns(problem.lanes),
    ]


def shareable(table: pd.DataFrame, keep: Iterable[str] = ()) -> pd.DataFrame:
    """The table with hierq's own columns and those in `keep`, and no trace of anyone who was left out."""
    told = declared(table)
    wanted = {*REQUIRED, *OPTIONAL, *_TIMING, *told.within, *told.restart, *told.offered, *keep}
    shared = table[[name for name in table if name in wanted or str(name).startswith(PREFIX)]]
    for name in shared.select_dtypes("category"):
        shared[name] = shared[name].cat.remove_unused_categories()
    # An index that has a name is a column in all but place.
    if any(name is not None and name not in wanted for name in shared.index.names):
        shared = shared.reset_index(drop=True)
    elif isinstance(shared.index, pd.MultiIndex):
        shared.index = shared.index.remove_unused_levels()
    elif isinstance(shared.index, pd.CategoricalIndex):
        shared.index = shared.index.remove_unused_categories()
    if left_out := shared.attrs.get("left_out"):
        shared.attrs = shared.attrs | {"left_out": {"a filter applied": sum(left_out.values())}}
    return shared
