"""Terms of a formula that change from trial to trial. Each becomes a slope: one more parameter of the learner."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.learners import Learner, Parameter
from hierq.models.formula import Coding, Formula, Term, interaction
from hierq.trials.declared import PREFIX
from hierq.trials.headers import SECOND_STAGE

MAX_SLOPES = 16
# People's means of a column get a slope of their own if they hold this share of its variance.
LEAST_BETWEEN = 0.05
_RESPONSES = ("choice", "outcome", "outcome_unchosen", "optimal", "side", *SECOND_STAGE)


@dataclass(eq=False)
class TrialTerms:
    """The trial-level columns of a design.

    `slopes` names, for each parameter and term, the learner's parameters that multiply the term's columns.
    `derived` holds those columns, centred in each unit, and `means` each column's unit means, where they differ.
    """

    codings: dict[str, Coding] = field(default_factory=dict)
    centred: dict[str, np.ndarray] = field(default_factory=dict)
    means: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    slopes: dict[str, dict[Term, list[str]]] = field(default_factory=dict)
    derived: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def factors(self) -> list[str]:
        """The columns that hold labels."""
        return [column for column, coding in self.codings.items() if coding.labels]

    def columns(self, parameter: str) -> list[str]:
        """The trial-level columns that change a parameter."""
        return list(dict.fromkeys(itertools.chain(*self.slopes.get(parameter, ()))))

    def weights(self, parameter: str, setting: Mapping[str, Any]) -> dict[str, float]:
        """A parameter's link-scale value at `setting`, as a weighted sum of the learner's parameters."""
        found = {parameter: 1.0}
        for term, names in self.slopes.get(parameter, {}).items():
            if set(term) <= set(setting):
                row = interaction((self.codings[column]([setting[column]]) for column in term), 1)
                found |= zip(names, row[0], strict=True)
        return found

    def add_column(self, table: pd.DataFrame, column: str, is_factor: bool, unit: np.ndarray) -> None:
        """Split a column into each unit's mean and the changes around it."""
        values, known = table[column], table[column].notna().to_numpy()
        if column in _RESPONSES:
            raise InputError(
                f"{column!r} depends on this trial's response, so a formula cannot use it. Use the previous "
                "trial's value, as a new column, or a learner whose rule reads it."
            )
        if (gaps := ~known & table["choice"].notna().to_numpy()).any():
            remedy = f"trials[{column!r}].fillna(trials.groupby('subject')[{column!r}].transform('mean'))"
            raise InputError(
                f"{column!r} is empty on {gaps.sum()} answered trials, in rows {listing(table.index[gaps], 3)}. "
                + (
                    "Give them a label."
                    if is_factor
                    else f"Fill it in; the subject's mean has no effect: {remedy}."
                )
            )
        coding = Coding.of(values[known], is_factor)
        if coding.width > MAX_SLOPES:
            raise InputError(
                f"{column!r} has {coding.width + 1} levels; the limit is {MAX_SLOPES + 1}. Merge some."
            )

        def unit_means(rows: np.ndarray) -> np.ndarray:
            means = pd.DataFrame(rows).groupby(unit[known]).mean().reindex(range(unit.max() + 1))
            return means.fillna(means.mean()).to_numpy()

        coded = coding(values[known])
        means, centred = unit_means(coded), np.zeros((len(table), coding.width))
        centred[known] = coded - means[unit[known]]
        if is_factor:
            coding = replace(coding, centre=means.mean(axis=0))
            amounts = {f"mean({column} = {label})": values[known] == label for label in coding.labels[1:]}
        else:
            spread = 2 * centred[known].std()
            centred /= spread
            coding = Coding(coding.centre + coding.scale * means.mean(), coding.scale * spread)
            amounts = {f"mean({column})": values[known]}
        self.codings[column], self.centred[column], self.means[column] = coding, centred, {}
        for name, amount in amounts.items():
            own = unit_means(amount.to_numpy(float))[:, 0]
            if own.var() >= LEAST_BETWEEN * amount.to_numpy(float).var():
                self.means[column][name] = own

    def split(
        self, learner: Learner, parameter: str, formula: Formula, factors: Collection[str]
    ) -> tuple[Learner, dict[str, Formula]]:
        """The learner with a parameter's slopes, and the formulas for its mean and for theirs."""
        parts: dict[Term, list[Term]] = {(): []}
        for term in formula.closed(factors):
            varying = tuple(column for column in self.codings if column in term)
            parts.setdefault(varying, []).append(tuple(column for column in term if column not in varying))
        if len(parts) == 1:
            return learner, {parameter: formula}
        formulas, own = {}, learner.parameters[parameter]
        prior = Parameter(mean=own.effect, sd=own.sd, within_sd=own.within_sd, effect=own.effect)
        for term in filter(None, parts):
            for label in self._derive(term):
                name, terms = f"{parameter}_{label}_slope", list(filter(None, parts[term]))
                self.slopes.setdefault(parameter, {}).setdefault(term, []).append(name)
                formulas[name] = Formula(" + ".join(map(":".join, terms)) or "1", terms)
                if sum(len(names) for by in self.slopes.values() for names in by.values()) > MAX_SLOPES:
                    raise InputError(
                        f"The formulas give each subject more than {MAX_SLOPES} trial-level slopes. Name the "
                        f"parameters that change, as in formula={{{parameter!r}: {formula.text!r}}}."
                    )
                # A fit's own learner has its slopes already.
                if name not in learner.parameters:
                    learner = learner.varying(parameter, f"{PREFIX}term_{label}", name, prior)
        spare = [name for column in self.columns(parameter) for name in self.means[column]]
        mean = replace(formula, terms=[*parts[()], *((name,) for name in spare)], spare=spare)
        return learner, {parameter: mean, **formulas}

    def _derive(self, term: Term) -> Sequence[str]:
        """Make a term's columns, and give each a label that can be part of a name."""
        blocks = [self.centred[column] for column in term]
        columns, stem = interaction(blocks, len(blocks[0])).T, re.sub(r"\W", "_", "_".join(term), flags=re.A)
        labels = [stem] if len(columns) == 1 else [f"{stem}_{k + 1}" for k in range(len(columns))]
        for label, values in zip(labels, columns, strict=True):
            if not np.array_equal(self.derived.setdefault(f"{PREFIX}term_{label}", values), values):
                raise InputError(f"Two trial-level terms would both be called {label!r}. Rename {term[0]!r}.")
        return labels
