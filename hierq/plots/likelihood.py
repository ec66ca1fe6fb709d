"""Plots that set the papers' grid search beside the posterior."""

from typing import Any

import numpy as np

from hierq.behaviour.tables import Columns
from hierq.comparison.parity import parity as compare_estimates
from hierq.errors import InputError, require_known
from hierq.mle.estimates import Estimates
from hierq.mle.grid import GridFit
from hierq.plots import marks
from hierq.plots.sources import Colours, chosen, finish, left_out, require, styles_of, unit_groups
from hierq.plots.style import GREY, INK, Figure, panels, styled, text
from hierq.results.fit import Fit
from hierq.results.tables import label

# Further than this from the best negLLE, a point is as good as ruled out.
_DEEPEST = 10


@styled
def parity(fit: Fit, grid: Estimates, parameters: Columns = None, *, colours: Colours = None) -> Figure:
    """Plot each subject's posterior mean against their grid or maximum likelihood estimate.

    Parameters
    ----------
    fit, grid
        As in `hierq.parity`.
    parameters, colours
        As in `groups`.

    Returns
    -------
    Figure
    """
    found = compare_estimates(fit, grid)
    shown, styles = chosen(parameters, fit), styles_of(unit_groups(fit), colours)
    figure, axes = panels(len(shown), size=(2.6, 2.6))
    for ax, name in zip(axes, shown, strict=True):
        own, r = found.subjects.loc[name], found.parameters["pearson"][name]
        marks.points(ax, own["grid"], own["posterior"], own["group"], styles)
        ends = np.append(
            grid.grid[name] if isinstance(grid, GridFit) else own["grid"].dropna(), own["posterior"].dropna()
        )
        ax.plot(*[[ends.min(), ends.max()]] * 2, ":", color=GREY, lw=0.8, zorder=0)
        ax.set(
            title=text(name) + f" (r = {r:.2f})" * bool(np.isfinite(r)),
            xlabel=f"{grid.method.capitalize()} estimate",
        )
        ax.locator_params(nbins=5)
    marks.label_rows(axes, "Posterior mean")
    missing = left_out(found.subjects.loc[shown, ["grid", "posterior"]].isna().any(axis=1))
    return finish(figure, f"A mark per subject; on the dotted line the two agree.{missing}", fit, key=styles)


@styled
def surface(grid: GridFit, subject: Any, x: str = "", y: str = "", *, fit: Fit | None = None) -> Figure:
    """Plot one subject's likelihood over two parameters, at the best values of the others.

    Parameters
    ----------
    grid : GridFit
        From `fit_grid`.
    subject : label
        The subject; with ``within=``, a tuple of the subject and the level.
    x, y : str, optional
        The two parameters. By default the last two that the subject's trials inform.
    fit : Fit, optional
        A hierarchical fit of the same trials, whose draws for this subject are shown on top.

    Returns
    -------
    Figure
    """
    require(grid, GridFit)
    labels = list(map(label, grid.lanes.units))
    require_known(label(subject), labels, "subject")
    unit = labels.index(label(subject))
    best = grid.estimates.iloc[unit]
    spare = [
        n for n, tried in grid.grid.items() if n not in (x, y) and len(tried) > 1 and not np.isnan(best[n])
    ]
    y = y or (spare.pop() if spare else x)
    x = x or (spare.pop() if spare else y)
    nll = grid.surface(grid.lanes.units[unit], x, y)
    depth = np.minimum(nll.to_numpy() - nll.to_numpy().min(), _DEEPEST + 1)
    figure, (ax,) = panels(size=(5.0, 3.9))
    mesh = ax.pcolormesh(
        nll.columns, nll.index, depth, cmap="viridis_r", vmin=0, vmax=_DEEPEST, rasterized=True
    )
    figure.colorbar(mesh, extend="max", label="negLLE above the least")
    ax.set(
        xlabel=text(x), ylabel=text(y), title=text(labels[unit], 45), xlim=ax.get_xlim(), ylim=ax.get_ylim()
    )
    words = "At the best values of the other parameters. Star: the grid estimate"
    words += f", one of {best['n_ties']} tied points." if best["n_ties"] > 1 else "."
    if fit is not None:
        require(fit, Fit)
        same = fit.fingerprint == grid.fingerprint and labels == list(map(label, fit.lanes.units))
        if not same or list(fit.learner.parameters) != list(grid.learner.parameters):
            raise InputError(
                "The fit and the grid differ in learner, trials, window or within=. Use the same."
            )
        draws = dict(zip(fit.learner.parameters, fit.values(400)[:, unit].T, strict=True))
        ax.plot(draws[x], draws[y], "o", ms=2.5, color="white", mec=INK, mew=0.3, alpha=0.8)
        words += " Dots: posterior draws."
    ax.plot(best[x], best[y], "*", ms=14, color="white", mec=INK, clip_on=False)
    return finish(figure, words, fit or grid)
