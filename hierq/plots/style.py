"""What every plot shares: the figure, its look, the groups' colours, and text that stays text.

A plot is a function under `styled` that draws on the axes of `panels` and returns their figure. Users'
labels go through `text`, and legends through `legend`.
"""

import functools
import io
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import matplotlib as mpl
import matplotlib.figure
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Okabe and Ito's palette for colour-blind readers. Their yellow is faint on white, so wine takes its place.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#222222")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p", "h", "*", "d")
INK, GREY, ALARM = "#222222", "#8A8A8A", "#B00020"

_LOOK: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 9,
    "figure.titlesize": 11,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.axisbelow": True,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.2,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.05,
    "text.parse_math": True,  # `text` relies on it to undo its escapes
}


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that pyplot does not hold on to, so it is shown once and freed when dropped."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        # A notebook cannot show a plain Figure until pyplot has been used in it.
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=180, facecolor="auto")
        return image.getvalue(), {"width": round(90 * self.get_figwidth())}


def styled[**P, R](plot: Callable[P, R]) -> Callable[P, R]:
    """Draw in hierq's look, with the user's own font, and leave their rcParams as they were."""

    @functools.wraps(plot)
    def draw(*args: P.args, **kwargs: P.kwargs) -> R:
        # Not `find_all`, which reads every setting and so makes Matplotlib choose a backend.
        fonts = {str(key): mpl.rcParams[key] for key in mpl.rcParams if key.startswith("font.")}
        with mpl.style.context(["default", fonts, _LOOK]):
            return plot(*args, **kwargs)

    return draw


def panels(
    count: int = 1,
    *,
    columns: int = 3,
    size: tuple[float, float] = (3.0, 2.6),
    margin: float = 0,
    **shared: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of `size` inches, with `margin` more width for long tick labels."""
    rows = -(-count // columns)
    columns = -(-count // rows)
    figure = Figure(figsize=(max(columns * size[0] + margin, 4.5), rows * size[1]), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for above, spare in zip(axes[count - columns :], axes[count:], strict=False):
        spare.remove()
        above.tick_params(labelbottom=True)
    return figure, axes[:count]


def text(label: object, width: int = 28, lines: int = 3) -> str:
    """A user's label as Matplotlib must be given it: wrapped, and with no dollar sign starting a formula."""
    whole = " ".join(str(label).split())
    wrapped, kept = textwrap.wrap(whole, width), width * lines // 2
    # Long labels often differ only at their starts or ends, so it is the middle that goes.
    while len(wrapped) > lines:
        wrapped, kept = textwrap.wrap(f"{whole[:kept]}…{whole[len(whole) - kept :]}", width), kept - 1
    return "\n".join(wrapped).replace("$", r"\$")


def group_styles(
    groups: Iterable[object], colours: Mapping[Any, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """Each group's ``color`` and ``marker``, by its label as text. Give the groups in their natural order."""
    chosen = {str(group): colour for group, colour in (colours or {}).items()}
    return {
        group: {"color": chosen.get(group, PALETTE[i % len(PALETTE)]), "marker": MARKERS[i % len(MARKERS)]}
        for i, group in enumerate(map(str, groups))
    }


def _grow(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)


def legend(figure: Figure, entries: Mapping[Any, Mapping[str, Any]]) -> None:
    """Put a key above the panels, from labels to `Line2D` properties, and make room for it."""
    if not entries:
        return
    labels = [text(label, int(min(60, 11 * figure.get_figwidth()))) for label in entries]
    handles = [Line2D([], [], **{"linestyle": "", **style}) for style in entries.values()]
    for columns in sorted({-(-len(labels) // rows) for rows in range(1, len(labels) + 1)}, reverse=True):
        key = figure.legend(handles, labels, loc="outside upper center", ncols=columns)
        if columns == 1 or key.get_window_extent().width < 0.96 * figure.bbox.width:
            break
        key.remove()
    _grow(figure, key.get_window_extent().height / figure.dpi)


def caption(figure: Figure, words: str, *, converged: bool = True, simulated: bool = False) -> Figure:
    """Say under the panels what the marks mean, and whether the data are simulated or the fit unconverged."""
    parts = [] if converged else ["NOT CONVERGED: do not report these estimates."]
    parts += ["Simulated data."] if simulated else []
    wrapped = text(" ".join([*parts, words]), int(15.5 * figure.get_figwidth()), 12)
    figure.supxlabel(wrapped, color="#555555" if converged else ALARM)
    _grow(figure, 0.14 * (wrapped.count("\n") + 1.5))
    return figure
