"""Rank fits of the same data."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from hierq.comparison.evidence import doubts, require_same_data
from hierq.comparison.parity import require_same_model
from hierq.comparison.predictive_density import PARETO_K_LIMIT, elpd
from hierq.comparison.selection import bms
from hierq.errors import ConvergenceWarning, InputError, listing, load_hint
from hierq.mle.estimates import Estimates
from hierq.mle.grid import search_grid
from hierq.mle.optimum import optimise
from hierq.results.fit import Fit

LEAST_LEAD, LEAST_STANDARD_ERRORS = 4, 2
# The papers' grid was made for these.
_ON_THE_GRID = {"q", "gain_loss", "r0", "r0_inverse", "r0_split", "r0_perseveration"}


def _standard_error(terms: Any) -> Any:
    return np.sqrt(len(terms) * terms.var(ddof=1))


def _ranking(terms: pd.DataFrame, errors: Any = 0.0, sound: bool = True) -> pd.DataFrame:
    """Totals, differences from the best and the verdict, from subjects x models on the log likelihood scale.

    `errors` are the Monte Carlo errors of the models' totals. Unless the terms are `sound`, nobody wins.
    """
    errors = pd.Series(errors, terms.columns)
    terms = terms[terms.sum().sort_values(ascending=False, kind="stable").index]
    behind = terms.sub(terms.iloc[:, 0], axis=0)
    table = pd.DataFrame(
        {
            "elpd": terms.sum(),
            "se": _standard_error(terms),
            "elpd_diff": behind.sum(),
            "dse": _standard_error(behind),
        }
    )
    others = table.iloc[1:]
    lead = -others["elpd_diff"] - 2 * np.hypot(errors[others.index], errors[table.index[0]])
    clear = (
        sound
        and len(others) > 0
        and (lead > np.maximum(LEAST_LEAD, LEAST_STANDARD_ERRORS * others["dse"])).all()
    )
    return table.assign(clear_winner=[bool(clear)] + [False] * len(others))


def _require_fits(fits: Any, kind: type, maker: str) -> None:
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, kind) for fit in fits.values()):
        hint = load_hint(*fits.values()) if kind is Fit and isinstance(fits, Mapping) else ""
        raise InputError(f"Give results of {maker} by name, such as {{'q': a, 'gain_loss': b}}.{hint}")


def compare(
    fits: Mapping[str, Fit],
    criterion: str = "loo",
    unit: str = "subject",
    *,
    cores: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank hierarchical fits by how well they predict data that they have not seen.

    Parameters
    ----------
    fits : mapping of str to Fit
        Fits of the same trials.
    criterion : {"loo", "waic"}
        Under subject LOO, subjects whose Pareto k is above 0.7 are left out of a refit (the worst 40).
    unit : {"subject", "trial"}
        Leave out a whole person, with their parameters integrated out; or one trial, given its subject's
        parameters. The latter is optimistic, since a left-out trial still drives later Q values.
    cores : int, optional
        By default all.
    progressbar : bool
        Show progress in terminals and notebooks.

    Returns
    -------
    DataFrame
        Best first, indexed by name. ``elpd`` is on the log scale, higher being better, and ``elpd_diff`` is 0
        or negative; ``se`` and ``dse`` are clustered by subject. ``clear_winner`` is True only for a model
        that leads every other by more than 4 and more than 2 ``dse``, with twice the Monte Carlo error to
        spare, and only if no row has a ``doubt``: a fit or refit that did not converge, a Pareto k left above
        0.7, or an integral that is too rough. ``mcse`` and ``integration_error`` are the Monte Carlo errors
        of ``elpd``; ``max_pareto_k`` covers what was not refitted.

    References
    ----------
    Merkle, Furr & Rabe-Hesketh (2019), Psychometrika 84:802. Vehtari, Gelman & Gabry (2017), Statistics and
    Computing 27:1413.
    """
    _require_fits(fits, Fit, "hierq.fit")
    require_same_data(fits)
    results = {name: elpd(fit, criterion, unit, cores, progressbar) for name, fit in fits.items()}
    terms = pd.DataFrame({name: r.subjects["elpd"].rename(str) for name, r in results.items()})
    rows = {
        name: {
            "p_eff": r.subjects["p_eff"].sum(),
            "max_pareto_k": r.subjects["pareto_k"].max(),
            "n_refits": int(np.sum(r.subjects.get("refitted", 0))),
            "mcse": r.mcse,
            "integration_error": r.integration_error,
            "converged": r.converged,
            "doubt": r.doubt,
        }
        for name, r in results.items()
    }
    facts = pd.DataFrame.from_dict(rows, orient="index")
    errors = np.hypot(facts["mcse"].fillna(0), facts["integration_error"])
    table = _ranking(terms, errors, (facts["doubt"] == "").all()).join(facts).rename_axis("model")
    if not table["converged"].all():
        unsure = listing(table.index[~table["converged"]])
        warnings.warn(
            f"{unsure} did not converge, so the ranking may be wrong.", ConvergenceWarning, stacklevel=2
        )
    verdicts = [
        "clear winner" if table["clear_winner"].any() else "no clear winner",
        *[""] * (len(table) - 1),
    ]
    doubtful = [doubt and f"unreliable: {doubt}" for doubt in table["doubt"]]
    method = f"{unit} {criterion.upper()}" + (" (optimistic)" if unit == "trial" else "")
    return table.assign(
        method=method, note=["; ".join(filter(None, n)) for n in zip(verdicts, doubtful, strict=True)]
    )


