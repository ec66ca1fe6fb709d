"""`hierq mle`."""

from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.fitting import tie_option
from hierq.cli.reading import trials_argument


@click.command()
@trials_argument
@options.learner_option
@options.learner_settings
@tie_option
@options.window_options
@click.option("--starts", type=int, default=40, show_default=True, help="How many starts for each subject.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Summarise the estimates by these columns.")
@options.cores_option
@options.out_option("hierq-out")
def mle(
    trials: Any,
    learner: str,
    toward: str | None,
    tied: dict[str, str],
    by: tuple[str, ...],
    out: Path,
    **settings: Any,
) -> None:
    """Fit each subject by maximum likelihood, and write mle.csv and mle_summary.csv."""
    saving.reserve(out, ["mle.csv", "mle_summary.csv"])
    result = hq.fit_mle(trials, hq.learner(learner, toward=toward, tied=tied), **settings)
    summary = result.summary(by)
    groups = {column: result.lanes.unit_values(column) for column in by if column not in result.lanes.within}
    saving.write_tables(out, {"mle": result.estimates.assign(**groups), "mle_summary": summary})
    click.echo(f"{result}\n\nWrote mle.csv, mle_summary.csv in {out}")
