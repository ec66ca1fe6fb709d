"""Which group each unit is in, and each parameter's group-level mean as a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.likelihood.lanes import Lanes, codes
from hierq.models.formula import Formula, empty_cells
from hierq.trials import levels
from hierq.trials.headers import find_column

MAX_GROUPS = 100


def read_formulas(formula: str | Mapping[str, str] | None, parameters: Sequence[str]) -> dict[str, Formula]:
    """One parsed formula for each parameter that has one."""
    if not isinstance(formula, str | Mapping | None):
        raise InputError(
            "formula= takes text, such as 'group + age', or a mapping from parameters to such text."
        )
    given = {"all": formula} if isinstance(formula, str) else dict(formula or {})
    for name in given:
        require_known(name, [*parameters, "all"], "parameter in formula")
    return {
        p: Formula.parse(given.get(p, given.get("all", ""))) for p in parameters if given.keys() & {p, "all"}
    }


def within_factors(table: pd.DataFrame, columns: Sequence[str], within: Sequence[str]) -> list[str]:
    """`within`, and those design `columns` that change between a subject's sessions."""
    found = list(within)
    subject = codes(table, ["subject"])
    runs = codes(table, ["subject", *within, *(["session"] if "session" in table else [])])
    for column in columns:
        if (empty := table[column].isna()).any():
            raise InputError(
                f"{column!r} is missing for subject {listing(table.loc[empty, 'subject'].unique())}. "
                "Fill it in, or leave those subjects out."
            )
        values = pd.Series(pd.factorize(table[column])[0])
        if (varies := values.groupby(runs).transform("nunique").to_numpy() > 1).any():
            raise InputError(
                f"{column!r} changes within subject {listing(table.loc[varies, 'subject'].unique(), 3)}. If it "
                f"is a within-subject factor, say within={column!r}; otherwise give each subject one value."
            )
        units = codes(table, ["subject", *found]) if found else subject
        if values.groupby(units).nunique().max() > 1:
            found.append(column)
    return found


