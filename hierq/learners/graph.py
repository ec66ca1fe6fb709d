"""A learner's step, traced once into scalar nodes. Everything that runs a learner is derived from this."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from hierq.errors import InputError, listing
from hierq.learners.lowering import lower
from hierq.learners.parameters import Parameter
from hierq.learners.program import FUNCTIONS, Node, apply, inputs_of, substitute, symbol
from hierq.learners.responses import Choice
from hierq.learners.step import General, State, Trial, as_floats

if TYPE_CHECKING:
    from hierq.learners.learner import Learner

# What is not known until the person has responded.
_LATER: tuple[str, ...] = ("choice", "outcome", "forgone", "rt", "second_state", "second_choice")
_LATER += tuple(f"column:{name}" for name in (*_LATER, "outcome_unchosen", "optimal", "side", "second_side"))


def elements(name: str, shape: tuple[int, ...]) -> list[str]:
    """What an array's elements are called: ``q_a``, ``q_b`` and so on, then ``q_aa``."""
    letters = [
        chr(ord("a") + k // 26 - 1) * (k > 25) + chr(ord("a") + k % 26)
        for k in range(np.prod(shape, dtype=int))
    ]
    return [f"{name}_{letter}" for letter in letters] if shape else [name]


@dataclass(frozen=True, eq=False)
class Trace:
    """A step as written: arrays of nodes, with an input for every parameter, fixed or not.

    Inputs are named ``p:alpha``, ``state:q_a``, ``noise[0]`` or after a field of the trial.
    """

    n_options: int
    states: dict[str, State]
    response: type[Choice]
    arrays: dict[tuple[str, str], np.ndarray]

    @classmethod
    @pytensor.config.change_flags(floatX="float64")
    def of(cls, learner: Learner, n_options: int) -> Trace:
        """Call the learner's start and step on symbols."""
        symbols = {
            f"p:{name}": pt.dscalar(name) for name in (*learner.parameters, *learner.fixed, *learner.tied)
        }
        p, trial = SimpleNamespace(**{name[2:]: v for name, v in symbols.items()}), Trial(n_options, symbols)
        rule = General(learner.start, learner.step)

        def lowered(variables: Mapping[Any, Any]) -> dict[Any, np.ndarray]:
            inputs = {variable: symbol(name) for name, variable in symbols.items()}
            return dict(
                zip(variables, lower([as_floats(v) for v in variables.values()], inputs), strict=True)
            )

        def array(name: str, shape: tuple[int, ...]) -> Any:
            parts = [symbols.setdefault(f"state:{e}", pt.dscalar(e)) for e in elements(name, shape)]
            return pt.stack(parts).reshape(shape) if shape else parts[0]

        try:
            states = rule.start(p)
            start = lowered({("start", name): state.first(trial) for name, state in states.items()})
            state = SimpleNamespace(**{name: array(name, first.shape) for (_, name), first in start.items()})
            after = rule.step(state, trial, p)
            response, logit = after.pop("response", Choice()), after["logit"]
            term, divisor = response.log_probability(logit, trial)
            groups = {
                "after": after,
                "argument": {
                    f.name: v for f in fields(response) if (v := getattr(response, f.name)) is not None
                },
                "score": {"term": term, "divisor": divisor, "p": response.chances(logit, trial)},
                "draw": response.draw(logit, trial, [trial._field(f"noise[{i}]") for i in (0, 1)]),
            }
            arrays = start | lowered(
                {(g, name): v for g, group in groups.items() for name, v in group.items()}
            )
        except InputError:
            raise
        except (AttributeError, TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"The learner's step failed on symbolic inputs: {error}. It must return a dict, use "
                "pytensor.tensor functions (pt.switch, not `if`), and read only `state`, `trial` and `p`."
            ) from error
        shapes = {name: first.shape for (_, name), first in start.items()} | {"logit": (n_options,)}
        for name, shape in shapes.items():
            if (found := arrays["after", name].shape) != shape:
                raise InputError(
                    f"The learner's step returns {name!r} with shape {found}, not {shape}. "
                    "Declare a value for each option as State(per_option=True)."
                )
        return cls(
            n_options, {name: replace(s, value=0.0) for name, s in states.items()}, type(response), arrays
        )


@dataclass(frozen=True, eq=False)
class StepGraph:
    """A trace with fixed, tied and varying parameters put in. `nodes` is by group, as in the trace, and element.

    A parameter's input is on the natural scale, unless it is in `on_link` because it varies by trial.
    """

    trace: Trace
    parameters: dict[str, Parameter]
    on_link: frozenset[str]
    nodes: dict[tuple[str, str], Node]

    @classmethod
    def of(cls, learner: Learner, n_options: int) -> StepGraph:
        """Trace the learner, and check that it predicts each response before seeing it."""
        trace = Trace.of(learner, n_options)
        shifted: dict[str, Node] = {}
        for slope, (name, column) in learner.slopes.items():
            shifted[name] = shifted.get(name, symbol(f"p:{name}")) + symbol(f"p:{slope}") * symbol(
                f"column:{column}"
            )
        values = {name: learner.parameters[name].natural(x, FUNCTIONS) for name, x in shifted.items()} | {
            **learner.fixed
        }
        values |= {name: values.get(other, symbol(f"p:{other}")) for name, other in learner.tied.items()}
        flat = {
            (group, element): n
            for (group, name), array in trace.arrays.items()
            for element, n in zip(elements(name, array.shape), array.flat, strict=True)
        }
        nodes = substitute(flat, {symbol(f"p:{name}"): value for name, value in values.items()})
        graph = cls(trace, dict(learner.parameters), frozenset(shifted), nodes)
        logits = [nodes["after", element] for element in elements("logit", (n_options,))]
        seen = inputs_of([*graph.group("start").values(), *graph.group("argument").values(), *logits])
        if peeks := [name.removeprefix("column:") for name in _LATER if name in seen]:
            raise InputError(
                f"The learner's prediction depends on this trial's {listing(peeks)}, which comes after the "
                "choice on every row. Compute the logit from the state before the update."
            )
        return graph

    def group(self, name: str) -> dict[str, Node]:
        """The nodes of ``start``, ``after``, ``argument``, ``score`` or ``draw``, by element."""
        return {element: n for (group, element), n in self.nodes.items() if group == name}

    @cached_property
    def reported(self) -> dict[str, Node]:
        """What can be read off a trial: the state before it, each option's chance, and the step's other outputs."""
        shape, after = (self.trace.n_options,), self.group("after")
        logits = [after.pop(element) for element in elements("logit", shape)]
        found = {element: symbol(f"state:{element}") for element in self.group("start")}
        found |= {name: n for name, n in after.items() if name not in found}
        found |= {element: self.nodes["score", element] for element in elements("p", shape)}
        return found | ({"logit": logits[1] - logits[0]} if len(logits) == 2 else {})

    @cached_property
    def fields(self) -> list[str]:
        """The fields of a trial that are read."""
        names = ["choice", *inputs_of(self.nodes.values())]
        return [name for name in dict.fromkeys(names) if not name.startswith(("p:", "state:", "noise"))]

    @cached_property
    def predictors(self) -> list[str]:
        """The inputs that a trial needs even if it teaches nothing."""
        return inputs_of([*self.group("score").values(), *self.group("start").values()])

    def inputs_given(self, known: Mapping[Node, float]) -> set[str]:
        """The inputs that the likelihood can depend on, where some nodes have known values."""
        roots = {
            key: n for key, n in self.nodes.items() if key[0] == "score" or ("start", key[1]) in self.nodes
        }
        return set(inputs_of(substitute(roots, known).values()))

    def parameters_used(self, valence: float) -> list[str]:
        """The parameters that can matter for a stimulus of one trial type."""
        used = self.inputs_given({symbol("valence"): valence})
        return [name for name in self.parameters if f"p:{name}" in used]

    @cached_property
    def no_feedback_parameters(self) -> list[str]:
        """The parameters that matter only where an outcome is 0."""
        never = {apply("eq", symbol(name), 0): 0.0 for name in ("outcome", "forgone")}
        only = self.inputs_given({}) - self.inputs_given(never)
        return [name for name in self.parameters if f"p:{name}" in only]

    @cached_property
    def choice_parameters(self) -> list[str]:
        """The parameters that act on the response alone and never on the state."""
        learning = inputs_of(
            self.nodes[g, element] for element in self.group("start") for g in ("start", "after")
        )
        return [name for name in self.parameters if f"p:{name}" not in learning]
