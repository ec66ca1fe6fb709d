"""The columns that measures read: those of the table, and those that follow from a run's choices and outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.tasks.offers import count_in, number, numbers
from hierq.tasks.recorded import Task
from hierq.tasks.stages import directness
from hierq.trials import levels
from hierq.trials.declared import PREFIX
from hierq.trials.headers import SECOND_STAGE, matching
from hierq.trials.times import time_unit

NO_BETTER = ", no better option"
MOST_BINS = 10
# The rows of the standard tables.
KIND = PREFIX + "kind"
_KINDS = ["mixed", "punishment", "reward", "test"]
_BEFORE_REVERSAL, _AFTER_REVERSAL, _RECENCY = 3, 12, 0.3


class Column(NamedTuple):
    """Numbers by (run, trial), NaN where there is none. With `labels`, they are positions in those.

    A column that is the same in every run has one row.
    """

    values: np.ndarray
    labels: list[Any] | None = None


def labelled(series: pd.Series) -> Column:
    """A column of the table."""
    labels = levels(series)
    position = pd.Index(labels).get_indexer(series)
    return Column(np.where(position < 0, np.nan, position)[None], labels)


@dataclass(frozen=True, eq=False)
class Setting:
    """What is the same in every run of a `task`. Measures count the `scored` rows. A `timed` model has times."""

    task: Task
    scored: np.ndarray
    timed: bool = False
    found: dict[str, Column] = field(default_factory=dict)

    @cached_property
    def recorded(self) -> Runs:
        """The data, as one run."""
        offers = self.task.offers
        rt = numbers(offers.table, "rt") / (1000 if time_unit(offers.table) == "ms" else 1)
        responses = {"choice": offers.chosen, "outcome": offers.outcome, "rt": np.where(rt > 0, rt, np.nan)}
        return Runs(self, {name: values[None] for name, values in responses.items()})

    @cached_property
    def previous(self) -> np.ndarray:
        """The last earlier row with the same stimulus and an outcome; -1 if there is none, and in a test."""
        offers = self.task.offers
        paid = pd.Series(np.where(offers.paid, np.arange(len(self.scored)), np.nan))
        earlier = paid.groupby(offers.series).ffill().groupby(offers.series).shift()
        return earlier.mask(offers.test).fillna(-1).to_numpy(int)

    @cached_property
    def has_better(self) -> np.ndarray:
        """Which trials have a better option."""
        return self.task.better.any(axis=1)

    @cached_property
    def showings(self) -> np.ndarray:
        """How often each trial's stimulus has been shown in its run, counting a test apart."""
        return count_in(number(self.task.offers.series, self.task.offers.test)) + 1

    @cached_property
    def usual_length(self) -> np.ndarray:
        """For each trial, the number of showings that all but the longest series of its phase stay within."""
        test = self.task.offers.test
        series = number(self.task.offers.series, test)
        lengths = pd.Series(np.bincount(series)[series]).groupby(test)
        return lengths.transform("quantile", 0.9, interpolation="lower").to_numpy(int)

    @cached_property
    def time(self) -> str:
        """The column that learning runs along: blocks if they divide a stimulus's showings, or else those."""
        offers = self.task.offers
        if "block" not in offers.table or (blocks := offers.table["block"][self.scored]).isna().any():
            return "showing"
        spanned = blocks.groupby(offers.series[self.scored]).nunique()
        return "block" if spanned.max() > 1 and blocks.nunique() <= 2 * MOST_BINS else "showing"

    @cached_property
    def par(self) -> np.ndarray:
        """The level above which an outcome is a win, and below which it is a loss."""
        offers = self.task.offers
        seen = offers.outcome[offers.paid]
        gains, losses = (seen > 0).any(), (seen < 0).any()
        if gains != losses and len(np.unique(seen[seen != 0])) > 1:
            return np.full(len(offers.paid), np.median(seen) + 1e-9 * np.sign(seen.mean() - np.median(seen)))
        # No feedback is a loss where one could have won, and a win where one could have lost.
        return 1e-9 * np.where(offers.valence != 0, offers.valence, int(gains) - int(losses))

    def showing(self, width: int | None = None) -> Column:
        """The showing of the stimulus, in bins named by their last. The few past the usual length join the last."""
        size = width or -(-self.usual_length // MOST_BINS)
        return Column(np.minimum(-(-self.showings // size) * size, self.usual_length)[None].astype(float))

    def trial_type(self) -> Column:
        """Reward, punishment, mixed or test."""
        offers = self.task.offers
        return Column(np.where(offers.test, 3.0, np.array([0, 2, 1])[offers.valence])[None], _KINDS)

    def kind(self) -> Column:
        """The trial type, with the trials that have no better option set apart."""
        return Column(
            self.trial_type().values + len(_KINDS) * ~self.has_better,
            [*_KINDS, *(k + NO_BETTER for k in _KINDS)],
        )

    def best(self) -> Column:
        """The label of the better option, where there is exactly one."""
        offers, better = self.task.offers, self.task.better
        label = (offers.label * better).sum(axis=1)
        return Column(np.where((better.sum(axis=1) == 1) & (label >= 0), label, np.nan)[None], offers.labels)

    def on_offer(self) -> Column:
        """Whether the trial offers the run's most valuable option, its least valuable, both or neither."""
        offers, value = self.task.offers, pd.DataFrame(self.task.value)
        best, worst = (
            value.agg(end, axis=1).pipe(lambda own, end=end: own == own.groupby(offers.run).transform(end))
            for end in ("max", "min")
        )
        which = np.select([value.isna().all(axis=1), best & worst, best, worst], [np.nan, 2, 0, 1], 3)
        return Column(which[None], ["best", "worst", "both", "neither"])

    def from_reversal(self) -> Column:
        """Showings since the better option changed (0 is the first after it), or until it does."""
        offers = self.task.offers
        known = self.has_better & ~offers.test
        standing = pd.Series(np.where(known, number(*self.task.better.T), np.nan))
        before = standing.groupby(offers.series).ffill().groupby(offers.series).shift()
        at = (
            pd.Series(self.showings)
            .where(known & before.notna() & (standing != before))
            .groupby(offers.series)
        )
        since, until = self.showings - at.ffill(), self.showings - at.bfill()
        offset = until.where(until >= -_BEFORE_REVERSAL, since.where(since < _AFTER_REVERSAL))
        return Column(offset.where(known).to_numpy()[None])

    def transition(self) -> Column:
        """Whether a two-step trial led where its choice usually does. Replays keep this as recorded."""
        if "second_state" not in self.task.offers.table:
            raise InputError("Transitions need a two-step task, with the column 'second_state'.")
        direct, share = directness(self.task.offers)
        return Column(np.abs(direct - (share >= 0.5))[None], ["common", "rare"])

    def column(self, name: str) -> Column:
        """A derived column or else one of the table, so that no measure changes with a user's column names."""
        if name not in self.found:
            table = self.task.offers.table
            if name in (*FIXED, KIND):
                self.found[name] = getattr(self, name.removeprefix(PREFIX))()
            elif len(own := matching(name, table.columns)) == 1:
                is_number = table[own[0]].dtype.kind in "iuf" and name not in ("subject", "stimulus")
                self.found[name] = (
                    Column(numbers(table, own[0])[None]) if is_number else labelled(table[own[0]])
                )
            else:
                shown = [column for column in table if not str(column).startswith(PREFIX)]
                raise InputError(
                    f"The trials have no column {name!r}. Use one of {listing(shown, 40)}; one that hierq "
                    f"derives, {listing([*FIXED, *PLAYED], 30)}; or 'previous_' and one of these."
                )
        return self.found[name]


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of a task. `responses` are (run, row): ``choice`` as a place or -1, ``outcome``, and maybe ``rt``.

    With `one_step`, each response follows the recorded history rather than its own run's.
    """

    setting: Setting
    responses: Mapping[str, np.ndarray]
    one_step: bool = False
    found: dict[str, Column] = field(default_factory=dict)

    @property
    def past(self) -> Runs:
        """The runs in which earlier trials are looked up."""
        return self.setting.recorded if self.one_step else self

    def column(self, name: str) -> Column:
        """Any column, as it is in these runs."""
        if name in SECOND_STAGE or name in ("side", "outcome_unchosen"):
            raise InputError(f"Measures cannot follow {name!r} through a replay. Use 'choice' or 'outcome'.")
        if name not in self.found:
            if name in PLAYED:
                self.found[name] = getattr(self, name)()
            elif name.startswith("previous_"):
                values, labels = self.past.column(name.removeprefix("previous_"))
                previous = self.setting.previous
                self.found[name] = Column(np.where(previous < 0, np.nan, values[:, previous]), labels)
            else:
                return self.setting.column(name)
        return self.found[name]

    def _response(self, name: str) -> np.ndarray:
        if name not in self.responses:
            why = (
                "One-step predictions are of the response alone" if self.one_step else "The learner has none"
            )
            why = "Add +diffusion to the learner" if name == "rt" else why
            raise InputError(f"This measure needs the model's own {name!r}. {why}.")
        return self.responses[name]

    def _of_choice(self, by_place: np.ndarray) -> np.ndarray:
        choice = self.responses["choice"]
        return np.where(choice < 0, np.nan, by_place[np.arange(len(by_place)), choice])

    def choice(self) -> Column:
        """The label of the option chosen."""
        offers = self.setting.task.offers
        return Column(self._of_choice(offers.label), offers.labels)

    def outcome(self) -> Column:
        """The outcome, as typed."""
        return Column(self._response("outcome"))

    def rt(self) -> Column:
        """The time in seconds, on the trials whose recorded time is usable."""
        return Column(np.where(np.isnan(self.setting.recorded.responses["rt"]), np.nan, self._response("rt")))

    def optimal(self) -> Column:
        """Whether a better option was chosen, on trials that have one."""
        return Column(np.where(self.setting.has_better, self._of_choice(self.setting.task.better), np.nan))

    def chosen(self) -> Column:
        """`optimal` in words."""
        return Column(np.nan_to_num(1 - self.column("optimal").values, nan=2), ["better", "worse", "neither"])

    def result(self) -> Column:
        """Win or loss."""
        margin = self._response("outcome") - self.setting.par
        return Column(np.select([margin > 0, margin < 0], [0, 1], np.nan), ["win", "loss"])

    def stay(self) -> Column:
        """Whether the choice is the one last made for this stimulus."""
        now, before = self.column("choice").values, self.column("previous_choice").values
        return Column(np.where(np.isnan(now + before), np.nan, now == before))

    def win_stay_lose_shift(self) -> Column:
        """Whether the choice was a stay after a win, or a shift after a loss."""
        return Column(np.abs(self.column("stay").values - self.column("previous_result").values))

    def leading(self) -> Column:
        """Whether the option chosen is the one that has paid best lately. Ties share the credit."""
        offers, past = self.setting.task.offers, self.past.responses
        lately = np.full((len(past["choice"]), offers.item.max() + 1), np.nanmean(offers.outcome))
        credit, runs = np.empty(self.responses["choice"].shape), np.arange(len(lately))[:, None]
        position = count_in(offers.run)
        for rows in pd.Series(position).groupby(position).indices.values():
            values = np.where(offers.present[rows], lately[:, offers.item[rows]], -np.inf)
            ahead = values == values.max(axis=2, keepdims=True)
            own = self.responses["choice"][:, rows, None]
            credit[:, rows] = np.take_along_axis(ahead, own, axis=2)[..., 0] / ahead.sum(axis=2)
            item = offers.item[rows, past["choice"][:, rows]]
            lately[runs, item] += _RECENCY * np.nan_to_num(past["outcome"][:, rows] - lately[runs, item])
        return Column(credit)

    def success(self) -> Column:
        """`optimal` or, on trials with no better option, `leading`."""
        optimal, has_better = self.column("optimal"), self.setting.has_better
        if has_better[self.setting.scored].all():
            return optimal
        return Column(np.where(has_better, optimal.values, self.column("leading").values))


FIXED = ("trial_type", "showing", "best", "on_offer", "from_reversal", "transition")
PLAYED = (
    "choice",
    "outcome",
    "rt",
    "optimal",
    "chosen",
    "result",
    "stay",
    "win_stay_lose_shift",
    "leading",
    "success",
)
