"""`hierq simulate`, `hierq recover`, `hierq power` and `hierq sample-size`."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import hierq as hq
from hierq.cli import fitting, options, saving
from hierq.cli.reading import optional_trials_argument, pairs

type Command = Callable[..., Any]

SOME_FAILED = 4
_POPULATION = ("means", "sds", "within_sds", "slopes")
_SAMPLER = ("draws", "tune", "chains", "target_accept", "nuts_sampler", "cores", "random_seed")

_FORMULA: Any = next(option for option in fitting.fit.params if option.name == "formula")


def _as_in_fit(*more: str) -> list[click.Parameter]:
    """The sampling options of `hierq fit`, and `more` of its options."""
    return [option for option in fitting.fit.params if option.name in (*_SAMPLER, *more)]


def _sizes(text: str) -> Any:
    """Read 36, or 17,19, or control=39,ptss=48."""
    parts = [part.rpartition("=") for part in text.split(",")]
    names, counts = [name.strip() for name, _, _ in parts], [click.INT(count) for _, _, count in parts]
    if not any(names):
        return counts if len(counts) > 1 else counts[0]
    if not all(names) or len(set(names)) < len(names):
        raise click.BadParameter(f"Give each group its own name, like control=39,ptss=48, not {text!r}.")
    return dict(zip(names, counts, strict=True))


def _by_group(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, Any]:
    return _grouped(options.numbers(ctx, param, items))


def _lists(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, Any]:
    """Read NAME[:GROUP]=A,B. A covariate's are numbers."""
    read: Any = options.NUMBER if param.name == "covariates" else str.strip
    return _grouped({key: list(map(read, text.split(","))) for key, text in pairs(ctx, param, items).items()})


