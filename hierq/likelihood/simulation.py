"""Let a learner play a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner, get_learner
from hierq.likelihood import stepper
from hierq.likelihood.evaluation import parameter_values
from hierq.likelihood.fields import Options, second_stage
from hierq.likelihood.lanes import Lanes, encode
from hierq.tasks.blank import READING, rates_of, stand_in
from hierq.tasks.feedback import Feedback, Rates
from hierq.tasks.offers import Offers
from hierq.tasks.recorded import Task, UnknownTask
from hierq.tasks.schedule import make_task, unchosen_outcomes
from hierq.tasks.stages import TwoStepTask
from hierq.trials import as_trials, presentation_order
from hierq.trials.declared import declare, declared, is_forced
from hierq.trials.headers import SECOND_STAGE, column_names
from hierq.trials.times import has_time

# Where a task has no times of its own, guesses come at up to this many seconds.
LONGEST_GUESS = 3.0


def task_of(lanes: Lanes, rates: Rates = None) -> tuple[Task, np.ndarray]:
    """The task behind encoded trials, and the row of the task that each of them is."""
    # Trials outside a window say what the task was, too.
    order = presentation_order(lanes.table)
    options = Options(table := lanes.table.iloc[order])
    chosen = np.where(options.answered, options.choice, -1)
    offers = Offers(table, options.named(), options.offered, chosen, lanes.restarts)
    task = Task(offers, rates)
    if "second_state" in lanes.fields:
        states, second_options = second_stage(table)
        task = TwoStepTask(offers, rates, states=states, second_options=second_options)
    return task, np.argsort(order)[lanes.rows]


def task_columns(lanes: Lanes) -> list[str]:
    """The columns, besides hierq's own, from which replays and checks learn what the task was."""
    named = [name for name in ("optimal_choice", "set_size") if name in lanes.table]
    return [*task_of(lanes)[0].paying.columns.values(), *named]


