"""`hierq compare`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import hierq as hq
from hierq.cli import options, saving
from hierq.cli.fitting import keep_option, kept_columns, tie_option
from hierq.cli.reading import optional_trials_argument

_FOR_SAVED_FITS = ("files", "criterion", "unit", "cores", "out", "title", "loo", "robustness")


def _load_fits(paths: tuple[str, ...]) -> dict[str, Any]:
    """Saved fits, named by their learners or, where those repeat, by their paths."""
    fits = [hq.load(path) for path in paths]
    names = [fit.learner.name for fit in fits]
    return dict(zip(names if len(set(names)) == len(names) else paths, fits, strict=True))


def _is_saved_fit(path: str) -> bool:
    return path.lower().endswith(".nc") or (Path(path) / "fit.nc").is_file()


class FitsCommand(click.Command):
    """A command whose argument is saved fits, or trials to fit, or both."""

    def invoke(self, ctx: click.Context) -> Any:
        """Pass the saved fits as `saved`, so that only trials go to the reader."""
        files = ctx.params["files"]
        ctx.params["saved"] = tuple(filter(_is_saved_fit, files))
        ctx.params["files"] = tuple(file for file in files if not _is_saved_fit(file))
        if not ctx.params["files"]:
            for option in self.params:
                given = ctx.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
                if given and option.name not in _FOR_SAVED_FITS:
                    raise click.UsageError(
                        f"{option.opts[0]} applies to new fits of a file of trials, not to saved ones."
                    )
        return super().invoke(ctx)


fits_argument = options.together(
    optional_trials_argument,
    click.option("--learner", "learners", multiple=True, help="A learner to fit to the trials; repeat it."),
    options.learner_settings,
    tie_option,
    options.model_options,
    keep_option,
)


def all_fits(
    out: Path,
    trials: Any,
    saved: tuple[str, ...],
    learners: tuple[str, ...],
    toward: str | None,
    tied: dict[str, str],
    fixed: dict[str, float],
    keep: tuple[str, ...],
    **settings: Any,
) -> dict[str, Any]:
    """The saved fits of `fits_argument`, and then a new one for each learner, which is saved in `out`."""
    fits = _load_fits(saved)
    models = {name: hq.learner(name, toward=toward) for name in learners}
    if unused := {*fixed, *tied}.difference(*(model.parameters for model in models.values())):
        raise click.UsageError(f"No --learner has the parameter {min(unused)!r} to fix or tie.")
    saving.reserve(out, [f"fit-{model.name}.nc" for model in models.values()])
    kept = kept_columns(trials, keep)
    for name, model in models.items():
        click.echo(f"Fitting {name}", err=True)
        model = model.tie(
            {parameter: other for parameter, other in tied.items() if parameter in model.parameters}
        )
        held = {parameter: value for parameter, value in fixed.items() if parameter in model.parameters}
        fits[f"{name} (new)" if name in fits else name] = result = hq.fit(
            trials, model, fixed=held, **settings
        )
        click.echo(f"Wrote {result.save(out / f'fit-{model.name}.nc', keep=kept)}", err=True)
    return fits


@click.command(cls=FitsCommand)
@fits_argument
@click.option("--criterion", type=click.Choice(["loo", "waic"]), default="loo", show_default=True)
@click.option("--unit", type=click.Choice(["subject", "trial"]), default="subject", show_default=True)
@options.out_option("hierq-out")
def compare(criterion: str, unit: str, out: Path, **settings: Any) -> None:
    """Compare models, and write compare.csv and criteria.csv.

    Give saved fits (fit.nc files or their folders), or trials and two or more --learner.
    """
    saved, learners = settings["saved"], settings["learners"]
    if len(set(saved)) + len(set(learners)) < 2 or bool(learners) != (settings["trials"] is not None):
        raise click.UsageError("Give two or more saved fits, or a file of trials and two or more --learner.")
    saving.reserve(out, ["compare.csv", "criteria.csv"])
    fits = all_fits(out, **settings)
    ranking = hq.compare(fits, criterion, unit, cores=settings["cores"])
    side_by_side = hq.criteria(fits, unit=unit, cores=settings["cores"])
    saving.write_tables(out, {"compare": ranking, "criteria": side_by_side})
    for table in (ranking, side_by_side):
        click.echo(table.to_string(float_format="{:.2f}".format) + "\n")
    click.echo(f"Wrote compare.csv, criteria.csv in {out}")
    options.exit_unless_converged(ranking["converged"].all())
