"""What a person does on a trial: its log probability given the learner's logits, and how to draw it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import zero_grad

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
    # The trial's fields that make up the response, and those of them that this object's own arguments may see.
    observed: ClassVar[tuple[str, ...]] = ("choice",)
    sees: ClassVar[tuple[str, ...]] = ()
    predicts: ClassVar[str] = "choices"

    def log_probability(self, logit: Any, trial: Trial) -> tuple[Any, Any]:
        """The log probability as ``term - log(divisor)``.

        Kernels multiply many divisors before taking a log, so a divisor must be from 1 to 100.
        """
        gaps, weights = _relative_to_best(logit, trial)
        total = weights.sum() if trial.n_options > 2 else 1 + pt.exp(gaps.sum())
        if self.lapse is None:
            return gaps[trial.choice], total
        random = self.lapse / trial.offered.sum()
        return pt.log((1 - self.lapse) * weights[trial.choice] + random * total), total

    def chances(self, logit: Any, trial: Trial) -> Any:
        """The probability of choosing each option."""
        weights, lapse = _relative_to_best(logit, trial)[1], 0 if self.lapse is None else self.lapse
        return (1 - lapse) * weights / weights.sum() + lapse * trial.offered / trial.offered.sum()

    def draw(self, logit: Any, trial: Trial, noise: Any) -> dict[str, Any]:
        """Each drawn field, in order, from two uniform numbers. Later ones may read earlier ones from `trial`."""
        return {"choice": (noise[0] < pt.cumsum(self.chances(logit, trial)[:0:-1])).sum()}

    @staticmethod
    def finish(drawn: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The `observed` fields, from arrays of what `draw` gave. What learning ignores can be drawn here."""
        return drawn


def _relative_to_best(logit: Any, trial: Trial) -> tuple[Any, Any]:
    """Each logit less the greatest on offer, and its exponential."""
    if trial.n_options > 2:
        logit = pt.switch(trial.offered, logit, -np.inf)
        gaps = logit - zero_grad(logit.max())
        return gaps, pt.exp(gaps)
    # One exponential serves two options. A switch, unlike abs, keeps the gradient right at a tie.
    lead = logit[1] - logit[0]
    gaps = pt.stack([pt.switch(lead > 0, -lead, 0), pt.switch(lead > 0, 0, lead)])
    return gaps, pt.switch(pt.stack([lead > 0, lead <= 0]), pt.exp(gaps.sum()), 1)


RESPONSES: dict[str, type[Choice]] = {"Choice": Choice}
