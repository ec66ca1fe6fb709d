"""Whether people choose above, at or below chance, and which miscoding would make a cohort look as it does."""

import re
import warnings

import numpy as np
import pandas as pd

from hierq.errors import DataWarning
from hierq.trials.declared import declared, is_forced
from hierq.trials.labels import fold
from hierq.trials.order import presentation_order
from hierq.trials.rows import Rows

LEAST_TRIALS = 20
_LEVEL, _Z = 0.025, 1.96
_LEAST_SUBJECTS, _MOST_OPTIONS = 3, 12
# Reversals and drift move the optimal option on up to a fifth of trials; a key's meaning changes on half.
_MOST_CONTRADICTIONS = 0.3
_KEYS = (
    "name the columns that show the options and what each key picks, as in offered=['left', 'right'], "
    "keys={'f': 'left', 'j': 'right'} (--offered, --key)"
)


def warn_if_miscoded(table: pd.DataFrame) -> None:
    """Issue a `DataWarning` for each finding of `miscoding`."""
    for message in miscoding(table):
        warnings.warn(message, DataWarning, stacklevel=3)


def miscoding(table: pd.DataFrame) -> list[str]:
    """Describe what seems to be miscoded in a validated table, with the remedy. Usually nothing does."""
    from scipy.special import stdtr

    if found := keys_for_choices(table):
        return [found]
    seen = _sequence(table)
    if found := _contradiction(seen):
        return [found]
    people = _performance(seen).query("n >= @LEAST_TRIALS")
    if len(people) < _LEAST_SUBJECTS:
        return []

    def is_positive(values: pd.Series) -> bool:
        return (
            values.count() > 1 and stdtr(values.count() - 1, -values.mean() / (values.sem() + 1e-12)) < 0.01
        )

    below, n = int(people["below"].sum()), len(people)
    reversed_stays = is_positive(-people["stay_z"]) and (people["stay_z"] < -_Z).sum() > n / 2
    if below > n / 2 or reversed_stays:
        return [
            f"{max(below, (people['stay_z'] < -_Z).sum())} of {n} subjects choose below chance, which suggests "
            "reversed coding. Check that a higher 'outcome' is better (losses negative), that 'choice' is the "
            "option taken, and that any 'optimal' is 1 for the better one. Recode with values= (--value)."
        ]
    chance = int((~people["above"] & ~(people["stay_z"] > _Z)).sum())
    if chance > n / 2 and not is_positive(people["excess"]) and not is_positive(people["stay_z"]):
        return [
            f"{chance} of {n} subjects choose at chance, and outcomes do not sway the cohort's choices. If "
            f"'choice' is the key pressed while options change sides, {_KEYS}. Otherwise check the order of "
            "the rows and the 'stimulus' column."
        ]
    return []


def keys_for_choices(table: pd.DataFrame) -> str | None:
    """Notice choices such as left and right, beside columns of those names whose options change places."""
    labels, told = table["choice"].dropna().unique().tolist(), declared(table)
    if told.offered or told.options or len(labels) != 2:
        return None
    named = [[c for c in table.columns if fold(label) in re.split(r"[\W_]+", fold(c))] for label in labels]
    for one, other in zip(*named, strict=False):
        first, second = table[one].astype(str), table[other].astype(str)
        if not (first != second).all() or set(first) != set(second):
            continue
        # Chances that reverse, payoffs and stakes also come in such columns.
        shown = pd.Series(pd.factorize(first)[0]).groupby(Rows(table).cells("subject", "stimulus"))
        taken = pd.to_numeric(first.where(table["choice"].isin(labels[:1]), second), errors="coerce")
        pays = (taken == table["outcome"]).mean() > 0.8
        if (shown.diff().abs() > 0).mean() > 0.2 and shown.nunique().max() <= _MOST_OPTIONS and not pays:
            keys = dict(sorted(zip(map(str, labels), (one, other), strict=True)))
            flags = " ".join(f"--key {key}={name}" for key, name in keys.items())
            return (
                f"'choice' seems to be the side pressed, while the options in {one!r} and {other!r} change sides, "
                f"so values would be learned for sides. Read the trials with offered={list(keys.values())}, "
                f"keys={keys} (--offered {','.join(keys.values())} {flags})."
            )
    return None


def performance(table: pd.DataFrame) -> pd.DataFrame:
    """For each subject with a free choice: `accuracy`, and whether it is `below` chance or at `chance`."""
    return _performance(_sequence(table))[["accuracy", "below", "chance"]]


