"""The compiled Markov chain: a Hamiltonian move of the group level, then moves for each subject on their own.

Given the group level, subjects are independent. One evaluation of the density therefore judges a proposal for
every subject at once, and neither a stiff subject nor a large study shortens anyone else's steps.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.sampling.acceptance import Member, accept, add_changes, pooled
from hierq.sampling.density import Density, Sparse, evaluate, multiply, point_at
from hierq.sampling.jumps import Jumps, Leaps, jump, leap
from hierq.sampling.rescaling import rescale
from hierq.sampling.stacks import copy, jit

# Stan's and nutpie's threshold.
_DIVERGENT_ERROR = 1000.0
# How often a path takes steps of a third, and of a ninth, of the tuned size. These reach into funnels.
_SHORT_SHARE, _SHORTEST_SHARE = 0.15, 0.04

RECORD = np.dtype(
    [
        *[
            (name, float)
            for name in ("lp", "energy", "acceptance_rate", "subject_acceptance_rate", "jump_rate")
        ],
        *[(name, np.int64) for name in ("diverging", "retries", "n_steps")],
    ]
)


class Hamiltonian(NamedTuple):
    """A move of the position from `first` on, along `root`, a root of the inverse mass matrix.

    `owners` says which separately accepted part each entry of a point belongs to.
    """

    first: int
    size: int
    root: Sparse
    owners: np.ndarray
    n_steps: int
    longest_step: float


class Moves(NamedTuple):
    """The moves of each of a run's `iterations`. A `target_accept` above 0 tunes the step sizes."""

    group: Hamiltonian
    subjects: Hamiltonian
    jumps: Jumps
    leaps: Leaps
    iterations: int
    target_accept: float


class Chain(NamedTuple):
    """A chain's point, step sizes (the group level's, then each subject's) and output.

    `draws` keeps as many entries of a draw as it has room for, and `visited` evenly spaced points
    from after the first fifth of a run. ``control[0]`` counts iterations; a non-zero ``control[1]`` stops.
    """

    point: np.ndarray
    steps: np.ndarray
    draws: np.ndarray
    records: np.ndarray
    visited: np.ndarray
    control: np.ndarray


class Outcome(NamedTuple):
    """How a Hamiltonian move went. `diverged` counts paths, and `lost` those that had the shortest steps."""

    acceptance: float
    kinetic: float
    diverged: int
    lost: int


@jit
def _push(
    out: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    by: np.ndarray,
    steps: np.ndarray,
) -> None:
    change = np.zeros(len(steps))
    multiply(change, rows, columns, values, by)
    for i in range(len(steps)):
        out[i] += steps[i] * change[i]


@numba.njit(inline="always")
def _hamiltonian_move(
    density: Density,
    move: Hamiltonian,
    member: Member,
    point: np.ndarray,
    tuned: np.ndarray,
    target: float,
    gain: float,
    rng: Any,
) -> Outcome:
    """Leapfrog, with each owner's own step size, which is nudged by `gain` toward the `target` acceptance."""
    proposal, (rows, columns, values), owners = point.copy(), move.root, move.owners[move.first :]
    end, grouped = point_at(density.ends, proposal), move.first == 0
    share = member.share if grouped else 1.0
    factors, log_odds = np.zeros(len(tuned)), np.zeros(len(tuned))
    for k in range(len(tuned)):
        luck = rng.random()
        factors[k] = (
            1 / 9 if luck < _SHORTEST_SHARE else 1 / 3 if luck < _SHORT_SHARE else 0.7 + 0.6 * rng.random()
        )
    momentum, steps, halves, kinetic = np.zeros(move.size), np.zeros(move.size), np.zeros(move.size), 0.0
    for i in range(move.size):
        momentum[i], steps[i] = rng.standard_normal(), tuned[owners[i]] * factors[owners[i]]
        halves[i] = 0.5 * steps[i]
        log_odds[owners[i]] += 0.5 * share * momentum[i] ** 2
        kinetic += 0.5 * share * momentum[i] ** 2

    for k in range(move.n_steps + 1):
        if k:
            _push(end.position[move.first :], rows, columns, values, momentum, steps)
            evaluate(density, end, k < 0, k > 0, grouped)
        slope = end.gradient[move.first : move.first + move.size]
        slope = pooled(member, slope) if grouped else slope
        _push(momentum, columns, rows, values, slope, steps if 0 < k < move.n_steps else halves)
    for i in range(move.size):
        log_odds[owners[i]] -= 0.5 * share * momentum[i] ** 2
    add_changes(log_odds, point, proposal, density.ends[4], move.owners)
    if grouped:
        log_odds[0] = pooled(member, log_odds)[0]
    acceptance = accept(log_odds, point, proposal, move.owners, rng)

    diverged, lost = 0, 0
    for k in range(len(tuned)):
        sound = -_DIVERGENT_ERROR < log_odds[k] < math.inf
        diverged += not sound
        lost += not sound and factors[k] < 0.2
        chance = math.exp(min(log_odds[k], 0.0)) if sound else 0.0
        if gain and (factors[k] > 0.5 or chance < target):
            tuned[k] = min(tuned[k] * math.exp(gain * (chance - target)), move.longest_step)
    return Outcome(acceptance, kinetic, diverged, lost)


