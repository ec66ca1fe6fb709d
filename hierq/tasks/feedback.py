"""What each option gives on each trial: an outcome that is known, or one drawn from a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.tasks.offers import number, numbers
from hierq.trials.headers import find_column
from hierq.trials.labels import fold

Rates = Mapping[Any, Mapping[float, float] | str] | None
SCHEDULE, STATED, EMPIRICAL = "the task's schedule", "stated outcome rates", "empirical outcome rates"


@dataclass(frozen=True, eq=False)
class Feedback:
    """Outcomes as typed, by (row, place).

    Where `known` is NaN, the outcome comes from `pool` (-1 for none). `pools` has the columns ``pool``,
    ``outcome`` and ``chance``, sorted by pool.
    """

    source: str
    known: np.ndarray
    pool: np.ndarray
    pools: pd.DataFrame

    @classmethod
    def of(cls, source: str, known: np.ndarray, pool: Any = -1, parts: Sequence[Any] = ()) -> Feedback:
        """From `parts`, each being arrays of pools, outcomes and weights."""
        rows = np.hstack([np.empty((3, 0)), *(np.array(part, dtype=float) for part in parts)])
        weights = pd.Series(rows[2]).groupby([rows[0].astype(int), rows[1]]).sum()
        chances = (weights / weights.groupby(level=0).transform("sum"))[weights > 0]
        pools = chances.rename_axis(["pool", "outcome"]).reset_index(name="chance")
        return cls(source, known, np.broadcast_to(pool, known.shape), pools)

    @property
    def given(self) -> np.ndarray:
        """Which places have an outcome, known or drawn."""
        return np.isfinite(self.known) | (self.pool >= 0)

    def take(self, rows: np.ndarray) -> Feedback:
        """The feedback of these rows."""
        return replace(self, known=self.known[rows], pool=self.pool[rows])

    def expected(self) -> np.ndarray:
        """The mean outcome of each place."""
        means = (self.pools["outcome"] * self.pools["chance"]).groupby(self.pools["pool"]).sum()
        drawn = means.reindex(self.pool.ravel()).to_numpy(float).reshape(self.pool.shape)
        return np.where(np.isnan(self.known), drawn, self.known)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """`n` schedules, as (schedule, row, place), with 0 where there is no outcome."""
        payoffs = np.repeat(np.nan_to_num(self.known)[None], n, axis=0)
        drawn = np.isnan(self.known) & (self.pool >= 0)
        # Pool k covers the numbers from k to k + 1, so one search serves all pools.
        earlier = self.pools["chance"].groupby(self.pools["pool"]).cumsum() - self.pools["chance"]
        starts = (self.pools["pool"] + earlier).to_numpy(float)
        points = self.pool[drawn] + rng.random((n, int(drawn.sum()))) * (1 - 1e-8)
        payoffs[:, drawn] = self.pools["outcome"].to_numpy()[np.searchsorted(starts, points, "right") - 1]
        return payoffs


def _key(label: Any) -> Any:
    return tuple(map(fold, label)) if isinstance(label, tuple) else fold(label)


def stated(table: pd.DataFrame, options: np.ndarray, picked: np.ndarray, rates: Any) -> Feedback:
    """The feedback that `rates` describe. Options that they do not name get none."""
    if not isinstance(rates, Mapping):
        raise InputError(
            "rates takes a mapping from each option to its outcomes' probabilities or to a column, like "
            f"{{'A': {{1: 0.8, 0: 0.2}}}} or {{'A': 'payoff_A'}}, not a {type(rates).__name__}."
        )
    by_key = {_key(key): value for key, value in rates.items()}
    stimuli = np.repeat(np.asarray(table.get("stimulus", [""] * len(table)), dtype=object), options.shape[1])
    cell = number(options.ravel(), *([stimuli] if any(isinstance(key, tuple) for key in by_key) else []))
    read, pool = np.full(cell.shape, np.nan), np.full(cell.shape, -1)
    parts: list[Any] = []
    for at in pd.Series(cell).groupby(cell).indices.values():
        stimulus, option = stimuli[at[0]], options.flat[at[0]]
        rate = by_key.get(_key((stimulus, option)), by_key.get(_key(option)))
        if isinstance(rate, str):
            read[at] = _column(table, rate)[at // options.shape[1]]
        elif rate is not None:
            chances = _chances(rate, option)
            pool[at] = len(parts)
            parts.append((np.full(len(chances), len(parts)), chances.index, chances))
    read, pool = read.reshape(options.shape), pool.reshape(options.shape)
    listed, outcome = np.isfinite(read), numbers(table, "outcome")
    compared = picked & listed & np.isfinite(outcome)[:, None]
    said, got = read[compared], outcome[compared.any(axis=1)]
    in_range = listed.any() and (abs(read[listed] - 0.5) <= 0.5).all()
    names = [name for name in rates.values() if isinstance(name, str)]
    if not in_range and (chances := [name for name in names if name.startswith("chance_")]):
        raise InputError(f"The columns {listing(chances)} hold chances, which run from 0 to 1. Correct them.")
    # Before anyone has played, numbers from 0 to 1 are chances unless their columns' names say otherwise.
    are_chances = in_range and not all(name.startswith("outcome_") for name in names)
    if np.allclose(said, got) and (compared.any() or not are_chances):
        return Feedback.of(STATED if parts else SCHEDULE, read, pool, parts)

    low, high = _two_outcomes(table, outcome)
    won = (outcome == high)[compared.any(axis=1)]
    contrary = np.dot(said - said.mean(), won) < -2 * said.std() * len(said) ** 0.5 if len(said) else False
    if not in_range or np.isnan(low).any() or contrary:
        raise InputError(
            f"The columns {listing(names)} do not match 'outcome'. "
            "Each must hold what its option would have given or, in a task with two outcomes, its chance of the "
            "higher one. Check which column goes with which option."
        )
    rows, chance = np.nonzero(listed)[0], read[listed]
    pool[listed] = own = len(parts) + np.arange(len(rows))
    parts += [(own, low[rows], 1 - chance), (own, high[rows], chance)]
    return Feedback.of(STATED, np.full(read.shape, np.nan), pool, parts)


def _column(table: pd.DataFrame, name: str) -> np.ndarray:
    name = find_column(name, table.columns, "rates=")
    if table[name].dtype.kind not in "biuf" or np.isinf(values := numbers(table, name)).any():
        raise InputError(f"Column {name!r} says what an option gives, so it must hold finite numbers.")
    return values


def _chances(rate: Any, option: Any) -> pd.Series:
    pairs = rate.items() if isinstance(rate, Mapping) else ()
    chances = pd.to_numeric(pd.Series([chance for _, chance in pairs], dtype=object), errors="coerce")
    chances.index = pd.to_numeric(pd.Index([outcome for outcome, _ in pairs], dtype=object), errors="coerce")
    if not (np.isclose(chances.sum(), 1) and (chances >= 0).all() and np.isfinite(chances.index).all()):
        raise InputError(
            f"rates needs outcomes with probabilities that sum to 1 for choice {str(option)!r}, like "
            f"{{1: 0.8, 0: 0.2}}, not {rate!r}."
        )
    return chances


def _two_outcomes(table: pd.DataFrame, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lower and higher outcome: those recorded, or else 0 and 1 (-1 and 0 on punishment trials)."""
    punishing = np.asarray(table.get("trial_type", [""] * len(table)), dtype=object) == "punishment"
    seen = pd.Series(outcome).groupby(punishing)
    count = seen.transform("nunique").to_numpy()
    low = np.select([count < 2, count == 2], [-1.0 * punishing, seen.transform("min")], np.nan)
    return low, np.where(count < 2, low + 1, seen.transform("max"))


def column_sets(columns: Sequence[Any], labels: Sequence[Any]) -> dict[str, dict[Any, str]]:
    """The sets of columns that are one stem followed by each label, such as ``payoff_1`` to ``payoff_4``."""
    names = {fold(name): name for name in columns if isinstance(name, str)}
    first = fold(labels[0])
    stems = [name.removesuffix(first) for name in names if name.endswith(first)]
    return {
        stem: {label: names[stem + fold(label)] for label in labels}
        for stem in stems
        if all(stem + fold(label) in names for label in labels)
    }