def _sequence(table: pd.DataFrame) -> pd.DataFrame:
    """The answered trials in order. A lane is a stretch with one stimulus and one set of options."""
    told, rows = declared(table), Rows(table)
    visits = rows.cells("subject", "session", *told.within, *told.restart, "stimulus")
    count, sets = np.full(len(table), len(told.options) or 2), np.zeros(len(table), int)
    if told.offered:
        shown = np.sort(
            pd.factorize(table[list(told.offered)].to_numpy(object).ravel())[0].reshape(len(table), -1)
        )
        count, sets = (shown >= 0).sum(axis=1), np.unique(shown, axis=0, return_inverse=True)[1]
    seen = pd.DataFrame(
        {
            "subject": table["subject"].to_numpy(object),
            "lane": visits * (sets.max() + 1) + sets,
            "choice": rows.codes("choice"),
            "outcome": table["outcome"].to_numpy(float),
            "optimal": table["optimal"].to_numpy(float) if "optimal" in table else np.nan,
            "guess": 1 / count,
            "free": ~is_forced(table),
        }
    ).iloc[presentation_order(table)]
    return seen[seen["choice"] >= 0]


def _performance(seen: pd.DataFrame) -> pd.DataFrame:
    from scipy.special import bdtr, bdtrc

    lanes, free = seen.groupby("lane"), seen["free"]
    subject, labels = pd.factorize(seen["subject"])

    def total(values: pd.Series) -> np.ndarray:
        return np.bincount(subject, values.astype(float).where(free).fillna(0))

    def against_chance(hits: pd.Series) -> tuple[np.ndarray, ...]:
        k, n = total(hits), total(hits.notna()).astype(int)
        guess = total(seen["guess"].where(hits.notna())) / n
        return k / n, k / n - guess, bdtrc(k - 1, n, guess) < _LEVEL, bdtr(k, n, guess) < _LEVEL

    last = lanes["choice"].shift()
    stayed = (seen["choice"] == last).astype(float).where(last.notna() & free)
    # How much likelier a choice is to be repeated after a better outcome, as a z score.
    paid = lanes["outcome"].shift().where(stayed.notna())
    x, y = (v - v.groupby(seen["lane"]).transform("mean") for v in (paid, stayed.where(paid.notna())))
    is_stated = seen["optimal"].notna().any()
    with np.errstate(invalid="ignore", divide="ignore"):
        stay_z = total(x * y) / np.sqrt(total((x * y) ** 2))
        accuracy, excess, above, below = against_chance(
            seen["optimal"] if is_stated else _better_paying(seen)
        )
        repeats = against_chance(stayed)[2]
    learned = above
    if not is_stated:
        # After a reversal neither option pays better overall, but a learner still follows the outcomes.
        below = (below & ~(stay_z > 1)) | (~above & (stay_z < -3))
        learned = above | repeats | (stay_z > 3)
    columns = {"accuracy": accuracy, "excess": excess, "stay_z": stay_z, "above": above, "below": below}
    return pd.DataFrame(columns | {"chance": ~learned & ~below, "n": total(free)}, index=labels)


def _better_paying(seen: pd.DataFrame) -> pd.Series:
    """1 where the option chosen paid the subject the most on average; NaN if all tie."""
    paid = seen.groupby(["lane", "choice"])["outcome"].transform("mean")
    best, worst = (paid.groupby(seen["lane"]).transform(how) for how in ("max", "min"))
    return (paid == best).astype(float).where(best > worst)


def _contradiction(seen: pd.DataFrame) -> str | None:
    """Whether `optimal` disagrees with the choices, or with what they paid."""
    seen = seen[seen["optimal"].notna()]
    last = seen.groupby("lane")[["choice", "optimal"]].shift()
    hits = seen["optimal"] + last["optimal"]
    moved = ((seen["choice"] == last["choice"]) != (hits == 2))[hits > 0]
    if len(moved) >= LEAST_TRIALS and moved.mean() > _MOST_CONTRADICTIONS + 1 / np.sqrt(len(moved)):
        return (
            f"'optimal' contradicts 'choice': by them, the optimal choice changes on {moved.mean():.0%} of a "
            f"stimulus's trials. If 'choice' is the key pressed while options change sides, {_KEYS}. If 'optimal' "
            "means rewarded, set it aside with columns={'optimal': None} (--column optimal=)."
        )
    seen = seen[seen["outcome"].notna()]
    x, y = (seen[name] - seen.groupby("lane")[name].transform("mean") for name in ("optimal", "outcome"))
    if (x * y).sum() < -4 * np.sqrt(((x * y) ** 2).sum()):
        culprit = "'optimal'" if seen["optimal"].mean() < 0.5 else "'outcome'"
        return (
            f"The choices marked optimal paid less than the others, so {culprit} is probably reversed: 'optimal' is "
            "1 for the better option, and a higher 'outcome' is better. Recode it with values= (--value)."
        )
    return None
