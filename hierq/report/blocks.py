"""What a report is made of: paragraphs, tables and pictures, as plain text for the template to escape."""

import base64
import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hierq.errors import InputError
from hierq.plots.style import Figure

_MOST_OPEN_ROWS, _MOST_DECIMALS = 30, 8
# Columns whose names need more than their underscores taken out.
_HEADINGS = {
    "a": "of",
    "b": "less",
    "between_sd": "sd between subjects",
    "dse": "its standard error",
    "elpd_diff": "difference from the best",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "fast": "share under 200 ms",
    "max_pareto_k": "largest Pareto k",
    "mcse": "Monte Carlo error",
    "n_no_time": "without a time",
    "one_key": "share of the commonest response",
    "p": "tail probability",
    "p_direction": "probability of this sign",
    "p_eff": "effective parameters",
    "r_hat": "R-hat",
    "se": "standard error",
    "within_sd": "sd within subjects",
}
# In a message, an argument to type keeps its quotes, and any other quoted name is prose.
_QUOTED = re.compile(r"\w+=(?:\{[^}]*\}|\[[^\]]*\]|'[^']*')|(?<!\w)'([^']*)'(?!\w)")


@dataclass(frozen=True)
class Block:
    """A ``text``, ``note``, ``alarm``, ``finding``, ``table``, ``picture``, ``equations`` or ``fold`` of blocks.

    `words` are the title of those that have `content`.
    """

    kind: str
    words: str
    content: Any = None


type Blocks = Iterator[Block]


def heading(name: Any) -> str:
    """One of hierq's column names, in words."""
    return _HEADINGS.get(name, str(name).removeprefix("n_").replace("_", " "))


def prose(message: Any) -> str:
    """One of hierq's messages, with typographic quotes in place of Python's."""
    return _QUOTED.sub(lambda found: found[0] if found[1] is None else f"“{found[1]}”", str(message))


def number(value: float, digits: int = 3, like: float | None = None) -> str:
    """To `digits` decimals, or to enough for two significant digits of itself or of a number `like` it."""
    size = abs(value if like is None else like)
    if 0 < size < 1:
        digits = min(max(digits, 1 - math.floor(math.log10(size))), _MOST_DECIMALS)
    return f"{value:z.{1 if size >= 100 else digits}f}".replace("-", "−").replace("inf", "∞")


def _interval(low: float, high: float) -> str:
    size = max(abs(low), abs(high))
    return "–" if pd.isna(low) else f"[{number(low, like=size)}, {number(high, like=size)}]"


def _cell(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.isna(value):
        return "–"
    return number(value) if isinstance(value, float) else str(value)


def table(title: str, frame: pd.DataFrame, verbatim: Collection[str] = (), folded: bool = False) -> Block:
    """A table with headings in words, unless `verbatim`, and each interval's two ends in one column."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    columns = []
    for name, values in frame.items():
        stem, _, end = str(name).rpartition("_")
        ends = {f"{stem}_low", f"{stem}_high"}
        paired = name in ends and ends <= set(frame) and name not in verbatim
        shown, cells = name if name in verbatim else heading(name), [_cell(value) for value in values]
        if paired and end == "low":
            shown, cells = "interval", list(map(_interval, values, frame[f"{stem}_high"], strict=True))
        if any(cells) and not (paired and end == "high"):
            columns.append({"name": shown, "numeric": values.dtype.kind in "iuf", "cells": cells})
    content = {"columns": columns, "length": len(frame), "folded": folded or len(frame) > _MOST_OPEN_ROWS}
    return Block("table", title, content)


def picture(title: str, figure: Figure) -> Block:
    """A figure as an embedded PNG, at twice the density that it is shown at."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=180, facecolor="auto", metadata={"Software": None})
    width, height = (90 * figure.get_size_inches()).round().astype(int)
    data = base64.b64encode(image.getvalue()).decode()
    return Block("picture", title, {"data": data, "width": width, "height": height})


def attempt(what: str, make: Callable[..., Any], *arguments: Any) -> Blocks:
    """The block or blocks of ``make(*arguments)``, or a note of why this fit cannot give them."""
    try:
        made = make(*arguments)
        yield from [made] if isinstance(made, Block) else made
    except InputError as error:
        yield Block("note", f"{what} could not be given. {prose(error)}")


def plot(title: str, draw: Callable[..., Figure], *arguments: Any, **options: Any) -> Blocks:
    """The picture that `draw` makes, or a note of why it cannot."""
    return attempt(f"The plot “{title}”", lambda: picture(title, draw(*arguments, **options)))
