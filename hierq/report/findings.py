"""The opening of a report: what the fit found, and whether that survived its rivals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq import plots
from hierq.comparison.ranking import LEAST_LEAD, LEAST_STANDARD_ERRORS
from hierq.errors import InputError
from hierq.report import methods
from hierq.report.blocks import Block, Blocks, number, plot, prose, table
from hierq.report.methods import count, joined
from hierq.results.fit import Fit
from hierq.studies.questions import ESTIMATES, Question, questions
from hierq.studies.robustness import Robustness, robustness
from hierq.studies.variants import AS_FITTED
from hierq.studies.verdicts import HOLDS, UNDECIDED, WITHDRAWN

_UNTESTED = "not tested"
# Each verdict's label and style, in the order that they are shown. Only a finding that held is green.
_VERDICTS = {
    HOLDS: ("Survived its rivals", "upheld"),
    WITHDRAWN: ("Did not survive its rivals", "failed"),
    UNDECIDED: ("Undecided", "open"),
    _UNTESTED: ("Not tested against rivals", "open"),
}
_MOST_OPEN = 10


@dataclass(frozen=True)
class Finding:
    """A contrast or slope, its estimate, and the verdict of its rivals with the reason."""

    question: Question
    estimate: Mapping[str, Any]
    verdict: str = _UNTESTED
    reason: str = ""

    @property
    def sign(self) -> int:
        """1 or -1 if the interval excludes 0, and otherwise 0."""
        return int(self.estimate["hdi_low"] > 0) - int(self.estimate["hdi_high"] < 0)


@dataclass(frozen=True, eq=False)
class Findings:
    """Every contrast and slope that was examined, and the test of them; or why there are none, or no test."""

    examined: list[Finding]
    tested: Robustness | None = None
    absent: str = ""
    untested: str = "The test of rivals that was given to this report did not cover every finding."


def require_own(fit: Fit, tested: Robustness, prob: float) -> None:
    """Refuse a test of another fit, or at another `prob`: its verdicts would be given to the wrong numbers."""
    if tested.prob != prob:
        raise InputError(f"The findings were tested with prob={tested.prob:g}. Give the report the same.")
    try:
        own = pd.DataFrame([question.answer(fit) for question in tested.questions])[ESTIMATES]
        same = np.allclose(own, tested.findings[ESTIMATES], equal_nan=True)
    except InputError:
        same = False
    if not same:
        raise InputError(
            "robustness= is a test of another fit. Give the result of hierq.robustness for this one."
        )


def gather(
    fit: Fit,
    prob: float,
    test: bool | Robustness,
    others: Mapping[str, Fit],
    cores: int | None,
    progressbar: bool,
) -> Findings:
    """The fit's contrasts and slopes. With `test`, they are tried in the usual variants and in the `others`."""
    absent, tested = "", test if isinstance(test, Robustness) else None
    try:
        asked = questions(fit, None, None, None, None, None, "median", prob)
    except InputError as error:
        design, asked = fit.problem.design, []
        if fit.problem.settings.pooling == "none":
            absent = "Subjects were fitted one by one, without pooling, so there are no group-level findings."
        elif len(design.groups) == 1 and not design.has_slopes and not design.trial.factors:
            absent = "This fit has no groups or covariates to compare."
        else:
            absent = f"No finding could be given. {prose(error)}"
    found = [Finding(question, question.answer(fit)) for question in asked]

    if tested is None:
        why = "The test of rivals was left out of this report."
        if not fit.diagnostics.converged:
            why = "The sampling did not converge, so the estimates themselves cannot be trusted."
        elif test and any(finding.sign for finding in found):
            try:
                tested = robustness(fit, prob=prob, variants=others, cores=cores, progressbar=progressbar)
            except InputError as error:
                why = prose(error)
        if tested is None:
            return Findings(found, None, absent, why)
    rows = zip(tested.questions, tested.findings.to_dict("records"), strict=True)
    judged = [Finding(question, row, row["verdict"], row["sentence"]) for question, row in rows]
    covered = [_subject(finding.question) for finding in judged]
    return Findings([*judged, *(f for f in found if _subject(f.question) not in covered)], tested)


def _subject(question: Question) -> tuple[Any, ...]:
    """What a question is about, whichever way round it is put."""
    labels = question.labels
    return set(question.parameter.split(" - ")), {labels["a"], labels["b"]}, question.covariate


def contenders(ranking: pd.DataFrame) -> list[str]:
    """The models of a comparison that predict about as well as the best."""
    behind = -ranking["elpd_diff"] > np.fmax(LEAST_LEAD, LEAST_STANDARD_ERRORS * ranking["dse"])
    return list(ranking.index[~behind])


def standing(name: str, ranking: pd.DataFrame) -> Block:
    """How the model that is reported compares with the others."""
    good, best = contenders(ranking), ranking.index[0]
    if (ranking["doubt"] != "").any():
        words = (
            f"These findings are from {name}. Its comparison with the other models is unreliable: see below."
        )
        return Block("note", words)
    if name not in good:
        return Block("alarm", f"These findings are from {name}, which predicts clearly worse than {best}.")
    rest = [model for model in ranking.index if model != name]
    clauses = [
        f"{verb} {joined(models)}"
        for verb, models in (
            ("clearly better than", [model for model in rest if model not in good]),
            ("about as well as", [model for model in rest if model in good]),
        )
        if models
    ]
    return Block(
        "text", f"These findings are from {name}, which predicts new subjects {', and '.join(clauses)}."
    )


