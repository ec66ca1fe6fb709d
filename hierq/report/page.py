"""`write_report`: run the analyses, and fill in the page."""

import os
import warnings
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from hierq._version import __version__
from hierq.checks.predictive import PredictiveCheck, predictive_check
from hierq.comparison.evidence import require_same_data
from hierq.comparison.ranking import compare
from hierq.errors import ConvergenceWarning, InputError
from hierq.output import atomic, require_replaceable
from hierq.progress import progress_bar
from hierq.report import findings, methods, sections
from hierq.report.blocks import Block, Blocks, attempt, prose
from hierq.results.fit import Fit
from hierq.results.sharing import shareable, used_columns
from hierq.studies.robustness import Robustness
from hierq.tasks.feedback import Rates
from hierq.tasks.recorded import UnknownTask
from hierq.trials import check
from hierq.trials.declared import declared

SUFFIXES = (".html", ".htm")
_NOT_CONVERGED = "NOT CONVERGED. Do not report these estimates: see Convergence, under Details."


def write_report(
    fit: Fit,
    path: str | os.PathLike[str] | None = None,
    *,
    others: Mapping[str, Fit] | None = None,
    title: str | None = None,
    prob: float = 0.95,
    rates: Rates = None,
    loo: bool = True,
    robustness: bool | Robustness | None = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> Path:
    """Write one HTML file that needs no other file and no network.

    It opens with the findings in words, whether each survived its rival explanations, and what the model fails to
    predict. Estimates and methods follow, and then diagnostics, folded. A section that this fit cannot give says why.

    Parameters
    ----------
    fit : Fit
        From `fit` or `load`.
    path : path, optional
        A file name that ends in ``.html``. The file is replaced only once the new report is whole. By default
        ``report.html``, unless that is a file of your own.
    others : mapping of str to Fit, optional
        Other fits of the same trials. They are compared with this one, and its findings are tested in them too.
    title : str, optional
        By default it names the learner.
    prob : float
        The mass of the intervals.
    rates : mapping, optional
        Outcome probabilities for the predictive checks, as in `predictive_check`.
    loo : bool
        False leaves out subject LOO, which may refit, and by default the test of the findings, which needs it.
    robustness : bool or Robustness, optional
        By default, a converged fit that has a finding is tested with `hierq.robustness`, which takes about six
        more fits. With False, each finding is marked as not tested. A result of your own is used as it is.
    cores : int, optional
        By default all.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    pathlib.Path
        The file.
    """
    fits = _named(fit, {} if others is None else others)
    if path is None:
        require_replaceable(path := Path("report.html"))
    if Path(path).suffix.lower() not in SUFFIXES or Path(path).is_dir():
        raise InputError(f"A report is a file whose name ends in .html, not {os.fspath(path)!r}.")
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    if len(fits) > 1 and not loo:
        raise InputError("Rivals are compared by subject LOO. Leave out either the rivals or loo=False.")
    if isinstance(robustness, Robustness):
        findings.require_own(fit, robustness, prob)
    elif not isinstance(robustness, bool | None):
        raise InputError("robustness= takes True, False, or what hierq.robustness gave for this fit.")
    tested = loo if robustness is None else robustness
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hierq.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with atomic(path) as temporary, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        temporary.touch()  # fail now, not after the work, if the folder cannot be written
        page = environment.get_template("report.html.jinja").render(
            title=title or f"A fit of {fit.learner.name}",
            facts=_facts(fit),
            simulated=declared(fit.lanes.table).simulated,
            version=__version__,
            **_contents(fit, fits, prob, rates, loo, tested, cores, progressbar),
        )
        temporary.write_text(page, encoding="utf-8")
    fit.warn_unless_converged()
    return Path(path)


def _named(fit: Fit, others: Mapping[str, Fit]) -> dict[str, Fit]:
    """The fit and its rivals by name, with the fit once even if it is among them."""
    if not isinstance(others, Mapping) or not all(isinstance(f, Fit) for f in (fit, *others.values())):
        raise InputError(
            "A report takes a result of hierq.fit, and rivals by name: others={'gain_loss': rival}."
        )
    fits = dict(others)
    if not any(rival is fit for rival in others.values()):
        name = fit.learner.name
        while name in others:
            name += " (this fit)"
        fits = {name: fit, **others}
    require_same_data(fits)
    return fits


def _facts(fit: Fit) -> list[str]:
    counts = {"subject": fit.lanes.subjects, "group": fit.problem.design.groups, "choice": fit.lanes.observed}
    if len(counts["group"]) == 1:
        del counts["group"]
    return [
        *(methods.count(len(items), noun) for noun, items in counts.items()),
        *(["sampling converged"] if fit.diagnostics.converged else []),
    ]


def _contents(
    fit: Fit,
    fits: dict[str, Fit],
    prob: float,
    rates: Rates,
    loo: bool,
    robustness: bool | Robustness,
    cores: int | None,
    progressbar: bool,
) -> dict[str, Any]:
    replayed: PredictiveCheck | None = None
    ranking = None
    alarms = [] if fit.diagnostics.converged else [_NOT_CONVERGED]

    def data() -> Blocks:
        found = check(shareable(fit.lanes.table, used_columns(fit.problem)))
        alarms.extend(f"The data are probably miscoded: {prose(message)}" for message in found.miscoding)
        return sections.data(fit, found)

    def misses() -> Blocks:
        nonlocal replayed
        try:
            replayed = predictive_check(fit, rates=rates, draws=methods.REPLAYS, prob=prob)
        except UnknownTask as why:
            yield Block("note", f"Whole runs could not be replayed. {prose(why)}")
            replayed = predictive_check(fit, "one-step", draws=methods.REPLAYS, prob=prob)
        yield from sections.misses(fit, replayed)

    def comparison() -> Blocks:
        nonlocal ranking
        ranking = compare(fits, cores=cores, progressbar=progressbar)
        return sections.comparison(fits, ranking)

    # The comparison and the rivals have their own progress bars.
    skipped = [Block("note", "Cross-validation was left out of this report on request.")]
    compared = list(attempt("Cross-validation", comparison)) if loo else skipped
    others = {name: other for name, other in fits.items() if other is not fit}
    found = findings.gather(fit, prob, robustness, others, cores, progressbar)
    steps = {
        "Findings": findings.section(fit, found, prob),
        "What the model misses": attempt("Predictive checks", misses),
        "Estimates": chain(
            sections.estimates(fit, prob), attempt("Contrasts", sections.contrasts, fit, prob)
        ),
        "Data": attempt("The data checks", data),
        "Convergence": sections.convergence(fit),
        "Each subject": sections.subjects(fit, prob),
    }
    done: dict[str, list[Block]] = {}
    with progress_bar(progressbar) as progress:
        for heading, blocks in steps.items():
            progress("Writing the report", len(done), len(steps))
            done[heading] = list(blocks)
    details = [Block("fold", name, done.pop(name)) for name in ("Data", "Convergence", "Each subject")]
    details.insert(1, Block("fold", "Priors", [sections.priors(fit)]))
    estimates = done.pop("Estimates")
    if others:
        done["Model comparison"] = compared
        if ranking is not None:
            name = next(name for name in fits if name not in others)
            done["Findings"].insert(0, findings.standing(name, ranking))
    else:
        details.append(Block("fold", "Cross-validation", compared))
    written = list(methods.section(fit, prob, replayed, ranking, found.tested))
    cited = methods.references(" ".join(block.words for block in written), fit.learner.sources)
    done |= {"Estimates": estimates, "Methods": written, "References": [Block("reference", r) for r in cited]}
    return {"alarms": alarms, "sections": done | {"Details": details}}
