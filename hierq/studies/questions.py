"""The contrasts and slopes of a fit, as questions that other fits can answer too, and in words."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierq.errors import InputError
from hierq.results.fit import Fit
from hierq.results.tables import label
from hierq.trials.table import as_list

ESTIMATES = ["mean", "hdi_low", "hdi_high", "p_direction"]
# Every pair of ten groups.
MOST_PAIRS = 45
# Parameters that exist in order to be compared with each other.
_TWINS = (
    ("alpha_gain", "alpha_loss"),
    ("alpha_pos", "alpha_neg"),
    ("alpha_confirm", "alpha_disconfirm"),
    ("r0_reward", "r0_punish"),
    ("reward_sensitivity", "punishment_sensitivity"),
)


@dataclass(frozen=True)
class Question:
    """A contrast of one or two `levels` or, with a `covariate`, a slope at any one of them."""

    parameter: str
    levels: tuple[Any, ...]
    covariate: str
    quantity: str
    prob: float

    @property
    def labels(self) -> dict[str, str]:
        """The columns that name it in a table."""
        a, b = [*map(label, self.levels), "", ""][:2]
        return {"parameter": self.parameter, "a": a, "b": b, "covariate": self.covariate}

    def answer(self, fit: Fit) -> dict[str, Any]:
        """The `ESTIMATES`, and a note where there are none."""
        if self.covariate:
            table = fit.slope(self.parameter, self.covariate, at=(*self.levels, None)[0], prob=self.prob)
        else:
            table = fit.contrast(self.parameter, *self.levels, quantity=self.quantity, prob=self.prob)
        return table[[*ESTIMATES, "note"]].to_dict("records")[0]

    def words(self, sign: float = 0) -> str:
        """A claim, such as "alpha rises with age"; without a sign, the quantity: "change in alpha with age"."""
        first, *second = (name.strip() for name in self.parameter.split("-", 1))
        what, higher = " − ".join([first, *second]), "higher" if sign > 0 else "lower"
        places = [_place(level) for level in self.levels]
        where = f" in {places[0]}" if places and places != ["all"] else ""
        if column := self.covariate:
            column = f"the subject's mean {column[5:-1]}" if column.startswith("mean(") else column
            claim = f"{what} {'rises' if sign > 0 else 'falls'} with {column}{where}"
            return claim if sign else f"change in {what} with {column}{where}"
        if len(places) == 2:
            claim = f"{what} is {higher} in {places[0]} than in {places[1]}"
            return claim if sign else f"difference in {what} between {places[0]} and {places[1]}"
        other = second[0] if second else "0"
        claim = f"{first} is {higher} than {other}{where}"
        return claim if sign else f"difference between {first} and {other}{where}"


def _place(level: Any) -> str:
    """Two factors may share a label, such as "yes", so a level is named with its factor."""
    if isinstance(level, Mapping):
        return " and ".join(f"{column} = {value}" for column, value in level.items())
    return f"({label(level)})" if "," in label(level) else label(level)


def questions(
    fit: Fit,
    parameter: str | Sequence[str] | None,
    a: Any,
    b: Any,
    factor: str | None,
    covariate: str | None,
    quantity: str,
    prob: float,
) -> list[Question]:
    """What `robustness` is asked, each checked against the fit."""
    design = fit.marginals.problem.design
    named = [" - ".join(fit.marginals.terms(expression)) for expression in as_list(parameter or ())]
    open_ended = a is None and b is None and factor is None and covariate is None
    found: list[tuple[str, tuple[Any, ...], str]] = []

    def add_contrasts(expression: str, factor: str | None) -> None:
        pairs = fit.pairs(expression, a, b, factor)
        if (count := sum(len(pair) == 2 for pair in pairs)) > MOST_PAIRS:
            raise InputError(f"There are {count} pairs of levels; the limit is {MOST_PAIRS}. Give a and b.")
        for level in itertools.chain(*pairs):
            fit.marginals.side(expression, design.locate(level))
        found.extend((expression, pair, "") for pair in pairs)

    def add_slopes(expression: str) -> None:
        rows = fit.slope(expression, covariate, at=a, prob=prob)[["parameter", "covariate"]].to_numpy()
        found.extend((name, () if a is None else (a,), column) for name, column in rows)

    def has_slope(expression: str) -> bool:
        names = fit.marginals.terms(expression)
        return any(column not in design.levels for name in names for column in design.columns(name))

    twins = [" - ".join(pair) for pair in _TWINS if set(pair) <= set(fit.learner.parameters)]
    if covariate is not None:
        if b is not None or factor is not None:
            raise InputError("A slope takes neither b nor factor. For the slope in one group, give it as a.")
        for expression in named or [""]:
            add_slopes(expression)
    elif not open_ended:
        for expression in named or fit.contrasted(factor):
            add_contrasts(expression, factor)
    elif named:
        for expression in named:
            comparable = "-" in expression or len(design.groups) > 1 or design.trial.factors
            if comparable or not has_slope(expression):
                add_contrasts(expression, None)
            if has_slope(expression):
                add_slopes(expression)
    else:
        found += [(expression, (group,), "") for expression in twins for group in design.groups]
        for column in [None, *(design.factors if len(design.factors) > 1 else []), *design.trial.factors]:
            for expression in [*(twins if column is None else []), *fit.contrasted(column)]:
                # Too many pairs, or a mean over an empty cell, must not cost the other findings.
                with suppress(InputError):
                    if column is not None or len(design.groups) > 1:
                        add_contrasts(expression, column)
        if design.has_slopes:
            add_slopes("")

    asked = [Question(*parts, quantity, prob) for parts in {repr(parts): parts for parts in found}.values()]
    estimated = [question for question in asked if not np.isnan(question.answer(fit)["mean"])]
    if not named and not estimated:
        raise InputError(
            "This fit has no contrast or slope to test. Fit with by= or formula=, or name a difference between "
            "two parameters ('a - b'), or a parameter and a group to test against 0."
        )
    return asked if named else estimated
