"""Which trials share state. This is the one statement of what a lane is.

A state variable has a scope: it belongs to a ``stimulus``, to an option's ``label``, or to a whole ``run`` between
restarts. Trials joined by anything that they share form a lane, where each thing shared has a numbered slot.
"""

import heapq

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hierq.learners import State


def scope(state: State, offered: bool) -> str:
    """What a state variable belongs to. `offered` says that options recur across stimuli."""
    if state.per_option and (offered or state.across_stimuli):
        return "label"
    return "run" if state.across_stimuli else "stimulus"


def holders(
    scopes: set[str], run: np.ndarray, stimulus: np.ndarray, labels: np.ndarray
) -> dict[str, np.ndarray]:
    """For each scope, a number for whatever holds each trial's state, as (trial, place); -1 for no option."""
    by_label = np.where(labels < 0, -1, run[:, None] * (labels.max() + 1) + labels)
    known = {"stimulus": stimulus[:, None], "run": run[:, None], "label": by_label}
    return {name: known[name] for name in sorted(scopes or {"stimulus"})}


def lanes_of(held: dict[str, np.ndarray]) -> np.ndarray:
    """Each trial's lane."""
    starts = np.cumsum([0, *(numbers.max() + 1 for numbers in held.values())])
    nodes = np.hstack(
        [np.where(n < 0, n[:, :1], n) + start for n, start in zip(held.values(), starts, strict=False)]
    )
    edges = np.ones(nodes.size, bool), (np.repeat(nodes[:, 0], nodes.shape[1]), nodes.ravel())
    return connected_components(sparse.coo_array(edges, (starts[-1],) * 2), directed=False)[1][nodes[:, 0]]


def slot_fields(name: str, held: np.ndarray, lane: np.ndarray, answered: np.ndarray) -> dict[str, np.ndarray]:
    """Each place's slot, and whether nothing has been learned there yet, for trials sorted by lane and time."""
    time = np.broadcast_to(np.arange(len(held))[:, None], held.shape)
    # Index -1, for no option, lands in a spare last entry.
    first, taught = np.full((2, held.max() + 2), len(held))
    last, slot = np.full((2, len(first)), -1)
    np.minimum.at(first, held, time)
    np.minimum.at(taught, held[answered], time[answered])
    np.maximum.at(last, held, time)
    # What will not be seen again gives its slot to the next, so that many stimuli need few slots.
    busy: list[tuple[int, int]] = []
    seen, current = np.flatnonzero(last[:-1] >= 0), -1
    for holder in seen[np.argsort(first[seen], kind="stable")].tolist():
        if lane[first[holder]] != current:
            busy, current = [], lane[first[holder]]
        slot[holder] = heapq.heappop(busy)[1] if busy and busy[0][0] < first[holder] else len(busy)
        heapq.heappush(busy, (last[holder], slot[holder]))
    both = {"slot": slot[held], "fresh": (time <= taught[held]) | (held < 0)}
    return {
        f"{kind}:{name}[{k}]": a[:, k].astype(float) for kind, a in both.items() for k in range(held.shape[1])
    }
