"""Other ways to fit the same study: rival explanations, wider priors, fewer subjects, and the user's own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import pandas as pd

from hierq.errors import InputError, listing, require_known
from hierq.learners import Learner
from hierq.learners.assembly import learner as assemble
from hierq.learners.parts import PARTS
from hierq.learners.priors import Prior
from hierq.models.formula import empty_cells
from hierq.models.problem import Problem, Settings
from hierq.results.fit import Fit
from hierq.results.sharing import shareable, used_columns
from hierq.studies.replicate import Portable
from hierq.trials import check
from hierq.trials.declared import PREFIX, declare
from hierq.trials.table import as_list

AS_FITTED, WIDER, UNFLAGGED = "as fitted", "wider priors", "without flagged subjects"
RIVALS = {
    "+trace": "a choice trace",
    "+initial_q": "a free starting value",
    "+lapse": "lapses",
    "+forgetting": "forgetting",
}
USUAL = (*RIVALS, WIDER, UNFLAGGED)
# Where people have no trace, the part's own priors let its rate fall to 0 and its weight roam, and chains stick.
_TRACE_PRIORS: dict[str, Any] = {
    "trace_rate": {"mean": "Normal(0, 0.5)", "sd": "HalfNormal(0.5)"},
    "trace_weight": {"mean": "Normal(0, 1.5)", "sd": "HalfNormal(1)"},
}
_OF_LEARNER = ("parts", "priors", "fixed", "tied", "toward")
_OF_DESIGN = tuple(setting.name for setting in fields(Settings))


@dataclass(frozen=True, eq=False)
class Variant:
    """A model to fit, in a form that can reach another process. `words` follow "the finding holds".

    Subjects at the positions `without` stay in the design and leave the likelihood, so that groups, the outcome
    scale and the means of covariates are the fit's. A `trusted` table and design are not questioned again.
    """

    words: str
    table: pd.DataFrame
    learner: Portable
    settings: Settings
    without: tuple[int, ...] = ()
    trusted: bool = True

    def problem(self) -> Problem:
        """The posterior to sample."""
        whole = Problem(self.table, self.learner.learner, self.settings, saved=self.trusted)
        return reduce(Problem.without_subject, self.without, whole)


def usual(fit: Fit, skip: Collection[str]) -> Iterator[tuple[str, Variant | str]]:
    """Each usual variant under its name or, in its place, why it does not apply."""
    # Without its step no variant can be fitted, and that is an error rather than a reason to skip.
    fit.learner.graph(fit.lanes.n_options)
    for name in USUAL:
        try:
            if name in skip:
                yield name, "Left out on request."
            elif name in RIVALS:
                yield name, with_rivals(fit, [name])
            else:
                yield name, _wider(fit) if name == WIDER else _unflagged(fit)
        except InputError as reason:
            yield name, str(reason)


def with_rivals(fit: Fit, names: Sequence[str]) -> Variant:
    """The fit's learner with these `RIVALS`. An `InputError` says why they do not apply."""
    before, parts = _as_given(fit), [name.removeprefix("+") for name in names]
    added = {name: p for part in parts for name, p in PARTS[part].parameters.items()}
    if added.keys() <= {*before.parameters, *before.tied}:
        raise InputError("The learner already has it.")
    added = {name: p for name, p in added.items() if name not in (*before.parameters, *before.tied)}
    # A part whose parameter is held, as a start of 0.5 is, only needs it freed.
    after = assemble(before, parts=[part for part in parts if part not in before.name.split("+")[1:]])
    held = {name: value for name, value in before.fixed.items() if name not in added}
    # Where outcomes are not scaled to 1, a start within ±1 would be no rival.
    reach = max(1.0, float(pd.Series(fit.lanes.fields["outcome"]).abs().quantile(0.9)))
    priors = _TRACE_PRIORS | {"q0": {"bounds": (-reach, reach)}}
    after = replace(after, parameters={**before.parameters, **added}, fixed=held).with_priors(
        {name: priors[name] for name in added if name in priors}
    )
    used, still = (one.graph(fit.lanes.n_options).inputs_given({}) for one in (before, after))
    if replaced := [name for name in before.parameters if f"p:{name}" in used - still]:
        raise InputError(f"The learner already has it, as {listing(replaced)}.")
    words = "with " + " plus ".join(RIVALS[name] for name in names)
    variant, idle = _variant(fit, words, after), False
    with suppress(InputError):  # The refit meets it again, and leaves the findings undecided.
        problem = variant.problem()
        informed = pd.Series(problem.dependence.informed.any(axis=0), list(problem.learner.parameters))
        idle = not informed[list(added)].any()
    if idle:
        raise InputError("It would change nothing on these trials.")
    return variant


def _wider(fit: Fit) -> Variant:
    def widened(prior: Prior) -> str:
        *rest, last = prior.values
        is_rate = prior.family in ("Exponential", "Gamma")
        return str(Prior(prior.family, (*rest, last / 2 if is_rate else last * 2)))

    learner, roles = _as_given(fit), ("mean", "sd", "within_sd", "effect")
    priors = {
        name: {role: widened(p.prior(role)) for role in roles} for name, p in learner.parameters.items()
    }
    return _variant(fit, "under wider priors", learner.with_priors(priors))


