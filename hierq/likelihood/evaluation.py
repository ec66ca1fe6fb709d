"""Each subject's log likelihood at given parameter values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood import stepper
from hierq.likelihood.lanes import Lanes, Window, encode
from hierq.trials import as_trials
from hierq.trials.headers import column_names


def log_likelihood(
    trials: pd.DataFrame,
    learner: str | Learner,
    parameters: pd.DataFrame | Mapping[str, float],
    *,
    within: str | Sequence[str] = (),
    window: Window = None,
    carry_over: bool | None = None,
    outcome_scale: float | None = None,
) -> pd.Series:
    """Each subject's log likelihood.

    Parameters
    ----------
    trials : DataFrame
        One row per trial.
    learner : str or Learner
        See `learner`.
    parameters : DataFrame or mapping
        Natural-scale values, indexed by subject, with a column per parameter; or one value per parameter
        for everyone. Temperature may be 0, and a parameter that a subject's trials never use may be NaN.
    within : str or sequence of str, optional
        Columns with one set of parameters per level. `parameters` is then indexed by subject and level.
    window, carry_over, outcome_scale
        As in `fit`.

    Returns
    -------
    Series
        Indexed by subject (and level).

    Examples
    --------
    >>> import hierq as hq
    >>> trials = hq.datasets.trial_order()
    >>> hq.log_likelihood(trials, "q", {"alpha": 0.0, "temperature": 1.0}).iloc[0].round(2)
    np.float64(-110.9)
    """
    model, within = get_learner(learner), column_names(within, "within")
    table = as_trials(trials, within=within, outcome_scale=outcome_scale)
    lanes = encode(table, model, within=within, window=window, carry_over=carry_over)
    values = parameter_values(parameters, model, lanes)
    total = np.bincount(lanes.unit, stepper.pointwise(model, lanes, values[None])[0], len(lanes.units))
    if (bad := np.isnan(total)).any():
        empty = np.array(list(model.parameters))[np.isnan(values[bad]).any(axis=0)]
        cause = f"{listing(empty)} is NaN but their trials use it" if len(empty) else "the step gives NaN"
        raise InputError(f"No likelihood for subject {listing(lanes.units[bad])}: {cause}. Check the values.")
    return pd.Series(total, index=lanes.units, name="log_likelihood")


def parameter_values(parameters: Any, learner: Learner, lanes: Lanes) -> np.ndarray:
    """Users' parameter values as a (unit, parameter) array. Subject 7 matches subject "7"."""
    if not isinstance(parameters, pd.DataFrame):
        for name, value in dict(parameters).items():
            if learner.fixed.get(name) != value or np.ndim(value):
                require_known(name, learner.parameters, f"free parameter of {learner.name!r}:")
        parameters = pd.DataFrame(dict(parameters), index=lanes.units)
    if keys := [name for name in lanes.units.names if name in parameters.columns]:
        parameters = parameters.set_index(keys) if "subject" in keys else parameters
    if absent := [name for name in learner.parameters if name not in parameters.columns]:
        raise InputError(f"{learner.name!r} needs a value for {listing(absent)}. Add it to the parameters.")
    given, wanted = (
        pd.Index(["\t".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in index])
        for index in (parameters.index, lanes.units)
    )
    if given.has_duplicates:
        raise InputError(
            f"The parameters repeat subject {listing(given[given.duplicated()])}. Keep one row each."
        )
    position = given.get_indexer(wanted)
    if (position < 0).any():
        raise InputError(
            f"The parameters have no row for subject {listing(lanes.units[position < 0])}. "
            f"Index them by {' and '.join(map(str, lanes.units.names))}."
        )
    chosen = parameters.iloc[position][list(learner.parameters)]
    for name in learner.parameters:
        learner.check_values(name, chosen[name].dropna())
    return chosen.to_numpy(float, na_value=np.nan)
