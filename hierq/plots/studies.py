"""Plots of the simulation studies."""

# `studies` is not imported at run time, and inspect.signature would evaluate the annotations.
from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierq.errors import InputError, require_known
from hierq.plots.style import (
    ALARM,
    GREY,
    INK,
    PALETTE,
    Figure,
    caption,
    group_styles,
    legend,
    panels,
    styled,
    text,
)

if TYPE_CHECKING:
    from hierq import studies

_MOST_POINTS = 1500


def _require(result: Any, kind: str, function: str) -> None:
    if type(result).__name__ != kind:
        raise InputError(
            f"This plot needs the result of hierq.studies.{function}, not {type(result).__name__}."
        )


def _captioned(figure: Figure, result: studies.Study, words: str) -> Figure:
    counts = result.counts
    cohorts = (
        f"{len(result.replicates)} cohorts: {counts['unconverged']} unconverged, {counts['failed']} failed."
    )
    return caption(figure, f"{words} {cohorts}", simulated=True)


def _shares(axes: Axes, x: Any, rows: pd.DataFrame, name: str, **style: Any) -> None:
    axes.vlines(x, rows[f"{name}_low"], rows[f"{name}_high"], color=style["color"], linewidth=1)
    axes.plot(x, rows[name], **style)
    axes.set_ylim(-0.03, 1.03)


@styled
def parameter_recovery(result: studies.ParameterRecovery) -> Figure:
    """Plot subjects' estimates against their true values.

    Parameters
    ----------
    result : ParameterRecovery
        From `hierq.studies.parameter_recovery`.

    Returns
    -------
    Figure
        A row for each method, and a column for each parameter.
    """
    _require(result, "ParameterRecovery", "parameter_recovery")
    rows, scores = result.rows[result.rows["level"] == "subject"], result.table
    names, styles = list(rows["parameter"].unique()), group_styles(rows["method"].unique())
    figure, axes = panels(len(names) * len(styles), columns=len(names), size=(2.3, 2.4))
    for row, (method, style) in enumerate(styles.items()):
        for column, name in enumerate(names):
            panel, score = axes[row * len(names) + column], scores.loc[(name, method)]
            both = rows[rows["parameter"] == name]
            shown = both[both["method"] == method].head(_MOST_POINTS)
            ends = [both[["true", "estimate"]].min(axis=None), both[["true", "estimate"]].max(axis=None)]
            panel.plot(ends, ends, color=GREY, linewidth=0.8)
            panel.scatter(shown["true"], shown["estimate"], s=7, alpha=0.45, linewidths=0, **style)
            title = f"{text(name)}\nr = {score['correlation']:.2f}, RMSE = {score['rmse']:.2f}"
            panel.set(title=title, xlabel="True", ylabel="" if column else f"Estimate ({method})")
    return _captioned(
        figure, result, f"A point is a subject (at most {_MOST_POINTS:,}); the line is equality."
    )


@styled
def model_recovery(result: studies.ModelRecovery) -> Figure:
    """Plot each criterion's confusion matrix.

    Parameters
    ----------
    result : ModelRecovery
        From `hierq.studies.model_recovery`.

    Returns
    -------
    Figure
    """
    _require(result, "ModelRecovery", "model_recovery")
    confusion = result.confusion
    criteria, side = confusion.index.unique("criterion"), 1.9 + 0.4 * confusion.shape[1]
    figure, axes = panels(len(criteria), size=(side, side))
    for panel, criterion in zip(axes, criteria, strict=True):
        matrix = confusion.loc[criterion]
        panel.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
        for (y, x), value in np.ndenumerate(matrix.to_numpy()):
            panel.text(x, y, f"{value:.2f}", ha="center", va="center", color="white" if value > 0.55 else INK)
        panel.set_xticks(
            range(matrix.shape[1]), [text(n, 16) for n in matrix.columns], rotation=30, ha="right"
        )
        panel.set_yticks(range(len(matrix)), [text(name, 16) for name in matrix.index])
        panel.set(title=criterion.upper().replace("_", " from "), xlabel="Chosen", ylabel="Generating")
    return _captioned(
        figure, result, "The share of each generating learner's cohorts that chose each learner."
    )