def _unflagged(fit: Fit) -> Variant:
    flagged = check(shareable(fit.lanes.table, used_columns(fit.problem))).flagged.index
    if flagged.empty:
        raise InputError("No subject is flagged.")
    if len(flagged) == len(fit.lanes.subjects):
        raise InputError("Every subject is flagged, so nobody would be left.")
    words = (
        f"without the {len(flagged)} flagged subjects" if len(flagged) > 1 else "without the flagged subject"
    )
    return replace(_variant(fit, words, _as_given(fit)), without=_positions(fit.lanes.subjects, flagged))


def own(fit: Fit, variants: Any) -> dict[str, Variant | Fit]:
    """The user's variants by name, each checked now."""
    if not isinstance(variants, Mapping):
        listed = [] if variants is None else as_list(variants)
        if not all(isinstance(one, str | Learner) for one in listed):
            raise InputError("Give each variant a name, as in variants={'late': {'window': 'last 80'}}.")
        variants = {getattr(one, "name", one): one for one in listed}
    if AS_FITTED in variants:
        raise InputError(f"{AS_FITTED!r} names the fit itself. Give the variant another name.")
    found: dict[str, Variant | Fit] = {}
    for name, given in variants.items():
        try:
            found[str(name)] = given if isinstance(given, Fit) else _changed(fit, str(name), given)
        except InputError as error:
            raise InputError(f"In the variant {name!r}: {error}") from error
    return found


def own_words(name: str) -> str:
    """How a sentence refers to a user's variant."""
    return f"in the variant “{name}”"


def _changed(fit: Fit, name: str, given: Any) -> Variant:
    if isinstance(given, str | Learner):
        given = {"parts" if isinstance(given, str) and given.startswith("+") else "learner": given}
    if not isinstance(given, Mapping):
        raise InputError(
            f"A {type(given).__name__} is no variant. Give parts ('+repeat'), a learner, a Fit, or the "
            "arguments of fit to change ({'window': 'last 80'})."
        )
    for key in given:
        require_known(key, ["learner", *_OF_LEARNER, *_OF_DESIGN, "without"], "setting")
    learner = assemble(
        given.get("learner", _as_given(fit)), **{k: given[k] for k in _OF_LEARNER if k in given}
    )
    variant = _variant(fit, own_words(name), learner)
    design = {key: given[key] for key in _OF_DESIGN if key in given}
    if design.get("pooling", "partial") != "partial":
        design = {"group_sd": None, "correlated": 0.0} | design
    without = _positions(fit.lanes.subjects, as_list(given.get("without", ())))
    if len(without) == len(fit.lanes.subjects):
        raise InputError("without= names every subject. Keep some.")
    variant = replace(variant, settings=replace(variant.settings, **design), without=without, trusted=False)
    variant.problem()
    return variant


def _positions(subjects: pd.Index, chosen: Any) -> tuple[int, ...]:
    known = {str(subject): position for position, subject in enumerate(subjects)}
    for subject in chosen:
        require_known(str(subject), known, "subject")
    return tuple(sorted({known[str(subject)] for subject in chosen}))


def _as_given(fit: Fit) -> Learner:
    """The fit's learner without the trial-level slopes that its formulas added, and will add again."""
    learner = fit.learner
    slopes = {name: slope for name, slope in learner.slopes.items() if not slope[1].startswith(PREFIX)}
    kept = {n: p for n, p in learner.parameters.items() if n in slopes or n not in learner.slopes}
    return replace(learner, parameters=kept, slopes=slopes)


def _variant(fit: Fit, words: str, learner: Learner) -> Variant:
    """The fit's trials and design, with another learner."""
    settings, old = fit.problem.settings, _as_given(fit).parameters
    given = {"all": settings.formula} if isinstance(settings.formula, str) else settings.formula or {}
    formula = {
        name: given.get(name, given.get("all")) if name in old else _whole_design(fit)
        for name in learner.parameters
    }
    settings = replace(settings, formula={name: text for name, text in formula.items() if text} or None)
    table = declare(fit.lanes.table, outcome_scale=fit.lanes.scale)
    return Variant(words, table, Portable.of(learner, fit.lanes.n_options), settings)


def _whole_design(fit: Fit) -> str:
    """A formula with every term that differs between subjects or visits; empty if `by` says it all.

    A rival can explain away an effect of age only if it may change with age itself.
    """
    design = fit.problem.design
    terms = [term for one in design.formulas.values() for term in one.terms if term[0] not in one.spare]
    if terms and design.by:
        terms += [(c,) for c in design.by] if empty_cells(design.frame, design.by) else [tuple(design.by)]
    written = (":".join(f"{'C' if c in design.factors else 'I'}(`{c}`)" for c in term) for term in terms)
    return " + ".join(dict.fromkeys(written))
