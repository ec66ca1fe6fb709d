"""`write_report`: run the analyses, and fill in the page."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from hierq._version import __version__
from hierq.checks.predictive import predictive_check
from hierq.comparison.evidence import require_same_data
from hierq.comparison.ranking import compare
from hierq.errors import ConvergenceWarning, InputError
from hierq.output import atomic, require_replaceable
from hierq.progress import progress_bar
from hierq.report import methods, sections
from hierq.report.blocks import Block, attempt
from hierq.results.fit import Fit
from hierq.tasks.feedback import Rates
from hierq.tasks.recorded import UnknownTask
from hierq.trials.declared import declared

SUFFIXES = (".html", ".htm")
_REPLAYS = 200


def write_report(
    fit: Fit,
    path: str | os.PathLike[str] | None = None,
    *,
    others: Mapping[str, Fit] | None = None,
    title: str | None = None,
    prob: float = 0.95,
    rates: Rates = None,
    loo: bool = True,
    cores: int | None = None,
    progressbar: bool = True,
) -> Path:
    """Write one HTML file that needs no other file and no network.

    It holds data checks, the model and priors, convergence, estimates, contrasts, predictive checks, model
    comparison and a methods paragraph. A section that this fit cannot give says why.

    Parameters
    ----------
    fit : Fit
        From `fit` or `load`.
    path : path, optional
        A file name that ends in ``.html``. The file is replaced only once the new report is whole. By default
        ``report.html``, unless that is a file of your own.
    others : mapping of str to Fit, optional
        Rival fits of the same trials, for the comparison.
    title : str, optional
        By default it names the learner.
    prob : float
        The mass of the intervals.
    rates : mapping, optional
        Outcome probabilities for the predictive checks, as in `predictive_check`.
    loo : bool
        False leaves out subject LOO, which takes the longest, and may refit.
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
            converged=fit.diagnostics.converged,
            version=__version__,
            **_contents(fit, fits, prob, rates, loo, cores, progressbar),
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
    return [
        *(methods.count(len(items), noun) for noun, items in counts.items()),
        f"seed {fit.options.random_seed}",
    ]


def _contents(
    fit: Fit, fits: dict[str, Fit], prob: float, rates: Rates, loo: bool, cores: int | None, progressbar: bool
) -> dict[str, Any]:
    check = ranking = None

    def checks() -> sections.Blocks:
        nonlocal check
        try:
            check = predictive_check(fit, rates=rates, draws=_REPLAYS, prob=prob)
        except UnknownTask as why:
            yield Block("note", f"Whole runs could not be replayed. {why}")
            check = predictive_check(fit, "one-step", draws=_REPLAYS, prob=prob)
        yield from sections.checks(fit, check)

    def comparison() -> sections.Blocks:
        nonlocal ranking
        ranking = compare(fits, cores=cores, progressbar=progressbar)
        return sections.comparison(fits, ranking)

    steps = {
        "Data": attempt("The data checks", sections.data, fit),
        "Model and priors": sections.model(fit),
        "Convergence": sections.convergence(fit),
        "Estimates": sections.estimates(fit, prob),
        "Contrasts": attempt("Contrasts", sections.contrasts, fit, prob),
        "Predictive checks": attempt("Predictive checks", checks),
    }
    done: dict[str, list[Block]] = {}
    with progress_bar(progressbar) as progress:
        for heading, blocks in steps.items():
            progress("Writing the report", len(done), len(steps))
            done[heading] = list(blocks)
    # `compare` has its own progress bar.
    skipped = [Block("note", "Subject LOO was left out of this report on request.")]
    done["Model comparison"] = (
        list(attempt("Subject LOO, from hierq.compare,", comparison)) if loo else skipped
    )
    text = methods.paragraph(fit, prob, check, ranking, _REPLAYS)
    done["Methods"] = [Block("text", text)]
    return {"sections": done, "references": methods.references(text, fit.learner.sources)}
