"""Learning curves, win-stay and lose-shift, and spread: the data alone, or beside a model's predictions."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierq import behaviour
from hierq.behaviour.tables import Columns
from hierq.checks.predictive import PredictiveCheck, predictive_check
from hierq.errors import InputError, listing
from hierq.mle.grid import GridFit
from hierq.plots import marks
from hierq.plots.data import MEANS, course, measured, trial_types
from hierq.plots.sources import Colours, Styles, finish, grouped, require
from hierq.plots.style import INK, Figure, group_styles, panels, styled, text
from hierq.results.fit import Fit

type Source = pd.DataFrame | Fit | GridFit

_MOST_PANELS = 60
_PREDICTIONS = {
    "posterior": "whole runs replayed from the posterior",
    "prior": "whole runs replayed from the prior",
    "grid": "whole runs replayed at the grid estimates",
    "one-step": "one-step predictions, each given the real history",
}


def _check(
    source: Source, check: PredictiveCheck | None, by: Columns, options: Any
) -> PredictiveCheck | None:
    # A check does not know whether its fit converged, so the fit must come with it.
    if isinstance(source, PredictiveCheck):
        raise InputError("Give the fit (or the trials) first, and the check as check=.")
    require(source, pd.DataFrame, Fit, GridFit)
    if check is not None and (by is not None or options):
        raise InputError("The check has its own groups and settings. With check=, leave the others out.")
    if check is not None or isinstance(source, pd.DataFrame):
        return check
    if unknown := set(options) - set(inspect.signature(predictive_check).parameters):
        raise InputError(
            f"With a fit, options are those of predictive_check, which has no {listing(sorted(unknown))}. "
            "To plot the data alone, give fit.trials."
        )
    if by is None and isinstance(source, GridFit):
        by = source.lanes.within
    return predictive_check(source, by=by, **options)


def _rows(table: pd.DataFrame, colours: Colours) -> tuple[pd.DataFrame, Styles]:
    if table.empty:
        raise InputError(
            "The check has nothing to draw here: it needs optimal choices, and several subjects."
        )
    table = table.reset_index()
    return table, group_styles(table["group"].cat.categories, colours)


def _words(check: PredictiveCheck, shape: str) -> str:
    return (
        f"Black marks: the data. {shape}: mean and central {100 * check.prob:g}% "
        f"of {_PREDICTIONS[check.kind]}."
    )


def _intervals(ax: Axes, table: pd.DataFrame, places: pd.Categorical, styles: Styles) -> None:
    width = min(0.22, 0.62 / len(styles))
    for (rows, style), shift in zip(
        marks.by_group(table["group"], styles), marks.offsets(styles), strict=True
    ):
        own, x = table[rows], places.codes[rows] + shift
        ax.bar(x, own["high"] - own["low"], width, own["low"], color=style["color"], alpha=0.45, lw=0)
        ax.hlines(own["predicted"], x - width / 2, x + width / 2, color=style["color"], lw=2)
        ax.plot(x, own["observed"], ls="", color=INK, marker=style["marker"], ms=4.5)
    ax.use_sticky_edges = False
    marks.slots(ax, [f"{kind} trials" for kind in places.categories])


def _predicted_curves(check: PredictiveCheck, colours: Colours) -> Figure:
    table, styles = _rows(check.curves, colours)
    kinds, time = trial_types(table["trial_type"]).categories, check.curves.index.names[-1]
    times = grouped(table, str(time))
    cells = [(group, kind) for group in styles for kind in kinds]
    if len(cells) > _MOST_PANELS:
        raise InputError(f"This plot would have {len(cells)} panels; the limit is {_MOST_PANELS}. Use by=.")
    across = 1 < len(styles) <= 4
    if across:
        cells = [(group, kind) for kind in kinds for group in styles]
    figure, axes = panels(len(cells), columns=len(styles) if across else 4, size=(2.5, 2.4), sharey=True)
    for ax, (group, kind) in zip(axes, cells, strict=True):
        rows = ((table["group"] == group) & (table["trial_type"] == kind)).to_numpy()
        own = table[rows].set_axis(times.codes[rows]).reindex(range(len(times.categories)))
        colour = styles[group]["color"]
        ax.fill_between(own.index, own["low"], own["high"], color=colour, alpha=0.25, lw=0)
        # A band has no width at a block without neighbours.
        alone = own[own["low"].shift(1).isna() & own["low"].shift(-1).isna()].dropna(subset="low")
        ax.vlines(alone.index, alone["low"], alone["high"], color=colour, alpha=0.25, lw=8)
        ax.plot(own.index, own["predicted"], color=colour, marker="_")
        ax.plot(own.index, own["observed"], ls="", color=INK, marker=styles[group]["marker"], ms=4.5)
        if not rows.any():
            marks.absent(ax, words="no trials")
        marks.block_axis(ax, times, "Block" if time == "block" else "Showing of the stimulus")
        marks.guide(ax, y=50)
        ax.set_title(f"{text(group, 32)}\n" * (group != "all") + f"{kind} trials", fontsize=9)
    marks.label_rows(axes, "Percent optimal")
    return figure


@styled
def learning_curves(
    source: Source,
    *,
    by: Columns = None,
    check: PredictiveCheck | None = None,
    colours: Colours = None,
    **options: Any,
) -> Figure:
    """Plot percent optimal from block to block: the data alone or, given a fit, with predictive bands.

    Parameters
    ----------
    source : DataFrame, Fit or GridFit
        Trials, or a fit to replay.
    by : str or list of str, optional
        Columns whose combinations are the groups. By default a fit's own.
    check : PredictiveCheck, optional
        A check of `source` that is already made, to draw in place of a new one.
    colours : mapping, optional
        Other colours for some groups.
    **options
        With trials, for the measure in `hierq.behaviour`, such as ``block_size``. With a fit, for
        `predictive_check`, such as ``kind="one-step"``.

    Returns
    -------
    Figure
    """
    if check := _check(source, check, by, options):
        return finish(_predicted_curves(check, colours), _words(check, "Bands"), source)
    table, groups, styles = measured(behaviour.percent_optimal, source, by, colours, **options)
    kinds = trial_types(table["trial_type"]).rename_categories(lambda kind: f"{kind} trials")
    figure = course(table, "percent_optimal", kinds, groups, styles, "Percent optimal")
    for ax in figure.axes:
        marks.guide(ax, y=50)
    return finish(figure, f"{MEANS}.", source, key=styles)


@styled
def stay_shift(
    source: Source,
    *,
    by: Columns = None,
    check: PredictiveCheck | None = None,
    counts: bool = False,
    colours: Colours = None,
    **options: Any,
) -> Figure:
    """Plot win-stay and lose-shift by trial type: the data alone or, given a fit, with its predictions.

    Parameters
    ----------
    source, by, check, colours, **options
        As in `learning_curves`.
    counts : bool
        With trials alone, plot the number of such responses, as Moustafa et al. (2015) do, not their rate.

    Returns
    -------
    Figure
    """
    if check := _check(source, check, by, options):
        if counts:
            raise InputError("Predictions are of rates. For counts, give the trials alone.")
        table, styles = _rows(check.stay_shift, colours)
    else:
        measure = behaviour.win_stay_lose_shift
        table, groups, styles = measured(measure, source, by, colours, per="trial_type", **options)
    figure, axes = panels(2, size=(max(3.0, 0.5 * len(styles)), 2.8))
    for ax, response in zip(axes, ("win-stay", "lose-shift"), strict=True):
        rows = np.asarray(table["response"] == response)
        kinds = trial_types(table["trial_type"])[rows]
        if check:
            _intervals(ax, table[rows], kinds, styles)
        else:
            kinds = kinds.rename_categories(lambda kind: f"{kind} trials")
            marks.means(ax, table["count" if counts else "rate"][rows], kinds, groups[rows], styles)
        ax.set(title=response, ylabel="Responses" if counts else "Rate")
    return finish(figure, _words(check, "Bars") if check else f"{MEANS} (dots).", source, key=styles)


@styled
def spread(
    source: Source,
    *,
    by: Columns = None,
    check: PredictiveCheck | None = None,
    colours: Colours = None,
    **options: Any,
) -> Figure:
    """Plot the sd of percent optimal between subjects, beside a model's predictions of it.

    Parameters
    ----------
    source, by, check, colours, **options
        As in `learning_curves`. Trials need a `check`.

    Returns
    -------
    Figure
    """
    if not (check := _check(source, check, by, options)):
        raise InputError("This plot compares predictions with the data. Give a fit, or check=.")
    table, styles = _rows(check.spread, colours)
    figure, (ax,) = panels(size=(3.6 + 0.3 * len(styles), 2.8))
    _intervals(ax, table, trial_types(table["trial_type"]), styles)
    ax.set_ylabel("Sd of percent optimal")
    return finish(figure, _words(check, "Bars"), source, key=styles)
