"""Which group each unit is in, and each parameter's group-level mean as a linear model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.likelihood.lanes import Lanes, codes
from hierq.models.formula import Formula, empty_cells
from hierq.models.trial_terms import TrialTerms
from hierq.trials import levels

MAX_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Design:
    """Groups are the combinations of the factors that occur, with covariates at their means.

    A parameter follows its formula if it has one, and otherwise has a free mean in each cell of `by`.
    """

    frame: pd.DataFrame
    by: list[str]
    factors: list[str]
    formulas: dict[str, Formula]
    trial: TrialTerms

    @classmethod
    def build(
        cls,
        lanes: Lanes,
        by: Sequence[str],
        formulas: Mapping[str, Formula],
        covariates: Collection[str] = (),
        trial: TrialTerms | None = None,
    ) -> Design:
        """Collect the design's columns, one row per unit, and check that the data identify each term."""
        by, trial = list(by), trial or TrialTerms()
        means = {name: values for column in trial.means.values() for name, values in column.items()}
        named = [*by, *(column for formula in formulas.values() for column in formula.columns)]
        columns = {c: means[c] if c in means else lanes.unit_values(c).array for c in named}
        frame = pd.DataFrame(columns, index=range(len(lanes.units)))
        factors = [column for column in frame if column not in (*covariates, *means)]
        if (count := codes(frame, factors).max() + 1) > MAX_GROUPS:
            raise InputError(
                f"{listing(factors)} makes {count} groups, and the limit is {MAX_GROUPS}. "
                "Put a continuous variable in formula=, as numbers, instead."
            )
        return cls(frame, by, factors, {p: f.bind(frame, factors) for p, f in formulas.items()}, trial)

    @cached_property
    def levels(self) -> dict[str, list[Any]]:
        """The levels of each factor, the trial-level ones included."""
        own = {column: levels(self.frame[column]) for column in self.factors}
        return own | {column: list(self.trial.codings[column].labels) for column in self.trial.factors}

    def columns(self, parameter: str) -> list[str]:
        """The columns of a parameter's formula, the trial-level ones first."""
        own = self.formulas[parameter].columns if parameter in self.formulas else []
        return [*self.trial.columns(parameter), *own]

    @property
    def covariates(self) -> list[str]:
        """The numeric columns."""
        return [column for column in self.frame if column not in self.factors]

    @property
    def has_slopes(self) -> bool:
        """Whether a formula has a numeric column, of subjects or of trials."""
        return any(column not in self.levels for name in self.formulas for column in self.columns(name))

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

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Each group's level of each factor."""
        rows = self.cells[self.factors].to_numpy(object)
        return {
            g: dict(zip(self.factors, row, strict=True)) for g, row in zip(self.groups, rows, strict=True)
        }

    @cached_property
    def _by_cells(self) -> np.ndarray:
        """The combinations of the levels of `by` that occur."""
        first = np.unique(codes(self.frame, self.by), return_index=True)[1]
        return self.frame[self.by].to_numpy(object)[first]

    def matrix(self, parameter: str, rows: pd.DataFrame) -> np.ndarray:
        """What multiplies a parameter's coefficients at each of `rows`, which are units or groups."""
        if parameter in self.formulas:
            return self.formulas[parameter].matrix(rows, len(rows))
        return (rows[self.by].to_numpy(object)[:, None] == self._by_cells).all(axis=2).astype(float)

    def weights(self, parameter: str, setting: Mapping[str, Any]) -> np.ndarray:
        """The row of `matrix` at `setting`, with open factors averaged and open covariates at their means."""
        if parameter in self.formulas:
            return self.formulas[parameter].matrix({c: [value] for c, value in setting.items()}, 1)[0]
        agree, wanted = np.ones(len(self._by_cells), bool), 1
        for column, cells in zip(self.by, self._by_cells.T, strict=True):
            if column in setting:
                agree &= cells == setting[column]
            else:
                wanted *= len(self.levels[column])
        if agree.sum() < wanted:
            raise InputError(
                f"Nobody is in {listing(empty_cells(self.frame, self.by))}, so no mean over it exists. Name "
                f"whole groups ({listing(self.groups)}), or fit a formula without the interaction."
            )
        return agree / wanted

    def roles(self, parameter: str) -> list[str]:
        """Which prior each of a parameter's coefficients has: ``mean`` or ``effect``."""
        count = self.matrix(parameter, self.cells).shape[1]
        return ["mean"] + ["effect" if parameter in self.formulas else "mean"] * (count - 1)

    def locate(self, level: Any) -> dict[str, Any]:
        """Read a group's label, one factor's level, or a mapping from columns to values."""
        if isinstance(level, Mapping):
            return dict(self._setting(column, value) for column, value in level.items())
        label = ", ".join(map(str, level)) if isinstance(level, tuple) else str(level)
        if label in self.settings:
            return dict(self.settings[label])
        owners = [column for column, known in self.levels.items() if label in map(str, known)]
        if len(owners) > 1:
            raise InputError(
                f"{label!r} is a level of {listing(owners)}. Write {{{owners[0]!r}: {label!r}}}."
            )
        if not owners:
            known = [*self.groups, *(str(v) for own in self.levels.values() for v in own)]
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

    def groups_at(self, setting: Mapping[str, Any]) -> np.ndarray:
        """Which groups agree with `setting`."""
        named = [column for column in self.factors if column in setting]
        return np.array([all(own[c] == setting[c] for c in named) for own in self.settings.values()])

    def _setting(self, column: str, value: Any) -> tuple[str, Any]:
        require_known(column, [*self.frame.columns, *self.trial.codings], "column of the design")
        if column not in self.levels:
            return column, float(value)
        known = {str(level): level for level in self.levels[column]}
        require_known(str(value), known, f"level of {column!r}:")
        return column, known[str(value)]