def _slopes(ctx: click.Context, param: click.Parameter, items: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in _by_group(ctx, param, items).items():
        name, dot, covariate = key.partition(".")
        if not dot:
            raise click.BadParameter(f"Name the covariate too, like {name}.score=0.02.")
        found.setdefault(name, {})[covariate] = value
    return found


def _effect(text: str) -> Any:
    """Read a column's name, or 'on vs off'."""
    return tuple(level.strip() for level in text.split(" vs ")) if " vs " in text else text


def _cohort(design: dict[str, Any], **defaults: Any) -> Any:
    """The cohort of the options. The `defaults` are for the papers' task."""
    given = {name: value for name, value in design.items() if name != "like"}
    if "like" not in design:
        return hq.studies.Cohort(**given if "trials" in design else defaults | given)
    return hq.studies.Cohort.like(design["like"], **given)


def _learner(design: dict[str, Any], name: str, **settings: Any) -> Any:
    """The learner of the options, which with --like is by default the fit's."""
    default = click.get_current_context().get_parameter_source("learner") is ParameterSource.DEFAULT
    return hq.learner(design["like"].learner if default and "like" in design else name, **settings)


def _grouped(given: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in given.items():
        name, _, group = key.partition(":")
        if group and name in given:
            raise click.BadParameter(f"Give {name} once for all, or for each group, not both.")
        found[name] = found.get(name, {}) | {group: value} if group else value
    return found


def _with_cohort(command: Command) -> Command:
    """Add FILE... and the options of a `Cohort`. The command is called with those that were given."""

    @functools.wraps(command)
    def gather(within: Any, **kwargs: Any) -> Any:
        if within and kwargs["trials"] is None:
            raise click.UsageError("--within says how to read a file, and none was given.")
        kwargs["within"], kwargs["like"] = kwargs.pop("visits"), kwargs["like"] and hq.load(kwargs["like"])
        names = ("subjects", "n_trials", "order", "trials", "by", "within", "covariates", "formula", "like")
        given = {name: value for name in (*names, *_POPULATION) if (value := kwargs.pop(name)) is not None}
        return command(
            {name: v for name, v in given.items() if not (isinstance(v, dict | tuple) and not v)}, **kwargs
        )

    return options.together(
        optional_trials_argument,
        click.option("--subjects", type=_sizes, metavar="N", help="Such as 36, 17,19 or control=39,ptss=48."),
        click.option("--n-trials", type=int, help="Trials per subject. By default 160, or those of FILE."),
        click.option("--order", help="intermixed, reward-first or punish-first."),
        click.option("--by", multiple=True, metavar="COLUMN", help="A column of FILE that holds the groups."),
        click.option(
            "--like",
            metavar="FIT",
            type=click.Path(exists=True),
            help="Take design, model and population from a saved fit.",
        ),
        click.option(
            "--visits",
            multiple=True,
            metavar="NAME[:GROUP]=A,B",
            callback=_lists,
            help="Add visits: drug=off,on.",
        ),
        click.option(
            "--covariate",
            "covariates",
            multiple=True,
            metavar="NAME[:GROUP]=MEAN,SD",
            callback=_lists,
            help="Add a normal score: score=20,8.",
        ),
        click.option("--formula", multiple=True, callback=_FORMULA.callback, help=_FORMULA.help),
        click.option(
            "--slope",
            "slopes",
            multiple=True,
            metavar="NAME.COVARIATE[:GROUP]=VALUE",
            callback=_slopes,
            help="A link-scale slope.",
        ),
        click.option(
            "--within-sd",
            "within_sds",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_by_group,
            help="A link-scale sd between visits.",
        ),
        click.option(
            "--mean",
            "means",
            multiple=True,
            metavar="NAME[:GROUP]=VALUE",
            callback=_by_group,
            help="A population mean.",
        ),
        click.option(
            "--sd",
            "sds",
            multiple=True,
            metavar="NAME[:GROUP]=VALUE",
            callback=_by_group,
            help="A link-scale sd.",
        ),
    )(gather)


def _study(name: str) -> Command:
    """Make a function that runs a study into the body of a command, which shows and saves its result."""

    def decorate(study: Command) -> Command:
        @functools.wraps(study)
        def run(design: dict[str, Any], out: Path, replicates: int | None, **kwargs: Any) -> None:
            from hierq.output import owned

            kind = getattr(hq.studies, name.title().replace("_", ""))
            tables = (*kind.summaries, "rows", "replicates")
            saving.reserve(out, [f"{name}.png", *(f"{table}.csv" for table in tables)])
            count = {} if replicates is None else {"replicates": replicates}
            result = study(design, folder=out, **count, **kwargs)
            saving.write_tables(out, result.tables)
            with owned(out / f"{name}.png") as temporary:
                getattr(hq.plots, name)(result).savefig(temporary)
            written = ", ".join(f"{table}.csv" for table in result.tables)
            click.echo(f"{result}\n\nWrote {written}, {name}.png in {out}")
            if result.counts["failed"]:
                raise click.exceptions.Exit(SOME_FAILED)

        return options.together(
            _with_cohort,
            click.option("--replicates", type=int, help="Simulated cohorts for each case."),
            click.option("--scheduler", "client", metavar="ADDRESS", help="Run on this Dask scheduler."),
            options.out_option(f"hierq-{name.replace('_', '-')}"),
        )(run)

    return decorate


def _with_learner(command: Command) -> Command:
    """Add the options that describe one learner. The command is called with `learner`."""

    @functools.wraps(command)
    def gather(design: Any, learner: str, fixed: Any, priors: Any, toward: str | None, **kwargs: Any) -> Any:
        return command(
            design, learner=_learner(design, learner, fixed=fixed, priors=priors, toward=toward), **kwargs
        )

    return options.together(options.learner_option, options.learner_settings)(gather)


_quantity_option = click.option(
    "--quantity",
    type=click.Choice(["median", "mean", "link"]),
    default="median",
    show_default=True,
    help="What a contrast compares.",
)
_target_options = options.together(
    click.option("--parameter", required=True, help="The parameter that has the effect."),
    click.option(
        "--effect",
        type=_effect,
        metavar="EFFECT",
        help="'on vs off', a covariate, or reliability. By default the two groups.",
    ),
    click.option("--across", type=_effect, metavar="EFFECT", help="A second effect, for their interaction."),
    click.option("--at", metavar="LEVEL", help="Take the effect in this group or level."),
    _quantity_option,
    click.option(
        "--against", default=0.0, show_default=True, help="The value that the interval must exclude."
    ),
)
_grid_option = click.option("--grid/--no-grid", default=True, help="Also run the papers' grid search.")


@click.command()
@_with_cohort
@options.learner_option
@options.learner_settings
@options.seed_option
@options.out_option("hierq-simulated")
def simulate(
    design: dict[str, Any], learner: str, random_seed: int | None, out: Path, **settings: Any
) -> None:
    """Simulate a cohort on the papers' task, or on the design of FILE."""
    from hierq.likelihood.lanes import encode
    from hierq.likelihood.simulation import task_columns
    from hierq.results.sharing import shareable

    model, cohort = _learner(design, learner, **settings), _cohort(design)
    trials, truth = cohort.simulate(model, random_seed)
    lanes = encode(trials, model)
    trials = shareable(
        trials, [*lanes.columns, *task_columns(lanes), *cohort.columns, *(() if cohort.by else ["group"])]
    )
    saving.write_tables(out, {"simulated_trials": trials.reset_index(drop=True), "true_parameters": truth})
    click.echo(
        f"Simulated {len(lanes.subjects)} subjects. Wrote simulated_trials.csv, true_parameters.csv in {out}"
    )


@click.group()
def recover() -> None:
    """Check the method on simulated cohorts: of the papers' task, or of the design of FILE.

    A rerun into the same --out resumes. Exits with status 4, after saving, if some replicates failed.
    """


@recover.command(params=_as_in_fit("priors"))
@_study("parameter_recovery")
@_with_learner
@_grid_option
def parameters(design: dict[str, Any], learner: Any, **settings: Any) -> Any:
    """Compare estimates with the true values."""
    return hq.studies.parameter_recovery(learner, _cohort(design), **settings)


@recover.command(params=_as_in_fit())
@_study("model_recovery")
@click.option("--learner", "learners", multiple=True, required=True, help="Repeat for each learner.")
@click.option("--toward", metavar="LABEL", help="The response that +bias and +pavlovian favour.")
@click.option(
    "--criterion", "criteria", multiple=True, help="loo, waic, pxp_loo, aic, bic or pxp_bic. By default all."
)
@click.option(
    "--unit", type=click.Choice(["subject", "trial"]), default="subject", help="What LOO and WAIC predict."
)
def models(design: dict[str, Any], learners: Any, toward: str | None, criteria: Any, **settings: Any) -> Any:
    """Count how often each criterion picks the generating learner."""
    candidates = [hq.learner(name, toward=toward) for name in learners]
    chosen = {"criteria": criteria} if criteria else {}
    return hq.studies.model_recovery(candidates, _cohort(design), **chosen, **settings)


@recover.command(params=_as_in_fit("priors"))
@_study("calibration")
@_with_learner
def calibration(design: dict[str, Any], learner: Any, **settings: Any) -> Any:
    """Run simulation-based calibration, by default on 8 subjects with 80 trials."""
    cohort = _cohort(design, subjects=8, n_trials=80)
    if "like" in design:  # its design alone, since the populations come from the prior
        cohort = replace(cohort, correlations={}, **{name: design.get(name, {}) for name in _POPULATION})
    return hq.studies.calibration(learner, cohort, **settings)


@recover.command(params=_as_in_fit("priors"))
@_study("mimicry")
@click.option(
    "--generating", required=True, metavar="LEARNER", help="The learner that plays; --learner is fitted."
)
@click.option(
    "--generating-fix",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.numbers,
    help="Hold its parameter.",
)
@_with_learner
@click.option("--effect", "effects", multiple=True, help="Such as r0_reward or 'alpha_gain - alpha_loss'.")
@_quantity_option
@_grid_option
def mimicry(
    design: dict[str, Any], generating: str, generating_fix: Any, learner: Any, effects: Any, **settings: Any
) -> Any:
    """Simulate one learner and fit another."""
    player = hq.learner(generating, fixed=generating_fix, toward=learner.toward)
    return hq.studies.mimicry(player, learner, _cohort(design), effects=effects or None, **settings)


@click.command(params=_as_in_fit("priors"))
@_study("power")
@_with_learner
@_target_options
@click.option(
    "--difference", type=float, multiple=True, required=True, help="The effect's true size. Repeat for more."
)
@click.option(
    "--try-subjects",
    type=_sizes,
    multiple=True,
    metavar="N",
    help="A size to try: 20 or 17,19. Repeat for more.",
)
@click.option("--try-trials", type=int, multiple=True, help="A number of trials to try. Repeat for more.")
@click.option("--null/--no-null", default=True, help="Also simulate no difference.")
@_grid_option
def power(design: dict[str, Any], learner: Any, try_subjects: Any, try_trials: Any, **settings: Any) -> Any:
    """Estimate the chance of detecting an effect, on the papers' task or the design of FILE.

    A rerun into the same --out resumes. Exits with status 4, after saving, if some replicates failed.
    """
    tried: dict[str, Any] = {"subjects": try_subjects or None, "n_trials": try_trials or None}
    return hq.studies.power(learner, cohort=_compared(design, settings), **tried, **settings)


@click.command("sample-size", params=_as_in_fit("priors"))
@_study("sample_size")
@_with_learner
@_target_options
@click.option("--difference", type=float, required=True, help="The effect's true size.")
@click.option("--power", default=0.8, show_default=True, help="The wanted chance of detecting it.")
@click.option("--most", default=500, show_default=True, help="Simulate at most this many subjects.")
def sample_size(design: dict[str, Any], learner: Any, **settings: Any) -> Any:
    """Estimate how many subjects give a wanted power. The search starts from --subjects.

    A rerun into the same --out resumes. Exits with status 4, after saving, if some replicates failed.
    """
    return hq.studies.sample_size(learner, cohort=_compared(design, settings), **settings)


def _compared(design: dict[str, Any], settings: dict[str, Any]) -> Any:
    """The cohort. Where nothing else could have the effect, one number of subjects makes two groups."""
    plain = not design.keys() & {"trials", "like", "within", "formula"} and "-" not in settings["parameter"]
    if plain and isinstance(size := design.get("subjects", 20), int):
        design = design | {"subjects": (size, size)}
    return _cohort(design)
