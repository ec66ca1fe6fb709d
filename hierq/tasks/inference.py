"""Estimate what each option paid, stimulus by stimulus, and notice where that cannot be done."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hierq.tasks import classes
from hierq.tasks.feedback import EMPIRICAL, Feedback
from hierq.tasks.offers import Offers, count_in, number
from hierq.trials.declared import declared

# A stimulus that this many runs share is estimated alone. Rarer ones, or a crowd of them, inform each other.
_SHARED_RUNS, _MOST_ALONE = 10, 12
_MOST_TURNS = 4
# An option that nobody chose takes its outcomes from at least this many stretches like its own.
_LEAST_DONORS = 5
_OUTCOME_EDGES, _DECAY = 8, 0.75
# A schedule is rejected if earlier outcomes predict what it leaves unexplained, with this z and correlation.
# Where the better option is stated, a drift that keeps it better leaves the replayed accuracy right.
_SURE, _CORRELATION, _CORRELATION_IF_STATED = 3.2, 0.05, 0.25
# A time course is tried in bins of these many showings.
_WIDTHS = (2, 5, 10, 20)
# Blocks and time courses can mimic changes at other times, so they must beat those by this log likelihood a run.
_MARGIN = 1.0
# By luck, reversals can explain a constant schedule this much better.
_LUCK = 4.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """The estimated feedback, and by (row, place) its `mean` with a standard `error`.

    These are NaN where the outcomes are `changing` in ways that no column tells, or were never seen.
    """

    feedback: Feedback
    mean: np.ndarray
    error: np.ndarray
    changing: np.ndarray


class _Layout(NamedTuple):
    """A guess at how outcomes are arranged. Within a stretch, each slot has one distribution of them.

    If everyone had one schedule, stretches with the `same` number share it. Those of a `context` tend to.
    Slots come in sets of `turns` options that people may have had in any rotation. A `timed` layout
    changes with the block or the showing.
    """

    stretch: np.ndarray
    slot: np.ndarray
    same: np.ndarray
    context: np.ndarray
    turns: int
    timed: bool

    @property
    def n_slots(self) -> int:
        return int(self.slot.max() // self.turns + 1) * self.turns


class _Fitted(NamedTuple):
    """For each entry, its `pool` with its `mean` and `weight` (NaN if unseen); then the pools' contents."""

    pool: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    contents: tuple[np.ndarray, np.ndarray, np.ndarray]
    score: float
    timed: bool


def estimate(offers: Offers, known: np.ndarray, better: np.ndarray) -> Estimate:
    """Estimate the task from the `known` outcomes and the `better` options, both (row, place) with NaN gaps."""
    pool, changing = np.full(known.shape, -1), np.zeros(known.shape, bool)
    mean, error = np.full((2, *known.shape), np.nan)
    parts, unstated, n_pools, drifts = [], [], 0, False
    for own, wanted in _groups(_entries(offers, known, better)):
        if own["outcome"].isna().all():
            continue
        at = own["row"].to_numpy()[wanted], own["place"].to_numpy()[wanted]
        found, changing[at] = _explain(own)
        clues = _clues(own, found)
        drifts |= _predictable(clues, 0)
        if own["better"].isna().any() and not changing[at].any():
            unstated.append(clues)
        pool[at] = np.where(np.isnan(found.weight), -1, found.pool + n_pools)[wanted]
        mean[at], error[at] = found.mean[wanted], own["outcome"].std(ddof=0) / np.sqrt(found.weight[wanted])
        parts.append((found.contents[0] + n_pools, *found.contents[1:]))
        n_pools += max(found.pool.max(), found.contents[0].max()) + 1
    # What is too faint in each stimulus may be plain in all of them together.
    if unstated and _predictable(np.hstack(unstated)):
        changing |= (pool >= 0) & np.isnan(better)
    pool[changing], mean[changing] = -1, np.nan
    source = EMPIRICAL + ", which smooth over a slight drift" * drifts
    return Estimate(Feedback.of(source, known, pool, parts), mean, error, changing)


