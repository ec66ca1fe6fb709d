"""The learning rule: one trial of every built-in learner. Everything else is derived from this."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

# At temperature 0, Q values this close count as equal.
EQUAL_VALUES = 1e-12


@dataclass(frozen=True)
class Rule:
    """The gain-loss Q-learner. The parameters present in `p`, and `parts`, decide which terms it has."""

    base: str
    parts: frozenset[str]

    def start(self, p: Any) -> dict[str, Any]:
        """The state before a stimulus is first seen."""
        state = dict.fromkeys(["q_a", "q_b"], getattr(p, "q0", 0.0))
        if hasattr(p, "perseveration"):
            state["last_choice"] = 0.0
        if "trace" in self.parts:
            state["trace"] = 0.0
        if "pavlovian" in self.parts:
            state["stimulus_value"] = 0.0
        return state

    def step(self, state: Any, trial: Any, p: Any) -> dict[str, Any]:
        """The log odds of choosing option B, and the state after the trial's feedback."""
        towards_b = 2 * trial.choice - 1
        reward = self._reward(trial.outcome, trial, p)
        after = {"prediction_error": reward - pt.switch(trial.choice > 0, state.q_b, state.q_a)}

        for name, chosen in (("q_a", 1 - trial.choice), ("q_b", trial.choice)):
            q, drift = getattr(state, name), 0.0
            if "forgetting" in self.parts:
                drift = p.forgetting * (getattr(p, "q0", 0.0) - q)
            if "forgone" in self.parts:
                regret = self._reward(trial.forgone, trial, p) - q
                drift = pt.switch(trial.forgone_shown > 0, p.alpha_forgone * regret, drift)
            after[name] = q + chosen * self._rate(reward - q, trial, p) * (reward - q) + (1 - chosen) * drift

        logit = self._value_logit(state.q_b - state.q_a, p)
        if hasattr(p, "perseveration"):
            logit += p.perseveration * state.last_choice
            after["last_choice"] = towards_b
        if "trace" in self.parts:
            logit += p.trace_weight * state.trace
            after["trace"] = state.trace + p.trace_rate * (towards_b - state.trace)
        if "bias" in self.parts:
            logit += p.bias * trial.target
        if "pavlovian" in self.parts:
            logit += p.pavlovian * state.stimulus_value * trial.target
            error = reward - state.stimulus_value
            after["stimulus_value"] = state.stimulus_value + self._rate(error, trial, p) * error
        if "lapse" in self.parts:
            logit = _lapse(logit, p.lapse)
        return after | {"logit": logit}

    def _reward(self, outcome: Any, trial: Any, p: Any) -> Any:
        if self.base == "r0_split":
            no_feedback = pt.switch(trial.valence > 0, p.r0_reward, p.r0_punish)
        elif self.base == "r0_inverse":
            no_feedback = p.r0 * trial.valence
        elif hasattr(p, "r0"):
            no_feedback = p.r0
        else:
            return outcome
        return pt.switch(pt.eq(outcome, 0), no_feedback, outcome)

    def _rate(self, error: Any, trial: Any, p: Any) -> Any:
        if hasattr(p, "alpha"):
            return p.alpha
        rates = (p.alpha_pos, p.alpha_neg) if hasattr(p, "alpha_pos") else (p.alpha_gain, p.alpha_loss)
        signal = trial.outcome if "outcome_rates" in self.parts else error
        return pt.switch(signal > 0, *rates)

    @staticmethod
    def _value_logit(advantage: Any, p: Any) -> Any:
        if hasattr(p, "beta"):
            return p.beta * advantage
        equal_within = pt.switch(pt.eq(p.temperature, 0), np.float64(EQUAL_VALUES), -1.0)
        return pt.switch(abs(advantage) <= equal_within, 0.0, advantage * (1 / p.temperature))


def _lapse(logit: Any, lapse: Any) -> Any:
    """The log odds when a share `lapse` of choices is random, exact and finite at any `logit`."""
    # A switch, unlike abs and sign, keeps the gradient right at a logit of exactly 0.
    side = pt.switch(logit > 0, np.float64(1), -1.0)
    odds_against = pt.exp(-side * logit)
    random = 0.5 * lapse * (1 - odds_against)
    return side * pt.log((1 - random) / (odds_against + random))
