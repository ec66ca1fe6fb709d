"""Formulas for group-level means, coded so that priors depend on neither spelling, reference levels nor units."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from hierq.errors import InputError, listing
from hierq.trials import levels

type Term = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Coding:
    """A column as numbers: a step of 1 is the difference between two levels, or two sds of a covariate."""

    centre: Any = 0.0
    scale: float = 1.0
    labels: Sequence[Any] = ()

    @classmethod
    def of(cls, values: pd.Series, is_factor: bool) -> Coding:
        """Centred contrasts, or a centred covariate."""
        return cls(labels=levels(values)) if is_factor else cls(values.mean(), 2 * values.std())

    @property
    def width(self) -> int:
        """How many numbers stand for a value."""
        return len(self.labels) - 1 if self.labels else 1

    def __call__(self, values: Any) -> np.ndarray:
        """(value, `width`)."""
        if not self.labels:
            return (np.asarray(values, float)[:, None] - self.centre) / self.scale
        place = {label: i for i, label in enumerate(self.labels)}
        # The contrasts are orthonormal, so equal priors on them treat all levels alike.
        contrasts = helmert(len(place)).T * -np.sqrt(0.5)
        return contrasts[[place[value] for value in values]] - self.centre


def interaction(blocks: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Every product of one column from each block, row by row."""
    product = np.ones((n_rows, 1))
    for block in blocks:
        product = (product[:, :, None] * block[:, None]).reshape(n_rows, -1)
    return product


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms made of column names. Nothing in a formula is ever run as code.

    `stated` tells for each column in ``C()`` or ``I()`` whether it is a factor. `spare` columns are dropped if
    the other terms determine them. `basis` turns the design matrix into the one that a saved fit was made with.
    """

    text: str
    terms: list[Term]
    stated: Mapping[str, bool] = field(default_factory=dict)
    spare: Collection[str] = ()
    basis: Any = None
    codings: Mapping[str, Coding] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str, basis: Any = None) -> Formula:
        """Read a right-hand side such as ``"group * medication + age"``."""
        import formulaic

        advice = (
            "Join column names with +, * and :, as in 'group * medication + age'; C(x) makes x a factor, and "
            "I(x) takes its numbers as they are."
        )
        try:
            parsed = formulaic.Formula(str(text).strip().removeprefix("~"))
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise InputError(f"Cannot read the formula {text!r}. {advice}") from error
        if not isinstance(parsed, formulaic.SimpleFormula) or "1" not in map(str, parsed):
            raise InputError(f"The formula {text!r} must be a right-hand side with its intercept. {advice}")
        terms, stated = [], {}
        for term in filter(lambda term: str(term) != "1", parsed):
            columns = []
            for factor in term.factors:
                if factor.eval_method.value == "lookup":
                    columns.append(factor.expr)
                elif match := re.fullmatch(r"([CI])\((?:`([^`]+)`|(\w+))\)", factor.expr):
                    columns.append(match[2] or match[3])
                    stated[columns[-1]] = match[1] == "C"
                else:
                    raise InputError(
                        f"{factor.expr!r} in the formula is not a column. Add it as one. {advice}"
                    )
            terms.append(tuple(dict.fromkeys(columns)))
        return cls(text, terms, stated, basis=basis)

    @property
    def columns(self) -> list[str]:
        """The columns that the terms use."""
        return list(dict.fromkeys(itertools.chain(*self.terms)))

    def closed(self, factors: Collection[str]) -> list[Term]:
        """The terms, each with the lower ones that its factors imply: ``a:b`` and ``b:a`` are both ``a * b``."""
        found: dict[frozenset[str], Term] = {}
        for term in self.terms:
            for choice in itertools.product(*([(), (c,)] if c in factors else [(c,)] for c in term)):
                lower = tuple(itertools.chain(*choice))
                found.setdefault(frozenset(lower), lower)
        return sorted(filter(None, found.values()), key=lambda term: (term[0] in self.spare, len(term)))

    def bind(self, frame: pd.DataFrame, factors: Collection[str]) -> Formula:
        """Fix the coding to one row per unit, and refuse a term that these rows cannot identify."""
        for column in self.columns:
            if frame[column].nunique() < 2:
                raise InputError(
                    f"{column!r} is the same for everyone. Drop it from the formula {self.text!r}."
                )
        codings = {column: Coding.of(frame[column], column in factors) for column in self.columns}
        coded = {column: coding(frame[column]) for column, coding in codings.items()}
        matrix = np.ones((len(frame), 1))
        terms: list[Term] = []
        for term in self.closed(factors):
            wider = np.hstack([matrix, interaction(map(coded.__getitem__, term), len(frame))])
            if np.linalg.matrix_rank(wider, rtol=1e-8) == wider.shape[1]:
                matrix, terms = wider, [*terms, term]
            elif term[0] not in self.spare:
                empty = empty_cells(frame, [column for column in term if column in factors])
                cause = f"nobody is in {listing(empty)}" if empty else "the terms before it determine it"
                raise InputError(
                    f"The data cannot identify {':'.join(term)!r} in the formula {self.text!r}: {cause}. "
                    "Drop that term."
                )
        return replace(self, terms=terms, codings=codings)

    def matrix(self, rows: pd.DataFrame | Mapping[str, Sequence[Any]], n_rows: int) -> np.ndarray:
        """The design matrix. A column that `rows` lacks is averaged over its levels, or is at its mean."""
        coded = {
            column: coding(rows[column]) if column in rows else np.zeros((n_rows, coding.width))
            for column, coding in self.codings.items()
        }
        matrix = np.hstack([interaction(map(coded.__getitem__, term), n_rows) for term in [(), *self.terms]])
        return matrix if self.basis is None else matrix @ np.asarray(self.basis)


def empty_cells(frame: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """The first combinations of the factors' levels that no row has."""
    seen = set(map(tuple, frame[list(factors)].to_numpy(object)))
    cells = itertools.product(*(levels(frame[column]) for column in factors))
    empty = itertools.islice((cell for cell in cells if cell not in seen), 50)
    return [", ".join(f"{c} = {v}" for c, v in zip(factors, cell, strict=True)) for cell in empty]
