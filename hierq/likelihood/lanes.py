"""Trials sorted into lanes. A lane's trials share state, and lanes run apart."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Choice, Learner
from hierq.learners.description import has_step
from hierq.likelihood.fields import Options, trial_fields
from hierq.likelihood.sharing import holders, lanes_of, scope, slot_fields
from hierq.trials import levels, outcome_scale, presentation_order
from hierq.trials.declared import declared, is_forced, is_test
from hierq.trials.headers import find_column
from hierq.trials.runs import restarting
from hierq.trials.times import in_seconds

Window = str | tuple[int, int] | None
MAX_OPTIONS = 100


@dataclass(frozen=True, eq=False)
class Lanes:
    """A trials table encoded for a learner. Arrays have one entry per trial, lane by lane, in time order.

    A unit has one set of parameters: a subject or, with `within`, a subject at one level. A lane has one
    owner, which is its unit unless Q carries over between levels; then it is the subject, and `slots` lists
    each owner's units.
    """

    table: pd.DataFrame
    within: tuple[str, ...]
    restarts: tuple[str, ...]
    scale: float
    units: pd.Index
    unit_of_row: np.ndarray
    slots: np.ndarray
    rows: np.ndarray
    lane: np.ndarray
    unit: np.ndarray
    owner: np.ndarray
    answered: np.ndarray
    in_window: np.ndarray
    options: np.ndarray
    fields: dict[str, np.ndarray]
    response: type[Choice]

    @property
    def n_options(self) -> int:
        """How many options a trial has room for."""
        return self.options.shape[1]

    @property
    def by_option(self) -> bool:
        """Whether values belong to options, in any pairing, rather than to the options of each stimulus."""
        return bool(declared(self.table).offered)

    @property
    def columns(self) -> list[str]:
        """The columns of the table that the step reads by name."""
        return [name.removeprefix("column:") for name in self.fields if name.startswith("column:")]

    def field(self, name: str) -> np.ndarray:
        """The values of one of a program's inputs."""
        return self.scored.astype(float) if name == "scored" else self.fields[name]

    def matrix(self, names: Sequence[str], at: np.ndarray | slice) -> np.ndarray:
        """The named fields of trials `at`, along a new second axis."""
        return np.stack([self.field(name)[at] for name in names or ["choice"]], axis=1)

    @cached_property
    def scored(self) -> np.ndarray:
        """Which trials are in the likelihood."""
        return self.answered & self.in_window & ~is_forced(self.table)[self.rows]

    @cached_property
    def choice(self) -> np.ndarray:
        """The place of the chosen option among the trial's `options`."""
        return self.fields["choice"].astype(int)

    @cached_property
    def owner_of_unit(self) -> np.ndarray:
        """Each unit's owner."""
        return self.subject_of_unit if self.carried else np.arange(len(self.units))

    @cached_property
    def first_unit(self) -> np.ndarray:
        """For each unit, its owner's first: where the gradient kernel puts that owner's log likelihood."""
        return self.slots[self.owner_of_unit, 0]

    @property
    def carried(self) -> bool:
        """Whether values run on from one unit into another."""
        return self.slots.shape[1] > 1

    @cached_property
    def observed(self) -> np.ndarray:
        """The trials in the likelihood, in the table's order."""
        counted = np.flatnonzero(self.scored)
        return counted[np.argsort(self.rows[counted])]

    @cached_property
    def subjects(self) -> pd.Index:
        """The subjects, in the order of the units."""
        return self.units.get_level_values("subject").unique()

    @cached_property
    def subject_of_unit(self) -> np.ndarray:
        """Each unit's position in `subjects`."""
        return self.subjects.get_indexer(self.units.get_level_values("subject"))

    @cached_property
    def n_trials(self) -> np.ndarray:
        """How many trials of each unit are in the likelihood."""
        return np.bincount(self.unit[self.observed], minlength=len(self.units))

    @cached_property
    def answered_by_owner(self) -> list[np.ndarray]:
        """Each owner's answered trials."""
        answered = np.flatnonzero(self.answered)
        return np.split(answered, np.searchsorted(self.owner[answered], np.arange(1, len(self.slots))))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two fits exactly when they predict the same responses of the same people."""
        at = self.observed
        described = self.table.iloc[self.rows[at]][["subject", "stimulus", "choice"]].astype(str)
        described["outcome"] = self.fields["outcome"][at] * self.scale
        for name in self.response.observed[1:]:
            described[name] = self.fields[name][at]
        rank = np.argsort(presentation_order(self.table))[self.rows[at]]
        hashes = pd.util.hash_pandas_object(described.round(9), index=False).to_numpy()
        return hashlib.sha256(hashes[np.argsort(rank)].tobytes()).hexdigest()

    def apart(self) -> Lanes:
        """Lanes that each unit owns alone. Where values carry over, it gets its own unscored copy of their history."""
        if not self.carried:
            return self
        units = np.arange(len(self.units))
        edges = np.searchsorted(self.owner, [self.owner_of_unit, self.owner_of_unit + 1]).T
        at = np.concatenate([np.arange(*edge) for edge in edges])
        unit = np.repeat(units, edges[:, 1] - edges[:, 0])
        own, lane = self.in_window[at] & (self.unit[at] == unit), unit * len(self.lane) + self.lane[at]
        kept = _up_to_last(np.arange(len(at)), lane, own)
        at, unit = at[kept], unit[kept]
        taken = {name: getattr(self, name)[at] for name in ("rows", "answered", "options")}
        fields = {name: values[at] for name, values in self.fields.items()} | {"level": np.zeros(len(at))}
        lane = np.unique(lane[kept], return_inverse=True)[1]
        return replace(
            self,
            slots=units[:, None],
            lane=lane,
            unit=unit,
            owner=unit,
            in_window=own[kept],
            fields=fields,
            **taken,
        )

    def of_units(self, units: slice) -> Lanes:
        """The lanes of a range of units, which must hold all the units of its subjects."""
        owners = self.owner_of_unit[units]
        at = slice(*np.searchsorted(self.owner, [owners[0], owners[-1] + 1]))
        taken = {
            name: getattr(self, name)[at] for name in ("rows", "lane", "answered", "in_window", "options")
        }
        return replace(
            self,
            units=self.units[units],
            slots=self.slots[owners[0] : owners[-1] + 1] - units.start,
            unit=self.unit[at] - units.start,
            owner=self.owner[at] - owners[0],
            fields={name: values[at] for name, values in self.fields.items()},
            **taken,
        )

    def side_by_side(
        self, first: np.ndarray, length: np.ndarray, time: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's trial at `time`, and whether it has one. Padding repeats its first, which reads no state."""
        real = time < length
        return np.flatnonzero(self.answered)[first + time * real], real

    def longest_first(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kept trials, and each lane's first position among them and length, longest lane first."""
        kept = np.flatnonzero(keep)
        _, first, length = np.unique(self.lane[kept], return_index=True, return_counts=True)
        order = np.argsort(-length, kind="stable")
        return kept, first[order], length[order]

    def unit_values(self, column: str) -> pd.Series:
        """A column of the table that has one value per unit, in the order of the units."""
        require_known(column, self.table.columns, "column")
        values = self.table[column]
        if (varies := values.groupby(self.unit_of_row).nunique().to_numpy() > 1).any():
            # Each level of a `within` column gets its own parameters, which suits only a few long conditions.
            few = column not in ("stimulus", "choice", "outcome") and values.nunique() <= 12
            remedy = (
                f"Fit with within={column!r}." if few else "Use a column that has one value for each person."
            )
            raise InputError(f"{column!r} changes within {listing(self.units[varies], 3)}. {remedy}")
        first = np.unique(self.unit_of_row, return_index=True)[1]
        return values.iloc[first].set_axis(self.units)


def codes(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Number the distinct combinations of `columns`, in the natural order of their labels."""
    combined = np.zeros(len(table), dtype=np.int64)
    for column in columns:
        known = pd.Index(levels(table[column]))
        found, labels = pd.factorize(table[column], use_na_sentinel=False)
        position = known.get_indexer(labels)[found] + 1
        combined = np.unique(combined * (len(known) + 1) + position, return_inverse=True)[1]
    return combined


def encode(
    table: pd.DataFrame,
    learner: Learner,
    *,
    within: Sequence[str] = (),
    window: Window = None,
    carry_over: bool | None = None,
) -> Lanes:
    """Encode a validated table. The outcome scale and the option labels come from the whole table."""
    within = list(dict.fromkeys(find_column(name, table.columns, "within=") for name in within))
    for column in within:
        if table[column].isna().any():
            who = listing(table.loc[table[column].isna(), "subject"].unique())
            raise InputError(f"{column!r} is empty on some trials of subject {who}. Fill it in.")
    unit = codes(table, ["subject", *within])
    labels = table.iloc[np.unique(unit, return_index=True)[1]][["subject", *within]]
    units = (
        pd.MultiIndex.from_frame(labels) if within else pd.Index(labels["subject"].tolist(), name="subject")
    )
    restarts, options, scale = restarting(table, carry_over), Options(table), outcome_scale(table)
    if (n_options := options.codes.shape[1]) > MAX_OPTIONS:
        raise InputError(
            f"{n_options:,} options on a trial are too large a state to unroll; the limit is {MAX_OPTIONS}. "
            "If each trial shows only some of them, name those in offered=."
        )
    trace = learner.graph(n_options).trace if has_step(learner) else None
    response = trace.response if trace else Choice
    if "rt" in response.observed:
        table = options.table = in_seconds(table)
    order, told = presentation_order(table), declared(table)
    session = ["session"] if "session" in table else []
    inside = _window(table, order, ["subject", *session, *told.within], window)
    if not (options.answered & inside & ~is_forced(table)).any():
        raise InputError("No answered trial is left to fit. Check the window and the choice column.")
    rows = order if carry_over is not False else order[inside[order]]

    states = trace.states.values() if trace else ()
    run, stimulus = (codes(table, ["subject", *restarts, *more])[rows] for more in ([], ["stimulus"]))
    held = holders({scope(state, bool(told.offered)) for state in states}, run, stimulus, options.codes[rows])
    lane = lanes_of(held)
    crosses = pd.Series(unit[rows]).groupby(lane).nunique().max() > 1
    owner = codes(table, ["subject"]) if crosses else unit
    first_unit = np.full(owner.max() + 1, len(units))
    np.minimum.at(first_unit, owner, unit)
    count = np.diff(first_unit, append=len(units))

    by_lane = _up_to_last(np.lexsort((lane, owner[rows])), lane, inside[rows])
    rows, lane = rows[by_lane], np.cumsum(np.diff(lane[by_lane], prepend=-1) != 0) - 1
    answered = options.answered[rows]
    fields = trial_fields(options, scale, learner, rows)
    own = {
        "answered": answered,
        "learns": answered & ~is_test(table)[rows],
        "level": (unit - first_unit[owner])[rows],
    }
    fields |= {name: values.astype(float) for name, values in own.items()}
    for name, holder in held.items():
        fields |= slot_fields(name, holder[by_lane], lane, answered)
    return Lanes(
        table=table,
        within=tuple(within),
        restarts=tuple(restarts),
        scale=scale,
        units=units,
        unit_of_row=unit,
        slots=first_unit[:, None] + np.minimum(np.arange(count.max()), count[:, None] - 1),
        rows=rows,
        lane=lane,
        unit=unit[rows],
        owner=owner[rows],
        answered=answered,
        in_window=inside[rows],
        options=options.named(rows),
        fields=fields,
        response=response,
    )


def _up_to_last(at: np.ndarray, lane: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Trials `at`, which are sorted by lane and time, without those after their lane's last wanted one."""
    return at[pd.Series(wanted[at][::-1]).groupby(lane[at][::-1]).cummax().to_numpy(bool)[::-1]]


def _window(table: pd.DataFrame, order: np.ndarray, run: list[str], window: Any) -> np.ndarray:
    """Which rows are in the window. Missed trials count as trials."""
    if window is None:
        return np.ones(len(table), bool)
    text = window if isinstance(window, str) else "-".join(map(str, np.atleast_1d(window)))
    match = re.fullmatch(r"(first|last|\d+)\s*[ \-:]\s*(\d+)", text.strip().lower())
    if not match or not 1 <= (int(match[1]) if match[1].isdigit() else 1) <= int(match[2]):
        raise InputError(f"Cannot read the window {window!r}. Write 'first 80', 'last 80' or (81, 160).")
    runs = pd.Series(0, index=order).groupby(codes(table, run)[order])
    number = (runs.cumcount() + 1).sort_index().to_numpy()
    first: Any = int(match[1]) if match[1].isdigit() else 1
    last: Any = int(match[2])
    if match[1] == "last":
        total = runs.transform("size").sort_index().to_numpy()
        first, last = total - last + 1, total
    return (number >= first) & (number <= last)
