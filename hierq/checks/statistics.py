"""The summaries that predictive checks compare, computed for many replayed data sets at once."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hierq.behaviour import stay_shift
from hierq.errors import InputError
from hierq.likelihood.lanes import Lanes
from hierq.tasks.feedback import Feedback

_MOST_BINS = 10


class _Cells:
    """Rates within each (unit, cell), and then their mean or sd over the units of each cell."""

    def __init__(self, keys: pd.DataFrame, unit: np.ndarray) -> None:
        grouped = keys.groupby(list(keys), observed=True)
        self.index, cell = grouped.size().index, grouped.ngroup().to_numpy()
        pairs, own = np.unique(np.column_stack([cell, unit]), axis=0, return_inverse=True)
        self.to_units = sparse.csr_array((np.ones(len(own)), (np.arange(len(own)), own)))
        self.bounds = np.searchsorted(pairs[:, 0], np.arange(1, len(self.index)))

    def summary(self, events: np.ndarray, chances: np.ndarray, how: Any = np.nanmean) -> np.ndarray:
        """(replicate, cell), from (replicate, trial) events and the trials on which they could happen."""
        with warnings.catch_warnings(
            action="ignore", category=RuntimeWarning
        ):  # cells with no chance are NaN
            rates = ((events & chances) @ self.to_units) / (
                np.broadcast_to(chances, events.shape) @ self.to_units
            )
            return np.column_stack([how(part, axis=1) for part in np.split(rates, self.bounds, axis=1)])


class Statistics:
    """Learning curves, win-stay and lose-shift, and the spread between subjects, over the fitted trials."""

    def __init__(self, lanes: Lanes, feedback: Feedback, group_of_unit: Any) -> None:
        self.lanes, at = lanes, lanes.observed
        self.rows, table = lanes.rows[at], lanes.table.iloc[lanes.rows[at]]
        self.choice, self.outcome = np.full((2, 1, len(lanes.table)), np.nan)
        self.choice[0, self.rows], self.outcome[0, self.rows] = (
            lanes.fields["choice"][at],
            lanes.fields["outcome"][at],
        )

        if "optimal" in table:
            self.has_optimal = table["optimal"].notna().to_numpy()
            self.b_is_optimal = (table["optimal"] == 1).to_numpy() == (lanes.fields["choice"][at] > 0)
        else:
            lead = (
                pd.Series(np.diff(feedback.expected()[self.rows])[:, 0])
                .groupby(lanes.lane[at])
                .transform("mean")
            )
            self.has_optimal, self.b_is_optimal = (lead != 0).to_numpy(), (lead > 0).to_numpy()

        kind = table["trial_type"].astype(object).fillna("mixed").to_numpy()
        keys = pd.DataFrame({"group": group_of_unit[lanes.unit[at]], "trial_type": kind})
        if (
            "block" in table
            and table["block"].notna().all()
            and 1 < table["block"].nunique() <= 2 * _MOST_BINS
        ):
            time = {"block": table["block"].to_numpy()}
        else:
            showing = (np.arange(len(lanes.lane)) - np.searchsorted(lanes.lane, lanes.lane))[at]
            usual = int(np.median(np.bincount(lanes.lane)[lanes.lane]))
            width = -(-usual // _MOST_BINS)
            # Each bin is named by its last showing; the few showings past the usual length join the last bin.
            time = {"showing": np.minimum((showing // width + 1) * width, usual)}
        self.overall, self.in_time = _Cells(keys, lanes.unit[at]), _Cells(keys.assign(**time), lanes.unit[at])

    def of(self, choice: np.ndarray, outcome: np.ndarray) -> list[np.ndarray]:
        """The summaries of whole runs, given as (replicate, row of the table)."""
        moves = stay_shift(self.lanes.table, choice, outcome)
        return self._summaries(choice[:, self.rows] > 0, moves, False)

    def one_step(self, chose_b: np.ndarray) -> list[np.ndarray]:
        """The summaries of choices (replicate, trial of the lanes) that each follow the real history."""
        chose_b = chose_b[:, self.lanes.observed]
        moves = stay_shift(self.lanes.table, self.choice, self.outcome)
        return self._summaries(chose_b, moves, chose_b != (self.choice[:, self.rows] > 0))

    def _summaries(self, chose_b: np.ndarray, moves: Any, flipped: Any) -> list[np.ndarray]:
        optimal = chose_b == self.b_is_optimal
        pairs = ((moves.win_stay, moves.after_win), (moves.lose_shift, moves.after_loss))
        rates = [
            self.overall.summary(made[:, self.rows] ^ flipped, could[:, self.rows]) for made, could in pairs
        ]
        spread = self.overall.summary(
            optimal, self.has_optimal, lambda rates, axis: np.nanstd(rates, axis, ddof=1)
        )
        return [100 * self.in_time.summary(optimal, self.has_optimal), np.hstack(rates), 100 * spread]

    def tables(self, replicates: list[list[np.ndarray]], prob: float) -> list[pd.DataFrame]:
        """The observed summaries beside the replicates' distribution."""
        if not 0 < prob < 1:
            raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
        blank = pd.DataFrame(index=self.overall.index)
        both = pd.concat({"win-stay": blank, "lose-shift": blank}, names=["response"]).index
        indexes = (
            self.in_time.index,
            both.reorder_levels(["group", "trial_type", "response"]),
            self.overall.index,
        )
        tables = []
        for index, seen, parts in zip(
            indexes, self.of(self.choice, self.outcome), zip(*replicates, strict=True), strict=True
        ):
            drawn, observed = pd.DataFrame(np.vstack(parts)), seen[0]
            tail = (
                np.minimum((drawn <= observed + 1e-9).sum(), (drawn >= observed - 1e-9).sum()) / drawn.count()
            )
            low, high = (drawn.quantile(0.5 + side * prob / 2) for side in (-1, 1))
            columns = {
                "observed": observed,
                "predicted": drawn.mean(),
                "low": low,
                "high": high,
                "p": (2 * tail).clip(upper=1),
            }
            tables.append(pd.DataFrame(columns).set_axis(index).dropna(subset="observed"))
        return tables
