"""Parts that can be added to any learner. Each wraps the step inside it, and is defined here alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pytensor.tensor as pt

from hierq.errors import InputError
from hierq.learners.parameters import RATE, VALUE, WEIGHT, Parameter
from hierq.learners.responses import Choice
from hierq.learners.step import General, State, Trial, changed

# Parts wrap the learner in this order, from the inside out, however they were listed.
START, VALUES, CONTEXT, STIMULUS, OUTCOME, LOGITS, RESPONSE, RATES = range(0, 80, 10)


@dataclass(frozen=True)
class Part:
    """`step(inner, state, trial, p)` calls `inner.step`; `start` adds states, or is `start(inner's start, p)`."""

    stage: int
    parameters: Mapping[str, Parameter]
    step: Callable[..., dict[str, Any]]
    equation: str
    start: Any = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    # Parameters that the part holds at 1, where the learner has them.
    replaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wrapped:
    """A start and a step with one more part around them."""

    part: Part
    inner: "Wrapped | General"

    @property
    def core(self) -> General:
        """The learner's own rule, without any part."""
        return self.inner.core if isinstance(self.inner, Wrapped) else self.inner

    def start(self, p: Any) -> dict[str, State]:
        """The state before anything is learned."""
        states, own = self.inner.start(self._held(p)), self.part.start
        if self.part.stage < OUTCOME and not getattr(states.get("q"), "per_option", False):
            raise InputError(
                "A part of this learner acts on the options' values, and cannot find them. "
                "Name them 'q', as a State(per_option=True), or 'q_a' and 'q_b'."
            )
        if not callable(own) and (taken := own.keys() & states.keys()):
            raise InputError(f"A part of this learner needs the state name {taken.pop()!r}. Rename yours.")
        return states | (own(states, p) if callable(own) else own)

    def step(self, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
        """The logits, and the state after the trial."""
        return self.part.step(self, state, trial, self._held(p))

    def __call__(self, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
        """The step without this part."""
        return self.inner.step(state, trial, p)

    def _held(self, p: Any) -> Any:
        return changed(p, **dict.fromkeys(self.part.replaces, pt.constant(1.0)))


PARTS: dict[str, Part] = {}


def _define(name: str, stage: int, parameters: Any, equation: str, **rest: Any) -> Callable[[Any], Any]:
    def register(step: Any) -> Any:
        PARTS[name] = Part(stage, parameters, step, equation, **rest)
        return step

    return register


def _plus(after: dict[str, Any], logit: Any, **state: Any) -> dict[str, Any]:
    return after | state | {"logit": after["logit"] + logit}


def rewriting_outcomes(rewrite: Callable[[Any, Trial, Any], Any]) -> Callable[..., dict[str, Any]]:
    """The step of a part that shows the learner `rewrite(outcome, trial, p)` in place of each outcome."""

    def step(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
        seen = {name: rewrite(getattr(trial, name), trial, p) for name in ("outcome", "forgone")}
        return inner(state, trial._replace(**seen), p)

    return step


def _perseveration(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    return _plus(inner(state, trial, p), p.perseveration * state.last_choice, last_choice=trial.chosen)


PERSEVERATION = Part(
    LOGITS, {"perseveration": WEIGHT}, _perseveration,
    "perseveration is added to the logit of the last response to the same stimulus (hierq's own definition).",
    {"last_choice": State(0, per_option=True)},
)  # fmt: skip


@_define(
    "trace", LOGITS, {"trace_weight": WEIGHT, "trace_rate": RATE},
    "Each option's choice trace moves toward 1 if it is chosen and 0 if not, at trace_rate. trace_weight times "
    "the trace is added to its logit.",
    start={"trace": State(0, per_option=True)},
)  # fmt: skip
def _trace(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    trace = state.trace + p.trace_rate * (trial.chosen - state.trace)
    return _plus(inner(state, trial, p), p.trace_weight * state.trace, trace=trace)


@_define(
    "lapse",
    RESPONSE,
    {"lapse": Parameter(0, 1, mean="Normal(-1.5, 1)")},
    "A share of responses, lapse, is random.",
)
def _lapse(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after = inner(state, trial, p)
    return after | {"response": replace(after.get("response", Choice()), lapse=p.lapse)}


@_define("bias", LOGITS, {"bias": WEIGHT}, "bias is added to the logit of the favoured response.")
def _bias(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    return _plus(inner(state, trial, p), p.bias * trial.toward)


@_define(
    "pavlovian", STIMULUS, {"pavlovian": WEIGHT},
    "A stimulus's value starts at 0 and learns like Q, whichever option is chosen. pavlovian times that value is "
    "added to the logit of the favoured response.",
    start={"stimulus_value": State(0)},
)  # fmt: skip
def _pavlovian(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    value = inner.core.step(changed(state, q=pt.full_like(state.q, state.stimulus_value)), trial, p)["q"]
    pull = p.pavlovian * state.stimulus_value * trial.toward
    return _plus(inner(state, trial, p), pull, stimulus_value=value[trial.choice])


PARTS["initial_q"] = Part(
    START, {"q0": VALUE}, Wrapped.__call__, "Q starts at q0 instead.",
    lambda states, p: {"q": replace(states["q"], value=p.q0)},
)  # fmt: skip


@_define(
    "forgetting",
    VALUES,
    {"forgetting": RATE},
    "An unchosen option's Q moves toward its start at the rate forgetting.",
)
def _forgetting(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after = inner(state, trial, p)
    faded = after["q"] + p.forgetting * (inner.start(p)["q"].first(trial) - after["q"])
    return after | {"q": pt.switch(trial.chosen, after["q"], faded)}


@_define(
    "forgone", VALUES + 1, {"alpha_forgone": RATE},
    "Where the unchosen option's outcome is shown, its Q moves toward that outcome at the rate alpha_forgone.",
)  # fmt: skip
def _forgone(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after, learned = inner(state, trial, p), state.q + p.alpha_forgone * (trial.forgone - state.q)
    return after | {"q": pt.switch(trial.forgone_shown * (1 - trial.chosen), learned, after["q"])}


@_define(
    "outcome_rates", RATES, {},
    "The outcome picks the rate, whatever the sign of the error: the first after one above 0, else the second.",
)  # fmt: skip
def _outcome_rates(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    for gain, loss in (("alpha_gain", "alpha_loss"), ("alpha_pos", "alpha_neg")):
        if {gain, loss} <= vars(p).keys():
            rate = pt.switch(trial.outcome > 0, getattr(p, gain), getattr(p, loss))
            return inner(state, trial, changed(p, **{gain: rate, loss: rate}))
    raise InputError(
        "'outcome_rates' chooses between alpha_gain and alpha_loss. Use a learner that has both."
    )
