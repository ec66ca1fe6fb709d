"""Formulas for group-level means, coded so that priors depend on neither reference levels nor units."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.trials import levels


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms made of column names. Nothing in a formula is ever run as code."""

    text: str
    terms: list[tuple[str, ...]]
    declared_factors: list[str]
    frame: Any = None
    factors: Sequence[str] = ()
    spec: Any = None

    @classmethod
    def parse(cls, text: str) -> "Formula":
        """Read a right-hand side such as ``"group * medication + age"``."""
        import formulaic

        advice = "Join column names with +, * and :, as in 'group * medication + age'; C(x) makes x a factor."
        try:
            parsed = formulaic.Formula(str(text).strip().removeprefix("~"))
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise InputError(f"Cannot read the formula {text!r}. {advice}") from error
        if not isinstance(parsed, formulaic.SimpleFormula) or "1" not in map(str, parsed):
            raise InputError(f"The formula {text!r} must be a right-hand side with its intercept. {advice}")
        terms, declared = [], []
        for term in filter(lambda term: str(term) != "1", parsed):
            columns = []
            for factor in term.factors:
                if factor.eval_method.value == "lookup":
                    columns.append(factor.expr)
                elif match := re.fullmatch(r"C\((?:`([^`]+)`|(\w+))\)", factor.expr):
                    columns.append(match[1] or match[2])
                    declared.append(columns[-1])
                else:
                    raise InputError(
                        f"{factor.expr!r} in the formula is not a column. Add it as one. {advice}"
                    )
            terms.append(tuple(columns))
        return cls(text, terms, declared)

    @property
    def columns(self) -> list[str]:
        """The columns that the terms use."""
        return list(dict.fromkeys(itertools.chain(*self.terms)))

    def bind(self, frame: pd.DataFrame, factors: Sequence[str]) -> "Formula":
        """Fix the coding to one row per unit, and refuse a term that these rows cannot identify."""
        import formulaic

        for column in self.columns:
            if frame[column].nunique() < 2:
                raise InputError(
                    f"{column!r} is the same for everyone. Drop it from the formula {self.text!r}."
                )
            if column not in factors and not np.isfinite(frame[column].to_numpy(float)).all():
                raise InputError(f"The covariate {column!r} holds an infinite value. Correct it.")
        bound = replace(self, frame=frame, factors=factors)
        # Polynomial contrasts are orthonormal, so equal priors on them treat all levels alike.
        spelling = {
            c: f"C(v{i}, contr.poly)" if c in factors else f"v{i}" for i, c in enumerate(self.columns)
        }
        terms = sorted(self.terms, key=len)
        text = " + ".join(["1", *(":".join(spelling[column] for column in term) for term in terms)])
        spec = formulaic.model_matrix(text, bound._coded(frame), context={}).model_spec
        bound = replace(bound, spec=spec, terms=terms)
        matrix = bound.matrix(frame)
        for term, used in zip([(), *terms], spec.term_slices.values(), strict=True):
            if np.linalg.matrix_rank(matrix[:, : used.stop], rtol=1e-8) < used.stop:
                empty = empty_cells(frame, [column for column in term if column in factors])
                cause = f"nobody is in {listing(empty)}" if empty else "the terms before it determine it"
                raise InputError(
                    f"The data cannot identify {':'.join(term)!r} in the formula {self.text!r}: {cause}. "
                    "Drop that term."
                )
        return bound

    def matrix(self, rows: pd.DataFrame) -> np.ndarray:
        """The design matrix, scaled so that a coefficient's prior is that of a difference between levels."""
        matrix = self.spec.get_model_matrix(self._coded(rows), context={}).to_numpy(float, copy=True)
        for term, used in zip([(), *self.terms], self.spec.term_slices.values(), strict=True):
            matrix[:, used] *= 0.5 ** (sum(column in self.factors for column in term) / 2)
        return matrix

    def _coded(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Factors as positions, and covariates centred and in units of two standard deviations."""
        coded = pd.DataFrame(index=range(len(rows)))
        for i, column in enumerate(self.columns):
            known = self.frame[column]
            if column in self.factors:
                labels = pd.Index(levels(known))
                coded[f"v{i}"] = pd.Categorical(labels.get_indexer(rows[column]), range(len(labels)))
            else:
                coded[f"v{i}"] = (rows[column].to_numpy(float) - known.mean()) / (2 * known.std())
        return coded


def empty_cells(frame: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """The first combinations of the factors' levels that no row has."""
    seen = set(map(tuple, frame[list(factors)].to_numpy(object)))
    cells = itertools.product(*(levels(frame[column]) for column in factors))
    empty = itertools.islice((cell for cell in cells if cell not in seen), 50)
    return [", ".join(f"{c} = {v}" for c, v in zip(factors, cell, strict=True)) for cell in empty]
