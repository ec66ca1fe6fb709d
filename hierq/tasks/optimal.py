"""Which options were the better ones, as far as the columns ``optimal_choice`` and ``optimal`` say."""

import numpy as np
import pandas as pd

from hierq.errors import InputError, listing
from hierq.tasks.offers import Offers, number, numbers
from hierq.trials.labels import fold

# A longer stretch of empty cells may be a phase with no better option, so it is not filled in.
LONGEST_GAP = 10


def stated_better(offers: Offers) -> np.ndarray:
    """1 for a better option and 0 for a worse one, as (row, place); NaN on rows where the table does not say."""
    places, chosen = np.arange(offers.options.shape[1]), offers.chosen
    if "optimal_choice" in offers.table:
        best = _named(offers)
        told = np.where(np.isnan(best), np.nan, best == chosen)
    else:
        told = _told(offers)
        if np.isnan(told).all():
            return np.full(offers.options.shape, np.nan)
        if len(places) > 2 and (fixed := _fixed(offers, told)) is not None:
            return fixed
        of_two = (told == 0) & (offers.present.sum(axis=1) == 2)
        best = np.where(told == 1, chosen, np.where(of_two, 1 - chosen, np.nan))
    best = _filled(offers, best, told)[:, None]
    return np.where(np.isnan(best), np.nan, best == places)


def _named(offers: Offers) -> np.ndarray:
    codes, names = pd.factorize(offers.table["optimal_choice"])
    known = {fold(label): position for position, label in enumerate(offers.labels)}
    is_named = offers.label == np.array([*(known.get(fold(name), -2) for name in names), -2])[codes, None]
    is_named |= ~is_named.any(axis=1, keepdims=True) & offers.present & (offers.label < 0)
    if (wrong := (codes >= 0) & ~is_named.any(axis=1)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"The best option is given as {str(names[codes[row]])!r} on a trial of subject "
            f"{str(offers.table['subject'].iloc[row])!r} that offered "
            f"{listing(offers.options[row][offers.present[row]])}. Spell it as in 'choice', and leave it empty "
            "where no option is best."
        )
    return np.where(codes >= 0, is_named.argmax(axis=1), np.nan)


def _told(offers: Offers) -> np.ndarray:
    """The ``optimal`` column, less the neutral stimuli for which it is the same whatever was chosen."""
    told = pd.Series(np.where(offers.chosen >= 0, numbers(offers.table, "optimal"), np.nan))
    varied = pd.Series(offers.chosen).where(told.notna()).groupby(offers.series).transform("nunique") > 1
    constant = told.groupby(offers.stimulus).transform("nunique") == 1
    return told.mask(constant & varied.groupby(offers.stimulus).transform("any")).to_numpy()


def _fixed(offers: Offers, told: np.ndarray) -> np.ndarray | None:
    """The answer if no option ever changes its standing within a run. Several may then be better, as decks are."""
    marks = pd.Series(np.where(offers.picked, told[:, None], np.nan).ravel())
    own, shared = (marks.groupby(key.ravel()).transform("mean") for key in (offers.item, offers.option))
    if (own % 1 > 0).any():
        return None
    better = own.fillna(shared.where(shared % 1 == 0)).to_numpy().reshape(offers.options.shape)
    untried = np.isnan(better) & offers.present
    found = (better == 1) | (untried & ~(better == 1).any(axis=1, keepdims=True))
    return np.where(np.isnan(better).all(axis=1, keepdims=True), np.nan, found)


def _filled(offers: Offers, best: np.ndarray, told: np.ndarray) -> np.ndarray:
    """Carry the best place over gaps until a choice of it is marked wrong, and from there take the next one."""
    series, chosen = offers.series, offers.chosen
    if "block" in offers.table:
        blocks = number(series, offers.cells("block"))
        series = blocks if pd.Series(best).groupby(blocks).nunique().max() == 1 else series
    before, after = (getattr(pd.Series(best).groupby(series), fill)() for fill in ("ffill", "bfill"))

    def since(marks: np.ndarray) -> np.ndarray:
        return number(series, pd.Series(np.isfinite(marks)).groupby(series).cumsum().to_numpy())

    before = before.mask(((told == 0) & (before == chosen)).groupby(since(best)).cummax()).to_numpy()
    wrong = pd.DataFrame(offers.picked & ((told == 0) & np.isnan(before))[:, None])
    wrong = wrong.groupby(since(best)).transform("sum").to_numpy()
    # If the next best was marked wrong too, or there is none, the best is one that was not tried.
    after = after.mask(wrong[np.arange(len(best)), after.fillna(0).astype(int)] > 0)
    untried = np.where(offers.present & ~(offers.picked & (told == 0)[:, None]), wrong, np.inf).argmin(axis=1)
    filled = np.where(np.isnan(before), after.mask(after.isna() & wrong.any(axis=1), untried), before)
    gap = pd.Series(np.isnan(told) & (chosen >= 0)).groupby(since(told)).transform("sum").to_numpy()
    return np.where(np.isnan(told) & (gap > LONGEST_GAP), np.nan, filled)
