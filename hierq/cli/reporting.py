"""`hierq report`."""

import warnings
from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.comparing import FitsCommand, all_fits, fits_argument


@click.command(cls=FitsCommand)
@fits_argument
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A file ending in .html, or a folder for report.html. By default hierq-out, or a saved fit's folder.",
)
@click.option("--title", help="By default it names the learner.")
@click.option(
    "--robustness/--no-robustness",
    default=None,
    help="Test the findings against rival explanations, which takes about six more fits. By default with LOO.",
)
@click.option("--loo/--no-loo", default=True, help="Cross-validate, by leaving out each subject.")
def report(out: Path | None, title: str | None, robustness: bool | None, loo: bool, **settings: Any) -> None:
    """Write one HTML report: the findings, whether they survive their rivals, and the methods.

    Give a file of trials and one or more --learner. The report is of the first learner that predicts about as
    well as the best, and every fit is saved beside it.

    Or give saved fits (fit.nc files or their folders). The report is of the first.

    Exits with status 3, after writing, if that fit has not converged.
    """
    from hierq.report.findings import contenders
    from hierq.report.page import SUFFIXES

    saved, learners, cores = settings["saved"], settings["learners"], settings["cores"]
    if not (saved or learners) or bool(learners) != (settings["trials"] is not None):
        raise click.UsageError(
            "Give a file of trials and one or more --learner, such as --learner q --learner gain_loss; or saved fits."
        )
    if len(set(saved)) + len(set(learners)) > 1 and not loo:
        raise click.UsageError("Several models are compared by LOO. Give one, or leave out --no-loo.")
    if out is None:
        first = Path(saved[0] if saved else "hierq-out")
        out = first.parent if saved and first.is_file() else first
    path = out if out.suffix.lower() in SUFFIXES else out / "report.html"
    saving.reserve(options.require_writable(path.parent), [path.name])
    with warnings.catch_warnings(action="ignore", category=hq.ConvergenceWarning):  # the report says so
        fits = all_fits(path.parent, **settings)
        names = list(fits)
        if len(fits) > 1 and not saved:
            good = contenders(hq.compare(fits, cores=cores))
            names = [name for name in names if name in good]
        result = fits[names[0]]
        click.echo(f"Reporting on {names[0]}", err=True)
        result.report(path, others=fits, title=title, loo=loo, robustness=robustness, cores=cores)
    click.echo(f"Wrote the report to {path}")
    options.exit_unless_converged(result.diagnostics.converged)
