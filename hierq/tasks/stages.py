"""Two-step tasks, in which the first choice leads to one of two states, and a choice there is what pays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.tasks.offers import Offers
from hierq.tasks.recorded import Task
from hierq.trials import levels
from hierq.trials.labels import cell_text

COMMON_TRANSITION = 0.7


def directness(offers: Offers) -> tuple[np.ndarray, np.ndarray]:
    """Whether each trial's state has the same place as its choice (NaN on a miss), and how often it does in its run."""
    states = offers.table["second_state"]
    state = states.isin(levels(states[offers.chosen >= 0])[1:]).to_numpy()
    direct = pd.Series(np.where(offers.chosen < 0, np.nan, state == offers.chosen))
    return direct.to_numpy(), direct.groupby(offers.run).transform("mean").to_numpy()


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoStepTask(Task):
    """`offers` are those of the first stage. Outcomes belong to the `second_options` of the two `states`."""

    states: Sequence[Any]
    second_options: Sequence[Sequence[Any]]

    @cached_property
    def pairs(self) -> np.ndarray:
        """The (state, option) of each of the four places that pay. An option that nobody chose is None."""
        own = zip(self.states, self.second_options, strict=True)
        return np.array(
            [(state, [*options, None][k]) for state, options in own for k in (0, 1)], dtype=object
        )

    @cached_property
    def second(self) -> Task:
        """The second stage as a four-armed bandit, whose options are labelled like ``1_2``."""
        first, table = self.offers, self.offers.table
        picks = [table["second_state"].isin([s]) & table["second_choice"].isin([o]) for s, o in self.pairs]
        labels = np.array(["_".join(map(cell_text, pair)) for pair in self.pairs], dtype=object)
        offers = Offers(
            table.drop(columns=["optimal", "optimal_choice"], errors="ignore"),
            np.tile(labels, (len(table), 1)),
            np.ones((len(table), 4), bool),
            np.where(first.chosen < 0, -1, np.argmax(picks, axis=0)),
            first.restarts,
        )
        return Task(offers, self.rates)

    @property
    def paying(self) -> Task:
        """The stage whose options pay."""
        return self.second

    @cached_property
    def _worth(self) -> tuple[np.ndarray, np.ndarray]:
        best = self.second.value.reshape(-1, 2, 2).max(axis=2)
        share = directness(self.offers)[1][:, None]
        return share * best + (1 - share) * best[:, ::-1], np.zeros(best.shape)
