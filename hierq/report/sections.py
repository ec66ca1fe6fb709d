"""The sections of a report, each as a series of blocks."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from hierq import plots
from hierq.checks.predictive import PredictiveCheck
from hierq.comparison.evidence import doubts
from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS
from hierq.errors import InputError
from hierq.plots.models import verdict
from hierq.plots.predictive import plots_of
from hierq.plots.sampler import in_words
from hierq.report import methods
from hierq.report.blocks import Block, Blocks, attempt, heading, number, plot, table
from hierq.report.methods import count, joined
from hierq.results.fit import Fit
from hierq.sampling.diagnostics import GROUP_R_HAT, LEAST_ESS, SUBJECT_R_HAT
from hierq.studies.questions import MOST_PAIRS
from hierq.trials.labels import levels
from hierq.trials.summary import Check

_MOST_LABELS = 8
_NO_POOLING = "Subjects were fitted one by one, without pooling, so there are no group-level estimates."


def _estimates(title: str, frame: pd.DataFrame, verbatim: Any = (), folded: bool = True) -> Block:
    return table(title, frame.drop(columns=["converged", "quantity"], errors="ignore"), verbatim, folded)


def _splits_r0(fit: Fit) -> bool:
    return {"r0_reward", "r0_punish"} <= set(fit.learner.parameters)


def _some(values: Any) -> str:
    shown = [methods.plain(value) for value in levels(values)]
    more = len(shown) - _MOST_LABELS
    return ", ".join(shown[:_MOST_LABELS]) + f" and {more} more" * (more > 0)


def data(fit: Fit, found: Check) -> Blocks:
    """What `check` found in the trials."""
    trials, people = found.trials, found.subjects
    each = " to ".join(f"{n:,}" for n in people["n_trials"].agg(["min", "max"]).unique())
    outcomes = trials["outcome"][trials["choice"].notna()]
    span = f"from {outcomes.min():g} to {outcomes.max():g}" if outcomes.nunique() > 3 else _some(outcomes)
    words = (
        f"The table has {count(len(people), 'subject')} and {count(len(trials), 'trial')} ({each} each), of which "
        f"{people['n_missed'].sum():,} were missed. Outcomes are {span}."
    )
    if left_out := sum(found.left_out.values()):
        words += f" Filters left out {count(left_out, 'row')}."
    if untimed := people.get("n_no_time", pd.Series()).sum():
        words += f" Answered trials with a zero, negative or missing time: {untimed:,}."
    if not any(trials[name].nunique() > 1 for name in fit.lanes.restarts if name in trials):
        words += " Learned values start afresh for each subject, and never after that."
    yield Block("text", words)
    distinct = {name: trials[["stimulus", name]].drop_duplicates() for name in ("choice", "trial_type")}
    labels = {
        name: rows.astype(object).groupby("stimulus")[name].agg(_some) for name, rows in distinct.items()
    }
    yield table("Stimuli", found.stimuli.assign(**labels))
    if len(found.groups):
        yield table("Groups", found.groups, found.groups.index.names)
    if found.flagged.empty:
        yield Block("text", "No subject looks careless.")
    else:
        yield table("Subjects who look careless, and are still in the fit", found.flagged)


def priors(fit: Fit) -> Block:
    """The priors, as a table."""
    return table("Bounds, links, and priors on the link scale", fit.priors.astype(object).map(methods.plain))


def convergence(fit: Fit) -> Blocks:
    """The verdict, and what it rests on."""
    found = fit.diagnostics
    yield Block("text" if found.converged else "alarm", methods.convergence(found))
    remedy = "" if found.converged else " Try more draws, a simpler learner or tighter priors."
    yield Block(
        "text",
        f"A fit has converged when group-level R-hat is at most {GROUP_R_HAT}, group-level bulk and tail effective "
        f"sample sizes (ESS) at least {LEAST_ESS}, and subjects' R-hat at most {SUBJECT_R_HAT}, with no "
        f"divergences.{remedy}",
    )
    yield from plot("Sampler diagnostics", plots.diagnostics, fit)
    if len(found.groups):
        names = pd.Index(
            [in_words(name, at, fit.learner.parameters) for name, at in found.groups.index], name="value"
        )
        rows = found.groups.round({"ess_bulk": 0, "ess_tail": 0}).convert_dtypes().set_axis(names)
        yield table("Group-level diagnostics", rows)


def estimates(fit: Fit, prob: float) -> Blocks:
    """Each group's values."""
    if fit.problem.settings.pooling == "none":
        yield Block("note", f"{_NO_POOLING} See Each subject, under Details.")
        return
    yield Block(
        "text",
        f"Values are posterior means with {100 * prob:g}% highest-density intervals (HDI). A group's median is "
        "the value of its typical subject, and differs from its mean where the parameter is skewed. Standard "
        "deviations (sd) are on the link scale.",
    )
    yield from plot("Each group's median", plots.groups, fit, prob=prob)
    yield _estimates(
        "Groups", fit.summary(prob).drop(columns=["r_hat", "ess_bulk", "ess_tail"]), folded=False
    )
    if fit.problem.repeated:
        yield _estimates("Reliability between visits", fit.reliability(prob))
    if fit.problem.settings.correlated:
        found = fit.correlations(prob).rename_axis(["of", "with"])
        yield _estimates("Correlations between subjects' parameters", found)