def _card(finding: Finding, prob: float) -> Block:
    question, estimate = finding.question, finding.estimate
    # The claim carries the sign, so a difference is given as a size.
    flip = 1 if question.covariate else finding.sign
    mean = number(flip * estimate["mean"], 2)
    low, high = (number(end, 2) for end in sorted(flip * estimate[name] for name in ("hdi_low", "hdi_high")))
    scale = {"median": "medians", "mean": "means", "link": "link-scale means"}[question.quantity]
    size = f"The {scale} differ by {mean}"
    if question.covariate:
        size = f"The slope is {mean} per unit, on the link scale"
    elif len(question.levels) == 1 and "-" not in question.parameter:
        size = f"The {scale[:-1]} differs from 0 by {mean}"
    sure = "above 0.999" if estimate["p_direction"] > 0.999 else f"{estimate['p_direction']:.3f}"
    size += f" ({100 * prob:g}% interval {low} to {high}; probability {sure})."
    claim = question.words(finding.sign)
    verdict, style = _VERDICTS[finding.verdict]
    reason = finding.reason.replace(f"The finding that {claim}", "It", 1)
    return Block("finding", f"{claim}.", {"verdict": verdict, "style": style, "size": size, "reason": reason})


def _typical(fit: Fit, prob: float) -> Block:
    rows = fit.summary(prob).droplevel("group").dropna(subset="median")
    values = (
        f"{name} {number(row['median'], 2)} [{number(row['median_low'], 2)}, {number(row['median_high'], 2)}]"
        for name, row in rows.iterrows()
    )
    return Block("text", f"With {100 * prob:g}% intervals, the typical subject has {joined(values)}.")


def _rivals(tested: Robustness) -> Blocks:
    if not tested.variants.loc[AS_FITTED, "counts"]:
        best = tested.variants.query("elpd_diff == 0")["words"].iloc[0]
        yield Block(
            "note", f"The model predicts new subjects clearly better {best}. Consider reporting that one."
        )
    yield from plot("Each finding under its rival explanations", plots.robustness, tested)
    variants = tested.variants.set_index("words").rename_axis("model")
    rows = variants[["elpd", "elpd_diff", "dse", "counts", "converged", "doubt"]]
    notes = [Block("text", f"Not fitted: {name}. {prose(reason)}") for name, reason in tested.skipped.items()]
    explained = Block(
        "text",
        "Each is the model fitted again with one change. It counts toward the verdicts unless it predicts new "
        "subjects clearly worse than the best (a lower elpd). A finding that did not survive is not shown to be "
        f"false: these data cannot tell it from a rival. Your own fit is “{AS_FITTED}”.",
    )
    shown = table("How well each predicts", rows.assign(doubt=rows["doubt"].map(prose)))
    yield Block("fold", "The rivals that were tried", [explained, shown, *notes])


def section(fit: Fit, found: Findings, prob: float) -> Blocks:
    """The findings, those that survived first, and then what showed no clear effect."""
    clear = sorted((f for f in found.examined if f.sign), key=lambda f: list(_VERDICTS).index(f.verdict))
    unclear = [finding for finding in found.examined if not finding.sign]
    if found.absent:
        yield Block("text", found.absent)
    elif not clear:
        words = f"No contrast or slope has a {100 * prob:g}% interval that excludes 0, of {len(unclear)} examined."
        yield Block("text", f"{words} That does not show that there is no effect.")
    elif len(found.examined) > 1:
        yield Block(
            "text",
            f"Of {len(found.examined)} contrasts and slopes, {len(clear)} {'has' if len(clear) == 1 else 'have'} "
            f"a {100 * prob:g}% interval that excludes 0. There is no correction for their number.",
        )
    cards = [_card(finding, prob) for finding in clear]
    yield from cards[:_MOST_OPEN]
    if rest := cards[_MOST_OPEN:]:
        yield Block("fold", count(len(rest), "more finding"), rest)
    if any(finding.verdict == _UNTESTED for finding in clear):
        yield Block(
            "text",
            f"{found.untested} A finding that is not tested may be the work of something that the learner lacks, "
            "such as a habit of repeating choices, another starting value, lapses or forgetting.",
        )
    if len(fit.problem.design.groups) == 1 and fit.problem.settings.pooling != "none":
        yield _typical(fit, prob)
    if found.tested is not None:
        yield from _rivals(found.tested)
    if unclear:
        # A rival's sentence may add that an effect appears there.
        rows = pd.DataFrame([{name: f.estimate[name] for name in ESTIMATES} for f in unclear])
        rows.insert(
            0, "difference (first less second) or slope", [finding.question.words() for finding in unclear]
        )
        rows["note"] = [finding.reason.partition(", though ")[2] for finding in unclear]
        yield table("No clear effect", rows, folded=bool(clear))
    yield Block("fold", "What the parameters mean", list(methods.learner(fit)))
