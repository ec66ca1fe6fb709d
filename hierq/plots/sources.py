"""What plots read from trials and fits: groups, subjects' estimates, and the warnings for a caption."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hierq.behaviour.tables import Columns, names
from hierq.errors import InputError, load_hint, require_known
from hierq.likelihood.lanes import codes
from hierq.mle.estimates import Estimates
from hierq.mle.grid import GridFit
from hierq.plots.style import Figure, caption, group_styles, legend
from hierq.results.fit import Fit
from hierq.trials.declared import declared, is_forced

type Colours = Mapping[Any, Any] | None
type Styles = dict[str, dict[str, Any]]

_WHAT = {
    Fit: "a result of hierq.fit",
    Estimates: "a result of hierq.fit_grid or hierq.fit_mle",
    GridFit: "a result of hierq.fit_grid",
    pd.DataFrame: "a table of trials",
}


def require(source: Any, *kinds: type) -> None:
    """Refuse what a plot cannot draw."""
    if not isinstance(source, kinds):
        wanted = " or ".join(_WHAT[kind] for kind in kinds)
        remedy = (Fit in kinds and load_hint(source)) or " See its docstring."
        raise InputError(f"This plot takes {wanted}, not {type(source).__name__}.{remedy}")


def chosen(parameters: Columns, fit: Fit | Estimates, *others: str) -> list[str]:
    """The parameters asked for, or all the free ones."""
    for name in names(parameters):
        require_known(name, [*fit.learner.parameters, *others], "parameter")
    return list(dict.fromkeys(names(parameters) or fit.learner.parameters))


def grouped(table: pd.DataFrame, by: Columns) -> pd.Categorical:
    """Each row's group, named and ordered as a fit would. Groups with a missing label come last."""
    columns = list(dict.fromkeys(names(by)))
    labels = table[columns].astype(object)
    rank = codes(table, columns) + len(table) * labels.isna().any(axis=1).to_numpy()
    _, first, position = np.unique(rank, return_index=True, return_inverse=True)
    found = [
        ", ".join("missing" if pd.isna(v) else str(v) for v in row) or "all"
        for row in labels.to_numpy()[first]
    ]
    return pd.Categorical(np.array(found, dtype=object)[position], list(dict.fromkeys(found)))


def unit_groups(fit: Fit | Estimates, by: Columns = None) -> pd.Categorical:
    """The group of each of a fit's subjects (or visits): by default its own groups."""
    if isinstance(fit, Fit) and by is None:
        return pd.Categorical.from_codes(fit.problem.design.group_of_unit, fit.problem.design.groups)
    columns = names(fit.lanes.within if by is None else by)
    values = {column: fit.lanes.unit_values(column).array for column in columns}
    return grouped(pd.DataFrame(values, range(len(fit.lanes.units))), columns)


def subject_estimates(fit: Fit | Estimates, prob: float = 0.95) -> pd.DataFrame:
    """Posterior means and intervals, or point estimates, with rows numbered; NaN where no trial informs."""
    require(fit, Fit, Estimates)
    return (fit.subjects(prob) if isinstance(fit, Fit) else fit.estimates).reset_index(drop=True)


def estimate_kind(fit: Fit | Estimates) -> str:
    """What `subject_estimates` are."""
    return "posterior means" if isinstance(fit, Fit) else f"{fit.method} estimates"


def chance(trials: pd.DataFrame) -> float | None:
    """The percent optimal that guessing gives, if every free trial has the same number of options."""
    told = declared(trials)
    counts = trials[list(told.offered)].notna().sum(axis=1)[~is_forced(trials)]
    each = set(counts) if told.offered else {len(told.options) or 2}
    return 100 / each.pop() if len(each) == 1 else None


def left_out(missing: Any, why: str = "not informed by any trial") -> str:
    """A sentence that counts the values that could not be drawn, if any."""
    count = int(np.sum(np.asarray(missing)))
    return f" {count} of {np.size(missing)} values are left out: {why}." if count else ""


def styles_of(groups: pd.Categorical, colours: Colours) -> Styles:
    """The colour and marker of each group."""
    return group_styles(groups.categories, colours)


def finish(figure: Figure, words: str, *sources: Any, key: Mapping[str, Any] | None = None) -> Figure:
    """Add the groups' key and the caption, which owns up to unconverged fits and simulated data."""
    if key and list(key) != ["all"]:
        legend(figure, key)
    tables = [s.lanes.table if isinstance(s, Fit | Estimates) else s for s in sources]
    return caption(
        figure,
        words,
        converged=all(s.diagnostics.converged for s in sources if isinstance(s, Fit)),
        simulated=any(declared(table).simulated for table in tables),
    )
