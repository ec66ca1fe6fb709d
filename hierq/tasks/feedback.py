"""What each option would have given on each trial of recorded data, so that a learner can replay the task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError
from hierq.tasks.schedule import COMMON, SHOWINGS

Rates = Mapping[Any, Mapping[float, float]] | None


@dataclass(frozen=True, eq=False)
class Feedback:
    """Outcomes as typed. `known` is (row, option); where `pool` is not -1, they are drawn from ``pools[pool]``."""

    source: str
    known: np.ndarray
    pool: np.ndarray
    pools: list[tuple[np.ndarray, np.ndarray]]

    def expected(self) -> np.ndarray:
        """The mean outcome, as (row, option)."""
        means = np.array([values @ chances for values, chances in self.pools] + [0.0])
        return np.where(self.pool < 0, self.known, means[self.pool])

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """`n` schedules, as (schedule, row, option)."""
        payoffs = np.repeat(self.known.reshape(1, -1), n, axis=0)
        places = pd.Series(self.pool.ravel()).groupby(self.pool.ravel()).indices
        for k, (values, chances) in enumerate(self.pools):
            payoffs[:, places[k]] = rng.choice(values, size=(n, len(places[k])), p=chances)
        return payoffs.reshape(n, *self.known.shape)


def feedback(table: pd.DataFrame, options: np.ndarray, rates: Rates = None) -> Feedback:
    """Stated `rates` if given; else the task's schedule where the table tells it; else empirical rates.

    `options` holds each row's labels of option A and option B.
    """
    answered = table["choice"].notna().to_numpy()
    chose = options == table["choice"].to_numpy(object, na_value=None)[:, None]
    chose &= answered[:, None]
    outcome = table["outcome"].to_numpy(float, na_value=np.nan)
    other = np.full(len(table), np.nan)
    if "outcome_unchosen" in table:
        other = table["outcome_unchosen"].to_numpy(float, na_value=np.nan)
    if rates is None and np.isnan(other[answered]).any():
        other = _papers_schedule(table, chose[:, 1], answered, outcome) if np.isnan(other).all() else other
    known = np.where(answered[:, None], np.where(chose, outcome[:, None], other[:, None]), 0.0)
    if rates is None and np.isfinite(known).all():
        return Feedback("the task's schedule", known, np.full(known.shape, -1), [])

    # Where images are assigned at random, being the optimal option says more than an option's label does.
    role = options
    if rates is None and "optimal" in table and table["optimal"][answered].notna().all():
        role = chose == (table["optimal"] == 1).to_numpy()[:, None]
    cells = pd.DataFrame(
        {name: np.repeat(table[name].to_numpy(object), 2) for name in ("stimulus", "trial_type")}
    )
    cells = cells.assign(option=role.ravel(), seen=known.ravel())[np.repeat(answered, 2)]
    pool = np.full(known.size, -1)
    pools: list[tuple[np.ndarray, np.ndarray]] = []
    for (stimulus, _, option), cell in cells.groupby(
        ["stimulus", "trial_type", "option"], dropna=False, sort=False
    ):
        chances = (
            cell["seen"].value_counts(normalize=True) if rates is None else _stated(rates, stimulus, option)
        )
        if chances.empty or pd.isna(option):
            raise InputError(
                f"Nobody chose one of the options of stimulus {str(stimulus)!r}, so its outcomes are unknown. "
                "State them: rates={(stimulus, choice): {outcome: probability}}."
            )
        pool[cell.index] = len(pools)
        pools.append((chances.sort_index().index.to_numpy(float), chances.sort_index().to_numpy(float)))
    source = "empirical outcome rates" if rates is None else "stated outcome rates"
    return Feedback(source, np.zeros(known.shape), pool.reshape(known.shape), pools)


def _stated(rates: Mapping[Any, Mapping[float, float]], stimulus: Any, option: Any) -> pd.Series:
    by_text = {
        tuple(map(str, key)) if isinstance(key, tuple) else str(key): value for key, value in rates.items()
    }
    chances = pd.Series(by_text.get((str(stimulus), str(option)), by_text.get(str(option), {})), dtype=float)
    if not np.isclose(chances.sum(), 1) or (chances < 0).any():
        raise InputError(
            f"rates needs probabilities that sum to 1 for choice {str(option)!r} on stimulus {str(stimulus)!r}, "
            f"like {{({str(stimulus)!r}, {str(option)!r}): {{1: 0.8, 0: 0.2}}}}."
        )
    return chances / chances.sum()


def _papers_schedule(
    table: pd.DataFrame, chose_b: np.ndarray, answered: np.ndarray, outcome: np.ndarray
) -> np.ndarray:
    """The unchosen option's outcome if this is the papers' task, where exactly one answer is correct; else NaN.

    The task is recognised by its signature: read that way, every stimulus is in one category 8 times in 10.
    """
    unknown, size = np.full(len(table), np.nan), np.nanmax(np.abs(outcome[answered]))
    if table["trial_type"][answered].isna().any() or not np.isin(np.abs(outcome[answered]), [0, size]).all():
        return unknown
    rewarding = table["trial_type"].isin(["reward"]).to_numpy()
    is_b = chose_b == ((outcome != 0) == rewarding)
    keys = [table[name].to_numpy(object) for name in ("subject", "session", "stimulus") if name in table]
    counts = (
        pd.DataFrame({"b": is_b & answered, "a": ~is_b & answered, "all": 1}).groupby(keys, sort=False).sum()
    )
    fewer, more = counts[["a", "b"]].min(axis=1), counts[["a", "b"]].max(axis=1)
    fits = (more * SHOWINGS <= counts["all"] * COMMON) & (
        fewer * SHOWINGS <= counts["all"] * (SHOWINGS - COMMON)
    )
    return np.where(rewarding, size, -size) - outcome if fits.all() else unknown
