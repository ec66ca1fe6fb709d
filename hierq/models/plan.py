"""What `by`, `formula` and `within` say about a table: the role of each column that they name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner
from hierq.likelihood.lanes import Lanes, codes
from hierq.models import ambiguity
from hierq.models.design import Design
from hierq.models.formula import Formula
from hierq.models.trial_terms import TrialTerms
from hierq.trials import presentation_order
from hierq.trials.declared import declared
from hierq.trials.headers import find_column


@dataclass(frozen=True, eq=False)
class Plan:
    """`table` and `learner` are those given, with a column and a parameter for each trial-level slope."""

    table: pd.DataFrame
    learner: Learner
    by: list[str]
    within: list[str]
    covariates: list[str]
    formulas: dict[str, Formula]
    trial: TrialTerms

    @classmethod
    def read(
        cls, table: pd.DataFrame, learner: Learner, by: Sequence[str], formula: Any, saved: bool = False
    ) -> Plan:
        """Read the arguments against a validated table. Nothing is asked again about a `saved` fit."""
        by = list(dict.fromkeys(find_column(name, table.columns, "by") for name in by))
        written = _read_formulas(formula, list(learner.parameters))
        columns = list(dict.fromkeys([*by, *(c for f in written.values() for c in f.columns)]))
        for column in columns:
            require_known(column, table.columns, "column in formula")
        stated = _stated(by, written)
        factors = [c for c in columns if _is_factor(table[c], stated.get(c))]
        within = list(declared(table).within)
        by_trial = [column for column in columns if _changes_by_trial(table, column, within)]
        for column in (column for column in by if column in by_trial):
            raise InputError(ambiguity.not_a_grouping(table[column], next(iter(learner.parameters))))
        lasting = [c for c in columns if c not in by_trial]
        for column in lasting:
            if _changes_between_sessions(table, column, within):
                if column in factors and not saved:
                    ambiguity.refuse_shared_ids(table, column, lasting)
                within.append(column)

        unit, trial = codes(table, ["subject", *within]), TrialTerms()
        for column in () if saved else (c for c in columns if c not in stated):
            rows = table if column in by_trial else table.iloc[np.unique(unit, return_index=True)[1]]
            rows = rows[rows[column].notna()]
            if column in factors:
                ambiguity.refuse_text(rows[column])
            else:
                ambiguity.refuse_missing_codes(rows[column], rows["subject"])
                ambiguity.refuse_group_codes(rows[column], column in by_trial)
        for column in by_trial:
            trial.add_column(table, column, column in factors, unit)
        formulas: dict[str, Formula] = {}
        for name, one in written.items():
            if name not in formulas:
                if "rt" in by_trial and "rt" in one.columns and not saved:
                    _refuse_peeking(table, learner, name)
                learner, parts = trial.split(learner, name, one, factors)
                formulas |= parts
        covariates = [column for column in columns if column not in factors]
        return cls(table.assign(**trial.derived), learner, by, within, covariates, formulas, trial)

    def design(self, lanes: Lanes) -> Design:
        """The design, with one row per unit of `lanes`."""
        by = self.by
        if len(self.formulas) < len(self.learner.parameters):
            # Parameters without a formula get a mean for each within-subject level, unless it is a covariate.
            by = list(dict.fromkeys([*by, *(c for c in self.within if c not in self.covariates)]))
        return Design.build(lanes, by, self.formulas, self.covariates, self.trial)


def _read_formulas(formula: Any, parameters: Sequence[str]) -> dict[str, Formula]:
    """One parsed formula for each parameter that has one. A saved fit may give the arguments of `parse`."""
    if not isinstance(formula, str | Mapping | None):
        raise InputError(
            "formula= takes text, such as 'group + age', or a mapping from parameters to such text."
        )
    given = {"all": formula} if isinstance(formula, str) else dict(formula or {})
    for name in given:
        require_known(name, [*parameters, "all"], "parameter in formula")
    own: dict[str, Any] = {p: given.get(p, given.get("all")) for p in parameters if given.keys() & {p, "all"}}
    return {p: Formula.parse(**f) if isinstance(f, Mapping) else Formula.parse(f) for p, f in own.items()}


def _refuse_peeking(table: pd.DataFrame, learner: Learner, parameter: str) -> None:
    """A trial's time may change what is learned from it, but not how its response is predicted."""
    told = declared(table)
    if f"p:{parameter}" in learner.graph(len(told.offered or told.options) or 2).predictors:
        raise InputError(
            f"'rt' is part of the response that {parameter} predicts, so its formula cannot use it. Use the "
            "previous trial's time, as a new column, or model the times with '+diffusion'."
        )


def _stated(by: Sequence[str], formulas: Mapping[str, Formula]) -> dict[str, bool]:
    """Whether each column whose role is stated is a factor."""
    stated = dict.fromkeys(by, True)
    for formula in formulas.values():
        for column, is_factor in formula.stated.items():
            if stated.setdefault(column, is_factor) != is_factor:
                raise InputError(f"{column!r} is both a factor and a number. Copy it under a second name.")
    return stated


def _is_factor(values: pd.Series, stated: bool | None) -> bool:
    numeric = values.dtype.kind in "iuf"
    if stated is False and not numeric:
        raise InputError(
            f"{values.name!r} is inside I() but is not stored as numbers. Convert it, or drop I()."
        )
    is_factor = (not numeric or values.nunique() <= 2) if stated is None else stated
    if not is_factor and np.isinf(values.to_numpy(float, na_value=np.nan)).any():
        raise InputError(f"The covariate {values.name!r} holds an infinite value. Correct it.")
    return is_factor


def _varies(table: pd.DataFrame, column: str, keys: Sequence[str]) -> np.ndarray:
    """The rows of those cells of `keys` in which a column has several values."""
    return table[column].groupby(codes(table, keys)).transform("nunique").to_numpy() > 1


def _runs(table: pd.DataFrame, within: Sequence[str]) -> list[str]:
    return ["subject", *within, *(["session"] if "session" in table else [])]


def _changes_by_trial(table: pd.DataFrame, column: str, within: Sequence[str]) -> bool:
    """Whether a column is meant to change inside a session, and does not do so just by a slip."""
    n, varying = table["subject"].nunique(), table["subject"][_varies(table, column, _runs(table, within))]
    if varying.nunique() < min(n, max(2, n / 4)):
        return False
    if "trial" in table:
        return True
    # Without trial numbers, one unbroken stretch for each of a few values may be another person's trials.
    cells = codes(table, [*_runs(table, within), column])[presentation_order(table)]
    return np.count_nonzero(np.diff(cells)) > cells.max() or cells.max() >= len(table) / 10


def _changes_between_sessions(table: pd.DataFrame, column: str, within: Sequence[str]) -> bool:
    """Whether a column with one value in each session is a further within-subject factor."""
    if (empty := table[column].isna()).any():
        raise InputError(
            f"{column!r} is missing for subject {listing(table.loc[empty, 'subject'].unique())}. "
            "Fill it in, or leave those subjects out."
        )
    if (varies := _varies(table, column, _runs(table, within))).any():
        raise InputError(ambiguity.two_readings(table, column, varies))
    return bool(_varies(table, column, ["subject", *within]).any())