@dataclass(frozen=True, eq=False)
class Game:
    """A task ready to be played any number of times. `at` is the row of the task for each trial of the lanes."""

    learner: Learner
    lanes: Lanes
    task: Task
    at: np.ndarray
    is_schedule: bool = False

    @classmethod
    def of(
        cls,
        learner: Learner,
        task: Any,
        within: Sequence[str] = (),
        carry_over: bool | None = None,
        rates: Rates = None,
        rng: np.random.Generator | None = None,
        **reading: Any,
    ) -> Game:
        """The game of a schedule, or of a trials table, in which missed and forced trials stay as they were."""
        if is_schedule := isinstance(task, pd.DataFrame) and "choice" not in task:
            rng = rng or np.random.default_rng(0)
            rates = rates_of(task, rates)
            table = stand_in(
                task, rates, reading | {"within": within}, lambda n: learner.graph(n).fields, rng
            )
        elif reading:
            raise InputError(
                f"{next(iter(reading))}= is for schedules. Give it to read_trials for recorded trials."
            )
        else:
            table = as_trials(task, within=within)
        lanes = encode(_with_times(table, learner), learner, within=within, carry_over=carry_over)
        return cls(learner, lanes, *task_of(lanes, rates), is_schedule)

    def resampled(self, table: pd.DataFrame, rows: np.ndarray) -> Game:
        """The game of a `table` made of these `rows` of this one's, with all that the whole told of the task."""
        lanes = encode(_with_times(as_trials(table), self.learner), self.learner)
        at = self.at[np.argsort(self.lanes.rows)][rows[lanes.rows]]
        if not np.array_equal(lanes.options, self.task.offers.options[at]):
            return self.of(self.learner, table, rates=self.task.rates)
        return replace(self, lanes=lanes, at=at)

    @cached_property
    def feedback(self) -> Feedback:
        """What the options give on each trial of the lanes."""
        feedback = self.task.paying.feedback.take(self.at)
        if read := [name for name in self.lanes.columns if name in self._echoes]:
            raise UnknownTask(
                f"The task cannot be replayed: the learner reads {listing(read)}, which make up the recorded "
                "outcomes and are unknown for other choices. Let the step read trial.outcome, or use one-step "
                "predictions."
            )
        return feedback

    @property
    def _echoes(self) -> list[str]:
        return [] if self.is_schedule else self.task.echoes

    def play(self, values: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Play once per draw of `values` (draw, unit, parameter).

        Returns ``choice`` (a place, or -1), ``outcome`` and ``forgone`` (as typed), each (draw, trial of the
        lanes), with the place that ``paid`` and the rest of the response. Choices and outcomes are as recorded on
        trials that are not scored.
        """
        lanes, offers = self.lanes, self.task.offers
        payoffs = self.feedback.draw(len(values), rng)
        played = stepper.run(self.learner, lanes, values, ["choice"], payoffs / lanes.scale, rng)
        choice = np.where(lanes.scored, played["choice"], offers.chosen[self.at]).astype(int)
        paid = played.pop("paid", choice).astype(int)
        outcome, forgone = (
            np.take_along_axis(payoffs, place[..., None], axis=2)[..., 0] for place in (paid, (paid == 0) * 1)
        )
        outcome = np.where(lanes.scored & offers.paid[self.at], outcome, offers.outcome[self.at])
        return played | {"choice": choice, "paid": paid, "outcome": outcome, "forgone": forgone}

    def trials(self, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """One simulated trials table, from natural-scale `values` (unit, parameter)."""
        table, trial = self.lanes.table, np.argsort(self.lanes.rows)
        played = {name: array[0, trial] for name, array in self.play(values[None], rng).items()}
        at, scored, place = self.at[trial], self.lanes.scored[trial], played["choice"]
        chosen, outcome = self.task.offers.options[at, place], played["outcome"]
        if pd.isna(chosen[scored]).any():
            row = table[scored & pd.isna(chosen)].iloc[0]
            raise UnknownTask(
                f"Subject {str(row['subject'])!r} never chose one of the options of stimulus "
                f"{str(row['stimulus'])!r}, so it has no label. Name the options when reading, with offered=."
            )
        whole = table["outcome"].dtype.kind == "i" and (outcome % 1 == 0).all()
        new: dict[str, Any] = {
            "choice": _like(table["choice"], chosen, scored),
            "outcome": outcome.astype(int if whole else float),
            "trial_type": table["trial_type"].mask(self.task.offers.mixed[at]),
        }
        if "outcome_unchosen" in table:
            shown = scored & table["outcome_unchosen"].notna().to_numpy()
            new["outcome_unchosen"] = table["outcome_unchosen"].astype(float).mask(shown, played["forgone"])
        if (optimal := self._optimal(at, place)) is not None:
            new["optimal"] = optimal
        if "side" in table:
            new["side"] = _side(table, place)
        if isinstance(self.task, TwoStepTask):
            new |= _second_stage(table, self.task.pairs[played["paid"]], scored)
        if "rt" in played:
            new["rt"] = table["rt"].mask(scored & has_time(table), played["rt"])
        # What the learner does not produce belongs to other choices.
        simulated = table.drop(columns=["rt", *SECOND_STAGE, *self._echoes], errors="ignore").assign(**new)
        simulated = simulated[[name for name in dict.fromkeys([*table, *new]) if name in simulated]]
        if (
            self.is_schedule
            and "outcome_A" in table
            and np.isfinite(unchosen_outcomes(self.task.offers)).all()
        ):
            # The papers' task can be told from its trials alone.
            simulated = simulated.drop(columns=["outcome_A", "outcome_B", "optimal_choice"], errors="ignore")
        return declare(simulated, simulated=True, seconds="rt" in played)

    def _optimal(self, at: np.ndarray, place: np.ndarray) -> np.ndarray | None:
        """Whether each choice was a better one, where the table or a schedule's rates say so."""
        task, table = self.task, self.lanes.table
        if "optimal" not in table and not self.is_schedule:
            return None
        if "optimal" not in table and "optimal_choice" not in table and not task.is_stated:
            return None
        better = np.where(task.better.any(axis=1, keepdims=True), task.better, task.marked)[at]
        if "optimal" in table and not self.is_schedule:
            better = np.where(table["optimal"].notna().to_numpy()[:, None], better, np.nan)
        return better[np.arange(len(at)), place]


def _with_times(table: pd.DataFrame, learner: Learner) -> pd.DataFrame:
    """A learner with response times can play a task that has none."""
    if "rt" in table or "rt" not in learner.graph(Options(table).codes.shape[1]).fields:
        return table
    return declare(table.assign(rt=np.where(is_forced(table), np.nan, LONGEST_GUESS)), seconds=True)


def _like(column: pd.Series, labels: np.ndarray, replaced: np.ndarray) -> pd.Series:
    """`column` with new `labels` on some rows, and of the same type if that can hold them."""
    new = column.astype(object).mask(replaced, labels)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return new.astype(pd.CategoricalDtype(column.cat.categories.union(new.dropna().unique(), sort=False)))
    return new.astype(column.dtype, errors="ignore")


def _second_stage(table: pd.DataFrame, pairs: np.ndarray, scored: np.ndarray) -> dict[str, pd.Series]:
    """The columns of the second stage, from each row's new (state, option)."""
    new = {name: _like(table[name], pairs[:, k], scored) for k, name in enumerate(SECOND_STAGE[:2])}
    if "second_side" in table and len(sides := table["second_side"].dropna().unique()) == 2:
        moved = scored & (new["second_choice"].astype(object) != table["second_choice"].astype(object))
        other = table["second_side"].map(dict(zip(sides, sides[::-1], strict=True)))
        new["second_side"] = table["second_side"].mask(moved, other)
    return new


def _side(table: pd.DataFrame, place: np.ndarray) -> pd.Series:
    """The side or key of the option in each `place`; empty where the table does not tell it."""
    options = Options(table)
    changed = options.answered & (place != options.choice)
    try:
        labels, codes = options.sides()
    except InputError:
        return table["side"].mask(changed)
    names = np.array([*labels, *declared(table).offered, None, None], dtype=object)
    return _like(table["side"], names[codes[np.arange(len(table)), place]], changed)


def simulate(
    learner: str | Learner,
    parameters: pd.DataFrame | Mapping[str, float],
    task: pd.DataFrame | str = "intermixed",
    *,
    rates: Rates = None,
    within: str | Sequence[str] = (),
    carry_over: bool | None = None,
    random_seed: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """Simulate trials from a learner.

    Parameters
    ----------
    learner : str or Learner
        See `learner`.
    parameters : DataFrame or mapping
        Natural-scale values, indexed by subject (and level, with `within`), or one value per parameter.
    task : str or DataFrame
        An order of the papers' task; recorded trials, whose stimuli, order, misses and forced trials are
        kept while the learner makes its own choices; or a schedule, which is a table without ``choice``.
        A schedule says what each option gives with `rates`, or in a column ``outcome_<label>`` or
        ``chance_<label>`` for each. It may have ``optimal_choice``, ``forced_choice`` and ``full_feedback``.
        A two-step task's labels are a state and an option, as in ``chance_1_2``.
    rates : mapping, optional
        For each choice, or each ``(stimulus, choice)``, either ``{outcome: probability}`` or the name of a
        column with its outcomes or its chance of the higher outcome. By default, recorded trials are replayed
        on the task that each subject had, as far as they reveal it.
    within, carry_over
        As in `fit`.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same trials.
    **reading
        For a schedule: `offered`, `options`, `test`, `restart` and `outcome_scale`, as in `read_trials`.

    Returns
    -------
    DataFrame
        A trials table of simulated choices and, if the learner has them, times.

    Raises
    ------
    InputError
        If recorded trials do not tell what the other options would have given. It says what is needed.

    Examples
    --------
    >>> len(simulate("q", {"alpha": 0.3, "temperature": 0.2}, random_seed=1))
    160
    >>> bandit = pd.DataFrame({"subject": 1, "chance_left": [0.8] * 30, "chance_right": 0.2})
    >>> simulate("q", {"alpha": 0.3, "temperature": 0.2}, bandit, random_seed=1)["optimal"].size
    30
    """
    model, rng = get_learner(learner), np.random.default_rng(random_seed)
    for name in reading:
        require_known(name, READING, "argument of simulate")
    if isinstance(task, str):
        subjects: Any = 1
        if isinstance(parameters, pd.DataFrame):
            subjects = (
                parameters["subject"] if "subject" in parameters else parameters.index.get_level_values(0)
            )
            subjects = list(dict.fromkeys(subjects))
        task = make_task(subjects, task, random_seed=rng)
    game = Game.of(model, task, column_names(within, "within"), carry_over, rates, rng, **reading)
    values = parameter_values(parameters, model, game.lanes)
    for j, name in enumerate(model.parameters):
        kinds = game.lanes.fields["valence"][np.isnan(values[game.lanes.unit, j])]
        if any(name in model.graph(game.lanes.n_options).parameters_used(kind) for kind in np.unique(kinds)):
            raise InputError(f"{name} is NaN for a subject whose trials use it. Give it a value.")
    return game.trials(values, rng)
