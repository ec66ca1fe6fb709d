"""What was understood of a study, and who looks careless."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.display import Result
from hierq.errors import DataWarning, InputError, listing
from hierq.trials.declared import RESERVED, declared, is_forced, is_test
from hierq.trials.labels import fold, levels
from hierq.trials.learning import LEAST_TRIALS, miscoding, performance
from hierq.trials.outcomes import outcome_scale
from hierq.trials.read import Trials, read_trials
from hierq.trials.rows import Rows
from hierq.trials.runs import restarting
from hierq.trials.times import has_time, in_seconds, time_unit

_ONE_KEY_SHARE = 0.95
_FAST_SECONDS, _FAST_SHARE = 0.2, 0.1
_MISS_SHARE = 0.2
# Always choosing an option with such a label is good learning, not one key.
_GOOD_OPTIONS = {"better", "best", "good", "correct", "optimal"}
_GOOD_ACCURACY = 0.75


@dataclass(frozen=True, repr=False, eq=False)
class Check(Result):
    """What `check` found.

    Attributes
    ----------
    trials
        The table, with every subject in it.
    subjects
        For each subject: `n_trials`, `n_missed`, `one_key` (share of the commonest response), `accuracy`,
        `flags` and, if there is `rt`, `n_no_time` (answered trials whose time is zero, negative or missing)
        and `fast` (share of very fast responses).
    stimuli
        For each stimulus: its choice labels, trial types, number of trials and mean outcome.
    groups
        The number of subjects in each level of `group` and of the `within` columns.
    left_out
        How many rows each filter left out.
    miscoding
        What seems to be miscoded, each with its remedy.
    """

    trials: pd.DataFrame
    subjects: pd.DataFrame
    stimuli: pd.DataFrame
    groups: pd.DataFrame
    left_out: dict[str, int]
    miscoding: list[str]

    @property
    def flagged(self) -> pd.DataFrame:
        """The rows of `subjects` that have a flag."""
        return self.subjects[self.subjects["flags"] != ""]

    def _sections(self) -> list[str | pd.DataFrame]:
        trials, counts = self.trials, self.subjects["n_trials"]
        outcomes = np.unique(trials["outcome"][trials["choice"].notna()].dropna())
        shown = [f"{outcome:g}" for outcome in outcomes]
        origin = "stated" if declared(trials).outcome_scale else "the largest outcome"
        each = f"{counts.min()} to {counts.max()}" if counts.nunique() > 1 else counts.max()
        lines = [
            f"{len(counts)} subjects, {len(trials)} trials ({each} each), "
            f"{self.subjects['n_missed'].sum()} missed.",
            f"Columns: {listing(trials.columns.difference(RESERVED, sort=False), 30)}.",
            f"Order: by {'trial number' if 'trial' in trials else 'row'}"
            + (f", in sessions {listing(levels(trials['session']))}." if "session" in trials else "."),
            _restarts(trials),
            *_task(trials),
            f"Outcomes: {', '.join(shown) if len(shown) <= 8 else f'{shown[0]} to {shown[-1]}'}. "
            f"Outcome scale: {outcome_scale(trials):g} ({origin}).",
            *(
                [f"Left out: {n} rows where {why}." for why, n in self.left_out.items()]
                or ["Left out: no rows."]
            ),
        ]
        sections: list[str | pd.DataFrame] = ["\n".join(lines), self.stimuli]
        sections += [self.groups] if len(self.groups) else []
        sections += [f"Probably miscoded: {message}" for message in self.miscoding]
        if self.flagged.empty:
            return [*sections, "No subject is flagged."]
        return [
            *sections,
            f"Flagged, and still in the table: {len(self.flagged)} of {len(counts)}.",
            self.flagged,
        ]


def check(data: Trials, **options: Any) -> Check:
    """Read trials, and report what was understood and who looks careless. No one is dropped.

    Parameters
    ----------
    data, **options
        As for `read_trials`.

    Returns
    -------
    Check
        Prints as a report. ``.flagged`` lists those who press one key, answer at or below chance, answer
        very fast, miss many trials, or have the very same trials as someone else.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'choice' seems to be the side", DataWarning)  # the report says it
        trials = read_trials(data, **options)
    factors = [name for name in dict.fromkeys(["group", *declared(trials).within]) if name in trials]
    groups = pd.DataFrame()
    if factors:
        groups = trials.groupby(factors, dropna=False)["subject"].nunique().to_frame("n_subjects")
    return Check(
        trials,
        _subjects(trials),
        _stimuli(trials),
        groups,
        dict(trials.attrs.get("left_out", {})),
        miscoding(trials),
    )


