"""Let a learner play a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.learners import Learner, get_learner
from hierq.likelihood import stepper
from hierq.likelihood.evaluation import parameter_values
from hierq.likelihood.fields import option_labels
from hierq.likelihood.lanes import Lanes, encode
from hierq.tasks.feedback import Feedback, Rates, feedback
from hierq.tasks.schedule import make_task
from hierq.trials import as_trials
from hierq.trials.headers import column_names


@dataclass(frozen=True, eq=False)
class Game:
    """A task ready to be played any number of times."""

    learner: Learner
    lanes: Lanes
    feedback: Feedback

    @classmethod
    def replaying(cls, learner: Learner, lanes: Lanes, rates: Rates = None) -> "Game":
        """The task behind recorded trials. Missed trials stay missed."""
        return cls(learner, lanes, feedback(lanes.table, option_labels(lanes.table), rates))

    @classmethod
    def of(
        cls,
        learner: Learner,
        task: Any,
        within: Sequence[str] = (),
        carry_over: bool | None = None,
        rates: Rates = None,
    ) -> "Game":
        """The game of a schedule like `make_task`'s, or of a trials table."""
        if not isinstance(task, pd.DataFrame) or "choice" in task:
            table = as_trials(task, within=within)
            return cls.replaying(learner, encode(table, learner, within=within, carry_over=carry_over), rates)
        if absent := [name for name in ("subject", "stimulus", "outcome_A", "outcome_B") if name not in task]:
            raise InputError(
                f"The task lacks {listing(absent)}. Give a table from make_task, or recorded trials."
            )
        if rates is not None:
            raise InputError("This task has its own schedule of outcomes. rates= is for recorded trials.")
        known = task[["outcome_A", "outcome_B"]].to_numpy(float)
        # A stand-in run, which takes the larger outcome, makes the schedule a trials table.
        b = np.abs(known[:, 1]) > np.abs(known[:, 0])
        b[0], b[-1] = (False, True) if b.all() or not b.any() else (b[0], b[-1])
        run = task.assign(
            choice=np.where(b, "B", "A"), outcome=np.where(b, task["outcome_B"], task["outcome_A"])
        )
        if "forgone" in learner.graph().fields:
            run["outcome_unchosen"] = np.where(b, task["outcome_A"], task["outcome_B"])
        if "optimal_choice" in run:
            run["optimal"] = run["choice"] == run.pop("optimal_choice")
        table = as_trials(run.drop(columns=["outcome_A", "outcome_B"]), within=within)
        lanes = encode(table, learner, within=within, carry_over=carry_over)
        return cls(learner, lanes, Feedback("the task's schedule", known, np.full(known.shape, -1), []))

    def play(self, values: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Play once per draw of `values` (draw, unit, parameter).

        Returns ``choice`` (1 for option B), ``outcome`` and ``forgone`` (as typed), each (draw, row of the
        table), with NaN on missed trials and outside the window.
        """
        lanes = self.lanes
        payoffs = self.feedback.draw(len(values), rng)[:, lanes.rows]
        chose_b = stepper.run(self.learner, lanes, values, ["choice"], payoffs / lanes.scale, rng)["choice"]
        a, b = payoffs[..., 0], payoffs[..., 1]
        played = {"choice": chose_b, "outcome": np.where(chose_b, b, a), "forgone": np.where(chose_b, a, b)}
        aligned = {name: np.full((len(values), len(lanes.table)), np.nan) for name in played}
        for name, array in played.items():
            aligned[name][:, lanes.rows[lanes.observed]] = array[:, lanes.observed]
        return aligned

    def trials(self, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """One simulated trials table, from natural-scale `values` (unit, parameter)."""
        played = {name: array[0] for name, array in self.play(values[None], rng).items()}
        table, answered = self.lanes.table, np.isfinite(played["choice"])
        options = option_labels(table)
        chosen = np.where(played["choice"] == 1, options[:, 1], options[:, 0])
        same = chosen == table["choice"].to_numpy(object, na_value=None)
        new: dict[str, Any] = {
            "choice": pd.Series(chosen, table.index).where(answered).astype(table["choice"].dtype)
        }
        whole = answered.all() and table["outcome"].dtype.kind == "i" and not (played["outcome"] % 1).any()
        new["outcome"] = played["outcome"].astype(int if whole else float)
        if "outcome_unchosen" in table:
            new["outcome_unchosen"] = np.where(table["outcome_unchosen"].notna(), played["forgone"], np.nan)
        if "optimal" in table:
            new["optimal"] = table["optimal"].where(same, 1 - table["optimal"]).where(answered)
        if "side" in table and len(sides := table["side"].dropna().unique()) == 2:
            new["side"] = table["side"].where(
                same | ~answered, table["side"].map(dict(zip(sides, sides[::-1], strict=True)))
            )
        # The learner has no reaction times, and the recorded ones belong to other choices.
        simulated = table.assign(**new).drop(columns="rt", errors="ignore")
        simulated.attrs["simulated"] = True
        return simulated


def simulate(
    learner: str | Learner,
    parameters: pd.DataFrame | Mapping[str, float],
    task: pd.DataFrame | str = "intermixed",
    *,
    rates: Rates = None,
    within: str | Sequence[str] = (),
    carry_over: bool | None = None,
    random_seed: Any = None,
) -> pd.DataFrame:
    """Simulate trials from a learner.

    Parameters
    ----------
    learner : str or Learner
        See `learner`.
    parameters : DataFrame or mapping
        Natural-scale values, indexed by subject (and level, with `within`), or one value per parameter.
    task : str or DataFrame
        An order of the papers' task; a schedule from `make_task`; or recorded trials, whose stimuli, order
        and misses are kept while the learner makes its own choices.
    rates : mapping, optional
        For recorded trials, ``{(stimulus, choice): {outcome: probability}}``; a choice alone as the key
        covers all stimuli. By default the task's schedule where the data reveal it, else empirical rates.
    within, carry_over
        As in `fit`.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same trials.

    Returns
    -------
    DataFrame
        A trials table of simulated choices.

    Examples
    --------
    >>> len(simulate("q", {"alpha": 0.3, "temperature": 0.2}, random_seed=1))
    160
    """
    model, rng = get_learner(learner), np.random.default_rng(random_seed)
    if isinstance(task, str):
        subjects: Any = 1
        if isinstance(parameters, pd.DataFrame):
            subjects = (
                parameters["subject"] if "subject" in parameters else parameters.index.get_level_values(0)
            )
            subjects = list(dict.fromkeys(subjects))
        task = make_task(subjects, task, random_seed=rng)
    game = Game.of(model, task, column_names(within, "within"), carry_over, rates)
    values = parameter_values(parameters, model, game.lanes)
    for j, name in enumerate(model.parameters):
        kinds = game.lanes.fields["valence"][np.isnan(values[game.lanes.unit, j])]
        if any(name in model.graph(game.lanes.n_options).parameters_used(kind) for kind in np.unique(kinds)):
            raise InputError(f"{name} is NaN for a subject whose trials use it. Give it a value.")
    return game.trials(values, rng)
