"""Ways of drawing that several plots use."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hierq.errors import InputError
from hierq.plots.sources import Styles
from hierq.plots.style import GREY, INK, Figure, panels, text

MOST_ROWS = 200


def by_group(groups: Any, styles: Styles) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Each group's rows, and its style."""
    for group, style in styles.items():
        yield np.asarray(groups, dtype=object) == group, style


def offsets(styles: Styles, span: float = 0.8) -> np.ndarray:
    """Where each group sits beside the others, within `span` of one place on an axis."""
    return span * ((np.arange(len(styles)) + 0.5) / len(styles) - 0.5)


def jitter(count: int, width: float, stream: int = 0) -> np.ndarray:
    """Small shifts that part equal values, the same on every run."""
    return np.random.default_rng(stream).uniform(-width / 2, width / 2, count)


def guide(ax: Axes, *, x: float | None = None, y: float | None = None, style: str = ":") -> None:
    """Reference lines, behind the data."""
    for place, line in ((x, ax.axvline), (y, ax.axhline)):
        if place is not None:
            line(place, color=GREY, linewidth=0.8, linestyle=style, zorder=0)


def absent(ax: Axes, row: float | None = None, words: str = "not informed") -> None:
    """Say, in place of a mark, why a row (or the whole panel) is empty."""
    where = (0.5, ax.transAxes) if row is None else (row, ax.get_yaxis_transform())
    ax.text(
        0.5,
        where[0],
        words,
        transform=where[1],
        ha="center",
        va="center",
        color="#666666",
        size=8,
        style="italic",
    )


def row_panels(
    titles: Sequence[str], labels: Sequence[str], height: float, width: float = 2.0
) -> tuple[Figure, list[Axes]]:
    """Panels that share labelled rows, first at the top. The labels are ready for Matplotlib."""
    if len(labels) > MOST_ROWS:
        raise InputError(f"This plot would have {len(labels)} rows; the limit is {MOST_ROWS}. Ask for fewer.")
    lines = [label.split("\n") for label in labels]
    height = max(height, 0.14 * max(map(len, lines)) + 0.04)
    margin = 0.2 + 0.065 * max(len(line) for label in lines for line in label)
    size = (width if len(titles) > 1 else 4.0, max(1.5, 0.75 + height * len(labels)))
    figure, axes = panels(
        len(titles), columns=3 if len(labels) < 5 else 5, size=size, margin=margin, sharey=True
    )
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.7)
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(text(title))
        ax.tick_params(left=False)
        ax.spines["left"].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    return figure, axes


def points(ax: Axes, x: Any, y: Any, groups: Any, styles: Styles) -> None:
    """A scatter of subjects, with smaller marks for a crowd."""
    size = float(np.clip(45 / len(x) ** 0.5, 3, 5.5))
    for rows, style in by_group(groups, styles):
        ax.plot(np.asarray(x)[rows], np.asarray(y)[rows], ls="", ms=size, alpha=0.75, mew=0, **style)


def slots(ax: Axes, labels: Sequence[Any]) -> None:
    """Name the places along the x axis."""
    ax.set_xticks(range(len(labels)), [text(label, 17, 4) for label in labels])
    ax.set_xlim(-0.55, len(labels) - 0.45)
    ax.tick_params(bottom=False)


def means(ax: Axes, values: Any, places: pd.Categorical, groups: Any, styles: Styles) -> None:
    """At each place, each group's mean and standard error, over its subjects' own values."""
    values = pd.Series(np.asarray(values, dtype=float))
    for (rows, style), shift in zip(by_group(groups, styles), offsets(styles), strict=True):
        own, at = values[rows], places.codes[rows]
        x = at + shift + jitter(len(own), min(0.3, 0.45 / len(styles)))
        ax.plot(x, own, ".", color=style["color"], alpha=0.35, ms=5.5 if len(values) < 400 else 4, mew=0)
        cells = own.groupby(at).agg(["mean", "sem"])
        ax.errorbar(cells.index + shift, cells["mean"], cells["sem"], ls="", ms=6, mec=INK, mew=0.5, **style)
    slots(ax, list(places.categories))


def block_lines(ax: Axes, values: Any, blocks: pd.Categorical, groups: Any, styles: Styles) -> None:
    """Each group's mean and standard error from block to block."""
    values = pd.Series(np.asarray(values, dtype=float))
    for (rows, style), shift in zip(by_group(groups, styles), offsets(styles, 0.3), strict=True):
        cells = values[rows].groupby(blocks.codes[rows]).agg(["mean", "sem"])
        cells = cells.reindex(range(len(blocks.categories)))
        ax.errorbar(cells.index + shift, cells["mean"], cells["sem"], lw=1.3, elinewidth=0.9, **style)
    block_axis(ax, blocks)


def block_axis(ax: Axes, blocks: pd.Categorical, label: str = "Block") -> None:
    """Name up to ten of the blocks along the x axis."""
    count = len(blocks.categories)
    every = -(-count // 10)
    ax.set_xticks(range(0, count, every), [text(block, 8) for block in blocks.categories[::every]])
    ax.set(xlabel=label, xlim=(-0.4, count - 0.6))


def label_rows(axes: Sequence[Axes], label: str) -> None:
    """Label the y axis of the first panel in each row."""
    for ax in axes:
        if (place := ax.get_subplotspec()) and place.is_first_col():
            ax.set_ylabel(label)


def ranked_bars(values: Any, groups: pd.Categorical, styles: Styles, label: str) -> Figure:
    """A bar per subject, from least to greatest within each group."""
    table = pd.DataFrame({"group": groups, "value": np.asarray(values, dtype=float)})
    table = table.dropna().sort_values(["group", "value"])
    figure, (ax,) = panels(size=(7.5 if len(table) > 100 else 6.0, 2.8))
    x = np.arange(len(table)) + table["group"].cat.codes.to_numpy() * max(1, len(table) / 50)
    for rows, style in by_group(table["group"], styles):
        own = table["value"][rows]
        # The edge keeps a subject at exactly 0 in sight.
        ax.bar(x[rows], own, 0.75, color=style["color"], edgecolor=style["color"], linewidth=0.5)
    if table.empty:
        absent(ax, words="no subject has both values")
    guide(ax, y=0)
    if len(table) < 10:
        ax.margins(x=2 / (len(table) + 1))
    ax.set(xticks=[], xlabel="Subjects, in order within each group", ylabel=label)
    return figure
