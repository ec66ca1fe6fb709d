"""The description of a learner: parameters, a starting state and a step."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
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
        Each state variable's first value, or its `State`; or a function of the parameters that returns them.
    step : callable
        ``step(state, trial, p)`` describes one trial with `pytensor.tensor` functions. It returns a dict with
        ``logit`` (one for each option or, with two, the log odds of option B), each state variable after the
        feedback and, optionally, a ``response`` such as `Choice`. Further entries, such as a prediction error,
        become regressors. `trial` has ``choice`` (the chosen option's place: 0 for A, 1 for B), ``outcome``
        (scaled), any numeric column, and the other fields that the manual lists.
    fixed : mapping of str to float, optional
        Parameters held at a value.
    toward : str, optional
        The choice label, or value of the ``side`` column, that ``trial.toward`` marks.
    tied : mapping of str to str, optional
        Parameters that take the value of another.
    slopes : mapping, optional
        What `varying` has added.
    equations : sequence of str, optional
        Sentences that define the learner, for the report's methods.
    sources : mapping of str to str, optional
        From a citation to its full reference, for the same.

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
    tied: Mapping[str, str] = field(default_factory=dict)
    slopes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    equations: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)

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

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A built-in's step holds closures, and its name says it all.
        from hierq.learners.description import describe, is_built_in, restore

        return (restore, (describe(self),)) if is_built_in(self) else super().__reduce_ex__(protocol)

    def graph(self, n_options: int = 2) -> StepGraph:
        """The step, traced for this many options."""
        return _traced(self, n_options)

    @property
    def priors(self) -> pd.DataFrame:
        """Each free parameter's bounds, link and priors."""
        roles = ["lower", "upper", "link", "mean", "sd", "within_sd", "effect"]
        rows = {name: [getattr(p, role) for role in roles] for name, p in self.parameters.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=roles).rename_axis("parameter")

    def fix(self, values: Mapping[str, float] | None) -> Learner:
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

    def tie(self, names: Mapping[str, str] | None) -> Learner:
        """A copy in which each parameter named as a key takes the value of the one that it maps to."""
        if not names:
            return self
        if not isinstance(names, Mapping):
            raise InputError(
                "tied= maps a parameter to the one that it follows, such as {'alpha_loss': 'alpha_gain'}."
            )
        free = {name: p for name, p in self.parameters.items() if name not in names}
        for name, other in names.items():
            require_known(name, self.parameters, f"parameter of {self.name!r} to tie")
            require_known(other, free, f"free parameter to tie {name} to:")
            if (
                free[other].lower < self.parameters[name].lower
                or free[other].upper > self.parameters[name].upper
            ):
                raise InputError(f"{other} can leave the bounds of {name}. Tie parameters of one kind.")
        return replace(
            self, parameters=free, tied={n: names.get(o, o) for n, o in {**self.tied, **names}.items()}
        )

    def varying(self, parameter: str, column: str, name: str, prior: Parameter) -> Learner:
        """A copy in which `parameter` is link(x + slope * `column`) on each trial, with a new slope called `name`."""
        require_known(parameter, self.parameters, f"free parameter of {self.name!r}:")
        slopes = {**self.slopes, name: (parameter, column)}
        return replace(self, parameters={**self.parameters, name: prior}, slopes=slopes)

    def with_priors(self, priors: Mapping[str, Mapping[str, Any]] | None) -> Learner:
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
        held = ", ".join(
            f"{n} = {v}" for n, v in {**{n: f"{v:g}" for n, v in self.fixed.items()}, **self.tied}.items()
        )
        return [f"Learner {self.name}" + (f", with {held}" if held else ""), *self.equations, self.priors]


_traced = lru_cache(maxsize=64)(StepGraph.of)
