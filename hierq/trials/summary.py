"""What was understood of a study, and who looks careless."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hierq.display import Result
from hierq.errors import listing
from hierq.trials.declared import declared
from hierq.trials.labels import fold, levels
from hierq.trials.outcomes import outcome_scale
from hierq.trials.read import Trials, read_trials
from hierq.trials.rows import Rows

_ONE_KEY_SHARE = 0.95
_CHANCE_LEVEL = 0.025
_FAST_SECONDS, _FAST_SHARE = 0.2, 0.1
_MISS_SHARE = 0.2
_LEAST_TRIALS = 20
# No median response takes this many seconds, or so few milliseconds.
_SECONDS_BELOW = 30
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
        `fast` (share of very fast responses, if there is `rt`) and `flags`.
    stimuli
        For each stimulus: its choice labels, trial types, number of trials and mean outcome.
    groups
        The number of subjects in each level of `group` and of the `within` columns.
    left_out
        How many rows each filter left out.
    """

    trials: pd.DataFrame
    subjects: pd.DataFrame
    stimuli: pd.DataFrame
    groups: pd.DataFrame
    left_out: dict[str, int]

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
            f"Columns: {listing(trials.columns, 30)}.",
            f"Order: by {'trial number' if 'trial' in trials else 'row'}"
            + (f", in sessions {listing(levels(trials['session']))}." if "session" in trials else "."),
            f"Outcomes: {', '.join(shown) if len(shown) <= 8 else f'{shown[0]} to {shown[-1]}'}. "
            f"Outcome scale: {outcome_scale(trials):g} ({origin}).",
            *(
                [f"Left out: {n} rows where {why}." for why, n in self.left_out.items()]
                or ["Left out: no rows."]
            ),
        ]
        sections: list[str | pd.DataFrame] = ["\n".join(lines), self.stimuli]
        sections += [self.groups] if len(self.groups) else []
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
        Prints as a report. ``.flagged`` lists those who press one key, answer at chance, answer very fast,
        miss many trials, or have the very same trials as someone else.
    """
    trials = read_trials(data, **options)
    factors = [name for name in dict.fromkeys(["group", *declared(trials).within]) if name in trials]
    groups = pd.DataFrame()
    if factors:
        groups = trials.groupby(factors, dropna=False)["subject"].nunique().to_frame("n_subjects")
    return Check(trials, _subjects(trials), _stimuli(trials), groups, dict(trials.attrs.get("left_out", {})))


def _stimuli(trials: pd.DataFrame) -> pd.DataFrame:
    def joined(labels: pd.Series) -> str:
        return listing(levels(labels), 6) or "unknown"

    answered = trials.assign(outcome=trials["outcome"].where(trials["choice"].notna()))
    table = answered.groupby("stimulus").agg(n_trials=("outcome", "size"), mean_outcome=("outcome", "mean"))
    for name in ("trial_type", "choice"):
        distinct = trials[["stimulus", name]].drop_duplicates().astype({name: object})
        table.insert(0, name, distinct.groupby("stimulus")[name].agg(joined))
    return table.loc[levels(trials["stimulus"])]


def _subjects(trials: pd.DataFrame) -> pd.DataFrame:
    from scipy.special import bdtrc

    rows = Rows(trials)
    subject, labels = rows.coded("subject")
    answered = rows.codes("choice") >= 0
    table = pd.DataFrame(
        {"n_trials": np.bincount(subject), "n_missed": np.bincount(subject, ~answered).astype(int)}
    )
    lane = rows.cells("subject", "session", *declared(trials).within, "stimulus")
    seen = pd.DataFrame(
        {"subject": subject, "lane": lane, "choice": rows.codes("choice"), "outcome": trials["outcome"]}
    )[answered]

    def above_chance(hits: pd.Series) -> pd.Series:
        totals = hits.groupby(seen["subject"]).agg(["sum", "count"]).reindex(table.index, fill_value=0)
        return bdtrc(totals["sum"] - 1, totals["count"], 0.5) < _CHANCE_LEVEL

    key = "side" if "side" in rows else "choice"
    presses = pd.Series(rows.codes(key))[answered & (rows.codes(key) >= 0)]
    table["one_key"] = presses.groupby(seen["subject"]).value_counts(normalize=True).groupby("subject").max()
    if "optimal" in rows and trials["optimal"].notna().any():
        hits = trials["optimal"][answered]
        learned = above_chance(hits)
    else:
        hits = _chose_better_paying(seen)
        # After a reversal neither option pays better overall, but a learner still tends to repeat choices.
        last = seen.groupby("lane")["choice"].shift()
        learned = above_chance(hits) | above_chance(
            (seen["choice"] == last).astype(float).where(last.notna())
        )
    table["accuracy"] = hits.groupby(seen["subject"]).mean()

    enough = table["n_trials"] - table["n_missed"] >= _LEAST_TRIALS
    good = [code for code, label in enumerate(rows.coded(key)[1]) if fold(label) in _GOOD_OPTIONS]
    is_good = presses.isin(good).groupby(seen["subject"]).mean().reindex(table.index) > _GOOD_ACCURACY
    if key == "choice" and "optimal" in rows:
        is_good |= table["accuracy"] > _GOOD_ACCURACY
    flags = {
        "one key": enough & (table["one_key"] >= _ONE_KEY_SHARE) & ~is_good,
        "chance": enough & ~learned,
        "many misses": table["n_missed"] > _MISS_SHARE * table["n_trials"],
        "same trials as another": enough & _is_copy(rows),
    }
    if "rt" in rows and len(rt := trials["rt"][answered].dropna()):
        seconds = rt if rt.median() < _SECONDS_BELOW else rt / 1000
        table["fast"] = (seconds < _FAST_SECONDS).groupby(seen["subject"]).mean()
        flags["very fast"] = table["fast"] > _FAST_SHARE
    raised = pd.DataFrame(flags)
    table["flags"] = [", ".join(raised.columns[row]) for row in raised.to_numpy()]
    return table.set_axis(pd.Index(labels, name="subject"))


def _chose_better_paying(seen: pd.DataFrame) -> pd.Series:
    """1 where the option chosen paid the subject more on average than the other; NaN if they tie."""
    paid = seen.groupby(["lane", "choice"])["outcome"].transform("mean")
    best, worst = (paid.groupby(seen["lane"]).transform(how) for how in ("max", "min"))
    return (paid == best).astype(float).where(best > worst)


def _is_copy(rows: Rows) -> np.ndarray:
    """Mark subjects whose trials are all another's, as when a file was saved under two names."""
    starts = np.flatnonzero(np.diff(rows.codes("subject"))) + 1
    events = np.split(rows.cells("stimulus", "choice", "outcome", "rt"), starts)
    return pd.Index([sequence.tobytes() for sequence in events]).duplicated(keep=False)
