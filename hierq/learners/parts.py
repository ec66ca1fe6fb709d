"""Parts that can be added to any learner. Each wraps the step inside it, and is defined here alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pytensor.tensor as pt

from hierq.errors import InputError
from hierq.learners.parameters import LAPSE, RATE, VALUE, WEIGHT, Parameter, even_steps
from hierq.learners.responses import Choice, Diffusion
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
    inner: Wrapped | General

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
    {"lapse": LAPSE},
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


_SENSITIVITY = Parameter(0, mean="Normal(1, 1)", grid=even_steps(0, 20))
PARTS["sensitivity"] = Part(
    OUTCOME, {"reward_sensitivity": _SENSITIVITY, "punishment_sensitivity": _SENSITIVITY},
    rewriting_outcomes(lambda r, trial, p: r * pt.switch(r > 0, p.reward_sensitivity, p.punishment_sensitivity)),
    "Positive outcomes are multiplied by reward_sensitivity and negative ones by punishment_sensitivity, and the "
    "temperature is 1.",
    sources={
        "Guitart-Masip et al., 2012": "Guitart-Masip M, Huys QJM, Fuentemilla L, Dayan P, Duzel E, Dolan RJ (2012). "
        "Go and no-go learning in reward and punishment: interactions between affect and effect. NeuroImage "
        "62:154–166."
    },
    replaces=("temperature", "beta"),
)  # fmt: skip


@_define(
    "fictive", START + 1, {},
    "Each unchosen option's Q learns by the same rule, as if it had given the negative of the outcome.",
)  # fmt: skip
def _fictive(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after, places = inner(state, trial, p), range(trial.n_options)
    others = [
        inner(state, trial._replace(choice=pt.constant(k), outcome=-trial.outcome), p)["q"][k] for k in places
    ]
    return after | {"q": pt.switch(trial.chosen, after["q"], pt.stack(others))}


@_define(
    "relative", CONTEXT, {"alpha_context": Parameter(0, 1, sd="HalfNormal(2)")},
    "A stimulus's context value V starts at 0, and moves at the rate alpha_context toward the mean of its options' "
    "outcomes, with Q standing in for one that is not shown. Options learn from the outcome less V.",
    start={"context_value": State(0)},
    sources={
        "Palminteri et al., 2015": "Palminteri S, Khamassi M, Joffily M, Coricelli G (2015). Contextual modulation "
        "of value signals in reward and punishment learning. Nature Communications 6:8096."
    },
)  # fmt: skip
def _relative(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    context = state.context_value
    each = pt.switch(trial.chosen, trial.outcome, pt.switch(trial.forgone_shown, trial.forgone, state.q))
    mean = (each * trial.offered).sum() / trial.offered.sum()
    after = inner(state, trial._replace(outcome=trial.outcome - context, forgone=trial.forgone - context), p)
    return after | {"context_value": context + p.alpha_context * (mean - context)}


@_define(
    "repeat", LOGITS, {"repeat": WEIGHT},
    "repeat is added to the logit of the option on the side, or with the key, of the last response to any stimulus.",
    start={"last_side": State(-2, across_stimuli=True, in_test=True)},
)  # fmt: skip
def _repeat(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    pull = p.repeat * pt.eq(trial.sides, state.last_side)
    return _plus(inner(state, trial, p), pull, last_side=trial.sides[trial.choice])


_TIMING: dict[str, Any] = {
    "sd": "HalfNormal(0.5)",
    "within_sd": "HalfNormal(0.25)",
    "effect": "Normal(0, 0.5)",
}


@_define(
    "diffusion", RESPONSE - 1,
    {
        "boundary": Parameter(0, mean="Normal(0.5, 0.5)", **_TIMING),
        "non_decision": Parameter(0, mean="Normal(-1.2, 0.5)", **_TIMING),
    },
    "A choice and its time come from a Wiener process with unit noise, whose drift is the difference between the "
    "two logits, between boundaries that are boundary apart, plus non_decision seconds. A share of responses (2%, "
    "unless lapse sets it) are guesses, at a time uniform up to the longest in the data.",
    sources={
        "Pedersen et al., 2017": "Pedersen ML, Frank MJ, Biele G (2017). The drift diffusion model as the choice "
        "rule in reinforcement learning. Psychonomic Bulletin & Review 24:1234–1251."
    },
)  # fmt: skip
def _diffusion(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after = inner(state, trial, p)
    if type(choice := after.get("response", Choice())) is not Choice:
        raise InputError(f"'diffusion' times a single choice, and this learner predicts {choice.predicts}.")
    guesses = {} if choice.lapse is None else {"lapse": choice.lapse}
    return after | {"response": Diffusion(boundary=p.boundary, non_decision=p.non_decision, **guesses)}


@_define(
    "start_point", RESPONSE, {"start_point": Parameter(0, 1, mean="Normal(0, 0.5)", **_TIMING)},
    "The process starts a share start_point of the way to the favoured response's boundary.",
)  # fmt: skip
def _start_point(inner: Wrapped, state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after = inner(state, trial, p)
    if not isinstance(after.get("response"), Diffusion):
        raise InputError("'start_point' is where a diffusion starts. Add '+diffusion', or use '+bias'.")
    return after | {"response": replace(after["response"], start=0.5 + trial.target * (p.start_point - 0.5))}
