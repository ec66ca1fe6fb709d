"""Plots of subjects' estimates, from hierarchical or maximum likelihood fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour import percent_optimal
from hierq.behaviour.tables import Columns, names
from hierq.errors import InputError, require_known
from hierq.mle.estimates import Estimates
from hierq.mle.grid import GridFit
from hierq.plots import marks
from hierq.plots.posterior import informed_groups
from hierq.plots.sources import (
    Colours,
    chance,
    chosen,
    estimate_kind,
    finish,
    left_out,
    require,
    styles_of,
    subject_estimates,
    unit_groups,
)
from hierq.plots.style import INK, Figure, group_styles, panels, styled, text
from hierq.results.fit import Fit
from hierq.results.marginals import interval
from hierq.results.tables import label

_MOST_NAMED = 80
_MEASURES = ("nll", "p_choice", "aic", "bic")
_R0 = ["r0_reward", "r0_punish"]


@styled
def subjects(
    fit: Fit | Estimates,
    parameters: Columns = None,
    *,
    by: Columns = None,
    prob: float = 0.95,
    colours: Colours = None,
) -> Figure:
    """Plot a forest of subjects' estimates. Up to 80 subjects are named.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        Only a hierarchical fit has intervals.
    parameters : str or list of str, optional
        By default all. Within a group, subjects are in order of the first.
    by : str or list of str, optional
        Columns of the trials to colour by. By default the fit's groups.
    prob : float
        The mass of the highest-density intervals.
    colours : mapping, optional
        Other colours for some groups.

    Returns
    -------
    Figure
    """
    table = subject_estimates(fit, prob)
    shown, groups = chosen(parameters, fit), unit_groups(fit, by)
    order = np.lexsort([table[shown[0]], groups.codes])
    table, groups, styles = table.iloc[order], groups[order], styles_of(groups, colours)
    named, y = len(table) <= _MOST_NAMED, np.arange(len(table))
    labels = [text(label(unit), 32, 1) for unit in fit.lanes.units[order]] if named else [""] * 45
    figure, axes = marks.row_panels(shown, labels, 0, 1.7)
    if not named:
        axes[0].set(yticks=[], ylim=(1.01 * len(table), -0.01 * len(table)), ylabel="Subjects")
    for ax, name in zip(axes, shown, strict=True):
        for rows, style in marks.by_group(groups, styles):
            own = table[rows]
            if isinstance(fit, Fit):
                ends = own[f"{name}_low"], own[f"{name}_high"]
                ax.hlines(y[rows], *ends, color=style["color"], lw=1.2 if named else 0.6, alpha=0.6)
            ax.plot(own[name], y[rows], ls="", ms=4.5 if named else 2.2, mew=0, **style)
        unknown = y[table[name].isna()]
        if len(unknown) == len(y):
            marks.absent(ax)
            ax.set_xticks([])
            continue
        if named:
            for row in unknown:
                marks.absent(ax, row)
        elif len(unknown):
            ax.hlines(unknown, 0, 1, color="#E4E4E4", lw=1.5, transform=ax.get_yaxis_transform(), zorder=0)
        if fit.learner.parameters[name].lower < 0:
            marks.guide(ax, x=0)
    words = f"Subjects' {estimate_kind(fit)}" + (
        f" and {100 * prob:g}% HDIs." if isinstance(fit, Fit) else "."
    )
    if not named and table[shown].isna().any(axis=None):
        words += " Blank grey rows: not informed by any trial."
    return finish(figure, words, fit, key=styles)


def _both_r0(fit: Fit | Estimates) -> tuple[np.ndarray, np.ndarray]:
    table = subject_estimates(fit)
    if not set(_R0) <= set(fit.learner.parameters):
        raise InputError("This plot needs r0_reward and r0_punish as free parameters. Fit 'r0_split'.")
    return table["r0_reward"].to_numpy(), table["r0_punish"].to_numpy()


@styled
def r0(fit: Fit | Estimates, *, by: Columns = None, prob: float = 0.95, colours: Colours = None) -> Figure:
    """Plot the value of no feedback on reward trials against its value on punishment trials.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        A fit of ``r0_split``. A pooled fit also shows its groups' medians, unless `by` is given.
    by, prob, colours
        As in `subjects`.

    Returns
    -------
    Figure
    """
    x, y = _both_r0(fit)
    groups = unit_groups(fit, by)
    styles, words = styles_of(groups, colours), f"Small marks: subjects' {estimate_kind(fit)}"
    if isinstance(fit, GridFit):
        x, y = x + marks.jitter(len(x), 0.05), y + marks.jitter(len(y), 0.05, 1)
        words += ", moved by up to 0.025 to part equal ones"
    figure, (ax,) = panels(size=(5.0, 4.6))
    marks.points(ax, x, y, groups, styles)
    if isinstance(fit, Fit) and by is None and fit.problem.settings.pooling != "none":
        words += f". Large marks: groups' medians, with {100 * prob:g}% HDIs"
        for group in informed_groups(fit).query("r0_reward and r0_punish").index:
            draws = [np.asarray(fit.idata[f"posterior/{name}_group"].sel(group=group)) for name in _R0]
            (across, up), centre = (interval(d, prob) for d in draws), [d.mean() for d in draws]
            for line in ((across, [centre[1]] * 2), ([centre[0]] * 2, up)):
                ax.plot(*line, color=styles[group]["color"], lw=1.8)
            ax.plot(*centre, ms=10, mec=INK, mew=0.8, zorder=3, **styles[group])
    marks.guide(ax, x=0, y=0)
    ax.update_datalim([(-1, -1), (1, 1)])
    ax.autoscale()
    ax.set(xlabel="R0 on reward trials", ylabel="R0 on punishment trials")
    ax.locator_params(nbins=5)
    return finish(figure, f"{words}.{left_out(np.isnan(x + y))}", fit, key=styles)


@styled
def r0_bias(fit: Fit | Estimates, *, by: Columns = None, colours: Colours = None) -> Figure:
    """Plot each subject's ``r0_reward`` less ``r0_punish``, as ordered bars.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        A fit of ``r0_split``.
    by, colours
        As in `subjects`.

    Returns
    -------
    Figure
    """
    bias, groups = np.subtract(*_both_r0(fit)), unit_groups(fit, by)
    styles = styles_of(groups, colours)
    figure = marks.ranked_bars(bias, groups, styles, "R0 bias (reward − punishment)")
    return finish(figure, f"From subjects' {estimate_kind(fit)}.{left_out(np.isnan(bias))}", fit, key=styles)


@styled
def estimates(
    grids: Estimates | Mapping[str, Estimates],
    columns: Columns = None,
    *,
    by: Columns = None,
    colours: Colours = None,
) -> Figure:
    """Plot the mean and standard error of subjects' own estimates, or of measures of fit, as the papers do.

    Posterior means are shrunken, so their standard errors would mislead: see `groups` for those fits.

    Parameters
    ----------
    grids : GridFit, MleFit, or a mapping of them
        One fit, or several by name, such as rival learners or windows of trials.
    columns : str or list of str, optional
        Parameters, ``nll``, ``p_choice``, ``aic`` or ``bic``. By default every parameter.
    by, colours
        As in `subjects`.

    Returns
    -------
    Figure
    """
    fits: dict[str, Any] = dict(grids) if isinstance(grids, Mapping) and grids else {"": grids}
    parts = []
    free: dict[str, Any] = {}
    order: dict[str, Any] = {}
    for place, fit in enumerate(fits.values()):
        require(fit, Estimates)
        groups = unit_groups(fit, by)
        own = subject_estimates(fit)[[*fit.learner.parameters, *_MEASURES]]
        parts.append(own.assign(_place=place, _group=np.asarray(groups)))
        free |= dict(fit.learner.parameters)
        order |= dict.fromkeys(groups.categories)
    shown, styles = names(columns) or list(free), group_styles(order, colours)
    for name in shown:
        require_known(name, [*free, *_MEASURES], "column")
    width = max(1.7, 0.7 + len(fits) * max(1.1, 0.2 * len(styles)))
    figure, axes = panels(len(shown), columns=max(1, int(9 / width)), size=(width, 2.6))
    missing = []
    for ax, name in zip(axes, shown, strict=True):
        table = pd.concat([part for part in parts if name in part])
        places = pd.Categorical.from_codes(table["_place"], list(fits))
        marks.means(ax, table[name], places, table["_group"], styles)
        marks.guide(ax, y=0.5 if name == "p_choice" else 0 if name in free and free[name].lower < 0 else None)
        ax.set_title(text(name))
        missing += table[name].isna().tolist()
    words = f"Means and standard errors over subjects' own fits (dots).{left_out(missing)}"
    return finish(figure, words, *fits.values(), key=styles)


@styled
def performance(
    fit: Fit | Estimates,
    parameter: str,
    trial_type: str | None = None,
    *,
    by: Columns = None,
    optimal: Any = None,
    colours: Colours = None,
) -> Figure:
    """Plot subjects' percent optimal, over the trials that were fitted, against their estimates.

    Parameters
    ----------
    fit : Fit, GridFit or MleFit
        The fit.
    parameter : str
        The parameter along the x axis.
    trial_type : {"reward", "punishment"}, optional
        Score only these trials.
    optimal : label or mapping, optional
        As in `hierq.behaviour.percent_optimal`.
    by, colours
        As in `subjects`.

    Returns
    -------
    Figure
    """
    table, lanes = subject_estimates(fit), fit.lanes
    (name,), groups = chosen([parameter], fit), unit_groups(fit, by)
    trials = lanes.table.iloc[lanes.rows[lanes.observed]]
    if trial_type is not None:
        require_known(trial_type, trials["trial_type"].dropna().unique(), "trial type")
        trials = trials[trials["trial_type"] == trial_type]
    scores = percent_optimal(trials, by=lanes.within, per=None, optimal=optimal)
    # Test trials have rows of their own.
    sums = scores.assign(hits=scores["percent_optimal"] * scores["n_scored"]).groupby(list(lanes.units.names))
    y = (sums["hits"].sum() / sums["n_scored"].sum()).reindex(lanes.units).to_numpy(float)
    styles = styles_of(groups, colours)
    figure, (ax,) = panels(size=(4.8, 3.4))
    marks.points(ax, table[name], y, groups, styles)
    marks.guide(ax, y=chance(trials))
    ax.set(xlabel=text(name), ylabel="Percent optimal" + (f", {trial_type} trials" if trial_type else ""))
    ax.set_ylim(-3, 103)
    missing = left_out(np.isnan(table[name] + y), "no trial informs them")
    return finish(figure, f"Subjects' {estimate_kind(fit)}.{missing}", fit, key=styles)
