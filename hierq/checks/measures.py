"""The measures that each task's papers show, and any measure's value for each subject."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hierq.checks.history import PLAYED, Column, Setting, labelled
from hierq.checks.statistics import Measure, Tally
from hierq.errors import InputError, listing, require_known
from hierq.learners import get_learner
from hierq.likelihood.lanes import Lanes, codes, encode
from hierq.likelihood.simulation import task_of
from hierq.tasks.feedback import Rates
from hierq.tasks.recorded import Task
from hierq.trials import as_trials
from hierq.trials.declared import declared
from hierq.trials.headers import SECOND_STAGE, column_names, matching
from hierq.trials.labels import fold

MAX_GROUPS = 1000
_CHOSEN = {"choice", "outcome", "outcome_unchosen", "optimal", "rt", "side", *SECOND_STAGE}
_DECK_BLOCK, _MOST_SHARES = 20, 8


def _reverses(setting: Setting) -> bool:
    """Whether the better option changes, and then stays long enough for a curve."""
    offsets = setting.column("from_reversal").values[0, setting.scored]
    return bool(np.sum(offsets == 5) > np.sum(offsets == 0) / 2)


def _shares_matter(setting: Setting) -> bool:
    offers = setting.task.offers
    several = 2 < len(declared(offers.table).options) <= _MOST_SHARES
    return several and offers.stimulus.max() == 0 and not _reverses(setting)


# Each measure, with the test of whether a task calls for it.
KNOWN: dict[str, tuple[Measure, Callable[[Setting], bool]]] = {
    "choose_avoid": (
        Measure(
            "optimal",
            "on_offer",
            {"trial_type": "test", "on_offer": ["best", "worst"]},
            title="Choosing the best option and avoiding the worst, in the test",
        ),
        lambda setting: bool(setting.task.offers.test.any()),
    ),
    "go": (
        Measure(
            "choice", ["best", "trial_type", "showing"], equals="go", title="Go responses to each kind of cue"
        ),
        lambda setting: "go" in map(fold, setting.task.offers.labels),
    ),
    "reversal": (Measure("optimal", "from_reversal", title="Choices around a reversal"), _reverses),
    "shares": (Measure("choice", "showing", width=_DECK_BLOCK, title="Each option's share"), _shares_matter),
    "set_size": (
        Measure("optimal", ["set_size", "showing"], width=1, title="Learning by set size"),
        lambda setting: "set_size" in setting.task.offers.table,
    ),
    "transitions": (
        Measure("stay", ["previous_result", "previous_transition"], title="Staying by reward and transition"),
        lambda setting: "second_state" in setting.task.offers.table,
    ),
    "times": (
        Measure("rt", ["chosen", "showing"], quantiles=[0.1, 0.5, 0.9], title="Response times over learning"),
        lambda setting: setting.timed,
    ),
}


def find(measure: str | Measure) -> Measure:
    """A measure, given itself or its name."""
    if not isinstance(measure, Measure):
        require_known(measure, KNOWN, "measure")
    return measure if isinstance(measure, Measure) else KNOWN[measure][0]


def setting_of(task: Task, at: np.ndarray, lanes: Lanes) -> Setting:
    """The setting in which the scored trials of `lanes`, which are rows `at` of the `task`, are measured."""
    scored = np.zeros(len(task.offers.table), bool)
    scored[at] = lanes.scored
    return Setting(task, scored, timed="rt" in lanes.fields)


def groups(setting: Setting, by: Sequence[str]) -> Column:
    """Each trial's combination of the columns `by`, which may describe subjects or trials."""
    table = setting.task.offers.table
    frame, names = pd.DataFrame(index=range(len(table))), {}
    for name in by:
        own = matching(name, table.columns)
        if {*own} & _CHOSEN or (not own and name.removeprefix("previous_") in PLAYED):
            raise InputError(
                f"by= cannot name {name!r}, which depends on the choices made. Use a measure, such as "
                "hierq.Measure('stay', per='previous_outcome')."
            )
        values, labels = labelled(table[own[0]]) if len(own) == 1 else setting.column(name)
        if labels is None:
            values, labels = labelled(pd.Series(values[0]).astype("Int64"))
        frame[name] = np.nan_to_num(values[0], nan=len(labels or ())).astype(int)
        names[name] = [*map(str, labels or ()), "missing"]
    _, first, group = np.unique(codes(frame, list(frame)), return_index=True, return_inverse=True)
    if len(first) > MAX_GROUPS:
        raise InputError(
            f"{listing(by)} makes {len(first):,} groups, and the limit is {MAX_GROUPS:,}. Put a continuous "
            "column into a few bins first."
        )
    found = [", ".join(names[name][frame[name].iat[row]] for name in frame) or "all" for row in first]
    position, distinct = pd.factorize(np.array(found, dtype=object))
    return Column(position[group][None].astype(float), distinct.tolist())


def measure(
    trials: Any, measure: str | Measure, *, by: str | Sequence[str] | None = None, rates: Rates = None
) -> pd.DataFrame:
    """Each subject's value of a measure, with no model.

    Parameters
    ----------
    trials : DataFrame
        A trials table.
    measure : str or Measure
        ``"choose_avoid"``, ``"go"``, ``"reversal"``, ``"shares"``, ``"set_size"``, ``"transitions"``,
        ``"times"``, or your own.
    by : str or sequence of str, optional
        Columns whose combinations are the groups, of subjects or of trials.
    rates : mapping, optional
        As in `simulate`. They tell the better option where the table does not.

    Returns
    -------
    DataFrame
        A row for each subject, ``group`` and cell, with its ``value`` and ``n_trials``.

    Examples
    --------
    >>> import hierq as hq
    >>> measure(hq.datasets.trial_order(), Measure("stay", per="previous_result")).shape
    (144, 5)
    """
    table = as_trials(trials)
    lanes = encode(table, get_learner("two_step" if "second_state" in table else "q"))
    setting = setting_of(*task_of(lanes, rates), lanes)
    tally = filled(Tally(find(measure), setting, groups(setting, column_names(by, "by"))))
    cell, subject, count, values = tally.by_subject(setting.recorded)
    parts = values.shape[2]
    table = tally.index.iloc[(cell[:, None] * parts + np.arange(parts)).ravel()].reset_index(drop=True)
    table.insert(0, "subject", pd.Index(tally.subjects).take(subject.repeat(parts)))
    table = table.assign(value=values.ravel(), n_trials=count[0].repeat(parts))
    table = table.iloc[np.argsort(subject.repeat(parts), kind="stable")]
    return table[table["n_trials"] > 0].reset_index(drop=True)


def filled(tally: Tally) -> Tally:
    """Refuse a measure that no trial has."""
    if not len(tally.cells):
        raise InputError(
            f"No scored trial has a value for {replace(tally.measure, title='')}. Check that the task has such "
            "trials and, if it needs the better option, that 'optimal' or rates= gives it."
        )
    return tally
