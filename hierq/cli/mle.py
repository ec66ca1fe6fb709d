"""`hierq mle`."""

from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options
from hierq.cli.fitting import tie_option, write_estimates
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
    model = hq.learner(learner, toward=toward, tied=tied)
    write_estimates("mle", lambda: hq.fit_mle(trials, model, **settings), by, out)
