"""`hierq fit`, `hierq grid` and `hierq demo`."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.reading import pairs, trials_argument

_FIT_TABLES = ("summary", "subjects", "contrasts", "reliability", "correlations", "slopes")
_FIT_FILES = ("fit.nc", *(f"{name}.csv" for name in _FIT_TABLES))

keep_option = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Also save this column, which the model does not use."
)
tie_option = click.option(
    "--tie",
    "tied",
    multiple=True,
    metavar="NAME=OTHER",
    callback=pairs,
    help="Give a parameter another's value.",
)


def kept_columns(trials: Any, keep: Iterable[str]) -> list[str]:
    """The columns that --keep names, found before any fitting."""
    from hierq.trials.headers import find_column

    return [find_column(name, trials.columns, "--keep") for name in keep]


def save_fit(result: Any, out: Path, keep: Iterable[str] = ()) -> None:
    """Write a fit and its tables, and show it."""
    import pandas as pd

    problem = result.problem
    grouped = problem.settings.pooling != "none"
    result.save(out / "fit.nc", keep=keep)
    factors = [None] * (len(problem.design.groups) > 1) + problem.design.trial.factors
    contrasts = [result.contrast(factor=factor) for factor in factors if grouped]
    tables = {
        "summary": result.summary() if grouped else None,
        "subjects": result.subjects(),
        "contrasts": pd.concat(contrasts, ignore_index=True) if contrasts else None,
        "reliability": result.reliability() if problem.repeated else None,
        "correlations": result.correlations() if problem.settings.correlated else None,
        "slopes": result.slope() if problem.design.has_slopes else None,
    }
    tables = {name: table for name, table in tables.items() if table is not None}
    saving.write_tables(out, tables)
    saving.remove_stale(out, ["report.html", *(f"{name}.csv" for name in _FIT_TABLES if name not in tables)])
    if (out / "compare.csv").is_file():  # it may be about other fits, so it stays
        click.echo(f"The comparison in {out} is of earlier fits. Run `hierq compare` for this one.", err=True)
    written = ", ".join(f"{name}.csv" for name in tables)
    click.echo(f"{result}\n\nWrote fit.nc, {written} in {out}")


def _files_of(settings: dict[str, Any]) -> list[str]:
    """The files that a fit with these settings can write."""
    pooled, designed = settings["pooling"] != "none", settings["formula"] or settings["within"]
    possible = {
        "summary.csv": pooled,
        "contrasts.csv": pooled and (designed or settings["by"]),
        "reliability.csv": pooled and (settings["within"] or settings["by"] or settings["formula"]),
        "correlations.csv": settings["correlated"],
        "slopes.csv": settings["formula"],
    }
    return [name for name in _FIT_FILES if possible.get(name, True)]


@click.command()
@trials_argument
@options.learner_option
@options.learner_settings
@tie_option
@options.model_options
@keep_option
@options.out_option("hierq-out")
def fit(
    trials: Any,
    learner: str,
    toward: str | None,
    tied: dict[str, str],
    keep: Iterable[str],
    out: Path,
    **settings: Any,
) -> None:
    """Fit the hierarchical model, and write fit.nc and CSV tables.

    Exits with status 3, after saving, if the fit has not converged.
    """
    saving.reserve(out, _files_of(settings))
    keep = kept_columns(trials, keep)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hq.ConvergenceWarning)  # the printed fit says so
        result = hq.fit(trials, hq.learner(learner, toward=toward, tied=tied), **settings)
        save_fit(result, out, keep)
    options.exit_unless_converged(result.diagnostics.converged)


def _steps(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, Any]:
    import numpy as np

    from hierq.mle.search import MAX_TABLE

    grid: dict[str, Any] = {}
    for name, text in pairs(ctx, param, items).items():
        values = [options.NUMBER(part, param, ctx) for part in text.split(":" if ":" in text else ",")]
        if ":" in text:
            if (
                len(values) != 3
                or not values[2] > 0
                or not 0 <= (values[1] - values[0]) / values[2] < MAX_TABLE
            ):
                raise click.BadParameter(
                    f"Write FIRST:LAST:STEP, rising in under {MAX_TABLE:,} steps, not {text!r}."
                )
            values = np.arange(values[0], values[1] + values[2] * 1e-6, values[2]).tolist()
        grid[name] = values
    return grid


@click.command()
@trials_argument
@options.learner_option
@options.learner_settings
@tie_option
@options.window_options
@click.option(
    "--grid",
    multiple=True,
    metavar="NAME=VALUES",
    callback=_steps,
    help="Such as temperature=0:2:0.1 or r0=-1,0,1.",
)
@click.option("--refine", is_flag=True, help="Go on from the best grid point with a local search.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Summarise the estimates by these columns.")
@options.cores_option
@options.out_option("hierq-out")
def grid(
    trials: Any,
    learner: str,
    toward: str | None,
    tied: dict[str, str],
    by: tuple[str, ...],
    out: Path,
    **settings: Any,
) -> None:
    """Fit each subject on the papers' grid, and write grid.csv and grid_summary.csv."""
    model = hq.learner(learner, toward=toward, tied=tied)
    write_estimates("grid", lambda: hq.fit_grid(trials, model, **settings), by, out)


@click.command()
@options.out_option("hierq-demo")
def demo(out: Path) -> None:
    """Fit a simulated cohort, and write its tables and report."""
    saving.reserve(out, [*_FIT_FILES, "report.html"])
    click.echo(
        "Fitting a simulated cohort of 72 in the 2015 design. The first use compiles for about 15 s.\n"
    )
    result = hq.fit(hq.datasets.trial_order(), "r0_split", by="condition", random_seed=1)
    save_fit(result, out)
    click.echo(f"Wrote the report to {result.report(out / 'report.html', robustness=False)}")
    click.echo(f"To test its findings against rival explanations, which takes minutes: hierq report {out}")
    options.exit_unless_converged(result.diagnostics.converged)


def write_estimates(name: str, estimate: Callable[[], Any], by: tuple[str, ...], out: Path) -> None:
    """Reserve NAME.csv and NAME_summary.csv, then fit by maximum likelihood and write them."""
    saving.reserve(out, [f"{name}.csv", f"{name}_summary.csv"])
    result = estimate()
    summary = result.summary(by)
    groups = {column: result.lanes.unit_values(column) for column in by if column not in result.lanes.within}
    saving.write_tables(out, {name: result.estimates.assign(**groups), f"{name}_summary": summary})
    click.echo(f"{result}\n\nWrote {name}.csv, {name}_summary.csv in {out}")
