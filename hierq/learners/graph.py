"""A learner's step, traced once into a scalar PyTensor graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from hierq.errors import InputError, listing
from hierq.learners.program import Program, UnsupportedOpError

FEEDBACK_FIELDS = ("choice", "outcome", "forgone")
TRIAL_FIELDS = (*FEEDBACK_FIELDS, "forgone_shown", "valence", "target")


@dataclass(frozen=True, eq=False)
class StepGraph:
    """Inputs and outputs of one trial, all scalars, by name.

    `start` depends on `parameters` alone (and on ``trial["slot"]``). `outputs` holds ``logit``, each state
    variable after the trial, and anything else that the step reports.
    """

    state: dict[str, Any]
    trial: dict[str, Any]
    parameters: dict[str, Any]
    start: dict[str, Any]
    outputs: dict[str, Any]

    @classmethod
    def trace(
        cls,
        start: Callable[..., Any],
        step: Callable[..., Any],
        free: Sequence[str],
        fixed: Mapping[str, float],
    ) -> "StepGraph":
        """Call `start` and `step` on symbols, and check what they return."""
        parameters = {name: pt.dscalar(name) for name in free}
        p = SimpleNamespace(**parameters, **{name: _scalar(value) for name, value in fixed.items()})
        trial = {name: pt.dscalar(name) for name in TRIAL_FIELDS}
        try:
            first = {name: _scalar(value) for name, value in start(p).items()}
            state = {name: pt.dscalar(name) for name in first}
            returned = step(SimpleNamespace(**state), SimpleNamespace(**trial), p)
            outputs = {name: _scalar(value) for name, value in returned.items()}
        except InputError:
            raise
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"The learner's step failed on symbolic inputs: {error}. It must return a dict, use "
                f"pytensor.tensor functions (pt.switch, not `if`), and read only its state, its parameters "
                f"and the trial's {listing(TRIAL_FIELDS)}."
            ) from error
        if absent := [name for name in ("logit", *state) if name not in outputs]:
            raise InputError(f"The learner's step does not return {listing(absent)}. Add it to the dict.")
        if arrays := [name for name, value in (first | outputs).items() if value.ndim]:
            raise InputError(f"The learner's {listing(arrays)} must be a scalar. Use one name per value.")
        seen = set(ancestors([outputs["logit"]]))
        if peeks := [name for name in FEEDBACK_FIELDS if trial[name] in seen]:
            raise InputError(
                f"The learner's logit depends on this trial's {listing(peeks)}, which comes after the "
                "choice. Compute it from the state before the update."
            )
        used = set(ancestors([*first.values(), *outputs.values()]))
        trial = {name: v for name, v in trial.items() if v in used or name == "choice"}
        return cls(state, trial, parameters, first, outputs)

    @cached_property
    def names(self) -> dict[Any, str]:
        """A distinct name for each input, by kind and position, so that users' names never reach code."""
        kinds = {"s": self.state, "t": self.trial, "p": self.parameters}
        return {v: f"{kind}{i}" for kind, group in kinds.items() for i, v in enumerate(group.values())}

    @property
    def inputs(self) -> list[Any]:
        """State, then trial fields, then parameters."""
        return list(self.names)

    @property
    def advance(self) -> list[Any]:
        """The logit, then the state after the trial."""
        return [self.outputs[name] for name in ("logit", *self.state)]

    @cached_property
    def plain(self) -> dict[str, Any] | None:
        """The graph as JSON-ready data, or None if it holds an operation that kernels lack."""
        program = Program(self.names)
        try:
            start = {name: program.lower(value) for name, value in self.start.items()}
            outputs = {name: program.lower(value) for name, value in self.outputs.items()}
        except UnsupportedOpError:
            return None
        return {"trial": list(self.trial), "nodes": program.nodes, "start": start, "outputs": outputs}

    def vectorized(self, outputs: Sequence[Any], values: Sequence[Any | None]) -> list[Any]:
        """`outputs` with arrays in place of `inputs`. None leaves an input that is not needed."""
        replace = {old: new for old, new in zip(self.inputs, values, strict=True) if new is not None}
        return list(vectorize_graph(list(outputs), replace))

    def with_slots(self, count: int) -> "StepGraph":
        """The step for lanes that cross `count` parameter sets: the trial's ``slot`` picks one."""
        if count == 1:
            return self
        slot = pt.dscalar("slot")
        copies = {f"{name}[{k}]": pt.dscalar() for k in range(count) for name in self.parameters}
        picked = {}
        for name, variable in self.parameters.items():
            picked[variable] = copies[f"{name}[0]"]
            for k in range(1, count):
                picked[variable] = pt.switch(pt.eq(slot, k), copies[f"{name}[{k}]"], picked[variable])
        start, outputs = (
            {name: graph_replace(value, picked, strict=False) for name, value in group.items()}
            for group in (self.start, self.outputs)
        )
        return StepGraph(self.state, self.trial | {"slot": slot}, copies, start, outputs)

    def parameters_used(self, valence: float) -> list[str]:
        """The parameters that can matter for a stimulus of one trial type."""
        if self.plain is None or "valence" not in self.trial:
            return list(self.parameters)
        program = Program({**self.names, self.trial["valence"]: float(valence)})
        used = program.inputs_of([program.lower(v) for v in (*self.advance, *self.start.values())])
        return [name for name, variable in self.parameters.items() if self.names[variable] in used]

    @cached_property
    def choice_parameters(self) -> list[str]:
        """The parameters that act on the logit alone and never on the state."""
        learning = set(ancestors([*self.advance[1:], *self.start.values()]))
        return [name for name, variable in self.parameters.items() if variable not in learning]

    def logit_degree(self, parameter: str) -> int | None:
        """1 if the logit is proportional to a parameter, and -1 if to its inverse. See `Program.degree`."""
        program = Program(self.names)
        return program.degree(program.lower(self.outputs["logit"]), self.names[self.parameters[parameter]])


def _scalar(value: Any) -> Any:
    if isinstance(value, int | float):
        return pt.constant(float(value), dtype="float64")
    return pt.as_tensor_variable(value).astype("float64")
