"""A measure's value for each subject and cell, computed for many replayed data sets at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.checks.history import Column, Runs, Setting
from hierq.errors import InputError, listing, whole_number
from hierq.trials.headers import column_names
from hierq.trials.labels import fold
from hierq.trials.table import as_list

MAX_CELLS = 20_000


@dataclass(frozen=True)
class Measure:
    """Something measured on each trial, and averaged for each subject within cells of trials.

    Columns are those of the trials, or ones that hierq derives anew from each run's choices and outcomes,
    such as ``optimal``, ``stay``, ``previous_result``, ``showing`` and ``from_reversal``.

    Parameters
    ----------
    of : str
        The column to average. A column of labels, such as ``choice``, gives the share of each.
    per : str or sequence of str
        The columns that make the cells. Plots run along the last.
    where : mapping, optional
        Keep only the trials with these values, as in ``{"trial_type": "test"}``.
    equals : optional
        Measure the share of trials on which `of` has this value.
    quantiles : sequence of float
        Take these quantiles of each subject's trials, in place of their mean.
    width : int, optional
        How many showings make one bin of ``showing``. By default there are about ten bins.
    title : str
        For plots and the report.

    Examples
    --------
    >>> Measure("stay", per=["previous_result", "previous_transition"]).per
    ('previous_result', 'previous_transition')
    """

    of: str
    per: str | Sequence[str] = ()
    where: Mapping[str, Any] | None = None
    equals: Any = None
    quantiles: Sequence[float] = ()
    width: int | None = None
    title: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "per", tuple(dict.fromkeys(column_names(self.per, "per"))))
        object.__setattr__(self, "quantiles", tuple(as_list(self.quantiles)))
        if not isinstance(self.of, str) or not isinstance(self.where, Mapping | None):
            raise InputError(
                "A measure names a column, and where= is a mapping, as in "
                "Measure('optimal', per='block', where={'trial_type': 'reward'})."
            )
        if not all(isinstance(q, float | int) and 0 <= q <= 1 for q in self.quantiles):
            raise InputError(
                f"quantiles must lie between 0 and 1, like [0.1, 0.5, 0.9], not {self.quantiles}."
            )
        if clash := {"group", "subject", self.of}.intersection(self.per):
            raise InputError(f"per= cannot name {listing(clash)}. For groups of subjects, use by=.")
        if self.width is not None:
            whole_number(self.width, "width", 1)


class Tally:
    """A `measure` in the cells that the recorded trials fill, within each `group`."""

    def __init__(self, measure: Measure, setting: Setting, group: Column) -> None:
        self.measure, self.setting, self.group = measure, setting, group
        self.subject, self.subjects = setting.column("subject")
        recorded = setting.recorded
        keys, (values, labels) = self._keys(recorded), self._column(recorded, measure.of)
        used = (self._kept(recorded) & np.isfinite(values + sum(key.values for key in keys)))[0]
        self.levels = [np.unique(key.values[0, used]) for key in keys]
        if np.prod([float(len(levels)) for levels in self.levels]) > 1e15 or (
            len(cells := np.unique(self._place(keys)[0, used])) > MAX_CELLS
        ):
            raise InputError(
                f"The groups and {listing(measure.per)} make more than {MAX_CELLS:,} cells. Put a continuous "
                "column into a few bins first."
            )
        self.cells = cells
        positions = np.unravel_index(cells, [max(1, len(levels)) for levels in self.levels])
        frame = {
            name: _named(levels[position], key.labels)
            for name, key, levels, position in zip(
                ["group", *measure.per], keys, self.levels, positions, strict=True
            )
        }
        self.index, self.shares = pd.DataFrame(frame), np.empty(0)
        if measure.quantiles:
            if labels is not None or measure.equals is not None:
                raise InputError(f"Quantiles need a column of numbers, such as 'rt', not {measure.of!r}.")
            self.index = self.index.merge(pd.DataFrame({"quantile": measure.quantiles}), how="cross")
        elif labels is not None and measure.equals is None:
            self.shares = np.unique(values[0, used & (values[0] >= 0)])
            self.index = self.index.merge(
                pd.DataFrame({measure.of: _named(self.shares, labels)}), how="cross"
            )

    def _column(self, runs: Runs, name: str) -> Column:
        return self.setting.showing(self.measure.width) if name == "showing" else runs.column(name)

    def _keys(self, runs: Runs) -> list[Column]:
        return [self.group, *(self._column(runs, name) for name in self.measure.per)]

    def _matches(self, runs: Runs, name: str, wanted: Any) -> np.ndarray:
        values, labels = self._column(runs, name)
        if labels is None:
            codes = pd.to_numeric(pd.Series(as_list(wanted), dtype=object), errors="coerce").tolist()
        else:
            known = {fold(label): code for code, label in enumerate(labels)}
            codes = [known.get(fold(label), np.nan) for label in as_list(wanted)]
        if np.isnan(codes).any():
            has = "numbers" if labels is None else listing(labels)
            raise InputError(f"The measure asks for {wanted!r} in {name!r}, which holds {has}.")
        return np.isin(values, codes)

    def _kept(self, runs: Runs) -> np.ndarray:
        kept = self.setting.scored[None]
        for name, wanted in (self.measure.where or {}).items():
            kept = kept & self._matches(runs, name, wanted)
        return kept

    def _place(self, keys: list[Column]) -> np.ndarray:
        """Each trial's position among all combinations of the levels, or -1."""
        place, valid = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
        for key, levels in zip(keys, self.levels, strict=True):
            position = _position(key.values, levels)
            place, valid = place * len(levels) + position, valid & (position >= 0)
        return np.where(valid, place, -1)

    def by_subject(self, runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each (cell, subject) pair: its cell and subject, (run, pair) trials, and (run, pair, part) values."""
        n_runs, n_subjects = len(runs.responses["choice"]), len(self.subjects or ())
        values = np.broadcast_to(self._column(runs, self.measure.of).values, runs.responses["choice"].shape)
        cell = _position(self._place(self._keys(runs)), self.cells)
        pair, pairs = pd.factorize((cell * n_subjects + self.subject.astype(int)).ravel(), sort=True)
        used = (cell >= 0) & self._kept(runs) & np.isfinite(values)
        slot = (np.arange(n_runs)[:, None] * len(pairs) + pair.reshape(cell.shape))[used]
        count = np.bincount(slot, minlength=n_runs * len(pairs))
        if self.measure.equals is not None:
            values = np.broadcast_to(self._matches(runs, self.measure.of, self.measure.equals), values.shape)
        values = values[used]
        if self.measure.quantiles:
            found = _quantiles(values, slot, count, np.array(self.measure.quantiles))
        else:
            parts = [values == code for code in self.shares] or [values]
            found = (
                np.column_stack([np.bincount(slot, part, len(count)) for part in parts])
                / count.clip(1)[:, None]
            )
        found = np.where(count[:, None] > 0, found, np.nan).reshape(n_runs, len(pairs), -1)
        real = pairs >= 0
        return (
            pairs[real] // n_subjects,
            pairs[real] % n_subjects,
            count.reshape(n_runs, -1)[:, real],
            found[:, real],
        )

    def of(self, runs: Runs) -> dict[str, np.ndarray]:
        """The ``mean`` and ``sd`` over subjects, ``n_subjects`` and ``n_trials``: each (run, row of `index`)."""
        cell, _, count, values = self.by_subject(runs)
        slot = (np.arange(len(count))[:, None] * len(self.cells) + cell).ravel()

        def total(parts: np.ndarray) -> np.ndarray:
            columns = np.broadcast_to(parts, values.shape).reshape(len(slot), values.shape[2]).T
            sums = [np.bincount(slot, column, len(count) * len(self.cells)) for column in columns]
            return np.column_stack(sums).reshape(len(count), -1)

        n, filled = total(count[..., None] > 0), np.nan_to_num(values)
        with np.errstate(all="ignore"):
            mean = total(filled) / n
            variance = np.where(n > 1, (total(filled**2) - n * mean**2).clip(0) / (n - 1), np.nan)
        return {"mean": mean, "sd": np.sqrt(variance), "n_subjects": n, "n_trials": total(count[..., None])}

    def table(
        self, replicates: list[dict[str, np.ndarray]], prob: float, summary: str = "mean"
    ) -> pd.DataFrame:
        """The observed `summary` beside its distribution in the `replicates`, which come from `of`."""
        if not len(self.cells):
            names = [
                "observed",
                "predicted",
                "predicted_low",
                "predicted_high",
                "p",
                "n_subjects",
                "n_trials",
            ]
            return pd.DataFrame(index=pd.MultiIndex.from_frame(self.index), columns=names, dtype=float)
        seen = {name: values[0] for name, values in self.of(self.setting.recorded).items()}
        drawn, observed = pd.DataFrame(np.vstack([part[summary] for part in replicates])), seen[summary]
        tail = np.minimum((drawn <= observed + 1e-9).sum(), (drawn >= observed - 1e-9).sum()) / drawn.count()
        low, high = drawn.quantile([0.5 - prob / 2, 0.5 + prob / 2]).to_numpy()
        columns = {
            "observed": observed,
            "predicted": drawn.mean(),
            "predicted_low": low,
            "predicted_high": high,
        }
        columns |= {"p": (2 * tail).clip(upper=1)} | {
            n: seen[n].astype(int) for n in ("n_subjects", "n_trials")
        }
        return pd.DataFrame(columns).set_axis(pd.MultiIndex.from_frame(self.index)).dropna(subset="observed")


def _position(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return pd.Index(levels).get_indexer(values.ravel()).reshape(values.shape)


def _named(values: np.ndarray, labels: list[Any] | None) -> Any:
    if labels is not None:
        return pd.Categorical.from_codes(values.astype(int), pd.Index(labels)).remove_unused_categories()
    return values.astype(int) if (values % 1 == 0).all() else values


def _quantiles(values: np.ndarray, slot: np.ndarray, count: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(slot, share) quantiles, interpolated as NumPy's are."""
    # Complex numbers sort by their real and then their imaginary part, faster than `lexsort` does.
    ordered = np.append(np.sort(slot + 1j * values).imag, 0)
    rank = (count - 1).clip(0)[:, None] * shares
    below, above = (
        (np.cumsum(count) - count)[:, None] + end(rank).astype(int) for end in (np.floor, np.ceil)
    )
    return ordered[below] + (rank % 1) * (ordered[above] - ordered[below])
