"""Predictive checks: whether the model, playing the task itself, behaves like the people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hierq.checks.statistics import Statistics
from hierq.display import Result
from hierq.errors import require_known, require_result, whole_number
from hierq.learners import Learner, get_learner
from hierq.likelihood import stepper
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.simulation import Game
from hierq.mle.grid import GridFit
from hierq.models.design import Design
from hierq.models.posterior import to_datatree
from hierq.models.problem import Problem, Settings
from hierq.results.fit import Fit
from hierq.tasks.feedback import Rates
from hierq.trials.headers import column_names

_KINDS = {
    "posterior": "Posterior predictive check: the model replays whole runs, making its own choices",
    "prior": "Prior predictive check: the model replays whole runs, making its own choices",
    "grid": "Predictive check at the grid estimates: the model replays whole runs, making its own choices",
    "one-step": "One-step predictions: each choice given the subject's real history, which is an easier test",
}


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Result):
    """The result of `predictive_check` and `prior_predictive_check`.

    Each table has ``observed``, the ``predicted`` mean, its central interval (``low``, ``high``), and ``p``,
    the two-sided tail probability of the observed value.

    Attributes
    ----------
    curves : DataFrame
        Mean percent optimal by group, trial type, and block (or the stimulus's showing).
    stay_shift : DataFrame
        Mean win-stay and lose-shift rates by group and trial type.
    spread : DataFrame
        The sd between subjects of percent optimal, by group and trial type.
    kind : {"posterior", "prior", "grid", "one-step"}
        What was predicted.
    feedback : str
        Where replayed outcomes came from.
    """

    curves: pd.DataFrame
    stay_shift: pd.DataFrame
    spread: pd.DataFrame
    kind: str
    feedback: str
    prob: float

    @property
    def description(self) -> str:
        """What was done, and how many of the observed values fall outside their intervals."""
        rows = pd.concat([t.reset_index(drop=True) for t in (self.curves, self.stay_shift, self.spread)])
        outside = ((rows["observed"] < rows["low"]) | (rows["observed"] > rows["high"])).sum()
        source = "" if self.kind == "one-step" else f", with feedback from {self.feedback}"
        count = f"{outside} of {len(rows)} observed values lie outside their {self.prob:.0%} intervals"
        return f"{_KINDS[self.kind]}{source}. {count}."

    def _sections(self) -> list[str | pd.DataFrame]:
        titles = ("Percent optimal", "Win-stay and lose-shift", "Sd of percent optimal between subjects")
        tables = (self.curves, self.stay_shift, self.spread)
        return [self.description, *(part for pair in zip(titles, tables, strict=True) for part in pair)]


def predictive_check(
    fit: Fit | GridFit,
    kind: str = "posterior",
    *,
    by: str | Sequence[str] | None = None,
    rates: Rates = None,
    draws: int = 200,
    prob: float = 0.95,
    random_seed: Any = 0,
) -> PredictiveCheck:
    """Compare the data with what a fitted model does.

    Parameters
    ----------
    fit : Fit or GridFit
        Each subject is played with their own parameters.
    kind : {"posterior", "prior", "one-step"}
        Replay whole runs from posterior or prior draws, or predict each choice from the real history.
    by : str or sequence of str, optional
        Columns to group by. By default the fit's groups.
    rates : mapping, optional
        Outcome probabilities, as in `simulate`. By default the task's schedule where the data reveal it,
        and otherwise empirical rates.
    draws : int
        How many times to play.
    prob : float
        The mass of the intervals.
    random_seed : int
        The same seed gives the same check.

    Returns
    -------
    PredictiveCheck
    """
    require_result(fit, Fit, GridFit)
    require_known(kind, ["posterior", "one-step", *(["prior"] if isinstance(fit, Fit) else [])], "kind")
    draws, rng = whole_number(draws, "draws", 2), np.random.default_rng(random_seed)
    if isinstance(fit, GridFit):
        values, kind = fit.values(), "grid" if kind == "posterior" else kind
    elif kind == "prior":
        values = _prior_values(fit.problem, draws, rng)
    else:
        fit.warn_unless_converged()
        values = fit.values(draws)
    design = (
        fit.problem.design
        if isinstance(fit, Fit) and by is None
        else Design.build(fit.lanes, column_names(by, "by") or fit.lanes.within, {})
    )
    return _check(
        fit.learner, fit.lanes, design, values[np.arange(draws) % len(values)], kind, rates, prob, rng
    )


def prior_predictive_check(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    by: str | Sequence[str] | None = None,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    rates: Rates = None,
    draws: int = 200,
    prob: float = 0.95,
    random_seed: Any = 0,
) -> PredictiveCheck:
    """See what behaviour the priors allow, before fitting.

    Parameters
    ----------
    trials, learner, by, priors
        As in `fit`. For other designs, use ``predictive_check(fit, "prior")``.
    rates, draws, prob, random_seed
        As in `predictive_check`.

    Returns
    -------
    PredictiveCheck
    """
    problem = Problem(trials, get_learner(learner, priors=priors), Settings(by=column_names(by, "by")))
    rng = np.random.default_rng(random_seed)
    values = _prior_values(problem, whole_number(draws, "draws", 2), rng)
    return _check(problem.learner, problem.lanes, problem.design, values, "prior", rates, prob, rng)


def _prior_values(problem: Problem, draws: int, rng: np.random.Generator) -> np.ndarray:
    from hierq.models.prior import draw_prior

    prior = to_datatree(problem, draw_prior(problem, draws, rng))["posterior"]
    return np.stack([prior[name].values[0] for name in problem.learner.parameters], axis=-1)


def _check(
    learner: Learner,
    lanes: Lanes,
    design: Design,
    values: np.ndarray,
    kind: str,
    rates: Rates,
    prob: float,
    rng: np.random.Generator,
) -> PredictiveCheck:
    game = Game.replaying(learner, lanes, rates)
    statistics = Statistics(
        lanes, game.feedback, pd.Categorical.from_codes(design.group_of_unit, design.groups)
    )
    replicates = []
    for part in stepper.chunks(len(values), 4 * len(lanes.table)):
        if kind == "one-step":
            chance = expit(stepper.run(learner, lanes, values[part], ["logit"])["logit"])
            replicates.append(statistics.one_step(rng.random(chance.shape) < chance))
        else:
            played = game.play(values[part], rng)
            replicates.append(statistics.of(played["choice"], played["outcome"]))
    curves, stay_shift, spread = statistics.tables(replicates, prob)
    return PredictiveCheck(curves, stay_shift, spread, kind, game.feedback.source, prob)
