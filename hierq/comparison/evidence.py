"""Turn what a user gives `bms` into a checked table of log evidence, and each subject's group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing, load_hint, require_known

MAX_MODELS = 200


def fitted_results(source: Any) -> dict[Any, Any]:
    """The fits in `source` by name; none where it holds plain numbers."""
    if hasattr(source, "evidence_kinds"):
        raise InputError("Model selection needs several fits: pass a mapping, such as {'q': a, 'r0': b}.")
    if not isinstance(source, Mapping):
        return {}
    if hint := load_hint(*source.values()):
        raise InputError(f"Model selection takes fits or log evidences, not paths.{hint}")
    fits = {name: value for name, value in source.items() if hasattr(value, "evidence_kinds")}
    if fits and len(fits) < len(source):
        others = listing(name for name in source if name not in fits)
        raise InputError(f"{others} are not fits, but the others are. Pass only fits, or only log evidences.")
    return fits


def _common_kind(fits: dict[Any, Any], kind: str | None) -> str:
    offered = {name: tuple(fit.evidence_kinds) for name, fit in fits.items()}
    wanted = kind if kind is not None else next(iter(offered.values()))[0]
    if not all(wanted in kinds for kinds in offered.values()):
        offers = "; ".join(f"{name!r} offers {listing(kinds)}" for name, kinds in offered.items())
        raise InputError(
            f"Not every fit offers the evidence {wanted!r}: {offers}. Different kinds are not comparable: "
            "fit every model the same way, and choose a kind that all offer."
        )
    return wanted


def require_same_data(fits: Mapping[Any, Any]) -> None:
    """Refuse fits that do not predict the same responses."""
    first, *others = fits
    different = [name for name in others if fits[name].fingerprint != fits[first].fingerprint]
    predicted = {name: fit.lanes.response.predicts for name, fit in fits.items() if hasattr(fit, "lanes")}
    if unlike := [name for name in different if predicted.get(name) != predicted.get(first)]:
        raise InputError(
            f"{first!r} predicts {predicted[first]}, and {unlike[0]!r} predicts {predicted[unlike[0]]}. Their "
            "likelihoods are of different things, so neither can be called better. Compare like with like: for "
            "times, add '+diffusion' to every learner or to none."
        )
    if different:
        raise InputError(
            f"{listing(different)} and {first!r} were fitted to different data or windows of trials. "
            "Fit every model to the same trials."
        )


def doubts(by_model: Any) -> list[str]:
    """Each model's doubt, if it has one, under its name."""
    return [f"{name}: {doubt}" for name, doubt in by_model.items() if doubt]


def _from_fits(fits: dict[Any, Any], kind: str) -> tuple[pd.DataFrame, list[str]]:
    require_same_data(fits)
    unsound = []
    if kind == "loo":
        from hierq.comparison.predictive_density import elpd

        for fit in fits.values():
            fit.warn_unless_converged()
        results = {name: elpd(fit, "loo", "subject", progressbar=True) for name, fit in fits.items()}
        found = {name: result.subjects["elpd"] for name, result in results.items()}
        unsound = doubts({name: result.doubt for name, result in results.items()})
    else:
        found = {name: fit.log_evidence(kind) for name, fit in fits.items()}
    # Subject 7 of a DataFrame is subject "7" of the same data read from a file.
    labels = {str(label): label for label in next(iter(found.values())).index}
    named = {n: v.rename(lambda label: labels.get(str(label), label)) for n, v in found.items()}
    return pd.DataFrame(named), unsound


def evidence_table(source: Any, kind: str | None) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The log evidence as subjects x models and, where it came from fits, its kind and what is in doubt."""
    unsound: list[str] = []
    if fits := fitted_results(source):
        kind = _common_kind(fits, kind)
        source, unsound = _from_fits(fits, kind)
    elif kind is not None:
        raise InputError(
            f"evidence={kind!r} applies only to fits. A table is taken as log evidence, higher being better: "
            "pass -BIC / 2 or -AIC / 2 and leave `evidence` out, or pass the fits themselves."
        )
    try:
        table = pd.DataFrame(source).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The log evidence must be numbers, a row per subject and a column per model ({error}). "
            "Keep subjects' labels in the index."
        ) from error
    _check(table)
    return (
        table.rename_axis(index="subject" if table.index.nlevels == 1 else table.index.names),
        kind,
        unsound,
    )


def _check(table: pd.DataFrame) -> None:
    if len(table) < 1 or not 2 <= table.shape[1] <= MAX_MODELS:
        raise InputError(
            f"The log evidence has {len(table)} rows and {table.shape[1]} columns. "
            f"Give a row per subject and a column for each of 2 to {MAX_MODELS} models."
        )
    if "subject" in table.columns:
        raise InputError("The column 'subject' would count as a model. Use .set_index('subject') first.")
    for what, labels in (("Subjects", table.index), ("Models", table.columns)):
        if labels.has_duplicates:
            repeated = listing(labels[labels.duplicated()].unique())
            raise InputError(f"{what} {repeated} appear more than once in the log evidence. Give each once.")
    # -inf is a model that cannot have produced the data, which is fine while another one can.
    unusable = ~np.isfinite(table.to_numpy().max(axis=1))
    if unusable.any():
        raise InputError(
            f"The log evidence of subjects {listing(table.index[unusable])} is missing or infinite. "
            "Fit every model to them, or leave them out."
        )


def subject_groups(groups: Any, source: Any, subjects: pd.Index) -> pd.Series:
    """Each subject's group, in the order of `subjects`."""
    if isinstance(groups, str):
        fits = fitted_results(source)
        if not fits:
            raise InputError("A column name in `groups` needs fits. With a table, pass a Series by subject.")
        trials = next(iter(fits.values())).trials
        require_known(groups, trials.columns, "column")
        groups = trials.drop_duplicates(["subject", groups]).set_index("subject", drop=False)[groups]
    elif isinstance(groups, pd.Series | Mapping):
        groups = pd.Series(groups)
    elif np.shape(groups) == subjects.shape:
        groups = pd.Series(list(groups), index=subjects)
    else:
        raise InputError(
            f"`groups` needs a label for each of {len(subjects)} subjects: pass a Series by subject."
        )
    if groups.index.has_duplicates:
        repeated = listing(groups.index[groups.index.duplicated()].unique())
        raise InputError(f"Subjects {repeated} have more than one group. Give each subject one.")
    groups = groups.reindex(subjects)
    if groups.isna().any():
        raise InputError(f"Subjects {listing(subjects[groups.isna()])} have no group. Give each subject one.")
    if groups.nunique() < 2:
        raise InputError("All subjects are in one group. Give two or more groups, or leave `groups` out.")
    return groups
