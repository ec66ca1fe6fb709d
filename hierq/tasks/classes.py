"""Sort stretches of trials into the few schedules that explain their outcomes.

People's choices depend only on what they have seen, so the likelihood of a schedule is that of the outcomes
of the options chosen, however selectively. A counterbalanced pair comes out as one schedule, turned both ways.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

MOST_SCHEDULES = 12
_TRIES, _ITERATIONS, _LONGEST = 3, 40, 200
# The least cost of a parameter, in log likelihood. Below this, chance alone would split schedules.
_LEAST_PENALTY = 1.5


class Classes(NamedTuple):
    """Each stretch's probability of each class, and the penalised log likelihood of the outcomes.

    A class is a schedule at one of its `turns`, each of which moves the options on by one slot.
    """

    membership: sparse.csr_array
    turns: int
    score: float

    def pool(self, classes: np.ndarray, slots: np.ndarray, n_slots: int) -> np.ndarray:
        """A number for the outcomes that these slots have in these classes."""
        return classes // self.turns * n_slots + _turned(slots, classes % self.turns, self.turns)


def _turned(slots: np.ndarray, turn: np.ndarray, turns: int) -> np.ndarray:
    return slots // turns * turns + (slots + turn) % turns


def _indicator(labels: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _saturated(counts: sparse.csr_array, n_outcomes: int) -> np.ndarray:
    """Each row's log likelihood at its own rates."""
    cells = counts.tocoo()
    pool = np.unique(cells.row * np.int64(counts.shape[1]) + cells.col // n_outcomes, return_inverse=True)[1]
    own = cells.data * np.log(cells.data / np.bincount(pool, cells.data)[pool])
    return np.bincount(cells.row, own, counts.shape[0])


def by_context(counts: sparse.csr_array, n_outcomes: int, context: np.ndarray) -> Classes:
    """One schedule for each `context`. `counts` is (stretch, slot x outcome)."""
    membership = _indicator(context)
    totals = (membership.T @ counts).tocoo()
    slots = np.unique([totals.row, totals.col // n_outcomes], axis=1)[1]
    free = (np.bincount(np.unique(totals.col) // n_outcomes)[slots] - 1).sum()
    return Classes(membership, 1, _saturated(totals, n_outcomes).sum() - _LEAST_PENALTY * free)


def mixture(counts: sparse.csr_array, n_outcomes: int, context: np.ndarray, turns: int) -> Classes:
    """Add schedules while they pay for themselves. Stretches in one `context` tend to share a class."""
    rng, transposed, contexts = np.random.default_rng(0), counts.T.tocsr(), _indicator(context).T.tocsr()
    shape = (counts.shape[1] // n_outcomes, n_outcomes)
    turn = np.arange(turns)[:, None]
    forth, back = (_turned(np.arange(shape[0]), sign * turn, turns) for sign in (1, -1))
    overall = counts.sum(axis=0).reshape(shape)[forth].sum(axis=0)
    smoothing = (overall + 1e-3) / (overall + 1e-3).sum(axis=1, keepdims=True)
    free, penalty = ((overall > 0).sum(axis=1) - 1).clip(0), max(_LEAST_PENALTY, np.log(len(context)) / 2)

    def likelihood(totals: np.ndarray) -> np.ndarray:
        """(stretch, class), from the counts of (schedule, slot, outcome)."""
        rates = np.log((totals + smoothing) / (totals + smoothing).sum(axis=2, keepdims=True))
        return counts @ rates[:, forth].reshape(-1, counts.shape[1]).T

    def improve(membership: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        last = -np.inf
        for _ in range(_ITERATIONS):
            totals = (transposed @ membership).T.reshape(-1, turns, *shape)[:, turn, back].sum(axis=1)
            # Leaving each stretch out of its own prior makes a context's weights cost no parameters.
            prior = ((contexts @ membership)[context] - membership).clip(0) + membership.mean(axis=0) + 1e-9
            joint = likelihood(totals) + np.log(prior / prior.sum(axis=1, keepdims=True))
            top = joint.max(axis=1, keepdims=True)
            membership = np.exp(joint - top)
            total = membership.sum(axis=1, keepdims=True)
            membership, each = membership / total, (top + np.log(total))[:, 0]
            if abs(each.sum() - last) < 0.02 + 1e-5 * abs(each.sum()):
                break
            last = each.sum()
        n_free = free @ (totals.sum(axis=2) > 0.5).sum(axis=0) + 2 * (len(totals) - 1)
        return each.sum() - penalty * n_free, membership, each

    saturated, size = _saturated(counts, n_outcomes), len(context)
    best = improve(np.repeat(np.eye(1, turns), size, axis=0))
    kept, each = np.empty((size, 0)), np.full(size, -np.inf)
    for _ in range(min(MOST_SCHEDULES, size)):
        # A new schedule starts from a stretch that the others explain badly.
        misfit, tries = (saturated - best[2]).clip(1e-6) ** 2, []
        for seed in rng.choice(size, _TRIES, p=misfit / misfit.sum()):
            new = likelihood(counts[[seed]].toarray().reshape(1, *shape) + 4 * smoothing)
            shares = softmax(np.column_stack([each, new]), axis=1)
            tries.append(improve(np.hstack([kept * shares[:, :1], shares[:, 1:]])))
        found = max([best, *tries], key=lambda fit: fit[0])
        if found is best and kept.size:
            break
        _, kept, each = best = found
    return Classes(sparse.csr_array(np.where(best[1] > 0.01, best[1], 0)), turns, best[0])


def switching(
    stretch: np.ndarray, time: np.ndarray, slot: np.ndarray, outcome: np.ndarray, turns: int
) -> float:
    """The penalised log likelihood of one schedule that turns at times of each stretch's own.

    This hidden Markov model is the rival that a schedule with known times must beat. There is an entry in the
    arguments for each outcome seen.
    """
    # Long stretches are cut up, so that they too run side by side.
    piece = np.unique([stretch, time // _LONGEST], axis=1, return_inverse=True)[1]
    shape, n_outcomes = (min(_LONGEST, int(time.max()) + 1), int(piece.max()) + 1), outcome.max() + 1
    cell = np.ravel_multi_index((time % _LONGEST, piece), shape)
    kind = _turned(slot[:, None], np.arange(turns), turns) * n_outcomes + outcome[:, None]
    usual = np.bincount(outcome) / len(outcome)
    rates, hazard, best = np.tile(usual, (turns, 1)), 0.03, -np.inf
    rates[0, usual.argmax()] *= 4
    for _ in range(_ITERATIONS // 2):
        logs = np.log(rates / rates.sum(axis=1, keepdims=True)).ravel()[kind]
        evidence = np.exp([np.bincount(cell, own, shape[0] * shape[1]) for own in logs.T]).T.reshape(
            *shape, turns
        )
        forward, scale = np.empty(evidence.shape), np.empty((*shape, 1))
        belief = np.full((shape[1], turns), 1 / turns)
        for t, now in enumerate(evidence):
            scale[t] = (belief * now).sum(axis=1, keepdims=True)
            forward[t] = belief * now / scale[t]
            belief = (1 - hazard) * forward[t] + hazard / turns
        if (fit := np.log(scale).sum()) < best + 0.1:
            break
        best, later, jumps = fit, np.ones(belief.shape), 0.0
        for t in reversed(range(shape[0])):
            forward[t] *= later
            later = later * evidence[t] / scale[t]
            jump = hazard * later.mean(axis=1, keepdims=True)
            later, jumps = (1 - hazard) * later + jump, jumps + jump.sum()
        hazard = jumps / scale.size
        rates = np.bincount(kind.ravel(), forward.reshape(-1, turns)[cell].ravel(), turns * n_outcomes)
        rates = rates.reshape(turns, -1) + usual
    return best - max(_LEAST_PENALTY, np.log(stretch.max() + 1) / 2) * (turns * (n_outcomes - 1) + 2)
