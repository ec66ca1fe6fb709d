"""Analysis of variance with any mix of within- and between-subject factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hierq.behaviour.stats import squares
from hierq.behaviour.stats.layout import Factors, arrange
from hierq.behaviour.stats.means import levene_row
from hierq.behaviour.stats.samples import ALPHA, constant
from hierq.behaviour.tables import Columns, names
from hierq.display import Result
from hierq.errors import InputError, listing, require_known


@dataclass(frozen=True, repr=False, eq=False)
class Anova(Result):
    """The result of `anova`.

    Attributes
    ----------
    table : DataFrame
        Indexed by effect. ``F``, ``df1``, ``df2`` and ``p`` are the values to report, with the
        Greenhouse-Geisser correction where ``corrected`` says so. Then ``partial_eta2``, ``epsilon``,
        ``mauchly_w``, ``mauchly_p``, ``p_uncorrected``, ``p_gg``, ``ss``, ``ss_error``, and the uncorrected
        degrees of freedom ``df`` and ``df_error``.
    levene : DataFrame
        Levene's test across the between-subject cells, for each within-subject cell.
    excluded : DataFrame
        The subjects left out, and the cells that each lacks.
    empty_cells : list of str
        The between-subject cells without a subject.
    value : str
        The column analysed.
    n_subjects : int
        The number of subjects analysed.
    ss_type : int
        The type of the sums of squares.
    """

    table: pd.DataFrame
    levene: pd.DataFrame
    excluded: pd.DataFrame
    empty_cells: list[str]
    value: str
    n_subjects: int
    ss_type: int

    def _sections(self) -> list[str | pd.DataFrame]:
        sections: list[str | pd.DataFrame] = [
            f"ANOVA of {self.value} ({self.n_subjects} subjects, type {'I' * self.ss_type} sums of squares)",
            self.table.loc[:, :"mauchly_p"].drop(columns="mauchly_w"),
        ]
        if self.table["corrected"].any():
            sections.append("Corrected: df1, df2 and p have the Greenhouse-Geisser correction.")
        if self.table["F"].isna().any():
            sections.append("Effects with no F cannot be tested: cells are empty, or nothing varies.")
        if len(unequal := self.levene.index[self.levene["p"] < ALPHA]):
            sections.append(f"Levene's test finds unequal variances between groups in {listing(unequal)}.")
        if self.empty_cells:
            sections.append(f"Empty cells: {listing(self.empty_cells)}.")
        if len(self.excluded):
            sections += [f"Left out for missing values: {len(self.excluded)} subjects.", self.excluded]
        return sections


def _effect(
    ss: float, df: int, ss_error: float, df_error: int, shape: tuple[float, ...], rule: str
) -> dict[str, Any]:
    w, mauchly_p, epsilon = shape
    f = (ss / df) / (ss_error / df_error) if df and ss_error else np.nan
    # Where Mauchly's test cannot be computed, sphericity is not assumed.
    wanted = {"mauchly": not mauchly_p >= ALPHA, "always": True, "never": False}[rule]
    corrected = bool(wanted and epsilon < 1)
    factor = epsilon if corrected else 1.0
    p_uncorrected, p_gg = (stats.f.sf(f, df * e, df_error * e) for e in (1, epsilon))
    return {
        "F": f,
        "df1": df * factor,
        "df2": df_error * factor,
        "p": p_gg if corrected else p_uncorrected,
        "corrected": corrected,
        "partial_eta2": np.nan if np.isnan(f) else ss / (ss + ss_error),
        "epsilon": epsilon,
        "mauchly_w": w,
        "mauchly_p": mauchly_p,
        "p_uncorrected": p_uncorrected,
        "p_gg": p_gg,
        "ss": ss,
        "ss_error": ss_error,
        "df": df,
        "df_error": df_error,
    }


def _effects(
    y: np.ndarray, within: Factors, between: list[str], model: squares.Between, ss_type: int, rule: str
) -> pd.DataFrame:
    scale = np.abs(y).max()
    y = y - y.mean()
    residuals = model.residuals(y)
    gains = {term: model.effect(term, ss_type, y) for term in model.terms}
    factors, effects, rows = list(within.levels), [], []
    for inner in squares.terms(len(factors)):
        contrast = squares.contrasts(within.sizes, inner)
        error, k = residuals @ contrast, contrast.shape[1]
        # Without error variance, F would be a ratio of rounding errors.
        flat = constant(error, scale)
        ss_error = 0.0 if flat else (error**2).sum()
        shape = (np.nan,) * 3 if flat else squares.sphericity(error, model.error_df, y.shape[1])
        for outer, (gain, df) in gains.items():
            if outer or inner:
                effects.append(":".join(map(str, [between[i] for i in outer] + [factors[i] for i in inner])))
                ss = ((gain @ contrast) ** 2).sum()
                rows.append(_effect(ss, df * k, ss_error, model.error_df * k, shape, rule))
    return pd.DataFrame(rows, index=pd.Index(effects, name="effect"))


def _levene(y: np.ndarray, labels: list[str], cell: np.ndarray) -> pd.DataFrame:
    members = [cell == occupied for occupied in np.unique(cell)]
    rows = [levene_row([column[member] for member in members]) for column in y.T]
    return pd.DataFrame(rows, index=pd.Index(labels, name="cell"))


def anova(
    data: pd.DataFrame,
    value: str,
    *,
    within: Columns = None,
    between: Columns = None,
    subject: str | None = "subject",
    ss_type: int = 3,
    max_order: int | None = None,
    correction: str = "mauchly",
) -> Anova:
    """Run a between-subject, repeated-measures or mixed ANOVA on a tidy table.

    Subjects who lack a within-subject cell are left out and listed.

    Parameters
    ----------
    data : DataFrame
        A row per subject and within-subject cell. Index levels count as columns.
    value : str
        The column to analyse.
    within, between : str or list of str, optional
        The factors. All are categorical.
    subject : str or None
        The column that says whose each row is. None takes the rows as independent.
    ss_type : {3, 2}
        The type of the sums of squares. Type II allows empty between-subject cells.
    max_order : int, optional
        The most between-subject factors in one interaction; 1 keeps only their main effects.
    correction : {"mauchly", "always", "never"}
        When to apply the Greenhouse-Geisser correction. By default, as in the papers, where Mauchly's p
        is below 0.05; and also where there are too few subjects for that test.

    Returns
    -------
    Anova
    """
    within, between = names(within), names(between)
    require_known(ss_type, (2, 3), "ss_type")
    require_known(correction, ("mauchly", "always", "never"), "correction")
    if not within and not between:
        raise InputError("An ANOVA needs a factor. Name one in `within` or `between`.")
    if max_order is not None and (not isinstance(max_order, int | np.integer) or max_order < 1):
        raise InputError(f"`max_order` must be a whole number of at least 1, not {max_order!r}.")
    y, repeated, groups, excluded = arrange(data, value, within, between, subject)
    model = squares.Between(groups.cell, groups.sizes, max_order)
    empty = [label for cell, label in enumerate(groups.labels()) if cell not in model.occupied]
    after = f" (after leaving out {listing(excluded['subject'])}, who lack values)" if len(excluded) else ""
    if ss_type == 3 and not model.estimable:
        raise InputError(
            f"Type III sums of squares are not defined, because no subject is in {listing(empty)}{after}. "
            "Use ss_type=2, limit the between-subject interactions with max_order, or drop a factor."
        )
    if model.error_df < 1:
        raise InputError(
            f"{len(y)} subjects{after} leave no degrees of freedom for error. Use more subjects."
        )
    table = _effects(y, repeated, between, model, ss_type, correction)
    variances = _levene(y, repeated.labels() if within else [value], groups.cell)
    return Anova(table, variances if between else variances[:0], excluded, empty, value, len(y), int(ss_type))