def methods_sentences(table: pd.DataFrame) -> str:
    """How the subject LOO in a table from `compare` was computed, and what it does and does not show."""
    names = [str(name) for name in table.index]
    aim = (
        f"compared {', '.join(names[:-1])} and {names[-1]}"
        if len(names) > 1
        else "estimated predictive accuracy"
    )
    text = (
        f"We {aim} by leave-one-subject-out cross-validation with Pareto-smoothed importance sampling (Vehtari et "
        "al., 2017), integrating out any parameters of the subject's own (Merkle et al., 2019)."
    )
    if refits := int(table["n_refits"].sum()):
        text += (
            f" Where Pareto k was above {PARETO_K_LIMIT} we sampled again without the subject ({refits} "
            f"refit{'s' * (refits > 1)}) and combined both sets of draws by bridge sampling."
        )
    if found := doubts(table["doubt"]):
        unjudged = ", so we name no best model" if len(names) > 1 else ""
        return f"{text} These estimates are unreliable ({'; '.join(found)}){unjudged}."
    if len(names) > 1:
        text += (
            f" We called a model the clear winner if it led every other by more than {LEAST_LEAD} and by more than "
            f"{LEAST_STANDARD_ERRORS} standard errors of the difference, beyond twice the Monte Carlo error."
        )
    return text


def criteria(
    fits: Mapping[str, Any],
    grids: Mapping[str, Estimates] | None = None,
    *,
    unit: str = "subject",
    cores: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """LOO, WAIC, AIC, BIC and protected exceedance side by side.

    Parameters
    ----------
    fits : mapping of str to Fit
        Two or more fits of the same trials. Results of `fit_grid` or `fit_mle` give AIC and BIC alone.
    grids : mapping of str to GridFit or MleFit, optional
        The source of AIC and BIC, under the same names. By default `fit_grid` if all the learners are the
        papers', and otherwise `fit_mle`.
    unit, cores, progressbar
        As in `compare`.

    Returns
    -------
    DataFrame
        A row per criterion and a column per model, then ``scale`` and ``clear_winner`` (a name or "none").
        AIC and BIC are summed over subjects, and their winners are judged on -AIC / 2 and -BIC / 2.
    """
    hierarchical = not (
        isinstance(fits, Mapping) and all(isinstance(fit, Estimates) for fit in fits.values())
    )
    if hierarchical or grids is not None:
        _require_fits(fits, Fit, "hierq.fit")
    if len(fits) < 2 or {"scale", "clear_winner"} & set(fits):
        raise InputError("Give two or more fits, named anything but 'scale' and 'clear_winner'.")
    rows = {}

    def add(name: str, values: Any, scale: str, winner: Any) -> None:
        rows[name] = {
            **{model: values.get(model, np.nan) for model in fits},
            "scale": scale,
            "clear_winner": winner,
        }

    def winner_of(table: pd.DataFrame) -> Any:
        return table.index[0] if table["clear_winner"].any() else "none"

    def add_selection(name: str, evidence: Any) -> None:
        found = bms(evidence)
        add(
            name,
            found.table["protected_exceedance"],
            "; ".join(["probability, higher is better", *found.doubts]),
            found.clear_winner or "none",
        )

    for criterion in ("loo", "waic") if hierarchical else ():
        table = compare(fits, criterion, unit, cores=cores, progressbar=progressbar)
        scale = "elpd, higher is better" + ("" if table["converged"].all() else "; NOT CONVERGED")
        add(
            table["method"].iloc[0],
            table["elpd"],
            "; ".join([scale, *doubts(table["doubt"])]),
            winner_of(table),
        )
    if hierarchical and unit == "subject":
        add_selection("protected exceedance (LOO)", fits)

    if grids is None:
        grids = _maximised(fits, cores, progressbar) if hierarchical else fits
    _require_fits(grids, Estimates, "hierq.fit_grid or hierq.fit_mle")
    if set(grids) != set(fits):
        raise InputError(f"grids needs a result under each of the names {listing(fits)}.")
    require_same_data(grids)
    for name, fit in fits.items():
        require_same_model(fit, grids[name])
    where = " or ".join(
        sorted({"on the grid" if g.method == "grid" else "at the optimum" for g in grids.values()})
    )
    for kind in ("aic", "bic"):
        table = _ranking(pd.DataFrame({name: g.log_evidence(kind).rename(str) for name, g in grids.items()}))
        add(kind.upper(), -2 * table["elpd"], f"deviance {where}, lower is better", winner_of(table))
    add_selection("protected exceedance (BIC)", grids)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("criterion")


def _maximised(fits: Mapping[str, Fit], cores: int | None, progressbar: bool) -> dict[str, Estimates]:
    """Every learner's maximum likelihood, all found the same way."""
    options: dict[str, Any] = {"cores": cores, "progressbar": progressbar}
    if all(fit.learner.name in _ON_THE_GRID and not fit.learner.slopes for fit in fits.values()):
        with suppress(InputError):  # a grid that is too large, or outside changed bounds
            return {name: search_grid(fit.learner, fit.lanes, **options) for name, fit in fits.items()}
    return {name: optimise(fit.learner, fit.lanes, **options) for name, fit in fits.items()}
