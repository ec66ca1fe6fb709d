"""The reading options that every command shares, and `hierq check`."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

type Command = Callable[..., Any]


def _split(items: Iterable[str], param: click.Parameter) -> list[tuple[str, str]]:
    parts = [item.partition("=") for item in items]
    for name, sign, value in parts:
        if not (sign and name.strip()):
            raise click.BadParameter(f"Write {param.metavar or 'NAME=VALUE'}, not {name + sign + value!r}.")
    return [(name.strip(), value) for name, _, value in parts]


def pairs(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, str]:
    """Turn a repeatable NAME=VALUE option into a dictionary, as a click callback."""
    found: dict[str, str] = {}
    for name, value in _split(items or (), param):
        if found.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice, as {found[name]!r} and {value!r}. Keep one.")
    return found


def _columns(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, str | None]:
    return {name: source or None for name, source in pairs(ctx, param, items).items()}


def _values(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for item in items:
        if not (match := re.fullmatch(r"([^:]+):(.*)=(.*)", item)):
            raise click.BadParameter(f"Write COLUMN:OLD=NEW, such as outcome:win=25, not {item!r}.")
        found.setdefault(match[1], {})[match[2]] = match[3]
    return found


def _items(ctx: click.Context, param: click.Parameter, items: tuple[str, ...]) -> list[str]:
    """One list with commas, or the option repeated, in which case an item may contain a comma."""
    return [item.strip() for item in (items[0].split(",") if len(items) == 1 else items)]


def _filters(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, value in _split(items, param):
        span = re.fullmatch(r"(-?\d+)\.\.(-?\d+)", value)
        found.setdefault(name, []).append(range(int(span[1]), int(span[2]) + 1) if span else value)
    return found


# Each keyword of read_trials: its flag, and the rest of its click option.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "columns": (
        "--column",
        dict(multiple=True, metavar="NAME=YOURS", callback=_columns, help="Map a column: subject=ID."),
    ),
    "values": (
        "--value",
        dict(multiple=True, metavar="COLUMN:OLD=NEW", callback=_values, help="Map a value: outcome:win=25."),
    ),
    "misses": ("--miss", dict(multiple=True, metavar="CODE", help="A choice that means a missed trial.")),
    "where": (
        "--where",
        dict(multiple=True, metavar="COLUMN=VALUE", callback=_filters, help="Keep these rows: trial=1..160."),
    ),
    "exclude": (
        "--exclude",
        dict(
            multiple=True, metavar="COLUMN=VALUE", callback=_filters, help="Leave out rows: phase=practice."
        ),
    ),
    "participants": (
        "--participants",
        dict(metavar="FILE", help="A table with one row per subject, to join."),
    ),
    "pattern": ("--pattern", dict(help="Take columns from the file names: '{subject}_day{session}*'.")),
    "within": (
        "--within",
        dict(multiple=True, metavar="COLUMN", help="A column that varies within subjects."),
    ),
    "restart": (
        "--restart",
        dict(multiple=True, metavar="COLUMN", help="Values start afresh when this column changes."),
    ),
    "offered": (
        "--offered",
        dict(
            multiple=True, metavar="COLUMNS", callback=_items, help="Name the options on offer: left,right."
        ),
    ),
    "keys": (
        "--key --keys",
        dict(
            multiple=True, metavar="KEY=COLUMN", callback=pairs, help="What a key picks of --offered: f=left."
        ),
    ),
    "options": (
        "--option --options",
        dict(multiple=True, metavar="LABELS", callback=_items, help="All the choice labels: 1,2,3,4."),
    ),
    "test": (
        "--test",
        dict(
            multiple=True,
            metavar="COLUMN=VALUE",
            callback=_filters,
            help="Rows that teach nothing: phase=test.",
        ),
    ),
    "forced": (
        "--forced",
        dict(
            multiple=True, metavar="COLUMN=VALUE", callback=_filters, help="Rows that are not scored: free=0."
        ),
    ),
    "outcome_scale": (
        "--outcome-scale",
        dict(type=float, help="The outcome that counts as 1. Allows graded outcomes."),
    ),
    "outcome_range": (
        "--outcome-range",
        dict(type=(float, float), metavar="LOW HIGH", help="Vouch for outcomes that look like slips."),
    ),
    "rt_unit": ("--rt-unit", dict(type=click.Choice(["s", "ms"]), help="The unit of rt, where ambiguous.")),
    "sheet": ("--sheet", dict(metavar="NAME", help="The sheet of a workbook, or a MATLAB or R variable.")),
    "decimal": ("--decimal", dict(type=click.Choice([".", ","]), help="The decimal mark, where ambiguous.")),
}


def _with_trials(command: Command, required: bool) -> Command:
    @functools.wraps(command)
    def read_and_run(*args: Any, files: tuple[str, ...], **kwargs: Any) -> Any:
        from hierq.trials import read_trials
        from hierq.trials.declared import declared

        options = {name: kwargs.pop(name) for name in _OPTIONS}
        if files:
            trials = read_trials(files, **options)
            return command(*args, trials=trials, within=declared(trials).within, **kwargs)
        if unused := [
            _OPTIONS[name][0].split()[0] for name, value in options.items() if value and name != "within"
        ]:
            raise click.UsageError(f"{unused[0]} says how to read a file, and none was given.")
        return command(*args, trials=None, within=options["within"], **kwargs)

    for name, (flag, settings) in reversed(_OPTIONS.items()):
        click.option(*flag.split(), name, **settings)(read_and_run)
    metavar = "FILE..." if required else "[FILE]..."
    return click.argument("files", nargs=-1, required=required, type=click.Path(), metavar=metavar)(
        read_and_run
    )


def trials_argument(command: Command) -> Command:
    """Add FILE... and the reading options to a command, which is called with `trials` and `within`."""
    return _with_trials(command, required=True)


def optional_trials_argument(command: Command) -> Command:
    """Do as `trials_argument`, with `trials` None if no file is given."""
    return _with_trials(command, required=False)


@click.command()
@trials_argument
def check(trials: pd.DataFrame, within: tuple[str, ...]) -> None:
    """Show what was understood of the data, and who looks careless.

    FILE is a file, a folder or a glob.
    """
    from hierq.trials import check

    click.echo(check(trials))
