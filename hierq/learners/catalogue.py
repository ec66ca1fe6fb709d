"""The built-in learners. Each is defined here alone, with its parameters, step, equation and source."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import zero_grad

from hierq.learners.learner import Learner
from hierq.learners.parameters import LAPSE, RATE, VALUE, WEIGHT, Parameter, even_steps
from hierq.learners.parts import OUTCOME, PERSEVERATION, Part, rewriting_outcomes
from hierq.learners.responses import Choice, TwoStage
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
    base = values[0] if trial.n_options == 2 else zero_grad(pt.switch(trial.offered, values, -np.inf).max())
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


@_define(
    "confirmation", {"alpha_confirm": RATE, "alpha_disconfirm": RATE} | _TEMPERATURE, _VALUES,
    "Each option's value Q starts at 0, and changes by a rate times its prediction error when its outcome is "
    "shown. The rate is alpha_confirm for a positive error of the chosen option and a negative error of the "
    "unchosen one, and alpha_disconfirm otherwise.", _SOFTMAX,
    sources={
        "Palminteri et al., 2017": "Palminteri S, Lefebvre G, Kilford EJ, Blakemore S-J (2017). Confirmation bias in "
        "human reinforcement learning: evidence from counterfactual feedback processing. PLOS Computational "
        "Biology 13(8):e1005684."
    },
)  # fmt: skip
def _confirmation(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    after = _delta_rule(state.q, trial, trial.outcome, p.alpha_confirm, p.alpha_disconfirm)
    error = trial.forgone_shown * (trial.forgone - state.q)
    other = state.q + pt.switch(error < 0, p.alpha_confirm, p.alpha_disconfirm) * error
    return after | {
        "q": pt.switch(trial.chosen, after["q"], other),
        "logit": _over_temperature(state.q, trial, p),
    }


@_define(
    "pearce_hall", {"alpha": RATE, "eta": RATE} | _TEMPERATURE, _VALUES | {"associability": State(1, per_option=True)},
    "Each option's value Q starts at 0, and its associability A at 1. After an outcome R, the chosen Q changes by "
    "min(alpha × A, 1) × (R − Q), and its A by eta × (|R − Q| − A).", _SOFTMAX,
    sources={
        "Li et al., 2011": "Li J, Schiller D, Schoenbaum G, Phelps EA, Daw ND (2011). Differential roles of human "
        "striatum and amygdala in associative learning. Nature Neuroscience 14:1250–1252."
    },
)  # fmt: skip
def _pearce_hall(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    attention = state.associability[trial.choice]
    # A rate above 1 overshoots, which raises the associability, and values then grow without end.
    rate = pt.minimum(p.alpha * attention, 1)
    after = _delta_rule(state.q, trial, trial.outcome, rate, rate)
    associability = attention.set(attention + p.eta * (abs(after["prediction_error"]) - attention))
    return after | {"associability": associability, "logit": _over_temperature(state.q, trial, p)}


@_define(
    "ewa", {"phi": RATE, "rho": RATE} | _TEMPERATURE, _VALUES | {"experience": State(0, per_option=True)},
    "Each option's value Q and experience N start at 0. After an outcome R, the chosen option's N′ = rho × N + 1 "
    "and Q′ = (phi × N × Q + R) / N′.", _SOFTMAX,
    sources={
        "den Ouden et al., 2013": "den Ouden HEM, et al. (2013). Dissociable effects of dopamine and serotonin on "
        "reversal learning. Neuron 80:1090–1100."
    },
)  # fmt: skip
def _ewa(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    q, n = state.q[trial.choice], state.experience[trial.choice]
    return {
        "logit": _over_temperature(state.q, trial, p),
        "q": q.set((p.phi * n * q + trial.outcome) / (p.rho * n + 1)),
        "experience": n.set(p.rho * n + 1),
        "prediction_error": trial.outcome - q,
    }


@_define(
    "kalman",
    {"decay": RATE, "centre": VALUE, "noise": Parameter(0), "uncertainty": Parameter(0), "exploration": Parameter()}
    | _TEMPERATURE,
    lambda p: {"q": State(p.centre, per_option=True), "variance": State(p.uncertainty**2, per_option=True)},
    "Each option's value Q starts at centre, and its variance V at uncertainty², in units of the payoffs' drift "
    "on one trial. After an outcome R, with gain G = V / (V + noise²), the chosen Q changes by G × (R − Q) and its "
    "V by −G × V. Then every Q moves toward centre at the rate decay, and V′ = (1 − decay)² × V + 1.",
    "Choices follow softmax(Q / temperature + exploration × √V).",
    sources={
        "Daw et al., 2006": "Daw ND, O'Doherty JP, Dayan P, Seymour B, Dolan RJ (2006). Cortical substrates for "
        "exploratory decisions in humans. Nature 441:876–879."
    },
)  # fmt: skip
def _kalman(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    variance = state.variance[trial.choice]
    gain = variance / (variance + p.noise**2)
    after = _delta_rule(state.q, trial, trial.outcome, gain, gain)
    return after | {
        "logit": _over_temperature(state.q, trial, p) + p.exploration * pt.sqrt(state.variance),
        "q": after["q"] + p.decay * (p.centre - after["q"]),
        "variance": (1 - p.decay) ** 2 * variance.set(gain * p.noise**2) + 1,
    }


_PROSPECT = {
    "alpha": RATE,
    "shape": Parameter(0, 2),
    "loss_aversion": Parameter(0, 10),
    "consistency": Parameter(0, 5),
}
_UTILITY = (
    "An outcome R has utility U = R^shape if R ≥ 0, and −loss_aversion × |R|^shape otherwise. Each option's "
    "value Q starts at 0, and the chosen one changes by alpha × (U − Q)."
)


@_define(
    "pvl_delta", _PROSPECT, _VALUES, _UTILITY, "Choices follow softmax((3^consistency − 1) × Q).",
    sources={
        "Ahn et al., 2008": "Ahn W-Y, Busemeyer JR, Wagenmakers E-J, Stout JC (2008). Comparison of decision "
        "learning models using the generalization criterion method. Cognitive Science 32:1376–1402."
    },
)  # fmt: skip
def _pvl_delta(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    # The power of 0 has no derivative, even in a branch that is not taken.
    size = pt.switch(pt.eq(trial.outcome, 0), 1, abs(trial.outcome)) ** p.shape
    utility = pt.switch(trial.outcome < 0, -p.loss_aversion, trial.outcome > 0) * size
    return _delta_rule(state.q, trial, utility, p.alpha, p.alpha) | {
        "logit": (3**p.consistency - 1) * state.q
    }


@_define(
    "vpp", _PROSPECT | {"gain_impact": WEIGHT, "loss_impact": WEIGHT, "retention": RATE},
    _VALUES | {"habit": State(0, per_option=True)}, _UTILITY,
    "Every option's habit H, from 0, is multiplied by retention, and the chosen one gains gain_impact if R ≥ 0 and "
    "loss_impact otherwise. Choices follow softmax((3^consistency − 1) × Q + H).",
    sources={
        "Worthy et al., 2013": "Worthy DA, Pang B, Byrne KA (2013). Decomposing the roles of perseveration and "
        "expected value representation in models of the Iowa gambling task. Frontiers in Psychology 4:640."
    },
)  # fmt: skip
def _vpp(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    impact = pt.switch(trial.outcome < 0, p.loss_impact, p.gain_impact)
    # The paper's weight between Q and H only rescales consistency and the impacts, so no data could measure it.
    after = _pvl_delta(state, trial, p)
    return after | {
        "logit": after["logit"] + state.habit,
        "habit": p.retention * state.habit + trial.chosen * impact,
    }


@_define(
    "orl", _TWO_RATES | {"decay": Parameter(0, 5), "frequency_weight": WEIGHT, "perseveration": WEIGHT},
    dict.fromkeys(["q", "frequency", "habit"], State(0, per_option=True)),
    "Each option's value Q, win frequency F and habit H start at 0. After an outcome R, the chosen Q moves toward "
    "R and its F toward sign(R), at alpha_gain if R ≥ 0 and alpha_loss otherwise. The other options' F move toward "
    "−sign(R) / (their number), at the other rate. The chosen H is set to 1, and then every H is divided by 3^decay.",
    "Choices follow softmax(Q + frequency_weight × F + perseveration × H).",
    sources={
        "Haines et al., 2018": "Haines N, Vassileva J, Ahn W-Y (2018). The outcome-representation learning model: "
        "a novel reinforcement learning model of the Iowa gambling task. Cognitive Science 42:2534–2561."
    },
)  # fmt: skip
def _orl(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    lost, sign, frequency = trial.outcome < 0, pt.sign(trial.outcome), state.frequency
    own, other = pt.switch(lost, p.alpha_loss, p.alpha_gain), pt.switch(lost, p.alpha_gain, p.alpha_loss)
    target = pt.switch(trial.chosen, sign, -sign / pt.maximum(trial.offered.sum() - 1, 1))
    return _delta_rule(state.q, trial, trial.outcome, own, own) | {
        "logit": state.q + p.frequency_weight * frequency + p.perseveration * state.habit,
        "frequency": frequency + pt.switch(trial.chosen, own, other) * (target - frequency),
        "habit": pt.switch(trial.chosen, 1, state.habit) * 3.0**-p.decay,
    }


@_define(
    "two_step",
    {"alpha": RATE, "beta": Parameter(0, mean="Normal(1, 1)"), "eligibility": RATE, "model_based": RATE}
    | {"stick": Parameter()},
    _VALUES | {"second_q": np.zeros((2, 2)), "last_choice": State(0, per_option=True), "direct_lead": 0},
    "Values Q (first stage) and S (second stage) start at 0. After an outcome R, the chosen S changes by alpha × "
    "(R − S), and the chosen Q by alpha × ((S − Q) + eligibility × (R − S)). An option's planned value M is the "
    "expected greatest S of the state that it leads to, with a chance of 0.7 for the transitions seen more often "
    "so far (0.5 while they are level).",
    "First choices follow softmax(beta × (model_based × M + (1 − model_based) × Q + stick × L)), where L marks the "
    "last first choice. Second choices follow softmax(beta × S).",
    sources={
        "Kool et al., 2016": "Kool W, Cushman FA, Gershman SJ (2016). When does model-based control pay off? "
        "PLOS Computational Biology 12(8):e1005090."
    },
)  # fmt: skip
def _two_step(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    q, second = state.q[trial.choice], state.second_q[trial.second_state, trial.second_choice]
    direct, best = 0.5 + 0.2 * pt.sign(state.direct_lead), state.second_q.max(axis=1)
    planned = direct * best + (1 - direct) * best[::-1]
    return {
        "logit": p.beta * (state.q + p.model_based * (planned - state.q) + p.stick * state.last_choice),
        "response": TwoStage(second_logit=p.beta * state.second_q),
        "q": q.set(q + p.alpha * (second - q + p.eligibility * (trial.outcome - second))),
        "second_q": second.set(second + p.alpha * (trial.outcome - second)),
        "last_choice": trial.chosen,
        "direct_lead": state.direct_lead + pt.switch(pt.eq(trial.second_state, trial.choice), 1, -1),
        "transition_error": second - q,
        "prediction_error": trial.outcome - second,
    }


@_define(
    "working_memory",
    {"alpha": Parameter(0, 1, mean="Normal(-1.5, 1)"), "reliance": RATE, "capacity": Parameter(1, 7), "decay": RATE}
    | {"loss_learning": Parameter(0, 1, mean="Normal(0, 2)"), "loss_memory": RATE, "stick": VALUE, "lapse": LAPSE},
    dict.fromkeys(["q", "memory"], State(lambda trial: 1 / trial.offered.sum(), per_option=True))
    | {"last_choice": State(0, per_option=True, across_stimuli=True)}
    | {"clock": State(0, across_stimuli=True), "seen": 0},
    "Each response's value Q and memory W start at 1 / (the number of responses). After every choice, all W move "
    "toward that start at the rate decay. Then the chosen Q moves toward the outcome at alpha and the chosen W at "
    "1, with these rates times loss_learning and loss_memory if the outcome is not above 0.",
    "With w = reliance × min(1, capacity / set_size), and L marking the last response to any stimulus, choices "
    "follow w × softmax(25 × (W + stick × L)) + (1 − w) × softmax(25 × (Q + stick × L)), except that a share, "
    "lapse, is random.",
    sources={
        "Collins & Frank, 2012": "Collins AGE, Frank MJ (2012). How much of reinforcement learning is working "
        "memory, not reinforcement learning? A behavioral, computational, and neurogenetic analysis. European "
        "Journal of Neuroscience 35:1024–1035. doi:10.1111/j.1460-9568.2011.07980.x"
    },
)  # fmt: skip
def _working_memory(state: Any, trial: Trial, p: Any) -> dict[str, Any]:
    # A stimulus's memory catches up with its decay when it is next shown.
    blank, won = 1 / trial.offered.sum(), trial.outcome > 0
    memory = blank + (state.memory - blank) * (1 - p.decay) ** (state.clock - state.seen)
    policies = [
        Choice().chances(25 * (values + p.stick * state.last_choice), trial) for values in (memory, state.q)
    ]
    weight, faded = (
        p.reliance * pt.minimum(1, p.capacity / trial.set_size),
        memory + p.decay * (blank - memory),
    )
    rate, held = p.alpha * pt.switch(won, 1, p.loss_learning), faded[trial.choice]
    return _delta_rule(state.q, trial, trial.outcome, rate, rate) | {
        "logit": pt.log(pt.switch(trial.offered, weight * policies[0] + (1 - weight) * policies[1], 1)),
        "response": Choice(lapse=p.lapse),
        "memory": held.set(held + pt.switch(won, 1, p.loss_memory) * (trial.outcome - held)),
        "last_choice": trial.chosen,
        "clock": state.clock + 1,
        "seen": state.clock + 1,
    }
