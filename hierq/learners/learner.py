"""The description of a learner: parameters, a starting state and a step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from hierq.display import Result
from hierq.errors import InputError, listing, require_known
from hierq.learners.graph import StepGraph
from hierq.learners.parameters import Parameter

# Results use these names for their own columns, dimensions and variables.
_TAKEN = {"subject", "group", "chain", "draw", "unit", "parameter", "choice", "all", "term", "latent"}
_TAKEN |= {"nll", "p_choice", "aic", "bic", "n_trials", "n_ties", "n_parameters", "on_bound", "correlation"}
_SUFFIXES = ("_group", "_group_mean", "_group_link", "_sd", "_effect")


@dataclass(frozen=True, repr=False, eq=False)
class Learner(Result):
    """A learner: built in (see `learner`), or your own.

    Parameters
    ----------
    name : str
        Shown in results.
    parameters : mapping of str to Parameter or (lower, upper)
        The free parameters.
    start : mapping or callable
        Each state variable's value before a stimulus is first seen, or a function of the parameters that
        returns them.
    step : callable
        ``step(state, trial, p)`` describes one trial of one stimulus with `pytensor.tensor` functions. It
        returns a dict with ``logit``, the log odds of choosing option B, and each state variable after the
        feedback. Further entries, such as a prediction error, become regressors. `trial` has ``choice``
        (1 for B, 0 for A), ``outcome`` and ``forgone`` (scaled), ``forgone_shown`` (1 or 0), ``valence``
        (+1 on reward trials, -1 on punishment trials) and ``target`` (+1 if B is the response named by
        `toward`, -1 if A is).
    fixed : mapping of str to float, optional
        Parameters held at a value.
    toward : str, optional
        The choice label, or value of the ``side`` column, that ``trial.target`` points to.

    Examples
    --------
    >>> def step(state, trial, p):
    ...     return {"logit": p.weight * state.last, "last": 2 * trial.choice - 1}
    >>> sticky = Learner("sticky", {"weight": (-3, 3)}, {"last": 0}, step)
    """

    name: str
    parameters: Mapping[str, Any]
    start: Any
    step: Callable[..., Mapping[str, Any]]
    fixed: Mapping[str, float] = field(default_factory=dict)
    toward: str | None = None

    def __post_init__(self) -> None:
        for name in self.parameters:
            if not str(name).isidentifier() or name in _TAKEN or name.endswith(_SUFFIXES) or name[0] == "_":
                raise InputError(
                    f"{name!r} cannot name a parameter. Use a plain word that results do not use."
                )
        if not self.parameters:
            raise InputError("The learner has no free parameter. Free one, or use log_likelihood.")
        tidy = {n: p if isinstance(p, Parameter) else Parameter(*p) for n, p in self.parameters.items()}
        object.__setattr__(self, "parameters", tidy)

    @cached_property
    def graph(self) -> StepGraph:
        """The traced step."""
        start = self.start if callable(self.start) else lambda _: self.start
        return StepGraph.trace(start, self.step, list(self.parameters), self.fixed)

    @property
    def priors(self) -> pd.DataFrame:
        """Each free parameter's bounds, link and priors."""
        roles = ["lower", "upper", "link", "mean", "sd", "within_sd", "effect"]
        rows = {name: [getattr(p, role) for role in roles] for name, p in self.parameters.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=roles).rename_axis("parameter")

    def fix(self, values: Mapping[str, float] | None) -> "Learner":
        """A copy with some parameters held at the given natural-scale values."""
        if not values:
            return self
        if not isinstance(values, Mapping):
            raise InputError("fixed= takes a value for each name, such as {'temperature': 0.3}.")
        for name, value in values.items():
            require_known(name, self.parameters, f"parameter of {self.name!r} to fix")
            self.check_values(name, [value])
        free = {name: p for name, p in self.parameters.items() if name not in values}
        return replace(
            self, parameters=free, fixed={**self.fixed, **{n: float(v) for n, v in values.items()}}
        )

    def with_priors(self, priors: Mapping[str, Mapping[str, Any]] | None) -> "Learner":
        """A copy with other priors, links or bounds.

        Parameters
        ----------
        priors : mapping
            From a parameter's name, or ``"all"``, to the arguments of `Parameter` to change; ``bounds`` sets
            both bounds. For example ``{"all": {"sd": "HalfNormal(0.5)"}, "r0": {"link": "logit"}}``.
        """
        if not priors:
            return self
        settings = ["bounds", *(f.name for f in fields(Parameter))]
        for name, changes in priors.items():
            require_known(name, [*self.parameters, "all"], "parameter in priors")
            if not isinstance(changes, Mapping):
                raise InputError(f"Write the priors of {name!r} like {{'mean': 'Normal(0, 1)'}}.")
            for setting in changes:
                require_known(setting, settings, f"prior setting of {name!r}:")
        changed = {}
        for name, parameter in self.parameters.items():
            new = {**priors.get("all", {}), **priors.get(name, {})}
            if "bounds" in new:
                new["lower"], new["upper"] = new.pop("bounds")
            if "lower" in new or "upper" in new:
                new = {"link": "", "grid": ()} | new
            changed[name] = replace(parameter, **new)
        return replace(self, parameters=changed)

    def check_values(self, name: str, values: Any) -> None:
        """Refuse values of one parameter that are not finite numbers within its bounds."""
        p = self.parameters[name]
        numbers = pd.to_numeric(pd.Series(values), errors="coerce")
        bad = pd.Series(values)[~(numbers.between(p.lower, p.upper) & (numbers.abs() < math.inf))]
        if len(bad):
            raise InputError(
                f"{name} must be a number from {p.lower:g} to {p.upper:g}, not {listing(bad, 3)}."
            )

    def _sections(self) -> list[str | pd.DataFrame]:
        held = ", ".join(f"{name} = {value:g}" for name, value in self.fixed.items())
        return [f"Learner {self.name}" + (f", with {held}" if held else ""), self.priors]
