"""Measures derived from each subject's estimates."""

from typing import Any

import pandas as pd

from hierq.behaviour.tables import Columns, names, numbers, require_free, select
from hierq.errors import InputError, listing

_R0 = ["r0_reward", "r0_punish"]


def r0_bias(estimates: Any, *, by: Columns = None) -> pd.DataFrame:
    """Give ``r0_reward`` less ``r0_punish``, the R0 bias of Moustafa et al. (2015).

    Parameters
    ----------
    estimates : DataFrame or grid fit
        Estimates of the learner ``r0_split``, a row per subject, or an object that has them as ``estimates``.
    by : str or list of str, optional
        Columns to carry into the result, from the estimates or else from the fit's trials.

    Returns
    -------
    DataFrame
        A row per subject: ``r0_bias``, ``r0_reward`` and ``r0_punish``. The bias is NaN where either is.
    """
    table = getattr(estimates, "estimates", estimates)
    if not isinstance(table, pd.DataFrame) or not set(_R0) <= set(table.columns):
        raise InputError(
            "The R0 bias needs the columns 'r0_reward' and 'r0_punish'. Pass a grid fit of 'r0_split'."
        )
    if "subject" not in [*table, *table.index.names]:
        table = table.assign(subject=table.index)
    by = [column for column in names(by) if column != "subject"]
    require_free(by, ["r0_bias", *_R0])
    fitted = table is not estimates and hasattr(estimates, "trials")
    borrowed = [column for column in by if fitted and column not in [*table, *table.index.names]]
    result = select(table, ["subject", *(column for column in by if column not in borrowed), *_R0])
    if borrowed:
        labels = select(estimates.trials, ["subject", *borrowed]).drop_duplicates()
        if len(varying := labels["subject"][labels["subject"].duplicated()].unique()):
            raise InputError(
                f"{listing(borrowed)} changes within subjects {listing(varying)}, with one estimate each. "
                "Fit each level separately."
            )
        result = result.merge(labels, on="subject", how="left")
    reward, punish = (numbers(result[column], column) for column in _R0)
    # Rounded so that grid values meet a cut-off exactly: in binary, 0.2 - 0.7 is just above -0.5.
    return result.assign(r0_bias=(reward - punish).round(12))[["subject", *by, "r0_bias", *_R0]]
