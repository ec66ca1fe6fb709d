"""Predictive checks: whether the model, playing the task itself, behaves like the people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.checks.history import KIND, Column, Runs, Setting
from hierq.checks.measures import KNOWN, filled, find, groups, setting_of
from hierq.checks.statistics import Measure, Tally
from hierq.display import Result
from hierq.errors import InputError, require_known, require_result, whole_number
from hierq.learners import Learner, get_learner
from hierq.likelihood import stepper
from hierq.likelihood.lanes import Lanes, codes
from hierq.likelihood.simulation import Game, task_of
from hierq.mle.estimates import Estimates
from hierq.models.posterior import to_datatree
from hierq.models.problem import Problem, Settings
from hierq.results.fit import Fit
from hierq.tasks.feedback import Rates
from hierq.trials import as_trials
from hierq.trials.declared import declared
from hierq.trials.headers import column_names, matching
from hierq.trials.table import as_list

type Measures = str | Measure | Sequence[str | Measure] | Mapping[str, Measure] | None

_KINDS = {
    "posterior": "Posterior predictive check: the model replays whole runs, making its own choices",
    "prior": "Prior predictive check: the model replays whole runs, making its own choices",
    "grid": "Predictive check at each subject's estimates: the model replays whole runs, making its own choices",
    "one-step": "One-step predictions: each choice given the subject's real history, which is an easier test",
}
_TITLES = {
    "curves": "Learning curves",
    "stay_shift": "Win-stay and lose-shift",
    "spread": "Spread between subjects",
}


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Result):
    """The result of `predictive_check` and `prior_predictive_check`.

    Each table has ``observed``, the ``predicted`` mean, its central interval (``predicted_low``,
    ``predicted_high``), ``p``, the two-sided tail probability of the observed value, and the
    ``n_subjects`` and ``n_trials`` behind it.

    Attributes
    ----------
    curves : DataFrame
        Mean percent optimal by group, trial type, and block (or the stimulus's showing). It covers every
        scored trial: those with no better option count choices of the option that has paid best lately.
    stay_shift : DataFrame
        Mean win-stay and lose-shift rates by group and trial type.
    spread : DataFrame
        The sd between subjects of percent optimal, by group and trial type.
    measures : dict of str to DataFrame
        The measures that this task calls for, and those asked for.
    kind : {"posterior", "prior", "grid", "one-step"}
        What was predicted.
    feedback : str
        Where replayed outcomes came from.
    notes : tuple of str
        How the better option was found, where the trials do not state it.
    chance : float or None
        The share of optimal choices that guessing gives, if it is the same on all trials.
    """

    curves: pd.DataFrame
    stay_shift: pd.DataFrame
    spread: pd.DataFrame
    measures: dict[str, pd.DataFrame]
    definitions: dict[str, Measure]
    kind: str
    feedback: str
    notes: tuple[str, ...]
    prob: float
    chance: float | None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that has rows, by its title."""
        found = {title: getattr(self, name) for name, title in _TITLES.items()}
        found |= {self.definitions[name].title or name: table for name, table in self.measures.items()}
        return {title: table for title, table in found.items() if len(table)}

    @property
    def misses(self) -> dict[str, pd.DataFrame]:
        """The rows of each of the `tables` whose observed value lies outside its interval."""
        return {
            title: table[
                (table["observed"] < table["predicted_low"] - 1e-9)
                | (table["observed"] > table["predicted_high"] + 1e-9)
            ]
            for title, table in self.tables.items()
        }

    @property
    def method(self) -> str:
        """What was done."""
        source = "" if self.kind == "one-step" else f", with feedback from {self.feedback}"
        return " ".join([f"{_KINDS[self.kind]}{source}.", *self.notes])

    @property
    def description(self) -> str:
        """The `method`, and how many of the observed values fall outside their intervals."""
        outside, total = (sum(map(len, tables.values())) for tables in (self.misses, self.tables))
        return (
            f"{self.method} {outside} of {total} observed values lie outside their {self.prob:.0%} intervals."
        )

    def _sections(self) -> list[str | pd.DataFrame]:
        return [self.description, *(part for pair in self.tables.items() for part in pair)]


def predictive_check(
    fit: Fit | Estimates,
    kind: str = "posterior",
    *,
    by: str | Sequence[str] | None = None,
    measures: Measures = None,
    rates: Rates = None,
    draws: int = 200,
    prob: float = 0.95,
    random_seed: Any = 0,
) -> PredictiveCheck:
    """Compare the data with what a fitted model does.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        Each subject is played with their own parameters.
    kind : {"posterior", "prior", "one-step"}
        Replay whole runs from posterior or prior draws, or predict each choice from the real history.
    by : str or sequence of str, optional
        Columns to group by, of subjects or of trials, such as ``"stimulus"``. By default the fit's groups.
    measures : str, Measure, or a sequence or mapping of them, optional
        Measures to check, besides those that the task calls for. See `measure`.
    rates : mapping, optional
        What the options give, as in `simulate`. By default, the task that each subject had.
    draws : int
        How many times to play.
    prob : float
        The mass of the intervals.
    random_seed : int
        The same seed gives the same check.

    Returns
    -------
    PredictiveCheck

    Raises
    ------
    InputError
        If the trials do not tell what the other options would have given. It says what is needed.
        One-step predictions are always possible.
    """
    require_result(fit, Fit, Estimates)
    require_known(kind, ["posterior", "one-step", *(["prior"] if isinstance(fit, Fit) else [])], "kind")
    draws, rng = whole_number(draws, "draws", 2), np.random.default_rng(random_seed)
    if not isinstance(fit, Fit):
        values, kind = fit.values(), "grid" if kind == "posterior" else kind
    elif kind == "prior":
        values = _prior_values(fit.problem, draws, rng)
    else:
        fit.warn_unless_converged()
        values = fit.values(draws)
    own = fit.problem.design.factors if isinstance(fit, Fit) else fit.lanes.within
    by = own if by is None else column_names(by, "by")
    values = values[np.arange(draws) % len(values)]
    return _check(fit.learner, fit.lanes, values, kind, by, measures, rates, prob, rng)


def prior_predictive_check(
    trials: pd.DataFrame,
    learner: str | Learner = "r0_split",
    *,
    by: str | Sequence[str] | None = None,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    measures: Measures = None,
    rates: Rates = None,
    draws: int = 200,
    prob: float = 0.95,
    random_seed: Any = 0,
) -> PredictiveCheck:
    """See what behaviour the priors allow, before fitting.

    Parameters
    ----------
    trials, learner, priors
        As in `fit`. For other designs, use ``predictive_check(fit, "prior")``.
    by, measures, rates, draws, prob, random_seed
        As in `predictive_check`. Groups of subjects have their own means, as in `fit`.

    Returns
    -------
    PredictiveCheck
    """
    table, by = as_trials(trials), column_names(by, "by")
    visit = codes(table, ["subject", *declared(table).within, *({"session"} & set(table))])
    own = [column for name in by for column in matching(name, table.columns)]
    factors = [column for column in own if table[column].groupby(visit).nunique().max() <= 1]
    problem = Problem(table, get_learner(learner, priors=priors), Settings(by=factors))
    rng = np.random.default_rng(random_seed)
    values = _prior_values(problem, whole_number(draws, "draws", 2), rng)
    return _check(problem.learner, problem.lanes, values, "prior", by, measures, rates, prob, rng)


def _prior_values(problem: Problem, draws: int, rng: np.random.Generator) -> np.ndarray:
    from hierq.models.prior import draw_prior

    prior = to_datatree(draw_prior(problem, draws, rng))["posterior"]
    return np.stack([prior[name].values[0] for name in problem.learner.parameters], axis=-1)


def _check(
    learner: Learner,
    lanes: Lanes,
    values: np.ndarray,
    kind: str,
    by: Sequence[str],
    measures: Measures,
    rates: Rates,
    prob: float,
    rng: np.random.Generator,
) -> PredictiveCheck:
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    game = Game(learner, lanes, *task_of(lanes, rates))
    source = "the recorded trials" if kind == "one-step" else game.feedback.source
    setting = setting_of(game.task, game.at, lanes)
    group = groups(setting, by)
    curves, stay_shift, spread = standard = [
        Tally(Measure("success", [KIND, setting.time]), setting, group),
        Tally(Measure("win_stay_lose_shift", ["trial_type", "previous_result"]), setting, group),
        Tally(Measure("success", KIND), setting, group),
    ]
    others = _others(setting, group, measures)
    drawn: dict[Tally, list[Any]] = {tally: [] for tally in [*standard, *others.values()] if len(tally.cells)}
    for part in stepper.chunks(len(values), 3 * lanes.n_options * len(lanes.table)):
        runs = _runs(game, setting, values[part], kind == "one-step", rng)
        for tally, found in drawn.items():
            found.append(tally.of(runs))

    responses = stay_shift.table(drawn.get(stay_shift, []), prob).rename_axis(
        index={"previous_result": "response"}
    )
    responses = responses.iloc[np.argsort(responses.index.get_level_values("response").codes, kind="stable")]
    return PredictiveCheck(
        curves=_percent(curves.table(drawn[curves], prob)),
        stay_shift=responses.rename({"win": "win-stay", "loss": "lose-shift"}, level="response"),
        spread=_percent(spread.table(drawn[spread], prob, "sd")),
        measures={name: tally.table(drawn[tally], prob) for name, tally in others.items()},
        definitions={name: tally.measure for name, tally in others.items()},
        kind=kind,
        feedback=source,
        notes=_notes(setting),
        prob=prob,
        chance=_chance(setting),
    )


def _others(setting: Setting, group: Column, measures: Measures) -> dict[str, Tally]:
    """The measures that the task calls for, and those that were asked for."""
    if not isinstance(measures, Mapping):
        given = as_list(() if measures is None else measures)
        measures = {m if isinstance(m, str) else _name(find(m)): m for m in given}
    called = {
        name: Tally(measure, setting, group) for name, (measure, suits) in KNOWN.items() if suits(setting)
    }
    asked = {str(name): filled(Tally(find(measure), setting, group)) for name, measure in measures.items()}
    return {name: tally for name, tally in called.items() if len(tally.cells)} | asked


def _name(measure: Measure) -> str:
    return measure.title or " by ".join(filter(None, [measure.of, ", ".join(measure.per)]))


def _runs(game: Game, setting: Setting, values: np.ndarray, one_step: bool, rng: np.random.Generator) -> Runs:
    played = stepper.one_step(game.learner, game.lanes, values, rng) if one_step else game.play(values, rng)
    scored, responses = game.lanes.scored, {}
    for name, recorded in setting.recorded.responses.items():
        if name in played:
            responses[name] = np.repeat(recorded, len(values), axis=0)
            responses[name][:, game.at[scored]] = played[name][:, scored]
    return Runs(setting, responses, one_step)


def _percent(table: pd.DataFrame) -> pd.DataFrame:
    scaled = {
        name: 100 * table[name] for name in ("observed", "predicted", "predicted_low", "predicted_high")
    }
    return table.assign(**scaled).rename_axis(index={KIND: "trial_type"})


def _chance(setting: Setting) -> float | None:
    shares = setting.task.better.sum(axis=1).clip(1) / setting.task.offers.present.sum(axis=1)
    return float(found[0]) if len(found := np.unique(shares[setting.scored])) == 1 else None


def _notes(setting: Setting) -> tuple[str, ...]:
    notes, has_better = [], setting.has_better[setting.scored]
    if (unstated := has_better & np.isnan(setting.task.marked[setting.scored, 0])).any():
        notes.append(
            f"The table does not say which choice was optimal on {unstated.sum():,} trials, so there it is the one "
            "that the task paid best."
        )
    if not has_better.all():
        notes.append(
            f"On {np.sum(~has_better):,} trials no option is known to be better, so the curves count choices of "
            "the one that had paid best lately."
        )
    return tuple(notes)
