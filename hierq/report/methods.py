"""A fit's settings, in the sentences of a methods section."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from hierq.checks.predictive import PredictiveCheck
from hierq.comparison.ranking import methods_sentences
from hierq.results.fit import Fit
from hierq.sampling.description import describe
from hierq.sampling.diagnostics import Diagnostics
from hierq.trials.declared import declared, is_forced, is_test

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
_ROLES = {"mean": "mean", "effect": "effects", "sd": "sd", "within_sd": "within-subject sd"}


def plain(value: Any) -> str:
    """A number without trailing zeros, or anything else as it prints."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def count(number: int, noun: str) -> str:
    """Such as "1 subject" or "4,000 draws"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _joined(items: Iterable[Any]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _data(fit: Fit) -> str:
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
    words += f". Outcomes were divided by {lanes.scale:g}."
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
        words += f" Learning started afresh with each {_joined(afresh)}."
    if lanes.carried:
        levels = [name for name in lanes.within if name not in lanes.restarts]
        words += f" Learned values carried over between the levels of {_joined(levels)}."
    return words


def learner(fit: Fit) -> str:
    """The learning rule."""
    model = fit.learner
    cited = f" (after {'; '.join(model.sources)})" if model.sources else ""
    own = f"It was defined by the analyst, with the free parameters {_joined(model.parameters)}."
    words = f"The learner was {model.name}{cited}. {' '.join(model.equations) or own}"
    if model.toward is not None:
        words += f" The favoured response was {model.toward}."
    if model.tied:
        words += f" We tied {_joined(f'{name} to {other}' for name, other in model.tied.items())}."
    if model.fixed:
        words += f" We fixed {_joined(f'{name} at {value:g}' for name, value in model.fixed.items())}."
    return words


def hierarchy(fit: Fit) -> str:
    """How subjects' parameters are tied together."""
    problem, design, settings = fit.problem, fit.problem.design, fit.problem.settings
    if settings.pooling == "none":
        each = f" and level of {_joined(fit.lanes.within)}" if fit.lanes.within else ""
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
            f"were free for each {'level' if len(design.by) == 1 else 'combination'} of {_joined(design.by)}"
            if design.by
            else ""
        )
        rule = f"followed the linear model ~ {design.formulas[name].text}" if name in design.formulas else by
        rules.setdefault(rule or "were shared by all subjects", []).append(name)
    for rule, parameters in rules.items():
        words += f" The means {f'of {_joined(parameters)} ' * (len(rules) > 1)}{rule}."
    if design.formulas:
        words += (
            " An effect is a difference between levels, or the change over two standard "
            "deviations of a centred "
            "covariate."
        )
    for name in design.trial.slopes:
        slopes = [slope for names in design.trial.slopes[name].values() for slope in names]
        words += (
            f" On the link scale, {name} also changed from trial to trial with {_joined(design.trial.columns(name))}, "
            f"centred within each subject, by a slope of the subject's own ({_joined(slopes)}: the difference "
            "between levels, or the change over two within-subject standard deviations)."
        )
    if means := [c for c in design.covariates if any(c in own for own in design.trial.means.values())]:
        words += f" Differences between subjects' means entered apart, as {_joined(means)}."
    if problem.repeated:
        words += (
            f" Each level of {_joined(fit.lanes.within)} added its own normal deviation "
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
        bounds = f"from {row['lower']:g} to {row['upper']:g}".replace("inf", "∞")
        alike.setdefault(f"{priors} ({bounds}, {row['link']} link)", []).append(str(name))
    each = "; ".join(f"for {_joined(names)}, {priors}" for priors, names in alike.items())
    return f"The priors, on the link scale, were: {each}."


def _sampling(fit: Fit) -> str:
    drawn = describe(fit.options, fit.idata)
    return f"The model was written in PyMC (Abril-Pla et al., 2023). {drawn} {_convergence(fit.diagnostics)}"


def _convergence(found: Diagnostics) -> str:
    facts = [f"the largest R-hat was {found.subjects.max(axis=None):.3f} for subjects"]
    if len(found.groups):
        facts[0] += f" and {found.groups['r_hat'].max():.3f} for group-level values"
        ess = found.groups[["ess_bulk", "ess_tail"]].min(axis=None)
        facts.append(f"the least group-level effective sample size was {ess:.0f}")
    facts.append(f"the draws had {count(found.divergences, 'divergence')}")
    outcome = "converged" if found.converged else "DID NOT CONVERGE"
    return f"The chains {outcome} (Vehtari et al., 2021): {_joined(facts)}."


def _software(fit: Fit) -> str:
    names = {"hierq": "hierq", "pymc": "PyMC", "nutpie": "nutpie", "numba": "Numba"}
    names |= {"numpyro": "NumPyro", "jax": "JAX", "arviz": "ArviZ"}
    recorded = fit.idata.attrs
    used = [
        f"{name} {recorded[f'{key}_version']}" for key, name in names.items() if f"{key}_version" in recorded
    ]
    return f"The fit was made with {_joined(used)}."


def paragraph(
    fit: Fit, prob: float, check: PredictiveCheck | None, ranking: pd.DataFrame | None, replays: int
) -> str:
    """The whole method. It names a predictive check or a comparison only if that was made."""
    parts = [_data(fit), learner(fit), hierarchy(fit), _priors(fit), _sampling(fit)]
    parts.append(f"We report posterior means and {100 * prob:g}% highest-density intervals.")
    if check is not None and check.kind == "one-step":
        parts.append(
            "The outcome schedule could not be recovered from the data, so we checked the model by predicting each "
            "choice from the subject's recorded history."
        )
    elif check is not None:
        parts.append(
            f"As a posterior predictive check, the model replayed each subject's "
            f"trials {replays} times, making its "
            f"own choices, with feedback from {check.feedback}."
        )
    if ranking is not None:
        parts.append(methods_sentences(ranking))
    return " ".join([*parts, _software(fit)])


def references(text: str, sources: Mapping[str, str] | None = None) -> list[str]:
    """The works that `text` cites, from hierq's own list and from a learner's `sources`."""
    return sorted(full for citation, full in {**REFERENCES, **(sources or {})}.items() if citation in text)
