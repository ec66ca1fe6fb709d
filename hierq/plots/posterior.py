"""Plots of the population: group posteriors, contrasts and covariates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierq.behaviour.tables import Columns, names
from hierq.errors import InputError, require_known
from hierq.plots import marks
from hierq.plots.sources import Colours, chosen, finish, left_out, require, styles_of, unit_groups
from hierq.plots.style import GREY, INK, Figure, panels, styled, text
from hierq.results.fit import Fit
from hierq.results.marginals import interval
from hierq.results.tables import NOT_MODELLED

_QUANTITIES = {"median": "median", "mean": "mean", "link": "mean on the link scale"}


def informed_groups(fit: Fit) -> pd.DataFrame:
    """Groups x parameters: whether any of the group's trials bears on the parameter."""
    design = fit.problem.design
    return fit.informed.groupby(design.group_of_unit).any().set_axis(design.groups)


def _ridge(ax: Axes, row: int, draws: np.ndarray, prob: float, style: dict[str, Any]) -> None:
    from arviz_stats.base import array_stats

    low, high = interval(draws, prob)
    # A few far draws would squeeze every other group's shape into a corner.
    first, last = interval(draws, max(prob, 0.995))
    kept = draws[(draws >= first) & (draws <= last)]
    if first < last:
        x, density, _ = array_stats.kde(kept, bw="scott")
        ax.fill_between(x, row, row - 0.65 * density / density.max(), color=style["color"], alpha=0.35, lw=0)
    ax.plot([low, high], [row, row], color=style["color"], lw=2, solid_capstyle="butt")
    ax.plot(draws.mean(), row, mec="white", mew=0.6, ms=6.5, **style)


@styled
def groups(
    fit: Fit,
    parameters: Columns = None,
    *,
    quantity: str = "median",
    prob: float = 0.95,
    colours: Colours = None,
) -> Figure:
    """Plot each group's posterior of each parameter.

    Parameters
    ----------
    fit : Fit
        From `fit`, with pooling.
    parameters : str or list of str, optional
        By default all.
    quantity : {"median", "mean", "link"}
        Which summary of each population to show.
    prob : float
        The mass of the highest-density intervals.
    colours : mapping, optional
        Other colours for some groups.

    Returns
    -------
    Figure
    """
    require(fit, Fit)
    shown, design, marginals = chosen(parameters, fit), fit.problem.design, fit.marginals
    styles, known = styles_of(unit_groups(fit), colours), informed_groups(fit)
    figure, axes = marks.row_panels(shown, [text(group) for group in styles], 0.45)
    for ax, name in zip(axes, shown, strict=True):
        for row, (group, style) in enumerate(styles.items()):
            draws = marginals.value(name, design.locate(group), quantity)
            if known.loc[group, name]:
                _ridge(ax, row, draws, prob, style)
            else:
                marks.absent(ax, row)
        if not known[name].any():
            ax.set_xticks([])
        elif fit.learner.parameters[name].lower < 0:
            marks.guide(ax, x=0)
    words = f"Posterior of each group's {_QUANTITIES[quantity]}, with its mean and {100 * prob:g}% HDI."
    return finish(figure, words + " Covariates are at their means." * bool(design.covariates), fit)


