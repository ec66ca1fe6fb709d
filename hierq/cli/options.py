"""Options and output that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click

from hierq.cli.reading import pairs

NOT_CONVERGED = 3
NUMBER: Any = click.FLOAT


def numbers(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, float]:
    """Read repeatable NAME=NUMBER options, as a click callback."""
    return {name: NUMBER(value, param, ctx) for name, value in pairs(ctx, param, items).items()}


def _priors(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for key, value in pairs(ctx, param, items).items():
        name, _, role = key.partition(".")
        if role == "bounds":
            raise click.BadParameter(f"Give the bounds one by one: {name}.lower=0 and {name}.upper=0.5.")
        bound = role in ("lower", "upper")
        found.setdefault(name, {})[role] = NUMBER(value, param, ctx) if bound else value
    return found


def _formulas(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, str] | None:
    split = (item.rpartition("~") for item in items)
    return {name.strip() or "all": text.strip() for name, _, text in split} or None


def _one_learner(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> str:
    if len(set(names)) > 1:
        raise click.BadParameter(
            "This command takes one learner. `hierq compare` and `hierq report` take several."
        )
    return names[0]


def require_writable(folder: Path) -> Path:
    """Find out now, rather than after a long fit, that results cannot be written."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise click.BadParameter(f"Cannot write in {str(existing)!r} ({error.strerror}).") from error
    return folder


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    """Several click options as one decorator."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def out_option(default: str) -> Callable[..., Any]:
    """``--out``, a folder for results."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "--out",
        type=folder,
        default=default,
        show_default=True,
        callback=lambda ctx, param, value: require_writable(value),
        help="Folder for results.",
    )


learner_option = click.option(
    "--learner",
    multiple=True,  # only to notice a repeat, of which click would keep the last
    default=["r0_split"],
    show_default=True,
    callback=_one_learner,
    help="Such as gain_loss or r0+lapse.",
)
seed_option = click.option(
    "--seed", "random_seed", type=click.IntRange(0), help="The same seed gives the same result."
)
cores_option = click.option("--cores", type=click.IntRange(1), help="By default all.")
learner_settings = together(
    click.option(
        "--fix", "fixed", multiple=True, metavar="NAME=VALUE", callback=numbers, help="Hold a parameter."
    ),
    click.option("--toward", metavar="LABEL", help="The response that +bias and +pavlovian favour."),
)
window_options = together(
    click.option("--window", metavar="TRIALS", help="Fit only 'first 80', 'last 80' or '41-120'."),
    click.option(
        "--carry-over/--no-carry-over",
        default=None,
        help="Whether values run on into the window and across --within. By default, where trials run on.",
    ),
)
# Each is named after an argument of `fit`.
model_options = together(
    click.option("--by", multiple=True, metavar="COLUMN", help="Give each level its own group-level means."),
    click.option(
        "--formula", multiple=True, callback=_formulas, help="'group * drug + age', or 'r0 ~ group'."
    ),
    click.option(
        "--prior",
        "priors",
        multiple=True,
        metavar="NAME.ROLE=PRIOR",
        callback=_priors,
        help="Such as 'all.sd=HalfNormal(0.5)'.",
    ),
    click.option("--pooling", type=click.Choice(["partial", "none", "complete"]), default="partial"),
    click.option(
        "--group-sd/--no-group-sd", default=None, help="Each group has its own sd, or all share one."
    ),
    click.option("--correlated", is_flag=True, help="Correlate subjects' parameters."),
    window_options,
    click.option("--draws", type=int, help="Draws per chain. By default, until converged."),
    click.option("--tune", type=int, help="Tuning iterations per chain."),
    click.option("--chains", type=int, default=4, show_default=True),
    click.option("--target-accept", type=float, help="By default 0.8, and lower in large studies."),
    click.option(
        "--nuts-sampler", type=click.Choice(["nutpie", "numpyro"]), help="Use plain NUTS throughout."
    ),
    cores_option,
    seed_option,
)


def exit_unless_converged(converged: bool) -> None:
    """End with a status that scripts can see, once the results are saved."""
    if not converged:
        click.echo("The results are saved, but the sampling did not converge.", err=True)
        raise click.exceptions.Exit(NOT_CONVERGED)
