"""Draw a measure's table: ``observed`` marks, with predicted bands or standard errors, and the subjects' number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hierq.errors import InputError
from hierq.plots import marks
from hierq.plots.sources import Colours, Styles, grouped
from hierq.plots.style import INK, Figure, group_styles, panels, text

MOST_PANELS = 60
_ALONG = {
    "showing": "Showing of the stimulus",
    "from_reversal": "Showings from the reversal",
    "block": "Block",
}
_KINDS = ["reward", "punishment", "mixed", "test"]
_PHRASES = {
    "best": "{} is better",
    "chosen": "{} option chosen",
    "on_offer": "{} on offer",
    "previous_result": "after a {}",
    "previous_transition": "{}",
    "choice": "{}",
    "response": "{}",
}


def _phrase(name: str, value: Any) -> str:
    if name == "trial_type":
        return f"{value} trials" if "," not in value else value.replace(",", " trials,", 1)
    if (name, value) == ("chosen", "neither"):
        return "no better option"
    return _PHRASES[name].format(value) if name in _PHRASES else f"{name.replace('_', ' ')} {value}"


def _cells(table: pd.DataFrame, names: Sequence[str]) -> pd.Categorical:
    """Each row's combination of these columns, in words."""
    if not names:
        return pd.Categorical([""] * len(table))
    if "trial_type" in names:  # in the papers' order
        kinds = sorted(table["trial_type"].cat.categories, key=lambda kind: _KINDS.index(kind.split(",")[0]))
        table = table.assign(trial_type=table["trial_type"].cat.reorder_categories(kinds))
    cells = table.groupby(list(names), observed=True)
    words = [", ".join(map(_phrase, names, key, strict=True)) for key, _ in cells]
    return pd.Categorical(np.array(words, dtype=object)[cells.ngroup()], list(dict.fromkeys(words)))


def count_subjects(ax: Axes, x: Any, counts: Any) -> None:
    """Write along the foot how many subjects stand behind each point: once if all are the same."""
    ranges = pd.Series(np.asarray(counts)).groupby(np.asarray(x)).agg(["min", "max"])
    look: dict[str, Any] = {"size": 6.5, "color": "#555555", "va": "bottom"}
    low, high = ranges["min"].min(), ranges["max"].max()
    if low == high:
        ax.text(0.99, 0.01, f"n = {low}", transform=ax.transAxes, ha="right", **look)
        return
    words = [str(a) if a == b else f"{a}\N{EN DASH}{b}" for a, b in ranges.to_numpy()]
    turned = len(words) * (max(map(len, words)) + 1) > 36
    for place, word in zip(ranges.index, words, strict=True):
        ax.text(
            place, 0.01, word, transform=ax.get_xaxis_transform(), ha="center", rotation=90 * turned, **look
        )


def leave_foot(ax: Axes) -> None:
    """Make room under the marks for `count_subjects`."""
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.14 * (high - low), high)