@styled
def contrasts(
    fit: Fit,
    parameter: Columns = None,
    a: Any = None,
    b: Any = None,
    *,
    factor: str | None = None,
    quantity: str = "median",
    rope: float | tuple[float, float] | None = None,
    prob: float = 0.95,
    colours: Colours = None,
) -> Figure:
    """Plot the contrasts of `Fit.contrast`, with their intervals.

    Parameters
    ----------
    fit : Fit
        From `fit`, with pooling.
    parameter : str or list of str, optional
        Parameters, or differences such as ``"r0_reward - r0_punish"``. By default each parameter.
    a, b, factor, quantity, rope, prob
        As in `Fit.contrast`.
    colours : mapping, optional
        Other colours for some groups.

    Returns
    -------
    Figure
    """
    require(fit, Fit)
    shown = names(parameter) or fit.contrasted(factor)
    pairs = max(len(fit.pairs(name, a, b, factor)) for name in shown)
    if pairs > marks.MOST_ROWS:
        raise InputError(
            f"There are {pairs} contrasts; the limit is {marks.MOST_ROWS}. Give a and b, or factor."
        )
    tables = [
        fit.contrast(name, a, b, factor=factor, quantity=quantity, rope=rope, prob=prob) for name in shown
    ]
    rows = list(dict.fromkeys(pair for t in tables for pair in zip(t["a"], t["b"], strict=True)))
    labels = [
        (" − " if len(x + y) < 30 else "\n− ").join(
            text(level, 46, 2 if len(rows) <= 10 else 1) for level in (x, y) if level
        )
        for x, y in rows
    ]
    figure, axes = marks.row_panels(shown, labels, 0.3)
    colour = {group: style["color"] for group, style in styles_of(unit_groups(fit), colours).items()}
    for ax, table in zip(axes, tables, strict=True):
        for found in table.to_dict("records"):
            row, left = rows.index((found["a"], found["b"])), colour.get(found["a"], INK)
            if np.isnan(found["mean"]):
                marks.absent(ax, row, "equal by design" if found["note"] == NOT_MODELLED else "not informed")
                continue
            right = colour.get(found["b"], GREY) if found["b"] else left
            ax.plot([found["hdi_low"], found["hdi_high"]], [row, row], color=INK, lw=1.2)
            ax.plot(found["mean"], row, "o", fillstyle="left", mfc=left, mfcalt=right, mew=0, ms=8)
        marks.guide(ax, x=0)
        if rope is not None:
            low, high = rope if isinstance(rope, tuple | list) else (-rope, rope)
            ax.axvspan(low, high, color=GREY, alpha=0.18, lw=0, zorder=0)
    words = f"Contrasts of the population {_QUANTITIES[quantity]}: posterior mean and {100 * prob:g}% HDI."
    words += " A mark's halves have its groups' colours." * (
        len(colour) > 1 and any(x in colour for x, _ in rows)
    )
    return finish(
        figure, words + " The band is the region of practical equivalence." * (rope is not None), fit
    )


@styled
def covariate(
    fit: Fit, parameter: str, column: str, *, prob: float = 0.95, colours: Colours = None
) -> Figure:
    """Plot each group's median of a parameter along a covariate, over the subjects' estimates.

    Parameters
    ----------
    fit : Fit
        From `fit`, with a formula.
    parameter : str
        The parameter.
    column : str
        A numeric column of its formula, which may change from trial to trial.
    prob, colours
        As in `groups`.

    Returns
    -------
    Figure
    """
    require(fit, Fit)
    (name,), design = chosen([parameter], fit), fit.problem.design
    used = [column for column in design.columns(name) if column not in design.levels]
    if not used:
        raise InputError(f"{name!r} has no covariate in this fit. Fit with one, as in formula='group + age'.")
    require_known(column, used, f"covariate of {name!r}:")
    units, y, by_trial = unit_groups(fit), fit.subjects()[name].to_numpy(), column in design.trial.codings
    if by_trial:
        # A subject's own parameter is their value at their own mean of the column.
        values = fit.lanes.table[column].astype(float).groupby(fit.lanes.unit_of_row)
        x, low, high = (v.to_numpy() for v in (values.mean(), values.quantile(0.025), values.quantile(0.975)))
    else:
        x = low = high = design.frame[column].to_numpy(float)
    styles, known = styles_of(units, colours), informed_groups(fit)[name]
    figure, (ax,) = panels(size=(5.0, 3.4))
    for group, (rows, style) in zip(styles, marks.by_group(units, styles), strict=True):
        if known[group]:
            along = np.linspace(np.nanmin(low[rows]), np.nanmax(high[rows]), 20)
            settings = (design.locate(group) | {column: value} for value in along)
            draws = np.stack([fit.marginals.value(name, setting, "median") for setting in settings], axis=-1)
            ax.fill_between(
                along, *interval(draws, prob), color=style["color"], alpha=min(0.18, 0.5 / len(styles)), lw=0
            )
            ax.plot(along, draws.mean(axis=(0, 1)), color=style["color"])
    marks.points(ax, x, y, units, styles)
    ax.set(xlabel=text(column, 60), ylabel=text(name))
    words = f"Lines: each group's median, with its {100 * prob:g}% HDI. Points: subjects' posterior means"
    words += (
        ", at their own mean of the column. The lines show changes within a subject." if by_trial else "."
    )
    return finish(figure, words + left_out(np.isnan(y)), fit, key=styles)
