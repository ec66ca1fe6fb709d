"""The sections of a report, each as a series of blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from hierq import plots
from hierq.checks.predictive import PredictiveCheck
from hierq.comparison.evidence import doubts
from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS
from hierq.errors import InputError, listing
from hierq.plots.models import verdict
from hierq.plots.predictive import plots_of
from hierq.report import methods
from hierq.report.blocks import Block, attempt, picture, table
from hierq.results.fit import Fit
from hierq.results.sharing import shareable, used_columns
from hierq.sampling.diagnostics import GROUP_R_HAT, LEAST_ESS, SUBJECT_R_HAT
from hierq.trials import check

type Blocks = Iterator[Block]

# Every pair of ten groups.
_MOST_PAIRS = 45


def _estimates(title: str, frame: pd.DataFrame) -> Block:
    return table(
        title, frame.drop(columns=["converged", "quantity", "ess_bulk", "ess_tail"], errors="ignore")
    )


def _plot(title: str, plot: Any, *arguments: Any, **options: Any) -> Blocks:
    return attempt(f"The plot '{title}'", lambda: picture(title, plot(*arguments, **options)))


def _splits_r0(fit: Fit) -> bool:
    return {"r0_reward", "r0_punish"} <= set(fit.learner.parameters)


def data(fit: Fit) -> Blocks:
    """What `check` finds in the trials."""
    found = check(shareable(fit.lanes.table, used_columns(fit.problem)))
    titles = {id(found.stimuli): "Stimuli", id(found.groups): "Groups"}
    for part in found._sections():
        yield (
            Block("text", part)
            if isinstance(part, str)
            else table(titles.get(id(part), "Flagged subjects"), part)
        )


def model(fit: Fit) -> Blocks:
    """The learner, the hierarchy and the priors."""
    yield Block("text", methods.learner(fit))
    yield Block("text", methods.hierarchy(fit))
    yield table("Bounds, links, and priors on the link scale", fit.priors.astype(object).map(methods.plain))


def convergence(fit: Fit) -> Blocks:
    """The verdict, and what it rests on."""
    found = fit.diagnostics
    yield Block("text" if found.converged else "alarm", found.message)
    yield Block(
        "text",
        f"A fit has converged when group-level R-hat is at most {GROUP_R_HAT}, group-level "
        f"bulk and tail ESS at "
        f"least {LEAST_ESS}, and subjects' R-hat at most {SUBJECT_R_HAT}, with no divergences.",
    )
    yield from _plot("Sampler diagnostics", plots.diagnostics, fit)
    if len(found.groups):
        yield table(
            "Group-level diagnostics", found.groups.round({"ess_bulk": 0, "ess_tail": 0}).convert_dtypes()
        )


def _group_estimates(fit: Fit, prob: float) -> Blocks:
    summary = fit.summary(prob)
    yield Block(
        "text",
        f"Values are posterior means, each followed by its {100 * prob:g}% highest-density "
        f"interval (HDI). A group's "
        "median and mean are on the natural scale, and differ where the parameter is "
        "skewed. between_sd is the standard deviation between subjects, on the link scale.",
    )
    yield from _plot("Each group's median", plots.groups, fit, prob=prob)
    yield _estimates("Groups", summary.drop(columns="r_hat"))
    if fit.problem.repeated:
        yield _estimates("Reliability between visits", fit.reliability(prob))
    if fit.problem.settings.correlated:
        yield _estimates("Correlations between subjects' parameters", fit.correlations(prob))


def estimates(fit: Fit, prob: float) -> Blocks:
    """Groups, then subjects."""
    yield from attempt("Group estimates", _group_estimates, fit, prob)
    if _splits_r0(fit):
        yield from _plot("The value of no feedback", plots.r0, fit, prob=prob)
    if fit.problem.pooled:
        yield Block(
            "text", "Subjects' estimates are pulled toward their group, so do not test groups on them."
        )
    yield from _plot("Each subject's estimates", plots.subjects, fit, prob=prob)
    yield _estimates("Subjects", fit.subjects(prob))


def _pairs(fit: Fit, factor: str | None, prob: float) -> Blocks:
    title = "Between groups" if factor is None else f"Between the levels of {factor}, averaging other factors"
    if (count := len(fit.pairs(next(iter(fit.learner.parameters)), factor=factor))) > _MOST_PAIRS:
        raise InputError(
            f"There are {count} pairs, and a report lists {_MOST_PAIRS}. Use fit.contrast for those you need."
        )
    found = fit.contrast(factor=factor, prob=prob)
    yield picture(title, plots.contrasts(fit, factor=factor, prob=prob))
    yield _estimates(f"{title}: a − b", found)


def contrasts(fit: Fit, prob: float) -> Blocks:
    """Differences between groups and between the two R0, and slopes."""
    design = fit.marginals.problem.design
    yield Block(
        "text",
        f"Differences are between population medians, with {100 * prob:g}% HDIs. "
        f"p_direction is the posterior "
        "probability of the likelier sign, not a p-value; effect_size is the difference over the sd "
        "between subjects.",
    )
    factors: list[Any] = [None, *(design.factors if len(design.factors) > 1 else [])]
    if len(design.groups) == 1:
        factors = []
        yield Block("note", "This fit has one group, so there are no contrasts between groups. Fit with by=.")
    for factor in [*factors, *design.trial.factors]:
        what = "Contrasts" + (f" of {factor}" if factor else " between groups")
        yield from attempt(what, _pairs, fit, factor, prob)
    if _splits_r0(fit):
        own = pd.concat(fit.contrast("r0_reward - r0_punish", group, prob=prob) for group in design.groups)
        yield _estimates("R0 bias in each group", own.rename(columns={"a": "group"}))
    if any(column not in design.levels for column in design.trial.codings):
        yield Block(
            "text",
            "The slope on a trial-level column is that of its changes within a subject. Where subjects differ in "
            "their mean of the column, mean(...) is the slope between them.",
        )
    if design.has_slopes:
        yield _estimates("Slopes on the link scale, per unit of the covariate", fit.slope(prob=prob))


def checks(fit: Fit, found: PredictiveCheck) -> Blocks:
    """Replayed runs, or one-step predictions, beside the data."""
    yield Block("text", f"{found.description} Each subject is played with their own parameters.")
    misses = found.misses
    for title, plot in plots_of(found).items():
        yield from _plot(title, plot, fit, check=found)
        if len(misses[title]):
            yield table(f"{title}: values outside their intervals", misses[title])


def comparison(fits: Mapping[str, Fit], ranking: pd.DataFrame) -> Blocks:
    """Subject LOO of the fit, and of its rivals if it has any."""
    yield Block(
        "text",
        "elpd is the expected log predictive density of subjects left out one at a time, with their own "
        "parameters integrated out. Higher is better; se is its standard error.",
    )
    if not ranking["converged"].all():
        unsure = listing(ranking.index[~ranking["converged"]])
        yield Block(
            "alarm", f"NOT CONVERGED: {unsure}, or a refit without one subject. These values may be wrong."
        )
    if reasons := doubts(ranking["doubt"]):
        yield Block("alarm", f"UNRELIABLE, so no model is named the best: {'; '.join(reasons)}.")
    columns = [
        "elpd",
        "se",
        "elpd_diff",
        "dse",
        "p_eff",
        "max_pareto_k",
        "n_refits",
        "mcse",
        "integration_error",
    ]
    if len(fits) == 1:
        yield table("Subject LOO", ranking[columns].drop(columns=["elpd_diff", "dse"]))
        yield Block(
            "note",
            "One model's elpd means little alone. To add rivals, fit them to the same trials and use "
            "fit.report(others={'gain_loss': rival}), or hierq report FIT RIVAL.",
        )
        return
    yield Block(
        "text",
        f"{verdict(ranking)} A clear winner leads every other model by more "
        f"than {LEAST_LEAD}, and by more than "
        f"{LEAST_STANDARD_ERRORS} standard errors of the difference (dse).",
    )
    yield from _plot("Difference from the best model", plots.comparison, fits, progressbar=False)
    yield table("Subject LOO, best first", ranking[columns])
