"""A fit's settings, in the sentences of a methods section."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from hierq.checks.predictive import PredictiveCheck
from hierq.comparison.ranking import methods_sentences
from hierq.learners.description import has_step
from hierq.learners.parts import PARTS
from hierq.report.blocks import Block, Blocks
from hierq.report.equations import equations
from hierq.results.fit import Fit
from hierq.sampling.description import describe
from hierq.sampling.diagnostics import Diagnostics
from hierq.studies.robustness import Robustness
from hierq.trials.declared import PREFIX, declared, is_forced, is_test

REFERENCES = {
    "Abril-Pla et al., 2023": "Abril-Pla O, et al. (2023). PyMC: a modern, and comprehensive probabilistic "
    "programming framework in Python. PeerJ Computer Science 9:e1516. doi:10.7717/peerj-cs.1516",
    "Hoffman & Gelman, 2014": "Hoffman MD, Gelman A (2014). The No-U-Turn Sampler: adaptively setting path "
    "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15:1593–1623.",
    "Merkle et al., 2019": "Merkle EC, Furr D, Rabe-Hesketh S (2019). Bayesian comparison of latent variable "
    "models: conditional versus marginal likelihoods. Psychometrika 84:802–829.",
    "Phan et al., 2019": "Phan D, Pradhan N, Jankowiak M (2019). Composable effects for flexible and "
    "accelerated probabilistic programming in NumPyro. arXiv:1912.11554",
    "Vehtari et al., 2017": "Vehtari A, Gelman A, Gabry J (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing 27:1413–1432.",
    "Vehtari et al., 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC. "
    "Bayesian Analysis 16(2):667–718.",
}
REPLAYS = 200
_ROLES = {"mean": "mean", "effect": "effects", "sd": "sd", "within_sd": "within-subject sd"}


def plain(value: Any) -> str:
    """A number without trailing zeros, or anything else as it prints."""
    return f"{value:g}".replace("inf", "∞").replace("-", "−") if isinstance(value, float) else str(value)


def count(number: int, noun: str) -> str:
    """Such as "1 subject" or "4,000 draws"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def joined(items: Iterable[Any]) -> str:
    """Such as "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def data(fit: Fit) -> str:
    """Which trials were modelled, and how."""
    lanes, settings = fit.lanes, fit.problem.settings
    origin = "simulated " * declared(lanes.table).simulated
    words = (
        f"We modelled {count(len(lanes.observed), 'choice')} "
        f"of {count(len(lanes.subjects), origin + 'subject')}"
    )
    if (window := settings.window) is not None:
        span = window if isinstance(window, str) else "-".join(map(str, window))
        words += f", using only a window of each run's trials ({span}), with values "
        words += (
            "carried over from earlier trials"
            if settings.carry_over is not False
            else "starting afresh in it"
        )
    words += "." if lanes.scale == 1 else f". Outcomes were divided by {lanes.scale:g}."
    if missed := int((lanes.in_window & ~lanes.answered).sum()):
        words += f" Missed trials ({missed:,}) added nothing to the likelihood and changed no value."
    if "rt" in lanes.response.observed:
        words += " Response times were modelled together with the choices."
        if untimed := int((lanes.scored & (lanes.fields["timed"] == 0)).sum()):
            words += (
                f" On {count(untimed, 'trial')} the time was zero, negative or missing; the choice alone was in "
                "the likelihood, and still changed values."
            )
    elif len(lanes.response.observed) > 1:
        words += f" The likelihood covered each trial's {lanes.response.predicts}."
    used = lanes.rows[lanes.in_window & lanes.answered]
    if tests := int(is_test(lanes.table)[used].sum()):
        words += f" Test trials ({tests:,}) were in the likelihood and changed no value."
    if forced := int(is_forced(lanes.table)[used].sum()):
        words += f" Forced trials ({forced:,}) changed values and were not in the likelihood."
    if afresh := [name for name in lanes.restarts if lanes.table[name].nunique() > 1]:
        words += f" Learning started afresh with each {joined(afresh)}."
    if lanes.carried:
        levels = [name for name in lanes.within if name not in lanes.restarts]
        words += f" Learned values carried over between the levels of {joined(levels)}."
    return words


def learner(fit: Fit) -> Blocks:
    """The learning rule: its own sentences or, where it has none, the equations of its step."""
    model = fit.learner
    cited = f" (after {'; '.join(model.sources)})" if model.sources else ""
    # Parts bring their sentences to a learner that has none.
    described = set(model.equations) - {part.equation for part in PARTS.values()}
    words = f"The learner was {model.name}{cited}. "
    if described:
        words += " ".join(model.equations)
    else:
        words += f"It was defined by the analyst, with the free parameters {joined(model.parameters)}."
    for slope, (name, column) in model.slopes.items():
        if not column.startswith(PREFIX):
            words += f" On the link scale, {name} changed from trial to trial by {slope} × {column}."
    if model.toward is not None:
        words += f" The favoured response was {model.toward}."
    if model.tied:
        words += f" We tied {joined(f'{name} to {other}' for name, other in model.tied.items())}."
    if model.fixed:
        words += f" We fixed {joined(f'{name} at {value:g}' for name, value in model.fixed.items())}."
    yield Block("text", words)
    if not described and has_step(model):
        lines, key = equations(model, fit.lanes.n_options)
        yield Block("equations", key, lines)
    elif not described:
        yield Block("note", "Its equations could not be saved with the fit. Load the fit with its learner.")


def hierarchy(fit: Fit) -> str:
    """How subjects' parameters are tied together."""
    problem, design, settings = fit.problem, fit.problem.design, fit.problem.settings
    if settings.pooling == "none":
        each = f" and level of {joined(fit.lanes.within)}" if fit.lanes.within else ""
        return (
            f"There was no pooling: the parameters of each subject{each} were estimated "
            f"apart from all others."
        )
    if problem.pooled:
        sd = "for each group of subjects" if settings.group_sd else "common to all subjects"
        words = (
            f"On the link scale, each parameter varied normally between subjects around "
            f"a group-level mean, with a standard deviation (sd) {sd}."
        )
    else:
        words = "Pooling was complete: subjects did not vary around the group-level means."
    rules: dict[str, list[str]] = {}
    for name in fit.learner.parameters:
        by = (
            f"were free for each {'level' if len(design.by) == 1 else 'combination'} of {joined(design.by)}"
            if design.by
            else ""
        )
        rule = f"followed the linear model ~ {design.formulas[name].text}" if name in design.formulas else by
        rules.setdefault(rule or "were shared by all subjects", []).append(name)
    for rule, parameters in rules.items():
        words += f" The means {f'of {joined(parameters)} ' * (len(rules) > 1)}{rule}."
    if design.formulas:
        words += (
            " An effect is a difference between levels, or the change over two standard "
            "deviations of a centred "
            "covariate."
        )
    for name in design.trial.slopes:
        slopes = [slope for names in design.trial.slopes[name].values() for slope in names]
        words += (
            f" On the link scale, {name} also changed from trial to trial with {joined(design.trial.columns(name))}, "
            f"centred within each subject, by a slope of the subject's own ({joined(slopes)}: the difference "
            "between levels, or the change over two within-subject standard deviations)."
        )
    if means := [c for c in design.covariates if any(c in own for own in design.trial.means.values())]:
        words += f" Differences between subjects' means entered apart, as {joined(means)}."
    if problem.repeated:
        words += (
            f" Each level of {joined(fit.lanes.within)} added its own normal deviation "
            f"within a subject, with a "
            "within-subject sd."
        )
    if settings.correlated:
        words += (
            f" Subjects' deviations were correlated between parameters, with an "
            f"LKJ({settings.correlated:g}) prior."
        )
    return words


