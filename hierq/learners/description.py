"""A learner as plain data, for saved files and for worker processes."""

from dataclasses import asdict, dataclass
from typing import Any

from hierq.errors import InputError
from hierq.learners.catalogue import learner as built_in
from hierq.learners.learner import Learner
from hierq.learners.parameters import Parameter
from hierq.learners.program import UnsupportedOpError, rebuild
from hierq.learners.rule import Rule


def is_built_in(learner: Learner) -> bool:
    """Whether the learner's step is hierq's own rule."""
    return isinstance(getattr(learner.step, "__self__", None), Rule)


def has_step(learner: Learner) -> bool:
    """False for a loaded learner whose step could not be saved. Its results can still be read."""
    return getattr(getattr(learner.step, "__self__", None), "program", True) is not None


def describe(learner: Learner) -> dict[str, Any]:
    """Everything needed to rebuild `learner`. A user's step is kept as arithmetic, never as code."""
    described = {
        "name": learner.name,
        "parameters": {name: asdict(p) for name, p in learner.parameters.items()},
        "fixed": dict(learner.fixed),
        "toward": learner.toward,
    }
    if is_built_in(learner):
        return described
    return described | {"program": learner.graph.plain if has_step(learner) else None}


def restore(described: dict[str, Any], source: Learner | None = None) -> Learner:
    """Rebuild a described learner. `source` supplies a step that could not be kept as arithmetic."""
    parameters = {name: Parameter(**p) for name, p in described["parameters"].items()}
    if "program" not in described:
        source = built_in(described["name"])
    steps = source or _SavedStep(described["name"], list(parameters), described["program"])
    return Learner(
        described["name"], parameters, steps.start, steps.step, described["fixed"], described["toward"]
    )


@dataclass(frozen=True)
class _SavedStep:
    name: str
    parameters: list[str]
    program: Any

    def start(self, p: Any) -> dict[str, Any]:
        return self._outputs("start", None, None, p)

    def step(self, state: Any, trial: Any, p: Any) -> dict[str, Any]:
        return self._outputs("outputs", state, trial, p)

    def _outputs(self, which: str, state: Any, trial: Any, p: Any) -> dict[str, Any]:
        if self.program is None:
            raise InputError(
                f"The step of {self.name!r} could not be saved as plain arithmetic. "
                "Supply it again: hierq.load(path, learner=your_learner)."
            )
        kinds = {
            "s": (state, self.program["start"]),
            "t": (trial, self.program["trial"]),
            "p": (p, self.parameters),
        }
        # The start reads parameters alone, so any symbol can stand for the state and the trial there.
        inputs = {
            f"{kind}{i}": vars(p)[self.parameters[0]] if values is None else vars(values)[name]
            for kind, (values, names) in kinds.items()
            for i, name in enumerate(names)
        }
        try:
            built = rebuild(self.program["nodes"], inputs)
        except UnsupportedOpError as error:
            raise InputError(
                f"The saved step of {self.name!r} holds an unknown operation, {error}."
            ) from error
        return {name: built[node] for name, node in self.program[which].items()}
