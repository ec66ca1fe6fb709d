"""What a person does on a trial: its log probability given the learner's logits, and how to draw it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import zero_grad

from hierq.errors import InputError
from hierq.learners import wiener
from hierq.learners.step import Trial


@dataclass(frozen=True)
class Choice:
    """A choice among the options on offer, by the softmax of the step's ``logit``. This is the default response.

    Parameters
    ----------
    lapse : optional
        The share of choices that are random.
    """

    lapse: Any = None
    # The trial's fields that make up the response, and the same in words.
    observed: ClassVar[tuple[str, ...]] = ("choice",)
    predicts: ClassVar[str] = "choices"

    def log_probability(self, logit: Any, trial: Trial) -> tuple[Any, Any]:
        """The log probability as ``term - log(divisor)``.

        Kernels multiply many divisors before taking a log, so a divisor must be from 1 to 100.
        """
        if trial.n_options == 2:
            # One exponential serves two options. A switch, unlike abs, keeps the gradient right at a tie.
            lead = (2 * trial.choice - 1) * (logit[1] - logit[0])
            odds = pt.exp(pt.switch(lead > 0, -lead, lead))
            gap, weight, total = pt.switch(lead > 0, 0, lead), pt.switch(lead > 0, 1, odds), 1 + odds
        else:
            gaps = _below_best(logit, trial)
            gap, weight, total = gaps[trial.choice], pt.exp(gaps)[trial.choice], pt.exp(gaps).sum()
        if self.lapse is None:
            return gap, total
        return pt.log((1 - self.lapse) * weight + self.lapse / trial.offered.sum() * total), total

    def chances(self, logit: Any, trial: Trial) -> Any:
        """The probability of choosing each option."""
        weights, lapse = pt.exp(_below_best(logit, trial)), 0 if self.lapse is None else self.lapse
        return (1 - lapse) * weights / weights.sum() + lapse * trial.offered / trial.offered.sum()

    def draw(self, logit: Any, trial: Trial, noise: Any) -> dict[str, Any]:
        """Each drawn field, in order, from two uniform numbers. Later ones may read earlier ones from `trial`."""
        return {"choice": (noise[0] < pt.cumsum(self.chances(logit, trial)[:0:-1])).sum()}

    @staticmethod
    def finish(drawn: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The `observed` fields, from arrays of what `draw` gave. What learning ignores can be drawn here."""
        return drawn


@dataclass(frozen=True, kw_only=True)
class TwoStage(Choice):
    """A choice between two options that leads to one of two states, and a choice between that state's two.

    Parameters
    ----------
    second_logit
        The second stage's logits, as (state, option).
    lapse : optional
        The share of choices that are random, at each stage.
    """

    second_logit: Any
    observed = ("choice", "second_state", "second_choice")
    predicts = "choices at two stages"

    def log_probability(self, logit: Any, trial: Trial) -> tuple[Any, Any]:
        """Of both choices. The transition is the task's doing, and is not scored."""
        first, stage = super().log_probability(logit, trial), trial._replace(choice=trial.second_choice)
        second = super().log_probability(self.second_logit[trial.second_state], stage)
        return first[0] + second[0], first[1] * second[1]

    def draw(self, logit: Any, trial: Trial, noise: Any) -> dict[str, Any]:
        """A trial's transition stays common or rare, as recorded, whichever option is drawn."""
        state = pt.switch(trial._field("direct"), trial.choice, 1 - trial.choice)
        second = super().draw(self.second_logit[trial.second_state], trial, noise[1:])["choice"]
        later = {
            "second_state": state,
            "second_choice": second,
            "paid": 2 * trial.second_state + trial.second_choice,
        }
        return super().draw(logit, trial, noise) | later


@dataclass(frozen=True, kw_only=True)
class Diffusion(Choice):
    """A choice between two options with its time, from a Wiener process whose drift is the log odds of option B.

    Parameters
    ----------
    boundary
        The separation of the two boundaries.
    non_decision
        Seconds added to the process's own time.
    start : optional
        Where the process starts, from 0 at option A's boundary to 1 at B's. By default halfway.
    lapse : optional
        The share of responses that are guesses, at a time uniform up to the table's longest.
    """

    boundary: Any
    non_decision: Any
    start: Any = None
    lapse: Any = 0.02
    observed = ("choice", "rt")
    predicts = "choices and response times"

    def _toward(self, b: Any, logit: Any, trial: Trial) -> tuple[Any, Any, Any]:
        if trial.n_options != 2:
            raise InputError(f"A diffusion decides between two options, and the table has {trial.n_options}.")
        drift = logit[1] - logit[0]
        distance = 0.5 if self.start is None else pt.switch(b, 1 - self.start, self.start)
        return pt.switch(b, drift, -drift), self.boundary, distance

    def log_probability(self, logit: Any, trial: Trial) -> tuple[Any, Any]:
        """The log density. A trial without a usable time has the probability of its choice."""
        time, process = trial._field("rt") - self.non_decision, self._toward(trial.choice, logit, trial)
        exponent, factor = wiener.density(pt.switch(time > 1e-12, time, 1), *process)
        # Guesses bound the density from below. Without them, only its log is sure to be in range.
        decided = pt.switch(time > 1e-12, (1 - self.lapse) * factor, 0)
        mixed = pt.log(decided * pt.exp(exponent) + self.lapse * 0.5 / trial._field("longest"))
        timed = pt.switch(pt.eq(self.lapse, 0), exponent + pt.log(decided), mixed)
        alone = pt.log((1 - self.lapse) * wiener.chance(*process) + 0.5 * self.lapse)
        return pt.switch(trial._field("timed"), timed, alone), 1

    def chances(self, logit: Any, trial: Trial) -> Any:
        """The probability of choosing each option, at any time."""
        b = (1 - self.lapse) * wiener.chance(*self._toward(1, logit, trial)) + 0.5 * self.lapse
        return pt.stack([1 - b, b])

    def draw(self, logit: Any, trial: Trial, noise: Any) -> dict[str, Any]:
        """The choice, and what `finish` needs for its time."""
        guess = noise[1] < self.lapse
        choice = noise[0] < pt.switch(guess, 0.5, wiener.chance(*self._toward(1, logit, trial)))
        process = dict(
            zip(("drift", "boundary", "distance"), self._toward(trial.choice, logit, trial), strict=True)
        )
        guessed_at = guess * trial._field("longest") * (1 - noise[1] / pt.maximum(self.lapse, 1e-300))
        return {"choice": choice, **process, "non_decision": self.non_decision, "guessed_at": guessed_at}

    @staticmethod
    def finish(drawn: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Add ``rt``, in seconds."""
        drift, boundary, distance = (drawn.pop(name).ravel() for name in ("drift", "boundary", "distance"))
        decided = drawn.pop("non_decision") + wiener.times(drift, boundary, distance, rng).reshape(
            drawn["choice"].shape
        )
        guessed_at = drawn.pop("guessed_at")
        return drawn | {"rt": np.where(guessed_at > 0, guessed_at, decided)}


def _below_best(logit: Any, trial: Trial) -> Any:
    """Each logit less the greatest on offer."""
    if trial.n_options == 2:  # where one may be infinite, at temperature 0
        lead = logit[1] - logit[0]
        return pt.stack([pt.switch(lead > 0, -lead, 0), pt.switch(lead > 0, 0, lead)])
    logit = pt.switch(trial.offered, logit, -np.inf)
    return logit - zero_grad(logit.max())


RESPONSES: dict[str, type[Choice]] = {kind.__name__: kind for kind in (Choice, TwoStage, Diffusion)}