def _explain(own: pd.DataFrame) -> tuple[_Fitted, bool]:
    """The best account of these outcomes, and whether they change in a way that it misses."""
    found = next(_fits(own, _layouts(own)))
    if own["better"].notna().all():
        return found, _predictable(_clues(own, found), _CORRELATION_IF_STATED)
    margin, rival = _MARGIN * own["family"].nunique(), _switching(own)
    least = max(rival, _misplaced_blocks(own)) + margin if found.timed else rival - _LUCK
    if found.score > least and not _predictable(_clues(own, found)):
        return found, False
    # Where every graded payoff is on record, it tells more than a smoothed course would.
    if own["outcome"].isna().any() or own["outcome"].nunique() <= _OUTCOME_EDGES:
        course = next((fit for fit in _fits(own, _courses(own)) if np.isfinite(fit.weight).all()), None)
        if (
            course
            and course.score > max(rival, found.score) + margin
            and not _predictable(_clues(own, course))
        ):
            return course, False
    # One stimulus of many shows a faint sign by luck, so those are left to the test of all together.
    return found, found.score <= least or _predictable(_clues(own, found), 2 * _CORRELATION)


def _entries(offers: Offers, known: np.ndarray, better: np.ndarray) -> pd.DataFrame:
    """A row for each option of each trial outside a test."""
    at = rows, places = np.nonzero(offers.present & ~offers.test[:, None])
    item, option = offers.item[at], np.zeros(len(offers.family), np.uint64)
    option[item] = offers.option[at]
    members = pd.Series(pd.util.hash_array(option)).groupby(offers.family).transform("sum").to_numpy()
    within = declared(offers.table).within
    return pd.DataFrame(
        {
            "row": rows,
            "place": places,
            "outcome": known[at],
            "better": better[at],
            "item": item,
            "option": offers.option[at],
            "family": offers.family[item],
            "rank": count_in(offers.family)[item],
            "members": number(members)[item],
            "stimulus": offers.stimulus[rows],
            "series": offers.series[rows],
            "valence": offers.valence[rows],
            "visit": offers.cells(*offers.restarts)[rows],
            "level": offers.cells(*within)[rows],
            "block": offers.cells(*within, *({"block"} & set(offers.table)))[rows],
        }
    )


