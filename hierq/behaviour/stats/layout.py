"""Arrange a tidy table as subjects x within-subject cells, and find what is missing from the design."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour.stats.samples import require_subject, sample_table
from hierq.behaviour.tables import codes, require_labels
from hierq.errors import InputError, listing

MAX_CELLS = 256


@dataclass(frozen=True)
class Factors:
    """Crossed factors: their levels, and the cell of each row."""

    levels: dict[str, list[Any]]
    cell: np.ndarray

    @property
    def sizes(self) -> list[int]:
        """The number of levels of each factor."""
        return [len(found) for found in self.levels.values()]

    def labels(self) -> list[str]:
        """A description of every cell."""
        described = [[f"{name}={level}" for level in found] for name, found in self.levels.items()]
        return [", ".join(cell) for cell in product(*described)]


def _cross(table: pd.DataFrame, columns: list[str]) -> Factors:
    cell, found = np.zeros(len(table), dtype=int), {}
    for column in columns:
        position, found[column] = codes(table[column])
        if len(found[column]) < 2:
            raise InputError(f"The factor {column!r} has fewer than two levels with data. Leave it out.")
        if prod(map(len, found.values())) > MAX_CELLS:
            raise InputError(
                f"The factors {listing(found)} cross into more than {MAX_CELLS} cells. "
                "Factors are categories: bin continuous columns, or use fewer."
            )
        cell = cell * len(found[column]) + position
    return Factors(found, cell)


def arrange(
    data: pd.DataFrame, value: str, within: list[str], between: list[str], subject: str | None
) -> tuple[np.ndarray, Factors, Factors, pd.DataFrame]:
    """The complete subjects' values, the within and between factors, and the subjects left out."""
    table = sample_table(data, [value], [*within, *between], subject, repeated=within)
    if within:
        require_subject(table, subject)
    require_labels(table, between)
    person, people = codes(table[subject] if subject in table else pd.Series(table.index))
    for column in between:
        varies = table[column].groupby(person).nunique() > 1
        if varies.any():
            raise InputError(
                f"{column!r} changes within subjects {listing(people[i] for i in varies.index[varies])}. "
                "Name it in `within`, or give different people different labels."
            )
    repeated = _cross(table, within)
    labels = np.array(repeated.labels() if within else [value], dtype=object)
    wide = np.full((len(people), len(labels)), np.nan)
    wide[person, repeated.cell] = table[value]
    gaps = np.isnan(wide)
    complete = ~gaps.any(axis=1)
    if not complete.any():
        raise InputError(
            f"No subject has {value!r} in every within-subject cell "
            f"(some lack {listing(labels[gaps.any(0)], 4)}). Within-subject factors must be crossed."
        )
    excluded = [(people[i], "; ".join(labels[gaps[i]])) for i in np.flatnonzero(~complete)]
    first_rows = np.unique(person, return_index=True)[1]
    groups = _cross(table.iloc[first_rows[complete]], between)
    return wide[complete], repeated, groups, pd.DataFrame(excluded, columns=["subject", "missing"])
