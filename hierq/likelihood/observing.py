"""A learner's likelihood, for PyMC models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile.mode import Mode

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood.lanes import Window, encode
from hierq.likelihood.op import LogLikelihood, OneStep, Pointwise
from hierq.trials import as_trials
from hierq.trials.headers import column_names


class Likelihood:
    """A learner's likelihood of some trials, to put in a PyMC model of your own.

    Parameters
    ----------
    trials : DataFrame
        One row per trial.
    learner : str or Learner
        See `learner`. Its priors are not used: yours are.
    within : str or sequence of str, optional
        Columns with one set of parameters for each subject and level. Those sets are the ``unit`` dimension.
    window, carry_over, outcome_scale
        As in `fit`.

    Attributes
    ----------
    coords : dict
        ``subject``, ``trial`` (the scored rows' positions in the table) and, with `within`, ``unit``.
    units : DataFrame
        The subject and levels of each set of parameters, with the columns that do not change within one.

    Examples
    --------
    >>> import hierq as hq, pymc as pm
    >>> likelihood = Likelihood(hq.datasets.ptsd(), "q")
    >>> with pm.Model(coords=likelihood.coords):
    ...     choice = likelihood.observe("choice", alpha=pm.Beta("alpha", 2, 2, dims="subject"), temperature=0.3)
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        learner: str | Learner = "r0_split",
        *,
        within: str | Sequence[str] = (),
        window: Window = None,
        carry_over: bool | None = None,
        outcome_scale: float | None = None,
    ) -> None:
        model, within = get_learner(learner), column_names(within, "within")
        table = as_trials(trials, within=within, outcome_scale=outcome_scale)
        lanes = encode(table, model, within=within, window=window, carry_over=carry_over)
        self._op = LogLikelihood(model, lanes, linked=False)
        self.coords: dict[str, Any] = {
            "subject": lanes.subjects.tolist(),
            "trial": lanes.rows[lanes.observed],
        }
        if within:
            self.coords["unit"] = [", ".join(map(str, unit)) for unit in lanes.units]
        by_unit = table.groupby(lanes.unit_of_row)
        steady = by_unit.nunique(dropna=False).max().loc[lambda count: count == 1].index
        self.units = by_unit.first()[[name for name in steady if not str(name).startswith("hierq_")]]

    def observe(self, name: str, /, **parameters: Any) -> Any:
        """Add the responses to the current model as an observed variable, and return it.

        PyMC's predictive draws of it are one step ahead: each follows the recorded history, not earlier draws.

        Parameters
        ----------
        name : str
            The variable's name. Its values are the chosen options' places: 0 for the first label, and so on.
        **parameters
            Every free parameter on its natural scale: one value, or one for each subject (or unit).
        """
        return observe(name, self._op, self._stacked(parameters))

    def logp(self, **parameters: Any) -> Any:
        """Each subject's log likelihood as a PyTensor vector, for a mixture or a `pm.Potential`.

        Parameters
        ----------
        **parameters
            As in `observe`.
        """
        lanes = self._op.lanes
        return pt.zeros(len(lanes.subjects), "float64")[lanes.subject_of_unit].inc(
            self._op(self._stacked(parameters))[0]
        )

    def _stacked(self, given: dict[str, Any]) -> Any:
        learner, lanes, columns = self._op.learner, self._op.lanes, []
        for name in given:
            require_known(name, learner.parameters, f"free parameter of {learner.name!r}:")
        if absent := [name for name in learner.parameters if name not in given]:
            raise InputError(f"{learner.name!r} needs a value for {listing(absent)}. Give each as a keyword.")
        for name, parameter in learner.parameters.items():
            value = given[name]
            if isinstance(value, pd.Series) and value.index.sort_values().equals(
                lanes.subjects.sort_values()
            ):
                value = value[lanes.subjects]
            if not isinstance(value, pt.TensorVariable):
                learner.check_values(name, np.ravel(value))
                value = np.asarray(value, dtype=float)
            value = pt.as_tensor(value).astype("float64")
            lengths = constant_fold(list(value.shape), raise_not_constant=False)
            shape = tuple(int(pt.as_tensor(length).eval(mode=Mode("py", None))) for length in lengths)
            if shape == (len(lanes.subjects),) != (len(lanes.units),):
                value = value[lanes.subject_of_unit]
            elif shape not in ((), (1,), (len(lanes.units),)):
                raise InputError(
                    f"{name} has shape {shape}. Give one value, or one for each of the {len(lanes.subjects)} "
                    "subjects (dims='subject') or, with within=, for each unit."
                )
            varies = name in learner.graph(lanes.n_options).on_link
            columns.append(
                pt.broadcast_to(parameter.linked(value, pt) if varies else value, [len(lanes.units)])
            )
        return pt.stack(columns, axis=1)


def observe(name: str, op: LogLikelihood, x: Any) -> Any:
    """Add the recorded responses to the current model, under the likelihood of `x` (unit, parameter)."""
    model, draw, lanes = pm.modelcontext(None), OneStep(op), op.lanes
    recorded = draw.responses(lanes.fields)

    def logp(value: Any, x: Any) -> Any:
        if not isinstance(value, pt.TensorConstant) or not np.allclose(value.data, recorded):
            raise InputError(
                f"{name!r} scores the recorded responses only. Make a Likelihood of the other trials."
            )
        return Pointwise(op)(x)

    coords = {"trial": lanes.rows[lanes.observed]} | (
        {f"{name}_part": draw.fields} if recorded.ndim > 1 else {}
    )
    if "trial" in model.coords and not np.array_equal(model.coords["trial"], coords["trial"]):
        coords = {f"{name}_trial": coords.pop("trial"), **coords}
    model.add_coords(coords)
    return pm.CustomDist(
        name,
        x,
        dist=lambda x, size: draw(x, pm.Uniform.dist(0, 2.0**53)),
        logp=logp,
        support_point=lambda *_: pt.as_tensor(recorded),
        signature="(u,p)->(t)" if recorded.ndim == 1 else "(u,p)->(t,k)",
        observed=recorded,
        dims=list(coords),
    )