@dataclass(frozen=True, eq=False)
class Design:
    """Groups are the combinations of the factors that occur, with covariates at their means.

    A parameter follows its formula if it has one, and otherwise has a free mean in each cell of `by`.
    """

    frame: pd.DataFrame
    by: list[str]
    factors: list[str]
    formulas: dict[str, Formula]

    @classmethod
    def build(cls, lanes: Lanes, by: Sequence[str], formulas: Mapping[str, Formula]) -> "Design":
        """Collect the design's columns, one row per unit, and check that the data identify each term."""
        by = list(by)
        named = dict.fromkeys([*by, *(column for f in formulas.values() for column in f.columns)])
        frame = pd.DataFrame({column: lanes.unit_values(column) for column in named}, index=lanes.units)
        frame = frame.reset_index(drop=True)
        declared = {*by, *(column for f in formulas.values() for column in f.declared_factors)}
        factors = [
            c for c in frame if c in declared or frame[c].dtype.kind not in "iuf" or frame[c].nunique() <= 2
        ]
        for column in set(factors) - declared:
            text = frame[column][pd.to_numeric(frame[column].astype(str), errors="coerce").isna()]
            if (
                frame[column].nunique() > 2
                and frame[column].dtype != "category"
                and len(text) < len(frame) / 2
            ):
                raise InputError(
                    f"{column!r} looks like a covariate but is stored as text "
                    f"({listing(text.unique(), 3) or 'all of it'}). "
                    f"Make every value a number, or write C({column}) if it is a factor."
                )
        design = cls(frame, by, factors, {p: f.bind(frame, factors) for p, f in formulas.items()})
        if len(design.cells) > MAX_GROUPS:
            raise InputError(
                f"{listing(factors)} makes {len(design.cells)} groups, and the limit is {MAX_GROUPS}. "
                "Put a continuous variable in formula=, as numbers, instead."
            )
        return design

    @property
    def covariates(self) -> list[str]:
        """The numeric columns."""
        return [column for column in self.frame if column not in self.factors]

    @cached_property
    def group_of_unit(self) -> np.ndarray:
        """Each unit's position in `groups`."""
        return codes(self.frame, self.factors)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row of design columns per group."""
        first = np.unique(self.group_of_unit, return_index=True)[1]
        return self.frame.iloc[first].assign(**self.frame[self.covariates].mean()).reset_index(drop=True)

    @cached_property
    def groups(self) -> list[str]:
        """Each group's label."""
        labels = self.cells[self.factors].to_numpy(object)
        return [", ".join(map(str, row)) if self.factors else "all" for row in labels]

    def matrix(self, parameter: str, rows: pd.DataFrame) -> np.ndarray:
        """What multiplies a parameter's coefficients at each of `rows`."""
        if parameter in self.formulas:
            return self.formulas[parameter].matrix(rows)
        known, wanted = (table[self.by].astype(str).to_numpy(object) for table in (self.frame, rows))
        known = known[np.unique(codes(self.frame, self.by), return_index=True)[1]]
        matrix = (wanted[:, None] == known).all(axis=2).astype(float)
        if not matrix.any(axis=1).all():
            raise InputError(
                f"Nobody is in {listing(empty_cells(self.frame, self.by))}, so no mean over it exists. Name "
                f"whole groups ({listing(self.groups)}), or fit a formula without the interaction."
            )
        return matrix

    def roles(self, parameter: str) -> list[str]:
        """Which prior each of a parameter's coefficients has: ``mean`` or ``effect``."""
        count = self.matrix(parameter, self.cells).shape[1]
        return ["mean"] + ["effect" if parameter in self.formulas else "mean"] * (count - 1)

    def locate(self, level: Any) -> dict[str, Any]:
        """Read a group's label, one factor's level, or a mapping from columns to values."""
        if isinstance(level, Mapping):
            return dict(self._setting(column, value) for column, value in level.items())
        label = ", ".join(map(str, level)) if isinstance(level, tuple) else str(level)
        if label in self.groups:
            return {column: self.cells[column].iloc[self.groups.index(label)] for column in self.factors}
        owners = [c for c in self.factors if label in map(str, levels(self.frame[c]))]
        if len(owners) > 1:
            raise InputError(
                f"{label!r} is a level of {listing(owners)}. Write {{{owners[0]!r}: {label!r}}}."
            )
        if not owners:
            known = [*self.groups, *(str(v) for c in self.factors for v in levels(self.frame[c]))]
            require_known(label, dict.fromkeys(known), "level")
        return dict([self._setting(owners[0], label)])

    def require_comparable(self, a: Any, b: Any) -> None:
        """Refuse bare levels of two factors, which read like one group but are two overlapping averages."""
        first, second = self.locate(a), self.locate(b)
        if isinstance(a, Mapping) or isinstance(b, Mapping) or not first or set(first) & set(second):
            return
        raise InputError(
            f"{a!r} is a level of {listing(first)} and {b!r} of {listing(second)}, so they cannot be "
            f"contrasted. Give two levels of one factor, or two whole groups: {listing(self.groups)}."
        )

    def reference_grid(self, setting: Mapping[str, Any]) -> pd.DataFrame:
        """Every combination of the factors that `setting` leaves open, with other covariates at their means."""
        values = {
            c: levels(self.frame[c]) if c in self.factors else [self.frame[c].mean()] for c in self.frame
        }
        values |= {column: [value] for column, value in setting.items()}
        if not values:
            return self.cells
        return pd.MultiIndex.from_product(list(values.values()), names=list(values)).to_frame(index=False)

    def groups_at(self, setting: Mapping[str, Any]) -> np.ndarray:
        """Which groups agree with `setting`."""
        agree = np.ones(len(self.cells), dtype=bool)
        for column in set(setting) & set(self.factors):
            agree &= (self.cells[column] == setting[column]).to_numpy()
        return agree

    def _setting(self, column: str, value: Any) -> tuple[str, Any]:
        require_known(column, self.frame.columns, "column of the design")
        if column in self.covariates:
            return column, float(value)
        known = {str(level): level for level in levels(self.frame[column])}
        require_known(str(value), known, f"level of {column!r}:")
        return column, known[str(value)]


def resolve_columns(table: pd.DataFrame, names: Sequence[str], option: str) -> list[str]:
    """The table's own spelling of each column, which `option` named."""
    return list(dict.fromkeys(find_column(name, table.columns, option) for name in names))