def subjects(fit: Fit, prob: float) -> Blocks:
    """Each subject's values."""
    if fit.problem.pooled:
        yield Block(
            "text", "Subjects' estimates are pulled toward their group, so do not test groups on them."
        )
    if _splits_r0(fit):
        yield from plot("The value of no feedback", plots.r0, fit, prob=prob)
    yield from plot("Each subject's estimates", plots.subjects, fit, prob=prob)
    own = [*fit.learner.parameters, *fit.problem.design.frame, *fit.lanes.within]
    yield _estimates("Subjects", fit.subjects(prob), own, folded=False)


def _pairs(fit: Fit, factor: str | None, prob: float) -> Blocks:
    title = "Differences between " + (
        f"the levels of {factor}, averaging other factors" if factor else "groups"
    )
    if (pairs := len(fit.pairs(next(iter(fit.learner.parameters)), factor=factor))) > MOST_PAIRS:
        raise InputError(f"There are {pairs} pairs, and a report lists {MOST_PAIRS}.")
    found = fit.contrast(factor=factor, prob=prob)
    drawn = plot("Differences", plots.contrasts, fit, factor=factor, prob=prob)
    yield Block("fold", title, [*drawn, _estimates("In numbers", found, folded=False)])


def contrasts(fit: Fit, prob: float) -> Blocks:
    """Differences between groups and levels, and slopes."""
    design = fit.problem.design
    if fit.problem.settings.pooling == "none":
        return
    factors: list[Any] = [None, *(design.factors if len(design.factors) > 1 else [])]
    factors = [*(factors if len(design.groups) > 1 else []), *design.trial.factors]
    if factors:
        yield Block(
            "text",
            "Differences are between medians. The probability of a sign is a posterior probability, not a p-value. "
            "An effect size is the difference over the sd between subjects.",
        )
    for factor in factors:
        what = "Contrasts" + (f" of {factor}" if factor else " between groups")
        yield from attempt(what, _pairs, fit, factor, prob)
    if any(column not in design.levels for column in design.trial.codings):
        yield Block(
            "text",
            "The slope on a trial-level column is that of its changes within a subject. Where subjects differ in "
            "their mean of the column, mean(...) is the slope between them.",
        )
    if design.has_slopes:
        yield _estimates("Slopes on the link scale, per unit of the covariate", fit.slope(prob=prob))


def _worst(title: str, rows: pd.DataFrame, total: int) -> str:
    """How many of a measure's values the model misses, in which direction, and the furthest out."""
    gap = rows["observed"] - rows["predicted"]
    row = rows.iloc[(gap.abs() / (rows["predicted_high"] - rows["predicted_low"])).argmax()]
    cell = zip(rows.index.names, row.name, strict=True)
    where = ", ".join(f"{heading(name)} {label}" for name, label in cell if (name, label) != ("group", "all"))
    sides = [f"too {side} in {n}" for side, n in (("low", sum(gap > 0)), ("high", sum(gap < 0))) if n]
    seen, mean, low, high = (
        number(row[name], 1 if abs(row["predicted_high"]) > 5 else 2)
        for name in ("observed", "predicted", "predicted_low", "predicted_high")
    )
    return (
        f"{title}: the model is {joined(sides)} of {count(total, 'value')}. The worst miss"
        f"{f' ({where})' if where else ''} is an observed {seen} against a predicted {mean} [{low}, {high}]."
    )


def misses(fit: Fit, found: PredictiveCheck) -> Blocks:
    """Where replayed runs, or one-step predictions, depart from the data."""
    tables, missed = found.tables, {title: rows for title, rows in found.misses.items() if len(rows)}
    total, outside = (sum(map(len, own.values())) for own in (tables, missed))
    yield Block(
        "text",
        f"The model misses {outside} of {total} measures of behaviour, which lie outside its "
        f"{100 * found.prob:g}% intervals. By chance, a true model would miss up to about "
        f"{math.ceil(round((1 - found.prob) * total, 6))}."
        if outside
        else f"All {total} measures of behaviour lie within the model's {100 * found.prob:g}% intervals.",
    )
    for title, rows in missed.items():
        yield Block("miss", _worst(title, rows, len(tables[title])))
    if missed and (met := [title[0].lower() + title[1:] for title in tables if title not in missed]):
        yield Block("text", f"Within the model's intervals throughout: {'; '.join(met)}.")
    yield Block("text", f"{found.method} Each subject is played with their own parameters.")
    rest: list[Block] = []
    for place, (title, draw) in enumerate(plots_of(found).items()):
        blocks = list(plot(title, draw, fit, check=found))
        if title in missed:
            blocks.append(table("The values missed", missed[title], folded=True))
        if title in missed or place == 0:
            yield from blocks
        else:
            rest += blocks
    if rest:
        yield Block("fold", "Plots of the other checks", rest)


def comparison(fits: Mapping[str, Fit], ranking: pd.DataFrame) -> Blocks:
    """Subject LOO of the fit, and of its rivals if it has any."""
    yield Block(
        "text",
        "elpd is the expected log predictive density of subjects left out one at a time, with their own "
        "parameters integrated out. Higher is better.",
    )
    if not ranking["converged"].all():
        unsure = joined(ranking.index[~ranking["converged"]])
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
        yield table("Predictive accuracy", ranking[columns].drop(columns=["elpd_diff", "dse"]))
        yield Block(
            "note", "One model's elpd means little alone. To compare, give the report other learners."
        )
        return
    yield Block(
        "text",
        f"{verdict(ranking)} A clear winner leads every other model by more "
        f"than {LEAST_LEAD}, and by more than "
        f"{LEAST_STANDARD_ERRORS} standard errors of the difference.",
    )
    yield from plot("Difference from the best model", plots.comparison, fits, progressbar=False)
    yield table("Predictive accuracy, best first", ranking[columns], folded=True)
