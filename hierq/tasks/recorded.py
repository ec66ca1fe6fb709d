"""The task behind recorded trials: what each option would have given, and which were the better ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.tasks.feedback import SCHEDULE, Feedback, Rates, column_sets, stated
from hierq.tasks.inference import Estimate, estimate
from hierq.tasks.offers import Offers, numbers
from hierq.tasks.optimal import stated_better
from hierq.tasks.schedule import unchosen_outcomes
from hierq.trials.declared import RESERVED
from hierq.trials.headers import OPTIONAL, REQUIRED

# Estimated options count as equal within this many standard errors, or this share of the range on offer.
_ERRORS, _SHARE = 2.5, 0.1
_ECHO_ROWS = 5000


class UnknownTask(InputError):
    """The trials do not tell what the other options would have given, so whole runs cannot be replayed."""


@dataclass(frozen=True, eq=False)
class Task:
    """A task, as `rates` state it or as far as its trials reveal it. Arrays are (row, place) of the `offers`."""

    offers: Offers
    rates: Rates = None

    @property
    def paying(self) -> Task:
        """The stage whose options pay: in a task of one stage, itself."""
        return self

    @cached_property
    def marked(self) -> np.ndarray:
        """1 for the options that the table calls better, 0 for the others, and NaN where it is silent."""
        return stated_better(self.offers)

    @cached_property
    def columns(self) -> dict[object, str]:
        """The columns, one for each option, that hold its outcomes or its chances; empty if there are none."""
        offers = self.offers
        for stem, columns in column_sets(list(offers.table), offers.labels).items():
            if all(offers.table[name].dtype.kind in "iuf" for name in columns.values()):
                listed = np.column_stack([numbers(offers.table, name) for name in columns.values()])
                listed = listed[offers.paid, offers.label[offers.paid, offers.chosen[offers.paid]]]
                if stem == "chance_" or np.allclose(listed, offers.outcome[offers.paid]):
                    return columns
        return {}

    @cached_property
    def echoes(self) -> list[str]:
        """The user's columns that add up to ``outcome`` or ``optimal``, and so belong to the recorded choices."""
        table, rates = self.offers.table, (self.rates or self.paying.columns).values()
        rows = np.flatnonzero(self.offers.paid)
        rows = (
            table.iloc[rows[:: 1 + len(rows) // _ECHO_ROWS]].select_dtypes(["number", "bool"]).astype(float)
        )
        rows = rows.loc[:, np.isfinite(rows).all() & (rows.nunique() > 1)]
        rows = (rows - rows.mean()) / rows.std()
        own = [*REQUIRED, *OPTIONAL, *RESERVED, *(name for name in rates if isinstance(name, str))]
        theirs, found = rows.drop(columns=own, errors="ignore"), []
        for target in (
            {"outcome", "optimal"}.intersection(rows) if len(rows) > 20 + 2 * theirs.shape[1] else ()
        ):
            weights = np.linalg.lstsq(theirs, rows[target])[0]
            if np.allclose(theirs @ weights, rows[target], atol=1e-6):
                found += list(theirs.columns[np.abs(weights) > 1e-6])
        return found

    @cached_property
    def _told(self) -> Feedback:
        """What is stated or was shown, with no estimates."""
        offers = self.offers
        if (rates := self.columns or None if self.rates is None else self.rates) is not None:
            told = stated(offers.table, offers.options, offers.picked & offers.paid[:, None], rates)
            if self.rates is not None and (lacking := self._lacking(told)).any():
                stimulus, option = self._names(lacking)
                raise InputError(
                    f"rates does not say what choice {option!r} gives on {stimulus}. Add probabilities that sum "
                    f"to 1, like {{{option!r}: {{1: 0.8, 0: 0.2}}}}, or a column with no gaps."
                )
            if told.source == SCHEDULE or not self._lacking(told).any():
                return told
        other = np.full(len(offers.table), np.nan)
        if offers.options.shape[1] == 2:
            other = numbers(offers.table, "outcome_unchosen")
            other = unchosen_outcomes(offers) if np.isnan(other).all() else other
        known = np.where(offers.picked, offers.outcome[:, None], other[:, None])
        return Feedback.of(SCHEDULE, np.where(offers.paid[:, None], known, np.nan))

    @cached_property
    def _estimate(self) -> Estimate:
        return estimate(self.offers, self._told.known, self.marked)

    def _lacking(self, feedback: Feedback) -> np.ndarray:
        return self.offers.present & self.offers.paid[:, None] & ~feedback.given

    def _names(self, places: np.ndarray) -> tuple[str, str]:
        """The stimulus and the option at the first of these places."""
        row, place = np.argwhere(places)[0]
        offered = self.offers.options[row]
        stimulus = str(self.offers.table["stimulus"].iloc[row])
        several = self.offers.table["stimulus"].nunique() > 1
        where = (
            f"stimulus {stimulus!r}" if several else f"the trials with {listing(offered[pd.notna(offered)])}"
        )
        return where, str(offered[place])

    @cached_property
    def feedback(self) -> Feedback:
        """What every option gives on every answered trial. Raises `UnknownTask` if that cannot be known."""
        if not self._lacking(self._told).any():
            return self._told
        found = self._estimate
        lacking = self._lacking(found.feedback)
        if (lacking & found.changing).any():
            marked = np.isfinite(self.marked[lacking & found.changing]).all()
            remedy = (
                ""
                if marked
                else ", a column 'optimal' (1 where the choice was the better one) or 'optimal_choice' (the "
                "better option), or a column 'block' that changes when the rates do"
            )
            raise UnknownTask(
                f"The task cannot be replayed: on {self._names(lacking & found.changing)[0]} the outcome rates "
                "change within a run, as after a reversal or a drift, and the table does not say how. It needs "
                f"a column for each option's outcomes or chances (rates={{option: column}}){remedy}. "
                "One-step predictions need none of this."
            )
        if lacking.any():
            raise UnknownTask(
                f"The task cannot be replayed: nobody with this schedule chose one of the options on "
                f"{self._names(lacking)[0]}, so its outcomes are unknown. State them: "
                "rates={(stimulus, choice): {outcome: probability}}. One-step predictions do not need them."
            )
        return found.feedback

    @property
    def is_stated(self) -> bool:
        """Whether every option's chances are stated, so that its value needs no estimate."""
        return self.paying._told.source != SCHEDULE

    @cached_property
    def _worth(self) -> tuple[np.ndarray, np.ndarray]:
        offers = self.offers
        mean, error = self._told.expected(), np.zeros(offers.options.shape)
        if not self.is_stated:
            found = self._estimate
            # Where rates wander but every outcome is on record, the better option is the one that paid more.
            mean = np.where(found.changing & ~self._lacking(self._told).any(), mean, found.mean)
            error = np.where(found.changing, 0, found.error)
        learned = pd.Series(np.where(offers.test[:, None], np.nan, mean).ravel())
        learned = learned.groupby(offers.item.ravel()).transform("mean").to_numpy().reshape(mean.shape)
        mean = np.where(offers.test[:, None], learned, mean)
        return np.where(offers.present, mean, -np.inf), np.where(offers.test[:, None], 0, error)

    @property
    def value(self) -> np.ndarray:
        """Each option's mean outcome: in a test, its mean while it was learned. NaN where it is unknown."""
        return np.where(self.offers.present, self._worth[0], np.nan)

    @cached_property
    def better(self) -> np.ndarray:
        """Which options are the better ones. None is, where all are equal or their values are unknown."""
        better, present = self.marked == 1, self.offers.present
        silent = np.isnan(self.marked[:, 0])
        # Among three or more, a wrong choice does not show the right one, and stated chances do.
        if present.shape[1] > 2 and self.is_stated and "optimal_choice" not in self.offers.table:
            silent = np.ones_like(silent)
        if (silent := silent & (self.offers.chosen >= 0)).any():
            mean, error = self._worth
            top = mean.max(axis=1, keepdims=True)
            spread = top - np.where(present, mean, np.inf).min(axis=1, keepdims=True)
            error = np.hypot(error, np.take_along_axis(error, mean.argmax(axis=1)[:, None], axis=1))
            margin = np.where(error > 0, np.maximum(_ERRORS * error, _SHARE * spread), 1e-9)
            better = np.where(silent[:, None], mean >= top - margin, better)
        return better & (present & ~better).any(axis=1, keepdims=True)
