"""`hierq regressors`."""

import warnings
from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.reading import optional_trials_argument


def _with_columns_of(table: Any, trials: Any, fitted: Any) -> Any:
    """The regressors, in the order of presentation, with the further columns of the same trials read again."""
    from hierq.trials import presentation_order

    table = table.iloc[presentation_order(fitted)].reset_index(drop=True)
    if trials is None:
        return table
    trials, same = trials.reset_index(drop=True), ["subject", "stimulus", "choice"]
    if not table[same].astype(str).equals(trials[same].astype(str)):
        raise hq.InputError(
            "These are not the fit's trials. Give the files and reading options of `hierq fit`."
        )
    return table.join(trials[[name for name in trials if name not in table and name[:6] != "hierq_"]])


@click.command()
@click.argument("saved", metavar="FIT", type=click.Path(exists=True))
@optional_trials_argument
@click.option(
    "--event",
    multiple=True,
    metavar="ONSETS=REGRESSOR,...",
    help="Such as feedback_onset=prediction_error. By default onset=q_chosen,prediction_error.",
)
@click.option("--duration", metavar="COLUMN|SECONDS", help="By default the column 'duration', or 0.")
@click.option("--run", multiple=True, metavar="COLUMN", help="What tells runs apart. By default 'run'.")
@click.option("--task", default="learning", show_default=True, help="The task's name in the file names.")
@click.option("--milliseconds", is_flag=True, help="The columns of onsets and durations are in milliseconds.")
@options.out_option("hierq-regressors")
def regressors(
    saved: str,
    trials: Any,
    event: tuple[str, ...],
    duration: str | None,
    run: tuple[str, ...],
    task: str,
    milliseconds: bool,
    out: Path,
    **_: Any,
) -> None:
    """Write a saved fit's trial-wise values: regressors.csv, and BIDS events for each subject and run.

    FIT is a fit.nc file or its folder. FILE is its trials again, for columns that were not saved with it.
    """
    from hierq.checks.events import events
    from hierq.output import owned, write_csv
    from hierq.trials.headers import find_column

    saving.reserve(out, ["regressors.csv"])
    fit = hq.load(saved)
    with warnings.catch_warnings(action="ignore", category=hq.ConvergenceWarning):  # the exit says so
        table = _with_columns_of(hq.regressors(fit), trials, fit.trials)

    def column(name: str, option: str) -> str:
        try:
            return find_column(name.strip(), table.columns, option)
        except hq.InputError as error:
            raise hq.InputError(
                f"{error} For a column that was not saved, give the file of trials too."
            ) from error

    modulators: dict[str, list[str]] = {}
    for onsets, _sign, names in (item.partition("=") for item in event):
        own = modulators.setdefault(column(onsets, "--event"), [])
        own += [name for n in names.split(",") if n and (name := column(n, "--event")) not in own]
    if not event and "onset" in table:
        modulators["onset"] = [name for name in ("q_chosen", "prediction_error") if name in table] or [
            "p_choice"
        ]
    duration = duration or ("duration" if "duration" in table else "0")
    length = float(duration) if duration.replace(".", "", 1).isdecimal() else column(duration, "--duration")
    runs = [column(name, "--run") for name in run or ["run"] * ("run" in table)]
    files = events(table, modulators, runs, task, length, 1000 if milliseconds else 1) if modulators else {}

    saving.reserve(out, map(str, files))
    saving.write_tables(out, {"regressors": table})
    for path, rows in files.items():
        with owned(out / path) as temporary:
            write_csv(rows, temporary, index=False, sep="\t")
    click.echo(f"Wrote regressors.csv and {len(files)} files of BIDS events in {out}")
    for onsets in modulators:
        if untimed := (table[onsets].isna() & table["choice"].notna()).sum():
            click.echo(
                f"{onsets!r} is empty on {untimed} answered trials, which have no such event.", err=True
            )
    if not modulators:
        click.echo(
            "There is no column 'onset'. For events, name the column of onsets with --event.", err=True
        )
    options.exit_unless_converged(fit.diagnostics.converged)
