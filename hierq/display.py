"""How result objects print, in a terminal and in a notebook."""

from html import escape

import pandas as pd

MAX_ROWS = 40


def _number(value: float) -> str:
    """Three decimals, or three significant digits where that would show a small number as zero."""
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def _text(section: str | pd.DataFrame) -> str:
    if isinstance(section, str):
        return section
    return section.to_string(max_rows=MAX_ROWS, float_format=_number, show_dimensions="truncate")


def _html(section: str | pd.DataFrame) -> str:
    if isinstance(section, str):
        return f'<p style="white-space: pre-wrap">{escape(section)}</p>'
    return section.to_html(max_rows=MAX_ROWS, float_format=_number, show_dimensions="truncate", escape=True)


class Result:
    """Base of the small objects that hold an analysis's tables.

    A subclass implements ``_sections``, and is declared with
    ``@dataclass(frozen=True, repr=False, eq=False)``.
    """

    def _sections(self) -> list[str | pd.DataFrame]:
        """The paragraphs and tables to show, in order."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, self._sections()))

    def _repr_html_(self) -> str:
        return "\n".join(map(_html, self._sections()))
