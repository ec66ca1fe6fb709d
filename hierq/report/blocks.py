"""What a report is made of: paragraphs, tables and pictures, as plain text for the template to escape."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hierq.errors import InputError
from hierq.plots.style import Figure

_MOST_OPEN_ROWS = 30


@dataclass(frozen=True)
class Block:
    """A ``text``, ``note``, ``alarm``, ``table`` or ``picture``. `words` are the last two's titles."""

    kind: str
    words: str
    content: Any = None


def _cell(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.{3 if abs(value) < 100 else 1}f}"
    return str(value)


def table(title: str, frame: pd.DataFrame) -> Block:
    """A table, with each ``_low`` and ``_high`` pair of columns joined into one interval."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    columns = []
    for name, values in frame.items():
        stem, _, end = str(name).rpartition("_")
        paired = end in ("low", "high") and {f"{stem}_low", f"{stem}_high"} <= set(frame)
        cells = [_cell(value) for value in values]
        if paired and end == "low":
            ends = zip(cells, map(_cell, frame[f"{stem}_high"]), strict=True)
            name, cells = "HDI", [low if low == "–" else f"[{low}, {high}]" for low, high in ends]
        if any(cells) and not (paired and end == "high"):
            columns.append({"name": name, "numeric": values.dtype.kind in "iuf", "cells": cells})
    content = {"columns": columns, "length": len(frame), "folded": len(frame) > _MOST_OPEN_ROWS}
    return Block("table", title, content)


def picture(title: str, figure: Figure) -> Block:
    """A figure as an embedded PNG, at twice the density that it is shown at."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=180, facecolor="auto", metadata={"Software": None})
    width, height = (90 * figure.get_size_inches()).round().astype(int)
    data = base64.b64encode(image.getvalue()).decode()
    return Block("picture", title, {"data": data, "width": width, "height": height})


def attempt(what: str, make: Callable[..., Any], *arguments: Any) -> Iterator[Block]:
    """The block or blocks of ``make(*arguments)``, or a note of why this fit cannot give them."""
    try:
        made = make(*arguments)
        yield from [made] if isinstance(made, Block) else made
    except InputError as error:
        yield Block("note", f"{what} could not be given. {error}")