def _stimuli(trials: pd.DataFrame) -> pd.DataFrame:
    def joined(labels: pd.Series) -> str:
        return listing(levels(labels), 6) or "unknown"

    answered = trials.assign(outcome=trials["outcome"].where(trials["choice"].notna()))
    table = answered.groupby("stimulus").agg(n_trials=("outcome", "size"), mean_outcome=("outcome", "mean"))
    for name in ("trial_type", "choice"):
        distinct = trials[["stimulus", name]].drop_duplicates().astype({name: object})
        table.insert(0, name, distinct.groupby("stimulus")[name].agg(joined))
    return table.loc[levels(trials["stimulus"])]


def _restarts(trials: pd.DataFrame) -> str:
    try:
        fresh = restarting(trials)
    except InputError as error:
        return str(error)
    others = dict.fromkeys(["block", "run", *declared(trials).within])
    carried = [
        name for name in others if name in trials and name not in fresh and _splits(trials, fresh, name)
    ]
    text = "Values start afresh for each subject" + (
        f" and whenever {' or '.join(map(repr, fresh))} changes." if fresh else ", and never after that."
    )
    if carried:
        text += f" They carry over when {' or '.join(map(repr, carried))} changes."
    if "block" in carried:
        text += " If each block has new options under old labels, say restart='block' (--restart block)."
    return text


def _splits(trials: pd.DataFrame, fresh: list[str], name: str) -> bool:
    rows = Rows(trials)
    return len(np.unique(rows.cells("subject", *fresh, name))) > len(np.unique(rows.cells("subject", *fresh)))


def _task(trials: pd.DataFrame) -> list[str]:
    """A line for each thing that a task of fixed pairs would not have."""
    told, lines = declared(trials), []
    if told.offered:
        lines.append(f"Options: those in {listing(told.offered)}, each with one value in all its pairings.")
    elif told.options:
        lines.append(f"Options: {listing(told.options)}.")
    if n := is_test(trials).sum():
        lines.append(f"Test trials, which are scored and teach nothing: {n}.")
    if n := is_forced(trials).sum():
        lines.append(f"Forced trials, which teach and are not scored: {n}.")
    if "rt" in trials and has_time(trials).any() and time_unit(trials) is None:
        lines.append("The unit of 'rt' is unclear. To fit times, say rt_unit='s' or 'ms' (--rt-unit).")
    if "rt" in trials and (n := trials["choice"].count() - has_time(trials).sum()):
        lines.append(
            f"Answered trials with a zero, negative or missing time: {n}. Their choices still count."
        )
    return lines


def _subjects(trials: pd.DataFrame) -> pd.DataFrame:
    rows = Rows(trials)
    subject, labels = rows.coded("subject")
    answered = rows.codes("choice") >= 0
    free = answered & ~is_forced(trials)
    table = pd.DataFrame(
        {"n_trials": np.bincount(subject), "n_missed": np.bincount(subject, ~answered).astype(int)}
    )
    key = "side" if "side" in rows and rows.coded("side")[1] else "choice"
    pressed = free & (rows.codes(key) >= 0)
    presses = pd.Series(rows.codes(key)[pressed]).groupby(subject[pressed])
    table["one_key"] = presses.value_counts(normalize=True).groupby(level=0).max()
    found = performance(trials).reindex(pd.Index(labels, dtype=object)).set_axis(table.index)
    table["accuracy"] = found["accuracy"]

    enough = np.bincount(subject, free) >= LEAST_TRIALS
    good = [code for code, label in enumerate(rows.coded(key)[1]) if fold(label) in _GOOD_OPTIONS]
    is_good = np.bincount(subject, pressed & np.isin(rows.codes(key), good)) > _GOOD_ACCURACY * np.bincount(
        subject, pressed
    )
    if key == "choice" and "optimal" in rows:
        is_good |= table["accuracy"] > _GOOD_ACCURACY
    flags = {
        "one key": enough & (table["one_key"] >= _ONE_KEY_SHARE) & ~is_good,
        "chance": enough & found["chance"].eq(True),
        "below chance": enough & found["below"].eq(True),
        "many misses": table["n_missed"] > _MISS_SHARE * table["n_trials"],
        "same trials as another": enough & _is_copy(rows),
    }
    if "rt" in rows:
        timed = has_time(trials)
        table["n_no_time"] = np.bincount(subject, answered & ~timed).astype(int)
        if time_unit(trials):
            fast = in_seconds(trials)["rt"][timed] < _FAST_SECONDS
            table["fast"] = fast.groupby(subject[timed]).mean()
            flags["very fast"] = table["fast"] > _FAST_SHARE
    raised = pd.DataFrame(flags)
    table["flags"] = [", ".join(raised.columns[row]) for row in raised.to_numpy()]
    return table.set_axis(pd.Index(labels, name="subject"))


def _is_copy(rows: Rows) -> np.ndarray:
    """Mark subjects whose trials are all another's, as when a file was saved under two names."""
    starts = np.flatnonzero(np.diff(rows.codes("subject"))) + 1
    events = np.split(rows.cells("stimulus", "choice", "outcome", "rt"), starts)
    return pd.Index([sequence.tobytes() for sequence in events]).duplicated(keep=False)
