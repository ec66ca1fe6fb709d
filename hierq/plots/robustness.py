"""A finding beside its rivals."""

from typing import Any

import numpy as np

from hierq.errors import InputError
from hierq.plots import marks
from hierq.plots.style import ALARM, GREY, INK, PALETTE, Figure, caption, legend, panels, styled, text
from hierq.studies.robustness import Robustness
from hierq.studies.verdicts import NO_FINDING

MOST_PANELS = 24
_MARKS: dict[str, dict[str, Any]] = {
    "holds": {"color": PALETTE[0], "marker": "o"},
    "does not hold": {"color": PALETTE[1], "marker": "s"},
    "no finding to test": {"color": INK, "marker": "o"},
    "predicts clearly worse": {"color": GREY, "marker": "o", "mfc": "white"},
    "did not converge": {"color": ALARM, "marker": "x"},
}


@styled
def robustness(result: Robustness) -> Figure:
    """Plot each finding's estimate under every variant, with its verdict.

    Parameters
    ----------
    result : Robustness
        From `hierq.robustness`. Contrasts that show no clear effect as fitted are drawn only if all do.

    Returns
    -------
    Figure
    """
    if not isinstance(result, Robustness):
        raise InputError(f"This plot takes the result of hierq.robustness, not {type(result).__name__}.")
    findings, variants = result.findings, result.variants
    claimed = findings[findings["verdict"] != NO_FINDING]
    shown = claimed if len(claimed) else findings
    if len(shown) > MOST_PANELS:
        raise InputError(f"There are {len(shown)} findings; the limit is {MOST_PANELS}. Ask for fewer.")
    labels = [_label(name, row) for name, row in variants.iterrows()]
    size = (2.8 if len(shown) > 1 else 4.0, 1.2 + 0.3 * len(labels))
    figure, axes = panels(len(shown), size=size, margin=1.9, sharey=True)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.7)
    used = set()
    for ax, (number, finding) in zip(axes, shown.iterrows(), strict=True):
        for place, row in enumerate(result.table.iloc[number :: len(findings)].to_dict("records")):
            if np.isnan(row["mean"]):
                marks.absent(ax, place, "no estimate")
                continue
            used.add(kind := _kind(row, finding["verdict"]))
            ax.plot([row["hdi_low"], row["hdi_high"]], [place, place], color=_MARKS[kind]["color"], lw=1.4)
            ax.plot(row["mean"], place, ms=6, **_MARKS[kind])
        marks.guide(ax, x=0)
        verdict = "" if finding["verdict"] == NO_FINDING else f"\n{finding['verdict'].upper()}"
        ax.set_title(text(finding["finding"], int(12 * size[0])) + verdict, size=9)
        ax.locator_params("x", nbins=5)
        ax.tick_params(left=False)
        ax.spines["left"].set_visible(False)
    legend(figure, {kind: style for kind, style in _MARKS.items() if kind in used})
    words = (
        f"Posterior mean and {100 * result.prob:g}% HDI. A finding holds where its direction has probability "
    )
    words += f"{result.prob:g} or more. In brackets: elpd less the best variant's"
    words += "; ? marks an unreliable one." if any("?)" in label for label in labels) else "."
    return caption(figure, words, converged=variants["converged"].iloc[0], simulated=result.simulated)


def _label(name: Any, variant: Any) -> str:
    if not np.isfinite(behind := variant["elpd_diff"]):
        return text(name, 30, 2)
    return text(name, 30, 2) + f"  ({round(behind)}{'?' * bool(variant['doubt'])})".replace("-", "−")


def _kind(row: dict[str, Any], verdict: str) -> str:
    if not row["converged"]:
        return "did not converge"
    if not row["counts"]:
        return "predicts clearly worse"
    if verdict == NO_FINDING:
        return "no finding to test"
    return "holds" if row["holds"] else "does not hold"