def _groups(entries: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """The entries to estimate together, and which of them are wanted rather than only evidence."""
    shared = entries.groupby(["valence", "members"])["family"].transform("nunique") >= _SHARED_RUNS
    shared &= entries["members"][shared].nunique() <= _MOST_ALONE
    for _, own in entries.groupby([entries["valence"], entries["members"].where(shared, -1)]):
        marked = own["better"].notna().to_numpy()
        if marked.any():
            yield own[marked], np.ones(marked.sum(), bool)
        if not marked.all():
            few = own["family"][~marked].nunique() < _SHARED_RUNS
            used = ~marked | (few & own["members"].isin(own["members"][~marked]).to_numpy())
            yield own[used], ~marked[used]


def _layouts(own: pd.DataFrame) -> Iterator[_Layout]:
    """Outcomes that follow the stated better option, the labels, or each option alone; by run, level or block."""
    arrangements = [("family", own["rank"], "members", _turns(own)), ("item", 0 * own["rank"], "option", 1)]
    if own["better"].notna().all():
        arrangements.insert(0, ("series", own["better"], "stimulus", 1))
    for unit, slot, kind, turns in arrangements:
        count = 0
        for span in ([], ["level"], ["block"]):
            stretch = number(*(own[name] for name in [unit, *span]))
            if stretch.max() + 1 > count:
                count, same = stretch.max() + 1, number(*(own[name] for name in [kind, *span]))
                yield _Layout(
                    stretch, slot.to_numpy(int), same, number(same, own["visit"]), turns, "block" in span
                )


def _courses(own: pd.DataFrame) -> Iterator[_Layout]:
    """Outcomes that change over a run at the same times for many people."""
    stretch, same, showing = number(own["family"]), number(own["members"]), count_in(own["item"].to_numpy())
    for width in _WIDTHS if stretch.max() + 1 >= _SHARED_RUNS else ():
        slot = showing // width * (own["rank"].max() + 1) + own["rank"].to_numpy()
        yield _Layout(stretch, slot, same, number(same, own["visit"]), _turns(own), True)


def _turns(own: pd.DataFrame) -> int:
    size = int(own["rank"].max()) + 1
    return size if size <= _MOST_TURNS else 1


def _fits(own: pd.DataFrame, layouts: Iterator[_Layout]) -> Iterator[_Fitted]:
    """The layouts fitted to the outcomes, best first."""
    seen = own["outcome"].notna().to_numpy()
    outcomes = own["outcome"].to_numpy()[seen]
    kind = _kinds(outcomes)
    n_kinds, found = kind.max() + 1, []
    for layout in layouts:
        first = np.unique(layout.stretch, return_index=True)[1]
        cells = (layout.stretch[seen], layout.slot[seen] * n_kinds + kind)
        counts = sparse.csr_array((np.ones(len(kind)), cells), (len(first), layout.n_slots * n_kinds))
        if pd.Series(seen).groupby(number(layout.same, layout.slot)).any().all():
            found.append((layout, classes.by_context(counts, n_kinds, layout.same[first])))
        found.append((layout, classes.mixture(counts, n_kinds, layout.context[first], layout.turns)))
    tried = pd.Series(seen).groupby(own["option"].to_numpy()).transform("any")
    for layout, fit in sorted(found, key=lambda pair: -round(pair[1].score, 6)):
        shares = fit.membership[layout.stretch[seen]].tocoo()
        pools, values = (
            fit.pool(shares.col, layout.slot[seen][shares.row], layout.n_slots),
            outcomes[shares.row],
        )
        pool = fit.pool(fit.membership.argmax(axis=1)[layout.stretch], layout.slot, layout.n_slots)
        weight, total = (np.bincount(pools, shares.data * by, pool.max() + 1)[pool] for by in (1, values))
        donors = pd.Series(np.where(seen, layout.stretch, np.nan)).groupby(pool).transform("nunique")
        weight = np.where((weight >= 0.5) & (tried | (donors >= _LEAST_DONORS)), weight, np.nan)
        yield _Fitted(pool, total / weight, weight, (pools, values, shares.data), fit.score, layout.timed)


def _misplaced_blocks(own: pd.DataFrame) -> float:
    """The score with each block's edges moved by half its length."""
    half = int(own.groupby(["item", "block"]).size().median()) // 2
    if not half:
        return -np.inf
    moved = own.assign(block=own.groupby("item")["block"].shift(half, fill_value=-1))
    return next(_fits(moved, (layout for layout in _layouts(moved) if layout.timed))).score


def _switching(own: pd.DataFrame) -> float:
    """The score of reversals at times that only the outcomes hint at."""
    if (turns := _turns(own)) == 1:
        return -np.inf
    time = own.groupby("family")["row"].rank(method="dense").to_numpy(int) - 1
    seen = own["outcome"].notna().to_numpy()
    family, slot, outcome = (own[name].to_numpy()[seen] for name in ("family", "rank", "outcome"))
    return classes.switching(number(family), time[seen], slot, _kinds(outcome), turns)


def _kinds(outcomes: np.ndarray) -> np.ndarray:
    """Graded outcomes in a few bins. A value that recurs, like a deck's usual gain, is a kind of its own."""
    edges, which, counts = np.unique(outcomes, return_inverse=True, return_counts=True)
    if len(edges) > _OUTCOME_EDGES:
        edges = np.quantile(outcomes, (np.arange(_OUTCOME_EDGES) + 0.5) / _OUTCOME_EDGES, method="nearest")
    return number(np.searchsorted(edges, outcomes), np.where(counts[which] > 0.05 * len(which), which, -1))


def _clues(own: pd.DataFrame, found: _Fitted) -> np.ndarray:
    """Each outcome's surprise, its option's recent surprises, and those less the other options'; standardised.

    Under the right schedule nothing that came earlier predicts a surprise, however people choose. After a
    reversal or a drift, an option that has lately paid well goes on doing so.
    """
    surprise = own["outcome"].to_numpy() - found.mean
    mine = np.nan_to_num(surprise)
    order = np.argsort(own["item"].to_numpy(), kind="stable")
    age = count_in(own["item"].to_numpy()[order])
    events = np.array([mine, 2 * mine - np.bincount(own["row"], mine)[own["row"]]])[:, order]
    recent = sum(_DECAY**lag * (age >= lag) * np.roll(events, lag, axis=1) for lag in range(1, 13))
    clues = np.vstack([events[:1], recent])[:, np.isfinite(surprise[order]) & (age > 0)]
    scale = np.sqrt((clues**2).sum(axis=1, keepdims=True) / max(1, clues.shape[1]))
    return np.where(scale > 1e-9 * own["outcome"].abs().max(), clues / scale.clip(1e-300), 0)


def _predictable(clues: np.ndarray, correlation: float = _CORRELATION) -> bool:
    products = clues[0] * clues[1:]
    least = np.maximum(_SURE * np.sqrt((products**2).sum(axis=1)), correlation * clues.shape[1])
    return bool((products.sum(axis=1) > least).any())
