"""`hierq simulate`, `hierq recover` and `hierq power`."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

import hierq as hq
from hierq.cli import fitting, options, saving
from hierq.cli.reading import optional_trials_argument

type Command = Callable[..., Any]

SOME_FAILED = 4
_SAMPLER = ("draws", "tune", "chains", "target_accept", "nuts_sampler", "cores", "random_seed")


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
    given = options.numbers(ctx, param, items)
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
        names = ("subjects", "n_trials", "order", "trials", "by", "means", "sds")
        given = {name: value for name in names if (value := kwargs.pop(name)) is not None}
        return command(
            {name: v for name, v in given.items() if not (isinstance(v, dict) and not v)}, **kwargs
        )

    return options.together(
        optional_trials_argument,
        click.option("--subjects", type=_sizes, metavar="N", help="Such as 36, 17,19 or control=39,ptss=48."),
        click.option("--n-trials", type=int, help="Trials per subject. By default 160, or those of FILE."),
        click.option("--order", help="intermixed, reward-first or punish-first."),
        click.option("--by", metavar="COLUMN", help="The column of FILE that holds the groups."),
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
    def gather(*args: Any, learner: str, fixed: Any, priors: Any, toward: str | None, **kwargs: Any) -> Any:
        return command(
            *args, learner=hq.learner(learner, fixed=fixed, priors=priors, toward=toward), **kwargs
        )

    return options.together(options.learner_option, options.learner_settings)(gather)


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

    model = hq.learner(learner, **settings)
    trials, truth = hq.studies.Cohort(**design).simulate(model, random_seed)
    lanes = encode(trials, model)
    trials = shareable(trials, [*lanes.columns, *task_columns(lanes), design.get("by", "group")])
    saving.write_tables(out, {"simulated_trials": trials.reset_index(drop=True), "true_parameters": truth})
    click.echo(f"Simulated {len(truth)} subjects. Wrote simulated_trials.csv, true_parameters.csv in {out}")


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
    return hq.studies.parameter_recovery(learner, hq.studies.Cohort(**design), **settings)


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
    return hq.studies.model_recovery(candidates, hq.studies.Cohort(**design), **chosen, **settings)


@recover.command(params=_as_in_fit("priors"))
@_study("calibration")
@_with_learner
def calibration(design: dict[str, Any], learner: Any, **settings: Any) -> Any:
    """Run simulation-based calibration, by default on 8 subjects with 80 trials."""
    small: dict[str, Any] = {} if "trials" in design else {"subjects": 8, "n_trials": 80}
    return hq.studies.calibration(learner, hq.studies.Cohort(**small | design), **settings)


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
@_grid_option
def mimicry(
    design: dict[str, Any], generating: str, generating_fix: Any, learner: Any, effects: Any, **settings: Any
) -> Any:
    """Simulate one learner and fit another."""
    player = hq.learner(generating, fixed=generating_fix, toward=learner.toward)
    return hq.studies.mimicry(
        player, learner, hq.studies.Cohort(**design), effects=effects or None, **settings
    )


@click.command(params=_as_in_fit("priors"))
@_study("power")
@_with_learner
@click.option("--parameter", required=True, help="The parameter in which the two groups differ.")
@click.option(
    "--difference", type=float, multiple=True, required=True, help="Between their means. Repeat for more."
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
    """Estimate the chance of detecting a group difference, on the papers' task or the design of FILE.

    A rerun into the same --out resumes. Exits with status 4, after saving, if some replicates failed.
    """
    if "trials" not in design and isinstance(size := design.get("subjects", 20), int):
        design["subjects"] = (size, size)
    tried: dict[str, Any] = {"subjects": try_subjects or None, "n_trials": try_trials or None}
    return hq.studies.power(learner, cohort=hq.studies.Cohort(**design), **tried, **settings)
