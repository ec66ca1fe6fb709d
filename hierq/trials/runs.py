"""Where learned values start afresh."""

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.trials.declared import declared, is_test
from hierq.trials.order import presentation_order


def restarting(table: pd.DataFrame, carry_over: bool | None = None) -> list[str]:
    """The columns, besides the subject, at whose changes values start afresh.

    These are the session and what ``restart=`` named. A within-subject factor joins them if `carry_over` is
    False or, by default, if trial numbers restart with its levels.
    """
    told = declared(table)
    always = list(dict.fromkeys([*(["session"] if "session" in table else []), *told.restart]))
    factors = [name for name in told.within if name not in always]
    if carry_over is not None or not factors:
        return always + ([] if carry_over else factors)
    always += [name for name in factors if name in told.recounted]
    if factors := [name for name in factors if name not in always]:
        return always + _with_trial_numbers(table.iloc[presentation_order(table)], always, factors)
    return always


def _with_trial_numbers(table: pd.DataFrame, always: list[str], factors: list[str]) -> list[str]:
    def cells(*columns: str) -> np.ndarray:
        keys = [table[name].array for name in ("subject", *always, *columns)]
        return table.groupby(keys, sort=False, observed=True, dropna=False).ngroup().to_numpy()

    same = np.diff(cells()) == 0
    changes = {name: same & (np.diff(cells(name)) != 0) for name in factors}
    numbered = "trial" in table
    recounted = same & (np.diff(table["trial"].to_numpy(float)) <= 0) if numbered else same
    # A count that also restarts elsewhere, as in each block, says nothing about the levels, unless the blocks
    # are counted again too.
    elsewhere = (recounted & ~np.any([*changes.values(), np.diff(is_test(table))], axis=0)).any()
    stretches = pd.Series(cells(*factors)).groupby(cells("block")) if "block" in table else None
    blocks_recur = numbered and stretches is not None and stretches.nunique().max() > 1
    found = []
    for name, change in changes.items():
        interleaved = change.sum() + (~same).sum() > cells(name).max()
        if not (change & recounted).any() or (interleaved and not numbered):
            continue
        if recounted[change].all() and (blocks_recur or not elsewhere):
            found.append(name)
        elif cells("stimulus", name).max() > cells("stimulus").max():
            cause = "trial numbers restart in other places too" if numbered else "it has no trial numbers"
            raise InputError(
                f"The table does not tell whether people start afresh when {name!r} changes: {cause}. Say "
                "carry_over=False (--no-carry-over) if each level is a new run of the task, or carry_over=True "
                "(--carry-over) if the same run goes on."
            )
    return found
