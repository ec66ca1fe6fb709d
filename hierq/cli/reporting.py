"""`hierq report`."""

import warnings
from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.comparing import load_fits


@click.command()
@click.argument("saved", metavar="FIT [RIVAL]...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A file ending in .html, or a folder for report.html. By default the fit's folder.",
)
@click.option("--title", help="By default it names the learner.")
@click.option("--loo/--no-loo", default=True, help="Subject LOO takes the longest, and may refit.")
@options.cores_option
def report(saved: tuple[str, ...], out: Path | None, **settings: Any) -> None:
    """Write one self-contained HTML report of a saved fit.

    FIT is a fit.nc file or its folder. Further ones are compared with it. Exits with status 3, after writing,
    if FIT has not converged.
    """
    from hierq.report.page import SUFFIXES

    fits, first = load_fits(saved), Path(saved[0])
    result = next(iter(fits.values()))
    out = out or (first if first.is_dir() else first.parent)
    path = out if out.suffix.lower() in SUFFIXES else out / "report.html"
    saving.reserve(path.parent, [path.name])
    with warnings.catch_warnings(action="ignore", category=hq.ConvergenceWarning):  # the exit says so
        result.report(path, others=fits, **settings)
    click.echo(f"Wrote the report to {path}")
    options.exit_unless_converged(result.diagnostics.converged)
