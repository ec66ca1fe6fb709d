"""Plots of behaviour alone: the kinds of data figure in the two papers."""

from typing import Any

import numpy as np
import pandas as pd

from hierq import behaviour
from hierq.behaviour.tables import Columns, names
from hierq.plots import marks
from hierq.plots.sources import Colours, Styles, chance, finish, grouped, left_out, require, styles_of
from hierq.plots.style import Figure, panels, styled

MEANS = "Means and standard errors over subjects"


def measured(
    measure: Any, trials: pd.DataFrame, by: Columns, colours: Colours, **options: Any
) -> tuple[pd.DataFrame, pd.Categorical, Styles]:
    """A behavioural measure, each of its rows' group, and the groups' styles."""
    require(trials, pd.DataFrame)
    table = measure(trials, by=by, **options)
    if "test" in table and "test" not in names(by) and "trial_type" in table:
        kinds = table["trial_type"].astype(object)
        table = table.assign(trial_type=kinds.mask(table["test"], kinds.fillna("mixed") + " test"))
    groups = grouped(table, by)
    return table, groups, styles_of(groups, colours)


def trial_types(kinds: Any) -> pd.Categorical:
    """Trial types in the papers' order, with those that have none called mixed."""
    named = pd.Series(kinds).astype(object).fillna("mixed")
    order = [kind + phase for phase in ("", " test") for kind in ("reward", "punishment", "mixed")]
    return pd.Categorical(named, order).remove_unused_categories()


def course(
    table: pd.DataFrame,
    column: str,
    cells: pd.Categorical,
    groups: pd.Categorical,
    styles: Styles,
    label: str,
) -> Figure:
    """A measure from block to block, with a panel for each cell."""
    blocks, count = grouped(table, "block"), len(cells.categories)
    figure, axes = panels(count, columns=2 if count == 4 else 3, size=(3.2, 2.7), sharey=True)
    for ax, cell in zip(axes, cells.categories, strict=True):
        rows = np.asarray(cells == cell)
        marks.block_lines(ax, table[column][rows], blocks[rows], groups[rows], styles)
        ax.set_title(cell)
    marks.label_rows(axes, label)
    return figure


@styled
def accuracy(trials: pd.DataFrame, *, by: Columns = None, colours: Colours = None, **options: Any) -> Figure:
    """Plot each group's percent optimal on reward and on punishment trials.

    Parameters
    ----------
    trials : DataFrame
        A trials table.
    by : str or list of str, optional
        Columns whose combinations are the groups, between or within subjects.
    colours : mapping, optional
        Other colours for some groups.
    **options
        For `hierq.behaviour.percent_optimal`, such as ``optimal``.

    Returns
    -------
    Figure
    """
    table, groups, styles = measured(
        behaviour.percent_optimal, trials, by, colours, per="trial_type", **options
    )
    figure, (ax,) = panels(size=(3.6 + 0.3 * len(styles), 3.0))
    kinds = trial_types(table["trial_type"]).rename_categories(lambda kind: f"{kind} trials")
    marks.means(ax, table["percent_optimal"], kinds, groups, styles)
    marks.guide(ax, y=chance(trials))
    ax.set(ylabel="Percent optimal", ylim=(-3, 103))
    return finish(figure, f"{MEANS} (dots).", trials, key=styles)


@styled
def total_points(
    trials: pd.DataFrame, *, by: Columns = None, colours: Colours = None, **options: Any
) -> Figure:
    """Plot each group's final tally.

    Parameters
    ----------
    trials, by, colours
        As in `accuracy`.
    **options
        For `hierq.behaviour.total_points`: ``start``, which is 500 in the papers.

    Returns
    -------
    Figure
    """
    table, groups, styles = measured(behaviour.total_points, trials, by, colours, **options)
    figure, (ax,) = panels(size=(3.6 + 0.3 * len(styles), 3.0))
    marks.means(ax, table["total_points"], pd.Categorical([""] * len(table)), groups, styles)
    ax.set_ylabel("Total points")
    return finish(figure, f"{MEANS} (dots).", trials, key=styles)


@styled
def reward_punishment(
    trials: pd.DataFrame, *, by: Columns = None, colours: Colours = None, **options: Any
) -> Figure:
    """Plot each subject's percent optimal on punishment trials against that on reward trials.

    Parameters
    ----------
    trials, by, colours, **options
        As in `accuracy`.

    Returns
    -------
    Figure
    """
    table, groups, styles = measured(
        behaviour.percent_optimal, trials, by, colours, per="trial_type", **options
    )
    keys = [table["subject"].to_numpy(), groups, trial_types(table["trial_type"]).astype(str)]
    both = table["percent_optimal"].groupby(keys).first().unstack().reindex(columns=["reward", "punishment"])
    figure, (ax,) = panels(size=(5.0, 4.4))
    marks.points(ax, both["reward"], both["punishment"], both.index.get_level_values(1), styles)
    marks.guide(ax, x=chance(trials), y=chance(trials))
    marks.guide(ax, x=35, style="--")
    ax.set(xlabel="Percent optimal, reward trials", ylabel="Percent optimal, punishment trials")
    ax.set(xlim=(-3, 103), ylim=(-3, 103))
    missing = left_out(both.isna().any(axis=1), "they lack a trial type")
    words = (
        f"A mark per subject. Dotted: chance. Left of the dashed line: under 35% on reward trials.{missing}"
    )
    return finish(figure, words, trials, key=styles)


@styled
def reward_punishment_bias(
    trials: pd.DataFrame, *, by: Columns = None, colours: Colours = None, **options: Any
) -> Figure:
    """Plot each subject's last-block percent optimal on reward less punishment trials, as ordered bars.

    Parameters
    ----------
    trials, by, colours
        As in `accuracy`.
    **options
        For `hierq.behaviour.reward_punishment_bias`, such as ``separated=True``.

    Returns
    -------
    Figure
    """
    table, groups, styles = measured(behaviour.reward_punishment_bias, trials, by, colours, **options)
    figure = marks.ranked_bars(table["bias"], groups, styles, "Reward − punishment (% optimal)")
    separated = options.get("separated", False)
    why = (
        "they lack a trial type" if separated else "their last block lacks a trial type (see separated=True)"
    )
    words = "In each trial type's own last block." if separated else "In the last block."
    return finish(figure, words + left_out(table["bias"].isna(), why), trials, key=styles)


@styled
def reaction_times(
    trials: pd.DataFrame, *, by: Columns = None, colours: Colours = None, **options: Any
) -> Figure:
    """Plot mean reaction times by block and trial type, for optimal and for other responses.

    Parameters
    ----------
    trials, by, colours
        As in `accuracy`.
    **options
        For `hierq.behaviour.reaction_times`, such as ``block_size``.

    Returns
    -------
    Figure
    """
    table, groups, styles = measured(behaviour.reaction_times, trials, by, colours, **options)
    kinds = trial_types(table["trial_type"])
    response = table["optimal"].map({1.0: ", optimal", 0.0: ", non-optimal"}).fillna(", unscored")
    order = [kind + end for end in (", optimal", ", non-optimal", ", unscored") for kind in kinds.categories]
    cells = pd.Categorical(np.asarray(kinds) + response, order).remove_unused_categories()
    figure = course(table, "mean_rt", cells, groups, styles, "Reaction time")
    return finish(figure, f"{MEANS}, in the table's unit of time.", trials, key=styles)