def courses(
    table: pd.DataFrame,
    split: Sequence[str],
    series: str | None,
    along: str,
    label: str,
    colours: Colours,
    chance: float | None = None,
) -> tuple[Figure, Styles]:
    """A panel for each group and each cell of `split`, with a line `along` a column for each of `series`."""
    groups, cells = table["group"].cat.remove_unused_categories(), _cells(table, split)
    lines, times = _cells(table, [series] if series else []), grouped(table, along)
    numbered = table[along].dtype.kind in "if" and along != "block"
    x = table[along].to_numpy() if numbered else times.codes
    shown = [(g, c) for g in groups.cat.categories for c in cells.categories]
    held = set(zip(groups, cells, strict=True))
    # A grid keeps like panels in line, unless most of it would be empty, as when the groups are stimuli.
    across = 1 < len(groups.cat.categories) <= 4 and len(held) > len(shown) / 2
    shown = (
        sorted(shown, key=lambda p: cells.categories.get_loc(p[1]))
        if across
        else [p for p in shown if p in held]
    )
    if len(shown) > MOST_PANELS:
        raise InputError(f"This plot would have {len(shown)} panels; the limit is {MOST_PANELS}. Use by=.")
    styles = group_styles(lines.categories) if series else {}
    own_styles = group_styles(groups.cat.categories, colours)
    size = (2.7, 2.5) if len(shown) > 1 else (4.8, 3.0)
    figure, axes = panels(len(shown), columns=len(own_styles) if across else 4, size=size, sharey=True)
    for ax, (group, cell) in zip(axes, shown, strict=True):
        rows = (groups == group).to_numpy() & (cells == cell)
        for line in lines.categories:
            if (mine := rows & (lines == line)).any():
                own = table[mine].set_axis(x[mine]).sort_index()
                _line(ax, own, styles.get(line) or own_styles[group], ink=not series)
        if rows.any():
            count_subjects(ax, x[rows], table["n_subjects"][rows])
        else:
            marks.absent(ax, words="no trials")
        marks.guide(ax, x=-0.5 if along == "from_reversal" else None, y=chance)
        if numbered:
            ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 4, 5, 10], integer=True, min_n_ticks=1))
            ax.set_xlabel(_ALONG.get(along, text(along)))
        else:
            marks.block_axis(ax, times, _ALONG.get(along, text(along)))
        ax.set_title(
            "\n".join(text(part, 34) for part in (group, cell) if part not in ("all", "")), fontsize=9
        )
    leave_foot(axes[0])
    marks.label_rows(axes, label)
    return figure, styles


def _line(ax: Axes, own: pd.DataFrame, style: dict[str, Any], ink: bool) -> None:
    if "error" in own:
        ax.errorbar(own.index, own["observed"], own["error"], lw=1.3, elinewidth=0.9, ms=4.5, **style)
        return
    colour = style["color"]
    ax.fill_between(own.index, own["predicted_low"], own["predicted_high"], color=colour, alpha=0.25, lw=0)
    if len(own) == 1:  # a band has no width without neighbours
        ax.vlines(own.index, own["predicted_low"], own["predicted_high"], color=colour, alpha=0.25, lw=8)
    ax.plot(own.index, own["predicted"], color=colour, marker="_" if len(own) == 1 else "")
    face = INK if ink else colour
    ax.plot(own.index, own["observed"], ls="", color=face, mec=INK, mew=0.6, marker=style["marker"], ms=4.5)


def bars(
    table: pd.DataFrame, split: str | None, places: Sequence[str], label: str, colours: Colours
) -> tuple[Figure, Styles]:
    """A panel for each level of `split`, with the groups side by side at each combination of `places`."""
    styles = group_styles(table["group"].cat.categories, colours)
    cells, slots = _cells(table, [split] if split else []), _cells(table, places)
    if (count := len(styles) * len(slots.categories)) > marks.MOST_ROWS:
        raise InputError(f"This plot would have {count} bars; the limit is {marks.MOST_ROWS}. Ask for fewer.")
    size = (max(3.0, 1.0 + len(slots.categories) * max(0.95, 0.25 * len(styles))), 2.8)
    figure, axes = panels(len(cells.categories), size=size)
    width, x = min(0.22, 0.62 / len(styles)), slots.codes + marks.offsets(styles)[table["group"].cat.codes]
    for ax, cell in zip(axes, cells.categories, strict=True):
        for rows, style in marks.by_group(table["group"], styles):
            own, at = table[rows & (cells == cell)], x[rows & (cells == cell)]
            if "error" in own:
                ax.errorbar(at, own["observed"], own["error"], ls="", ms=6, mec=INK, mew=0.5, **style)
                continue
            ax.bar(
                at,
                own["predicted_high"] - own["predicted_low"],
                width,
                own["predicted_low"],
                color=style["color"],
                alpha=0.45,
                lw=0,
            )
            ax.hlines(own["predicted"], at - width / 2, at + width / 2, color=style["color"], lw=2)
            ax.plot(at, own["observed"], ls="", color=INK, marker=style["marker"], ms=4.5)
        ax.use_sticky_edges = False
        leave_foot(ax)
        count_subjects(ax, x[cells == cell], table["n_subjects"][cells == cell])
        marks.slots(ax, list(slots.categories))
        ax.set(title=text(cell), ylabel=label)
    return figure, styles