@styled
def calibration(result: studies.Calibration, control: str | None = None) -> Figure:
    """Plot each quantity's rank ECDF, less the uniform one, inside its simultaneous band.

    Parameters
    ----------
    result : Calibration
        From `hierq.studies.calibration`.
    control : str, optional
        Show one of ``result.controls`` instead, such as ``"data ignored"``.

    Returns
    -------
    Figure
    """
    from hierq.studies import bands

    _require(result, "Calibration", "calibration")
    require_known(source := control or "posterior", result.rows["source"].unique(), "control")
    ranks = result.rows[result.rows["source"] == source].groupby("quantity", sort=False)["rank"]
    n = int(ranks.size().iloc[0])
    low, high = bands.band(n, result.threshold)
    figure, axes = panels(ranks.ngroups, columns=4, size=(2.3, 1.45), sharex=True, sharey=True)
    for panel, (name, values) in zip(axes, ranks, strict=True):
        counts = bands.counts_below(values.to_numpy())
        outside = bool(((counts < low) | (counts > high)).any())
        panel.fill_between(
            bands.POINTS, low / n - bands.POINTS, high / n - bands.POINTS, color=GREY, alpha=0.25, lw=0
        )
        panel.plot(bands.POINTS, counts / n - bands.POINTS, color=ALARM if outside else PALETTE[0])
        panel.set(title=text(name) + "\n(leaves the band)" * outside, xlim=(0, 1))
    figure.supylabel("ECDF less uniform")
    words = f"Fractional rank of the truth ({source}). The bands hold 95% jointly."
    return _captioned(figure, result, words)


@styled
def power(result: studies.Power) -> Figure:
    """Plot the chance of detection against the number of subjects.

    Parameters
    ----------
    result : Power
        From `hierq.studies.power`.

    Returns
    -------
    Figure
        A panel for each number of trials and difference.
    """
    _require(result, "Power", "power")
    table = result.table.reset_index()
    sizes, styles = pd.Index(table["subjects"].unique()), group_styles(table["method"].unique())
    cases = table.groupby(["n_trials", "difference"], sort=False)
    figure, axes = panels(cases.ngroups, columns=min(4, table["difference"].nunique()), sharey=True)
    for panel, ((n_trials, difference), rows) in zip(axes, cases, strict=True):
        real = difference != result.rows["against"].iloc[0]
        panel.axhline(0.8 if real else 0.05, color=GREY, linewidth=0.8, linestyle=":")
        for i, (method, style) in enumerate(styles.items()):
            own = rows[rows["method"] == method]
            _shares(
                panel,
                sizes.get_indexer(own["subjects"]) + 0.1 * (i - (len(styles) - 1) / 2),
                own,
                "detected",
                **style,
            )
        panel.set_xticks(range(len(sizes)), sizes, rotation=30 * (len(sizes) > 3))
        panel.set(title=f"Difference {difference:g}, {n_trials} trials", xlim=(-0.5, len(sizes) - 0.5))
        panel.set(xlabel="Subjects", ylabel="Power" if real else "False positives")
    legend(figure, styles)
    words = f"Detections by {result.analysis}, with 95% intervals. Dotted lines mark 5% and 80%."
    return _captioned(figure, result, words)


@styled
def sample_size(result: studies.SampleSize) -> Figure:
    """Plot the estimated power against the number of subjects.

    Parameters
    ----------
    result : SampleSize
        From `hierq.studies.sample_size`.

    Returns
    -------
    Figure
    """
    _require(result, "SampleSize", "sample_size")
    curve, counted = result.curve, result.table.reset_index()
    figure, (panel,) = panels(1, size=(5, 3.2))
    panel.axhline(result.wanted, color=GREY, linewidth=0.8, linestyle=":")
    panel.fill_between(
        curve.index, curve["power_low"], curve["power_high"], color=PALETTE[0], alpha=0.2, lw=0
    )
    panel.plot(curve.index, curve["power"], color=PALETTE[0])
    totals = [sum(map(int, sizes.split(" vs "))) for sizes in counted["subjects"]]
    _shares(panel, totals, counted, "detected", color=INK, marker="o", linestyle="")
    panel.set(xlabel="Subjects in all", ylabel="Power")
    words = f"Power of {result.analysis}. Points count detections at the simulated sizes. Intervals are 95%."
    return _captioned(figure, result, words)


@styled
def mimicry(result: studies.Mimicry) -> Figure:
    """Plot each cohort's estimate of each effect.

    Parameters
    ----------
    result : Mimicry
        From `hierq.studies.mimicry`.

    Returns
    -------
    Figure
    """
    _require(result, "Mimicry", "mimicry")
    effects, styles = (
        result.rows.groupby(["effect", "group"], sort=False),
        group_styles(result.rows["method"].unique()),
    )
    figure, axes = panels(effects.ngroups)
    for panel, ((effect, group), rows) in zip(axes, effects, strict=True):
        panel.axhline(0, color=GREY, linewidth=0.8)
        for i, (method, style) in enumerate(styles.items()):
            own = rows[rows["method"] == method]
            x, found = (
                i + np.linspace(-0.25, 0.25, len(own) + 2)[1:-1],
                (own["estimate_low"] > 0) | (own["estimate_high"] < 0),
            )
            faces = np.where(found, style["color"], "white")
            panel.scatter(
                x, own["estimate"], s=16, marker=style["marker"], facecolors=faces, edgecolors=style["color"]
            )
        panel.set_xticks(range(len(styles)), styles)
        panel.set(title=f"{text(effect)}\n{text(group)}", ylabel="Estimate", xlim=(-0.5, len(styles) - 0.5))
    return _captioned(figure, result, "A point is a cohort, filled where its 95% interval excludes 0.")