def advance(
    chain: Chain, density: Density, moves: Moves, first: int, member: Member, common: Any, own: Any
) -> None:
    """Fill the chain's draws, which are the run's from `first` on, starting from the `plain` part of its point.

    The group level's random numbers come from `common`, which is in the same state for every member.
    """
    point, jumps, n_rows = point_at(density.ends, chain.point), moves.jumps, len(chain.records)
    # Numba would compile `evaluate` again for each combination of literal flags.
    yes, no = first >= 0, first < 0
    evaluate(density, point, yes, yes, yes)
    for row in range(first, first + len(chain.draws)):
        start, stop = moves.iterations * row // n_rows, moves.iterations * (row + 1) // n_rows
        record, count = chain.records[row], stop - start
        for iteration in range(start, stop):
            if chain.control[1]:
                return
            gain, kinetic = 4 / (iteration + 5) if moves.target_accept else 0.0, 0.0
            for level in range(2):
                move, tuned = (moves.subjects, chain.steps[1:]) if level else (moves.group, chain.steps[:1])
                if move.n_steps:
                    rng, target = own if level else common, moves.target_accept
                    outcome = _hamiltonian_move(density, move, member, chain.point, tuned, target, gain, rng)
                    record.acceptance_rate += (1 - level) * outcome.acceptance * member.share / count
                    record.subject_acceptance_rate += level * outcome.acceptance * member.share / count
                    record.retries += outcome.diverged * (level or member.shard == 0)
                    record.diverging += outcome.lost
                    kinetic += outcome.kinetic
            for k in range(jumps.number):
                turn = (iteration * jumps.number + k) % len(jumps.turns)
                moved = jump(density, jumps, turn, chain.point, own)
                record.jump_rate += moved * member.share / (jumps.number * count)
            if moves.group.n_steps:
                rescale(density, point, member, iteration, common)
            volume = evaluate(density, point, yes, no, yes)
            for _ in range(moves.leaps.number):
                volume = leap(density, moves.leaps, member, chain.point, moves.group.owners, volume, common)
            if member.shard == 0:
                record.n_steps += (
                    moves.group.n_steps + moves.subjects.n_steps + jumps.number + moves.leaps.number
                )
            record.lp = point.terms.sum()
            record.energy = kinetic - record.lp
            chain.control[0] += 1
        copy(chain.draws[row - first], point.draw)
        copy(chain.visited[max(0, 5 * row - n_rows) * len(chain.visited) // (4 * n_rows)], chain.point)


def restate(density: Density, points: np.ndarray, rescore: bool) -> None:
    """Complete each row of `points` from its `plain` part."""
    yes = len(points) > 0
    for k in range(len(points)):
        evaluate(density, point_at(density.ends, points[k]), yes, rescore, yes)
