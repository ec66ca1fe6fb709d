"""The built-in learners. Each is defined here alone, with its parameters, step, equation and source."""

from collections.abc import Callable, Mapping
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import zero_grad

from hierq.learners.learner import Learner
from hierq.learners.parameters import RATE, VALUE, Parameter, even_steps
from hierq.learners.parts import OUTCOME, PERSEVERATION, Part, rewriting_outcomes
from hierq.learners.step import State, Trial

# Each name's step, and the parts that belong to it.
LEARNERS: dict[str, tuple[Learner, tuple[Part, ...]]] = {}
# At temperature 0, values this close count as equal.
EQUAL_VALUES = 1e-12

_VALUES = {"q": State(0, per_option=True)}
_TEMPERATURE = {"temperature": Parameter(0, mean="Normal(-1, 1)", grid=even_steps(0, 1))}
_TWO_RATES = {"alpha_gain": RATE, "alpha_loss": RATE}
_SOFTMAX = "Choices follow softmax(Q / temperature)."
_PAPERS = {
    "Myers et al., 2013": "Myers CE, et al. (2013). Learning to obtain reward, but not avoid punishment, is "
    "affected by presence of PTSD symptoms in male veterans: empirical data and computational model. "
    "PLOS ONE 8(8):e72508. doi:10.1371/journal.pone.0072508",
    "Moustafa et al., 2015": "Moustafa AA, Gluck MA, Herzallah MM, Myers CE (2015). The influence of trial "
    "order on learning from reward vs. punishment in a probabilistic categorization task: experimental and "
    "computational analyses. Frontiers in Behavioral Neuroscience 9:153. doi:10.3389/fnbeh.2015.00153",
}


def _define(
    name: str, parameters: Mapping[str, Parameter], start: Any, *equations: str, sources: Any = ()
) -> Callable[[Any], Any]:
    def register(step: Any) -> Any:
        LEARNERS[name] = (
            Learner(name, parameters, start, step, equations=equations, sources=dict(sources)),
            (),
        )
        return step

    return register


def _over_temperature(values: Any, trial: Trial, p: Any) -> Any:
    """Logits that have the greedy limit at temperature 0."""
    # Softmax ignores a shift. This one keeps every finite logit at 0 in the limit.
    base = (
        values[0]
        if trial.n_options == 2
        else zero_grad(pt.switch(trial.offered, values, -float("inf")).max())
    )
    gaps, equal_within = values - base, pt.switch(pt.eq(p.temperature, 0), EQUAL_VALUES, -1)
    return pt.switch(abs(gaps) <= equal_within, 0, gaps * (1 / p.temperature))


def _delta_rule(q: Any, trial: Trial, reward: Any, gain: Any, loss: Any) -> dict[str, Any]:
    error = reward - q[trial.choice]
    return {
        "q": q[trial.choice].set(q[trial.choice] + pt.switch(error > 0, gain, loss) * error),
        "prediction_error": error,
    }


@_define(
    "q", {"alpha": RATE} | _TEMPERATURE, _VALUES,
    "Each option's value Q starts at 0. After an outcome R, the chosen Q changes by alpha × (R − Q).", _SOFTMAX,
    sources=_PAPERS,
)  # fmt: skip
def _q(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    learned = _delta_rule(state.q, trial, trial.outcome, p.alpha, p.alpha)
    return learned | {"logit": _over_temperature(state.q, trial, p)}


@_define(
    "gain_loss", _TWO_RATES | _TEMPERATURE, _VALUES,
    "Each option's value Q starts at 0. After an outcome R, the chosen Q changes by alpha_gain × (R − Q) if "
    "that prediction error is positive, and by alpha_loss × (R − Q) otherwise.", _SOFTMAX,
    sources=_PAPERS,
)  # fmt: skip
def _gain_loss(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    learned = _delta_rule(state.q, trial, trial.outcome, p.alpha_gain, p.alpha_loss)
    return learned | {"logit": _over_temperature(state.q, trial, p)}


def _valuing_no_feedback(words: str, names: list[str], value: Callable[[Trial, Any], Any]) -> Part:
    step = rewriting_outcomes(
        lambda outcome, trial, p: pt.switch(pt.eq(outcome, 0), value(trial, p), outcome)
    )
    return Part(OUTCOME + 1, dict.fromkeys(names, VALUE), step, f"No feedback is valued at {words}.")


_R0 = _valuing_no_feedback("r0", ["r0"], lambda trial, p: p.r0)
_R0_INVERSE = _valuing_no_feedback(
    "r0 on reward trials and −r0 on punishment trials", ["r0"], lambda trial, p: p.r0 * trial.valence
)
_R0_SPLIT = _valuing_no_feedback(
    "r0_reward on reward trials and r0_punish on punishment trials",
    ["r0_reward", "r0_punish"],
    lambda trial, p: pt.switch(trial.valence > 0, p.r0_reward, p.r0_punish),
)
LEARNERS |= {
    "r0": (LEARNERS["gain_loss"][0], (_R0,)),
    "r0_inverse": (LEARNERS["gain_loss"][0], (_R0_INVERSE,)),
    "r0_split": (LEARNERS["gain_loss"][0], (_R0_SPLIT,)),
    "r0_perseveration": (LEARNERS["gain_loss"][0], (_R0, PERSEVERATION)),
}


@_define(
    "pst_gainloss_Q",
    dict.fromkeys(["alpha_pos", "alpha_neg"], Parameter(0, 1, sd="HalfNormal(0.2)"))
    | {"beta": Parameter(0, 10, sd="HalfNormal(0.2)")},
    _VALUES,
    "As in hBayesDM, each option's value Q starts at 0. After an outcome R, the chosen Q changes by alpha_pos × "
    "(R − Q) if that is positive, and by alpha_neg × (R − Q) otherwise. Choices follow softmax(beta × Q).",
)
def _pst_gainloss_q(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    return _delta_rule(state.q, trial, trial.outcome, p.alpha_pos, p.alpha_neg) | {"logit": p.beta * state.q}
