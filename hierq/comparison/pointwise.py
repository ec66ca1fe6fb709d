"""The pointwise likelihood, for ArviZ."""

from dataclasses import replace

import numpy as np
import xarray as xr

from hierq.comparison.estimators import FLAT
from hierq.comparison.integration import Integrator
from hierq.comparison.predictive_density import MOST_DRAWS
from hierq.errors import InputError, require_known, require_result
from hierq.likelihood import stepper
from hierq.parallel import each
from hierq.results.fit import Fit

_POINTWISE_BYTES = 8e9
# The variance allowed in each draw's value: with more draws to average over, each may be rougher.
_VARIANCE_PER_DRAW, _LEAST_VARIANCE = 1e-5, 0.005


def pointwise_log_likelihood(fit: Fit, unit: str = "trial", *, draws: int | None = None) -> xr.DataTree:
    """The fit's draws with a ``log_likelihood`` group, in the form that `arviz.loo` takes.

    Parameters
    ----------
    fit : Fit
        From `fit`. It is not changed.
    unit : {"trial", "subject"}
        Each answered trial given the subject's parameters, labelled by its row's position in the trials; or
        each subject with their parameters integrated out, with an error of 0.07 a draw at 500 draws and 0.2 at
        4,000. ArviZ refuses a constant likelihood, which first trials have, so those values are spread
        over 1e-10.
    draws : int, optional
        Thin each chain evenly to at most this many draws.

    Returns
    -------
    xarray.DataTree
    """
    require_result(fit, Fit)
    require_known(unit, ["trial", "subject"], "unit")
    chains, length = (fit.idata["posterior"].sizes[dim] for dim in ("chain", "draw"))
    length_kept = min(length, draws or length, MOST_DRAWS // chains if unit == "subject" else length)
    kept = np.linspace(0, length - 1, length_kept).astype(int)
    idata = fit.idata.map_over_datasets(lambda group: group.isel(draw=kept, missing_dims="ignore"))
    thinned, lanes = replace(fit, idata=idata, cache={}), fit.lanes
    if unit == "subject":
        integral, labels = Integrator(thinned), lanes.subjects.to_numpy()
        every = np.arange(chains * length_kept)
        gap = max(_LEAST_VARIANCE, _VARIANCE_PER_DRAW * len(every))
        values = np.array(each(lambda i: integral(i).bounds(every, gap)[0], len(labels), None, "", False)).T
    else:
        labels, parameters = lanes.rows[lanes.observed], thinned.values()
        if (size := 8 * len(labels) * len(parameters)) > _POINTWISE_BYTES:
            raise InputError(
                f"That would take {size / 1e9:.0f} GB; the limit is 8. Give fewer draws, or use compare."
            )
        values = np.empty((len(parameters), len(labels)))
        for part in stepper.chunks(len(parameters), len(lanes.rows)):
            values[part] = stepper.pointwise(fit.learner, lanes, parameters[part])[:, lanes.observed]
    flat = ~np.concatenate(
        [_has_tail(part.T) for part in np.array_split(values, 1 + len(labels) // 1000, axis=1)]
    )
    values[:, flat] += np.random.default_rng(0).uniform(-5e-11, 5e-11, (len(values), 1))
    coords = {dim: idata["posterior"][dim].values for dim in ("chain", "draw")} | {unit: labels}
    idata["log_likelihood"] = xr.Dataset(
        {"choice": (tuple(coords), values.reshape(chains, length_kept, -1))}, coords
    )
    return idata


def _has_tail(log_likelihood: np.ndarray) -> np.ndarray:
    """False where the largest weights of (point, draw) are all equal, as on a first trial: PSIS has no tail."""
    n = log_likelihood.shape[1]
    tail = max(2, int(min(n / 5, 3 * np.sqrt(n))))
    return np.ptp(np.partition(log_likelihood, tail - 1, axis=1)[:, :tail], axis=1) > FLAT
