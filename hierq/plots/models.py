"""Plots of model comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hierq.comparison.evidence import doubts, fitted_results
from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS, compare
from hierq.comparison.selection import WINNING_PROBABILITY, ModelSelection, bms
from hierq.errors import InputError
from hierq.plots import marks
from hierq.plots.sources import finish
from hierq.plots.style import GREY, INK, Figure, caption, styled, text
from hierq.results.fit import Fit


def verdict(table: pd.DataFrame) -> str:
    """What a table from `compare` concludes, and which of its rows are in doubt."""
    words = (
        f"Clear winner: {table['clear_winner'].idxmax()}."
        if table["clear_winner"].any()
        else "No clear winner."
    )
    return words + _unreliable(doubts(table["doubt"]))


def _unreliable(reasons: Sequence[str]) -> str:
    return f" Unreliable: {'; '.join(reasons)}." if reasons else ""


@styled
def comparison(fits: Mapping[str, Fit] | pd.DataFrame, **options: Any) -> Figure:
    """Plot how far each model's predictions fall behind the best one's.

    Parameters
    ----------
    fits : mapping of str to Fit, or DataFrame
        Fits of the same trials, or the table that `compare` made of them.
    **options
        With fits, for `compare`.

    Returns
    -------
    Figure
    """
    table = fits if isinstance(fits, pd.DataFrame) else compare(fits, **options)
    if not {"elpd_diff", "dse", "clear_winner", "doubt", "method", "converged"} <= set(table):
        raise InputError("This plot takes fits by name, or the whole table that hierq.compare gives.")
    figure, (ax,) = marks.row_panels([""], [text(name) for name in table.index], 0.35)
    ax.axvspan(-LEAST_LEAD, 0, color=GREY, alpha=0.18, lw=0)
    errors = LEAST_STANDARD_ERRORS * table["dse"]
    ax.errorbar(table["elpd_diff"], np.arange(len(table)), xerr=errors, fmt="o", color=INK, lw=1.2)
    ax.use_sticky_edges = False
    marks.guide(ax, x=0)
    ax.set_xlabel(f"elpd less the best model's: {table['method'].iloc[0]}")
    words = (
        f"{verdict(table)} Lines: {LEAST_STANDARD_ERRORS} standard errors of the difference. "
        f"Band: within {LEAST_LEAD} of the best."
    )
    if isinstance(fits, pd.DataFrame):
        return caption(figure, words, converged=table["converged"].all())
    return finish(figure, words, *fits.values())


@styled
def selection(log_evidence: Any, *, evidence: str | None = None) -> Figure:
    """Plot random-effects model selection: each model's frequency and protected exceedance probability.

    Parameters
    ----------
    log_evidence, evidence
        As in `bms`: fits by name, or a table of log evidence.

    Returns
    -------
    Figure
    """
    if isinstance(log_evidence, ModelSelection):
        raise InputError("Give this plot what you gave bms: the fits by name, or the table of log evidence.")
    found = bms(log_evidence, evidence=evidence)
    columns = {"Expected frequency": "frequency", "Protected exceedance": "protected_exceedance"}
    figure, axes = marks.row_panels(list(columns), [text(name) for name in found.table.index], 0.35, 2.4)
    for ax, column in zip(axes, columns.values(), strict=True):
        bars = ax.barh(range(len(found.table)), found.table[column], 0.6, color=GREY)
        ax.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
        ax.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
    marks.guide(axes[1], x=WINNING_PROBABILITY)
    winner = "No clear winner." if found.clear_winner is None else f"Clear winner: {found.clear_winner}."
    words = f"{winner}{_unreliable(found.doubts)} Omnibus risk {found.omnibus_risk:.2g}."
    words += f" Evidence: {found.evidence}." if found.evidence else ""
    return finish(figure, words, *fitted_results(log_evidence).values())
