"""Learning curves, win-stay and lose-shift, and other measures: the data alone, or beside a model's predictions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from hierq import behaviour
from hierq.behaviour.tables import Columns
from hierq.checks import measures
from hierq.checks.history import NO_BETTER
from hierq.checks.predictive import PredictiveCheck, predictive_check
from hierq.checks.statistics import Measure
from hierq.errors import InputError, listing
from hierq.mle.estimates import Estimates
from hierq.plots import bands, marks
from hierq.plots.data import MEANS, course, measured, trial_types
from hierq.plots.sources import Colours, finish, grouped, require
from hierq.plots.style import Figure, panels, styled, text
from hierq.results.fit import Fit
from hierq.trials.declared import declared

type Source = pd.DataFrame | Fit | Estimates

_PREDICTIONS = {
    "posterior": "whole runs replayed from the posterior",
    "prior": "whole runs replayed from the prior",
    "grid": "whole runs replayed at each subject's estimates",
    "one-step": "one-step predictions, each given the real history",
}
_AXES = {"optimal": "Share optimal", "stay": "Share of stays", "choice": "Share of choices", "rt": "Seconds"}


def _check(
    source: Source, check: PredictiveCheck | None, by: Columns, options: Any, **more: Any
) -> PredictiveCheck | None:
    # A check does not know whether its fit converged, so the fit must come with it.
    if isinstance(source, PredictiveCheck):
        raise InputError("Give the fit (or the trials) first, and the check as check=.")
    require(source, pd.DataFrame, Fit, Estimates)
    if check is not None and (by is not None or options):
        raise InputError("The check has its own groups and settings. With check=, leave the others out.")
    if check is not None or isinstance(source, pd.DataFrame):
        return check
    if unknown := set(options) - set(inspect.signature(predictive_check).parameters):
        raise InputError(
            f"With a fit, options are those of predictive_check, which has no {listing(sorted(unknown))}. "
            "To plot the data alone, give fit.trials."
        )
    return predictive_check(source, by=by, **options | more)


def _rows(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        raise InputError(
            "The check has nothing to draw here: it needs repeated stimuli, and several subjects."
        )
    return table.reset_index()


def _words(check: PredictiveCheck, shape: str, table: pd.DataFrame) -> str:
    neutral = "trial_type" in table and table["trial_type"].astype(str).str.endswith(NO_BETTER).any()
    return (
        f"Marks: the data, from n subjects. {shape}: mean and central {100 * check.prob:g}% "
        f"of {_PREDICTIONS[check.kind]}."
    ) + " With no better option, the one that has paid best lately counts as optimal." * bool(neutral)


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
    source : DataFrame, Fit, GridFit or MleFit
        Trials, or a fit to replay.
    by : str or list of str, optional
        Columns whose combinations are the groups, of subjects or of trials. By default a fit's own.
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
        table = _rows(check.curves)
        chance = check.chance and 100 * check.chance
        figure, _ = bands.courses(
            table, ["trial_type"], None, table.columns[2], "Percent optimal", colours, chance
        )
        return finish(figure, _words(check, "Bands", table), source)
    table, groups, styles = measured(behaviour.percent_optimal, source, by, colours, **options)
    kinds = trial_types(table["trial_type"]).rename_categories(lambda kind: f"{kind} trials")
    figure = course(table, "percent_optimal", kinds, groups, styles, "Percent optimal")
    cells = pd.DataFrame({"kind": kinds, "block": grouped(table, "block").codes, "group": groups})
    counts = table["percent_optimal"].groupby([cells[name].set_axis(table.index) for name in cells]).count()
    for ax, kind in zip(figure.axes, kinds.categories, strict=True):
        bands.count_subjects(ax, counts[kind].index.get_level_values("block"), counts[kind])
        marks.guide(ax, y=50 if len(declared(source).options or declared(source).offered) <= 2 else None)
    bands.leave_foot(figure.axes[0])
    return finish(figure, f"{MEANS}, of whom there are n in a group.", source, key=styles)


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
        table = _rows(check.stay_shift)
        figure, styles = bands.bars(table, "response", ["trial_type"], "Rate", colours)
        return finish(figure, _words(check, "Bars", table), source, key=styles)
    table, groups, styles = measured(
        behaviour.win_stay_lose_shift, source, by, colours, per="trial_type", **options
    )
    figure, axes = panels(2, size=(max(3.0, 0.5 * len(styles)), 2.8))
    for ax, response in zip(axes, ("win-stay", "lose-shift"), strict=True):
        rows = (table["response"] == response).to_numpy()
        kinds = trial_types(table["trial_type"])[rows].rename_categories(lambda kind: f"{kind} trials")
        marks.means(ax, table["count" if counts else "rate"][rows], kinds, groups[rows], styles)
        ax.set(title=response, ylabel="Responses" if counts else "Rate")
    return finish(figure, f"{MEANS} (dots).", source, key=styles)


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
    table = _rows(check.spread)
    figure, styles = bands.bars(table, None, ["trial_type"], "Sd of percent optimal", colours)
    return finish(figure, _words(check, "Bars", table), source, key=styles)


@styled
def measure(
    source: Source,
    measure: str | Measure,
    *,
    by: Columns = None,
    check: PredictiveCheck | None = None,
    colours: Colours = None,
    **options: Any,
) -> Figure:
    """Plot a measure, such as choose-A and avoid-B: the data alone or, given a fit, with its predictions.

    Parameters
    ----------
    source, by, check, colours
        As in `learning_curves`.
    measure : str or Measure
        As in `hierq.measure`, or the name of one of the `check`'s measures.
    **options
        With trials, for `hierq.measure`. With a fit, for `predictive_check`.

    Returns
    -------
    Figure
    """
    asked = {} if check else {"measures": {"asked": measures.find(measure)}}
    if check := _check(source, check, by, options, **asked):
        names = [n for n, m in check.definitions.items() if (n == "asked" if asked else measure in (n, m))]
        if not names:
            raise InputError(
                f"The check does not have this measure; it has {listing(check.measures) or 'none'}. Ask for it "
                "with predictive_check(fit, measures=...)."
            )
        definition, table = check.definitions[names[0]], check.measures[names[0]].reset_index()
    else:
        definition, each = measures.find(measure), measures.measure(source, measure, by=by, **options)
        cells = each.groupby(list(each.columns[1:-2]), observed=True)["value"]
        table = cells.agg(observed="mean", error="sem", n_subjects="count").reset_index()
    keys, per = list(table.columns[1 : table.columns.get_loc("observed")]), list(definition.per)
    label = _AXES.get(definition.of, text(definition.of))
    label = label if definition.equals is None else f"Share {text(definition.equals)}"
    if is_course := bool(per) and table[per[-1]].dtype.kind in "if" and table[per[-1]].nunique() > 2:
        others = [key for key in keys if key != per[-1]]
        figure, styles = bands.courses(
            table, others[:-1], others[-1] if others else None, per[-1], label, colours
        )
    else:
        figure, styles = bands.bars(table, None, keys, label, colours)
    words = (
        _words(check, "Bands" if is_course else "Bars", table) if check else f"{MEANS}, of whom there are n."
    )
    return finish(figure, f"{definition.title}. {words}".removeprefix(". "), source, key=styles)


def plots_of(check: PredictiveCheck) -> dict[str, Callable[..., Figure]]:
    """The plot of each of a check's `tables`, by title. Call it with the fit and ``check=``."""
    drawn = [(learning_curves, check.curves), (stay_shift, check.stay_shift), (spread, check.spread)]
    found = {id(table): plot for plot, table in drawn}
    found |= {id(table): partial(measure, measure=name) for name, table in check.measures.items()}
    return {title: found[id(table)] for title, table in check.tables.items()}
