"""Trials sorted into lanes. Stimuli do not interact, so each (subject, session, stimulus) runs alone."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner
from hierq.likelihood.fields import option_labels, trial_fields
from hierq.trials import levels, outcome_scale, presentation_order
from hierq.trials.declared import declared
from hierq.trials.headers import find_column
from hierq.trials.runs import restarting

Window = str | tuple[int, int] | None
# Carrying Q across levels differentiates by every level's parameters at once.
MAX_CARRIED_LEVELS = 8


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

    @cached_property
    def sign(self) -> np.ndarray:
        """+1 where B was chosen, -1 where A was, and 0 for trials outside the likelihood."""
        return (2 * self.fields["choice"] - 1) * (self.answered & self.in_window)

    @cached_property
    def scored(self) -> np.ndarray:
        """Which trials are in the likelihood."""
        return self.sign != 0

    @cached_property
    def choice(self) -> np.ndarray:
        """The place of the chosen option among the trial's `options`."""
        return self.fields["choice"].astype(int)

    @cached_property
    def owner_of_unit(self) -> np.ndarray:
        """Each unit's owner."""
        return self.subject_of_unit if self.carried else np.arange(len(self.units))

    @property
    def carried(self) -> bool:
        """Whether values run on from one unit into another."""
        return self.slots.shape[1] > 1

    @cached_property
    def observed(self) -> np.ndarray:
        """The trials in the likelihood, in the table's order."""
        counted = np.flatnonzero(self.sign)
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
        """Equal for two fits exactly when they predict the same choices of the same people."""
        at = self.observed
        described = self.table.iloc[self.rows[at]][["subject", "stimulus", "choice"]].astype(str)
        described["outcome"] = self.fields["outcome"][at] * self.scale
        rank = np.argsort(presentation_order(self.table))[self.rows[at]]
        hashes = pd.util.hash_pandas_object(described.round(9), index=False).to_numpy()
        return hashlib.sha256(hashes[np.argsort(rank)].tobytes()).hexdigest()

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
            raise InputError(
                f"{column!r} changes within {listing(self.units[varies], 3)}. Fit with within={column!r}."
            )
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
    restarts = restarting(table, carry_over)
    lane = codes(table, ["subject", *restarts, "stimulus"])
    crosses = pd.Series(unit).groupby(lane).nunique().max() > 1
    owner = codes(table, ["subject"]) if crosses else unit
    first_unit = np.full(owner.max() + 1, len(units))
    np.minimum.at(first_unit, owner, unit)
    count = np.diff(first_unit, append=len(units))
    if count.max() > MAX_CARRIED_LEVELS:
        raise InputError(
            f"Q can carry over at most {MAX_CARRIED_LEVELS} within-subject levels, and a subject has "
            f"{count.max()}. Merge levels, or leave carry_over off."
        )

    order = presentation_order(table)
    session = ["session"] if "session" in table else []
    lane = codes(pd.DataFrame({"owner": owner, "lane": lane}), ["owner", "lane"])
    before, inside = _window(table, order, ["subject", *session, *declared(table).within], window)
    used = order[(inside | (before & (carry_over is not False)))[order]]
    rows = used[np.argsort(lane[used], kind="stable")]
    answered = table["choice"].notna().to_numpy()
    if not (answered & inside).any():
        raise InputError("No answered trial is left to fit. Check the window and the choice column.")

    options, scale = option_labels(table), outcome_scale(table)
    fields = trial_fields(table, options, scale, learner, rows)
    return Lanes(
        table=table,
        within=tuple(within),
        restarts=tuple(restarts),
        scale=scale,
        units=units,
        unit_of_row=unit,
        slots=first_unit[:, None] + np.minimum(np.arange(count.max()), count[:, None] - 1),
        rows=rows,
        lane=lane[rows],
        unit=unit[rows],
        owner=owner[rows],
        answered=answered[rows],
        in_window=inside[rows],
        options=options[rows],
        fields=fields | {"slot": (unit - first_unit[owner])[rows].astype(float)},
    )


def _window(
    table: pd.DataFrame, order: np.ndarray, run: list[str], window: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows come before the window and which are in it. Missed trials count as trials."""
    if window is None:
        return np.zeros(len(table), bool), np.ones(len(table), bool)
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
    return number < first, (number >= first) & (number <= last)
