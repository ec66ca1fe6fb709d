"""A learner as plain data, for saved files and for worker processes."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from hierq.errors import InputError
from hierq.learners.assembly import is_built_in
from hierq.learners.assembly import learner as built_in
from hierq.learners.graph import elements
from hierq.learners.learner import Learner
from hierq.learners.parameters import Parameter
from hierq.learners.program import flatten, to_pytensor, unflatten
from hierq.learners.responses import RESPONSES
from hierq.learners.step import State, Trial

_KEPT = ("name", "fixed", "toward", "tied", "slopes", "equations", "sources")


def has_step(learner: Learner) -> bool:
    """False for a loaded learner whose step could not be saved. Its results can still be read."""
    return getattr(getattr(learner.step, "__self__", None), "program", True) is not None


def describe(learner: Learner, n_options: int = 2) -> dict[str, Any]:
    """Everything needed to rebuild `learner`. A user's step is kept as arithmetic on `n_options`, never as code."""
    described = {name: getattr(learner, name) for name in _KEPT}
    described["parameters"] = {name: asdict(p) for name, p in learner.parameters.items()}
    if is_built_in(learner):
        return described
    if not has_step(learner):
        return described | {"program": None}
    trace = learner.graph(n_options).trace
    arrays = {key: array for key, array in trace.arrays.items() if key[0] in ("start", "after", "argument")}
    nodes, rows = flatten(n for array in arrays.values() for n in array.flat)
    response = trace.response.__name__
    program: dict[str, Any] = {"n_options": n_options, "response": response, "nodes": nodes, "argument": {}}
    program["states"] = {name: asdict(state) for name, state in trace.states.items()}
    for (group, name), array in arrays.items():
        program.setdefault(group, {})[name] = np.vectorize(rows.get)(array).tolist()
    plain = RESPONSES.get(response) is trace.response and all(row[0] != "call" for row in nodes)
    return described | {"program": program if plain else None}


def restore(described: dict[str, Any], source: Learner | None = None) -> Learner:
    """Rebuild a described learner. `source` supplies a step that could not be kept as arithmetic."""
    parameters = {name: Parameter(**p) for name, p in described["parameters"].items()}
    kept = {name: described[name] for name in _KEPT if name in described}
    if "program" not in described:
        return replace(built_in(described["name"]), parameters=parameters, **kept)
    steps = source or _SavedStep(described["name"], _upgraded(described["program"], list(parameters)))
    return Learner(parameters=parameters, start=steps.start, step=steps.step, **kept)


def _upgraded(program: Any, parameters: list[str]) -> Any:
    """A program of fit format 1, whose inputs were numbered and whose states were scalars, in today's form."""
    if program is None or "n_options" in program:
        return program
    kinds = {
        "s": [f"state:{n}" for n in program["start"]],
        "t": program["trial"],
        "p": [f"p:{n}" for n in parameters],
    }
    nodes = [
        [op, kinds[rest[0][0]][int(rest[0][1:])]] if op == "input" else [op, *rest]
        for op, *rest in program["nodes"]
    ]
    return program | {
        "n_options": 2,
        "nodes": nodes,
        "after": program["outputs"],
        "states": {},
        "argument": {},
    }


@dataclass(frozen=True)
class _SavedStep:
    name: str
    program: Any

    def start(self, p: Any) -> dict[str, Any]:
        if self.program is None:
            raise InputError(
                f"The step of {self.name!r} could not be saved as plain arithmetic. "
                "Supply it again: hierq.load(path, learner=your_learner)."
            )
        states = {}
        for name in self.program.get("start", {}):

            def value(trial: Trial, name: str = name) -> Any:
                return self._build("start", {}, trial, p)[name]

            kind = self.program["states"].get(name)
            states[name] = State(**kind | {"value": value}) if kind else value
        return states

    def step(self, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
        known = {
            f"state:{element}": getattr(state, name).ravel()[i]
            for name, rows in self.program.get("start", {}).items()
            for i, element in enumerate(elements(name, np.shape(rows)))
        }
        response = RESPONSES[self.program.get("response", "Choice")](
            **self._build("argument", known, trial, p)
        )
        return self._build("after", known, trial, p) | {"response": response}

    def _build(self, group: str, known: dict[str, Any], trial: Trial, p: Any) -> dict[str, Any]:
        if trial.n_options != self.program["n_options"]:
            raise InputError(
                f"The step of {self.name!r} was saved for {self.program['n_options']} options, and this table has "
                f"{trial.n_options}. Use the learner as you defined it."
            )
        try:
            nodes = np.array(unflatten(self.program["nodes"]), dtype=object)
        except KeyError as error:
            raise InputError(
                f"The saved step of {self.name!r} holds an unknown operation, {error}."
            ) from error
        known = known | {f"p:{name}": value for name, value in vars(p).items()}

        def read(name: str) -> Any:
            return known[name] if name in known else trial._read(name)

        return {
            name: pt.stack(to_pytensor(list(nodes[np.ravel(rows)]), read)).reshape(np.shape(rows))
            for name, rows in self.program[group].items()
        }
