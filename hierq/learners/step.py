"""What a step is handed: its state and the trial."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import pytensor.tensor as pt

from hierq.errors import InputError

SCALAR_FIELDS = ("choice", "outcome", "forgone", "forgone_shown", "valence", "second_state", "second_choice")
_PLACES = ("choice", "second_state", "second_choice")
OPTION_FIELDS = ("offered", "toward", "sides")


@dataclass(frozen=True)
class State:
    """A state variable of a learner. A bare number in its place is one value for each stimulus.

    Parameters
    ----------
    value : float, array or callable
        Where it starts, or a function of the trial that gives that.
    per_option : bool
        One value for each option. The step sees those of the trial's options, as a vector.
    across_stimuli : bool
        Share it between stimuli, until values restart.
    in_test : bool
        Update it on test trials too, which otherwise change nothing.

    Examples
    --------
    >>> start = {"q": State(0.5, per_option=True), "mood": State(0, across_stimuli=True)}
    """

    value: Any = 0.0
    per_option: bool = False
    across_stimuli: bool = False
    in_test: bool = False

    def first(self, trial: Trial) -> Any:
        """The starting value, as an array of the state's shape."""
        value = as_floats(self.value(trial) if callable(self.value) else self.value)
        return pt.alloc(value, trial.n_options) if self.per_option else value


class Trial:
    """One trial, as symbols that are made when first read. `symbols` keeps them by the names of their fields."""

    def __init__(self, n_options: int, symbols: dict[str, Any], **changed: Any) -> None:
        vars(self).update(changed, n_options=n_options, _symbols=symbols, _changed=changed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in OPTION_FIELDS:
            return pt.stack([self._field(f"{name}[{k}]") for k in range(self.n_options)])
        return self._field(name) if name in SCALAR_FIELDS else self[name]

    def __getitem__(self, column: str) -> Any:
        return self._field(f"column:{column}")

    def _field(self, name: str) -> Any:
        return self._symbols.setdefault(name, pt.lscalar(name) if name in _PLACES else pt.dscalar(name))

    def _read(self, field: str) -> Any:
        """A field by its name in a program, as the parts around this step have changed it."""
        return getattr(self, field) if field in (*self._changed, "target") else self._field(field)

    def _replace(self, **changed: Any) -> Trial:
        return Trial(self.n_options, self._symbols, **(self._changed | changed))

    @property
    def chosen(self) -> Any:
        """1 for the chosen option and 0 for the others."""
        if self.n_options == 2:
            return as_floats(pt.stack([1 - self.choice, self.choice]))
        return as_floats(pt.stack([pt.eq(self.choice, k) for k in range(self.n_options)]))

    @property
    def target(self) -> Any:
        """+1 if B is the favoured response, and -1 if A is."""
        return self.toward[1] - self.toward[0]


def as_floats(value: Any) -> Any:
    """A number or an array as a PyTensor variable of doubles."""
    return pt.as_tensor_variable(float(value) if isinstance(value, int) else value).astype("float64")


def changed(values: SimpleNamespace, **new: Any) -> SimpleNamespace:
    """A copy of the state or the parameters with other values."""
    return SimpleNamespace(**(vars(values) | new))


@dataclass(frozen=True)
class General:
    """Any learner's start and step in the general form: every state is a `State`, and the logit a vector.

    Two numbers named like ``q_a`` and ``q_b`` are the state ``q`` of two options.
    """

    given_start: Mapping[str, Any] | Callable[..., Mapping[str, Any]]
    given_step: Callable[..., Mapping[str, Any]]

    def start(self, p: Any) -> dict[str, State]:
        """The state before anything is learned."""
        given, pairs = self._given(p)
        states = {name: value if isinstance(value, State) else State(value) for name, value in given.items()}
        for name in pairs:
            a, b = states.pop(f"{name}_a"), states.pop(f"{name}_b")
            states[name] = replace(
                a, value=lambda t, a=a, b=b: _of_two(t, a.first(t), b.first(t)), per_option=True
            )
        return states

    def step(self, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
        """The logits, and the state after the trial."""
        seen, (given, pairs) = dict(vars(state)), self._given(p)
        for name in pairs:
            seen[f"{name}_a"], seen[f"{name}_b"] = seen[name][0], seen[name][1]
        after = dict(
            self.given_step(SimpleNamespace(**{name: seen[name] for name in given}), trial, p).items()
        )
        if absent := [name for name in ("logit", *given) if name not in after]:
            raise InputError(f"The learner's step does not return {absent[0]!r}. Add it to the dict.")
        for name in pairs:
            after[name] = _of_two(trial, after.pop(f"{name}_a"), after.pop(f"{name}_b"))
        logit = as_floats(after["logit"])
        return after | {"logit": logit if logit.ndim else _of_two(trial, 0, logit)}

    def _given(self, p: Any) -> tuple[Mapping[str, Any], list[str]]:
        given = self.given_start(p) if callable(self.given_start) else self.given_start
        bare = [name for name, value in given.items() if not isinstance(value, State)]
        stems = [name[:-2] for name in bare if name.endswith("_a") and f"{name[:-2]}_b" in bare]
        return given, [stem for stem in stems if stem not in given and f"{stem}_c" not in given]


def _of_two(trial: Trial, a: Any, b: Any) -> Any:
    if trial.n_options != 2:
        raise InputError(
            f"The learner's step is written for options A and B, and the table has {trial.n_options} options. "
            "Keep values in a State(per_option=True), and return one logit for each option."
        )
    return pt.stack([as_floats(a), as_floats(b)])