def _priors(fit: Fit) -> str:
    alike: dict[str, list[str]] = {}
    for name, row in fit.priors.iterrows():
        roles = [r for r in _ROLES if r in row and (r != "effect" or name in fit.problem.design.formulas)]
        labels = _ROLES | ({"mean": "each subject"} if fit.problem.settings.pooling == "none" else {})
        priors = ", ".join(f"{labels[role]} ~ {row[role]}" for role in roles)
        bounds = f"from {plain(row['lower'])} to {plain(row['upper'])}"
        alike.setdefault(f"{priors} ({bounds}, {row['link']} link)", []).append(str(name))
    each = "; ".join(f"for {joined(names)}, {priors}" for priors, names in alike.items())
    return f"The priors, on the link scale, were: {each}."


def _sampling(fit: Fit) -> str:
    drawn = describe(fit.options, fit.idata)
    return f"The model was written in PyMC (Abril-Pla et al., 2023). {drawn} {convergence(fit.diagnostics)}"


def convergence(found: Diagnostics) -> str:
    """Whether the chains converged, with the worst of each diagnostic."""
    facts = [f"the largest R-hat was {found.subjects.max(axis=None):.3f} for subjects"]
    if len(found.groups):
        facts[0] += f" and {found.groups['r_hat'].max():.3f} for group-level values"
        ess = found.groups[["ess_bulk", "ess_tail"]].min(axis=None)
        facts.append(f"the least group-level effective sample size was {ess:.0f}")
    facts.append(f"the draws had {count(found.divergences, 'divergence')}")
    outcome = "converged" if found.converged else "DID NOT CONVERGE"
    return f"The chains {outcome} (Vehtari et al., 2021): {joined(facts)}."


def _software(fit: Fit) -> str:
    names = {"hierq": "hierq", "pymc": "PyMC", "nutpie": "nutpie", "numba": "Numba"}
    names |= {"numpyro": "NumPyro", "jax": "JAX", "arviz": "ArviZ"}
    recorded = fit.idata.attrs
    used = [
        f"{name} {recorded[f'{key}_version']}" for key, name in names.items() if f"{key}_version" in recorded
    ]
    return f"The fit was made with {joined(used)}."


def section(
    fit: Fit,
    prob: float,
    check: PredictiveCheck | None = None,
    ranking: pd.DataFrame | None = None,
    tested: Robustness | None = None,
) -> Blocks:
    """The whole method. It names a predictive check, a comparison or a test of rivals only if that was made."""
    yield Block("text", data(fit))
    yield from learner(fit)
    yield Block("text", f"{hierarchy(fit)} {_priors(fit)}")
    yield Block("text", _sampling(fit))
    parts = [f"We report posterior means and {100 * prob:g}% highest-density intervals."]
    if tested is not None and tested.methods:
        parts.append(tested.methods)
    if check is not None and check.kind == "one-step":
        parts.append(
            "The outcome schedule could not be recovered from the data, so we checked the model by predicting each "
            "choice from the subject's recorded history."
        )
    elif check is not None:
        parts.append(
            f"As a posterior predictive check, the model replayed each subject's "
            f"trials {REPLAYS} times, making its "
            f"own choices, with feedback from {check.feedback}."
        )
    if ranking is not None:
        parts.append(methods_sentences(ranking))
    yield Block("text", " ".join([*parts, _software(fit)]))


def references(text: str, sources: Mapping[str, str] | None = None) -> list[str]:
    """The works that `text` cites, from hierq's own list and from a learner's `sources`."""
    return sorted(full for citation, full in {**REFERENCES, **(sources or {})}.items() if citation in text)
