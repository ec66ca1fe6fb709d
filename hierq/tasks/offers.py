"""What was on offer on each trial, and which trials and options belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hierq.trials.declared import declared, is_test
from hierq.trials.labels import natural_key


def number(*keys: Any) -> np.ndarray:
    """Number the distinct combinations of `keys` from 0, in order of appearance."""
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, labels = pd.factorize(key, use_na_sentinel=False)
        combined = pd.factorize(combined * len(labels) + codes)[0]
    return combined


def count_in(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries are in the same group."""
    return pd.Series(groups).groupby(groups).cumcount().to_numpy()


def numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    """A column as floats; all NaN if the table has none of that name."""
    return table[column].to_numpy(float, na_value=np.nan) if column in table else np.full(len(table), np.nan)


@dataclass(frozen=True, eq=False)
class Offers:
    """Trials in order of presentation, with the labels of their `options` (row, place).

    `present` marks the places that hold an option: one of a pair that nobody chose is there, with no label.
    `chosen` is a place, or -1 on a miss. `restarts` are the columns whose changes begin a new run.
    """

    table: pd.DataFrame
    options: np.ndarray
    present: np.ndarray
    chosen: np.ndarray
    restarts: Sequence[str]

    def cells(self, *columns: str) -> np.ndarray:
        """Number the combinations of these columns."""
        return number(np.zeros(len(self.table)), *(self.table[name].array for name in columns))

    @cached_property
    def picked(self) -> np.ndarray:
        """Which place was chosen, as a mask."""
        return self.chosen[:, None] == np.arange(self.options.shape[1])

    @cached_property
    def test(self) -> np.ndarray:
        """Which trials are in a test phase."""
        return is_test(self.table)

    @cached_property
    def paid(self) -> np.ndarray:
        """Which trials gave an outcome."""
        return (self.chosen >= 0) & ~self.test

    @cached_property
    def outcome(self) -> np.ndarray:
        """Outcomes as typed; NaN where none was given."""
        return np.where(self.paid, numbers(self.table, "outcome"), np.nan)

    @cached_property
    def labels(self) -> list[Any]:
        """Every option's label, in natural order."""
        return sorted(pd.Series(self.options.ravel()).dropna().unique().tolist(), key=natural_key)

    @cached_property
    def label(self) -> np.ndarray:
        """Each place's position in `labels`, or -1."""
        return (
            pd.Index(self.labels, dtype=object).get_indexer(self.options.ravel()).reshape(self.options.shape)
        )

    @cached_property
    def run(self) -> np.ndarray:
        """Each stretch of one subject's trials over which values run on."""
        return self.cells("subject", *self.restarts)

    @cached_property
    def stimulus(self) -> np.ndarray:
        """The stimulus or, where options recur, the set on offer. It is the same number for everyone."""
        return number(*self.label.T) if declared(self.table).offered else self.cells("stimulus")

    @cached_property
    def series(self) -> np.ndarray:
        """One run's showings of one stimulus."""
        return number(self.run, self.stimulus)

    @cached_property
    def option(self) -> np.ndarray:
        """A number for the option in each place, the same for everyone."""
        places = np.arange(self.options.shape[1])
        return (
            self.label + 1 if declared(self.table).offered else self.stimulus[:, None] * len(places) + places
        )

    @cached_property
    def item(self) -> np.ndarray:
        """A number for each option in each run. Within a run, numbers follow the order of the labels."""
        combined = self.run[:, None] * (self.option.max() + 1) + self.option
        return np.unique(combined, return_inverse=True)[1].reshape(combined.shape)

    @cached_property
    def family(self) -> np.ndarray:
        """For each item, the set of items that it meets outside a test, directly or through others."""
        rows, places = np.nonzero(self.present & ~self.test[:, None])
        size = self.item.max() + 1
        links = (np.ones(len(rows), bool), (self.item[rows, 0], self.item[rows, places]))
        return connected_components(sparse.coo_array(links, shape=(size, size)), directed=False)[1]

    @cached_property
    def mixed(self) -> np.ndarray:
        """Which trials' stimulus can both win and lose, even if this subject happened to see only one of these."""
        both = self.table["trial_type"].isna().to_numpy() & (np.nan_to_num(self.outcome) != 0)
        return np.isin(self.stimulus, self.stimulus[both])

    @cached_property
    def valence(self) -> np.ndarray:
        """+1 on reward trials, -1 on punishment trials, and 0 on the others."""
        kind = self.table["trial_type"]
        return (kind.isin(["reward"]).to_numpy(int) - kind.isin(["punishment"]).to_numpy(int)) * ~self.mixed
