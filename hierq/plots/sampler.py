"""The plot of a sampler's health."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hierq.plots import marks
from hierq.plots.sources import finish, require
from hierq.plots.style import ALARM, GREY, INK, Figure, panels, styled, text
from hierq.results.fit import Fit
from hierq.sampling.diagnostics import GROUP_R_HAT, LEAST_ESS, SUBJECT_R_HAT

# Apart from the groups' palette, so that no chain is taken for a group.
_CHAINS = ("#332288", "#999933", "#44AA99", "#AA4499")
_SUFFIXES = {"_group_mean": "mean", "_within_sd": "sd within subjects", "_group": "median", "_sd": "sd"}


def in_words(variable: str, label: Any, parameters: Container[str]) -> str:
    """A row of a fit's diagnostics, such as "alpha, median in controls"."""
    if variable in parameters:
        return f"{variable} of subject {label}"
    for suffix, words in _SUFFIXES.items():
        if (name := variable.removesuffix(suffix)) in parameters:
            return f"{name}, {words}" + (f" in {label}" if label not in ("", "all") else "")
    if variable == "correlation":
        return f"correlation of {label.replace(', ', ' and ')}"
    name, _, place = label.removesuffix("]").partition("[")
    return f"{name}, coefficient {int(place) + 1}"


def _against_limit(ax: Axes, rows: dict[str, tuple[pd.Series, float]], sign: int) -> None:
    """A strip of values for each row, with those on the wrong side of its limit crossed."""
    for row, (values, limit) in enumerate(rows.values()):
        y, good = row + marks.jitter(len(values), 0.5), np.asarray(sign * values <= sign * limit)
        ax.plot(values[good], y[good], ".", color=INK, alpha=0.5, mew=0)
        ax.plot(values[~good], y[~good], "x", color=ALARM, ms=4)
        ax.plot([limit] * 2, [row - 0.4, row + 0.4], "--", color=GREY, lw=1)
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)


def _worst(fit: Fit) -> tuple[str, np.ndarray]:
    """The name and (chain, draw) values of what has the R-hat furthest past, or nearest to, its limit."""
    found = fit.diagnostics
    excess = pd.concat(
        [found.groups["r_hat"] - GROUP_R_HAT, found.subjects.unstack().rename(str) - SUBJECT_R_HAT]
    )
    name, label = excess.index[np.argmax(excess.fillna(np.inf))]
    variable: Any = fit.idata["posterior"][name]
    words = in_words(name, label, fit.learner.parameters)
    if variable.ndim == 2:
        return words, variable.values
    place = list(map(str, variable[variable.dims[2]].values)).index(label)
    return words, variable.values[..., place]


@styled
def diagnostics(fit: Fit) -> Figure:
    """Plot R-hat and effective sample sizes against their limits, the worst trace, and the energies.

    Parameters
    ----------
    fit : Fit
        From `fit`. For more, give ``fit.idata`` to ArviZ.

    Returns
    -------
    Figure
    """
    require(fit, Fit)
    found, statistics = fit.diagnostics, fit.idata["sample_stats"].to_dataset()
    figure, (r_hat, ess, trace, energies) = panels(4, columns=2, size=(3.7, 2.3))
    rows = {
        "groups": (found.groups["r_hat"], GROUP_R_HAT),
        "subjects": (found.subjects.unstack(), SUBJECT_R_HAT),
    }
    _against_limit(r_hat, {name: row for name, row in rows.items() if len(row[0])}, 1)
    r_hat.set_title("R-hat")
    if len(found.groups):
        _against_limit(ess, {kind: (found.groups[f"ess_{kind}"], LEAST_ESS) for kind in ("bulk", "tail")}, -1)
        ess.set_xlim(left=0)
    else:
        marks.absent(ess, words="no group-level values")
        ess.set_axis_off()
    ess.set_title("Effective sample size, groups")

    name, chains = _worst(fit)
    for chain, values in enumerate(chains):
        trace.plot(values, color=_CHAINS[chain % len(_CHAINS)], lw=0.5, alpha=0.7, rasterized=True)
    if len(diverged := np.flatnonzero(statistics["diverging"].values.any(axis=0))):
        trace.plot(diverged, 0 * diverged + 0.02, "|", color=ALARM, transform=trace.get_xaxis_transform())
    trace.set(title=text(f"Worst R-hat: {name}", 42, 2), xlabel="Draw")

    energy = statistics["energy"].values
    centred, steps = energy - energy.mean(axis=1, keepdims=True), np.diff(energy, axis=1)
    bins = np.histogram_bin_edges(np.append(centred, steps), 40).tolist()
    energies.hist(centred.ravel(), bins, density=True, color=GREY, alpha=0.5, label="marginal")
    energies.hist(steps.ravel(), bins, density=True, color=INK, histtype="step", label="transition")
    energies.legend(fontsize=8, loc="upper right")
    energies.set(title="Energy", yticks=[])
    energies.spines["left"].set_visible(False)
    words = f"Dashed: the limits. Crosses: values that miss them. {found.divergences} divergences"
    words += ", ticked under the trace." if found.divergences else "."
    return finish(
        figure,
        words + f" Paths that diverged and were retried: {found.retries:,}." * bool(found.retries),
        fit,
    )
