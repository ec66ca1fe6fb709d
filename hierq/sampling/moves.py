"""The compiled Markov chain: a Hamiltonian move of the group level, then moves for each subject on their own.

Given the group level, subjects are independent. One evaluation of the density therefore judges a proposal for
every subject at once, and neither a stiff subject nor a large study shortens anyone else's steps. Real people
often fit two distant parameter sets about equally well, and independence jumps carry them between the two.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.likelihood.compile import instructions
from hierq.sampling.density import (
    Density,
    Sparse,
    evaluate,
    multiply,
    point_at,
)
from hierq.sampling.stacks import OPTIONS, copy, jit

# Stan's and nutpie's threshold.
_DIVERGENT_ERROR = 1000.0
# How often a path takes steps of a third, and of a ninth, of the tuned size. These reach into funnels.
_SHORT_SHARE, _SHORTEST_SHARE = 0.15, 0.04
# The share of jumps proposed from the wide component, which finds modes that no chain has visited.
_WIDE_SHARE = 0.15

RECORD = np.dtype(
    [
        *[
            (name, float)
            for name in ("lp", "energy", "acceptance_rate", "subject_acceptance_rate", "jump_rate")
        ],
        *[(name, np.int64) for name in ("diverging", "retries", "n_steps")],
    ]
)

_decay: Any = instructions.decay
_summing = numba.njit(fastmath={"contract", "reassoc"}, **OPTIONS)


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


class Jumps(NamedTuple):
    """Independence proposals. In each turn, each of its `owners` may move the one block that `turns` names.

    A block's proposal mixes narrow Gaussians around earlier draws with a wide one. `roots` and their `inverses`
    are (block, narrow or wide, row, column), and the `centres` (block, value, centre) and `wide_centre` are
    stored whitened. A centre's Gaussian is `sharpness` times narrower still, which makes its peak `heights` times
    higher. `log_ratio` is the log of the wide component's peak density over a narrow one's.
    """

    number: int
    turns: np.ndarray
    owners: np.ndarray
    places: np.ndarray
    roots: np.ndarray
    inverses: np.ndarray
    centres: np.ndarray
    sharpness: np.ndarray
    heights: np.ndarray
    wide_centre: np.ndarray
    log_ratio: np.ndarray


class Moves(NamedTuple):
    """One iteration. A `target_accept` above 0 tunes the step sizes."""

    group: Hamiltonian
    subjects: Hamiltonian
    jumps: Jumps
    target_accept: float


class Chain(NamedTuple):
    """A chain's point, step sizes (the group level's, then each subject's) and output.

    `visited` receives evenly spaced points. ``control[0]`` counts iterations; a non-zero ``control[1]`` stops.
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
def _accept(
    point: np.ndarray, proposal: np.ndarray, terms: int, owners: np.ndarray, log_odds: np.ndarray, rng: Any
) -> float:
    """Metropolis's rule for each owner, after adding the change in its terms to `log_odds`. Returns the rate."""
    for i in range(terms, len(point)):
        # A chain that starts where the likelihood is undefined takes any way out.
        log_odds[owners[i]] += proposal[i] - (-math.inf if math.isnan(point[i]) else point[i])
    accepted, count = np.zeros(len(log_odds)), 0.0
    for k in range(len(log_odds)):
        accepted[k] = math.log(rng.random()) < log_odds[k]
        count += accepted[k]
    for i in range(len(point)):
        point[i] = proposal[i] if accepted[owners[i]] else point[i]
    return count / len(log_odds)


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
    point: np.ndarray,
    tuned: np.ndarray,
    target: float,
    gain: float,
    rng: Any,
) -> Outcome:
    """Leapfrog, with each owner's own step size, which is nudged by `gain` toward the `target` acceptance."""
    proposal, (rows, columns, values), owners = point.copy(), move.root, move.owners[move.first :]
    end = point_at(density.ends, proposal)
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
        log_odds[owners[i]] += 0.5 * momentum[i] ** 2
        kinetic += 0.5 * momentum[i] ** 2

    for k in range(move.n_steps + 1):
        if k:
            _push(end.position[move.first :], rows, columns, values, momentum, steps)
            evaluate(density, end, k < 0, k > 0, move.first == 0)
        _push(
            momentum,
            columns,
            rows,
            values,
            end.gradient[move.first :],
            steps if 0 < k < move.n_steps else halves,
        )
    for i in range(move.size):
        log_odds[owners[i]] -= 0.5 * momentum[i] ** 2
    acceptance = _accept(point, proposal, density.ends[4], move.owners, log_odds, rng)

    diverged, lost = 0, 0
    for k in range(len(tuned)):
        sound = -_DIVERGENT_ERROR < log_odds[k] < math.inf
        diverged += not sound
        lost += not sound and factors[k] < 0.2
        chance = math.exp(min(log_odds[k], 0.0)) if sound else 0.0
        if gain and (factors[k] > 0.5 or chance < target):
            tuned[k] = min(tuned[k] * math.exp(gain * (chance - target)), move.longest_step)
    return Outcome(acceptance, kinetic, diverged, lost)


@_summing
def _add_log_proposals(
    out: np.ndarray, sign: float, jumps: Jumps, blocks: np.ndarray, position: np.ndarray
) -> None:
    """Add `sign` times the log proposal density, up to a constant, of each of `blocks`."""
    places, centres, inverses = jumps.places, jumps.centres, jumps.inverses
    _, size, n_centres = centres.shape
    distance = np.zeros(n_centres)
    for owner, b in enumerate(blocks):
        wide = 0.0
        for p in range(size):
            near, far = 0.0, -jumps.wide_centre[b, p]
            for q in range(size):
                near += inverses[b, 0, p, q] * position[places[b, q]]
                far += inverses[b, 1, p, q] * position[places[b, q]]
            wide += far * far
            for k in range(n_centres):
                distance[k] += (near - centres[b, p, k]) ** 2
        _decay_all(distance, jumps.sharpness[b], jumps.heights[b])
        narrow = 0.0
        for k in range(n_centres):
            narrow += distance[k]
            distance[k] = 0.0
        wide = _WIDE_SHARE * math.exp(jumps.log_ratio[b] - 0.5 * wide)
        out[owner] += sign * math.log((1 - _WIDE_SHARE) * narrow / n_centres + wide)


# Kept apart because reassociation would undo the rounding inside `decay`.
@jit
def _decay_all(distance: np.ndarray, sharpness: np.ndarray, heights: np.ndarray) -> None:
    for k in range(len(distance)):
        distance[k] = heights[k] * _decay(-0.5 * distance[k] * sharpness[k] ** 2)


@jit
def _propose(jumps: Jumps, blocks: np.ndarray, rng: Any, position: np.ndarray) -> None:
    _, size, n_centres = jumps.centres.shape
    for b in blocks:
        wide, k = int(rng.random() < _WIDE_SHARE), int(rng.random() * n_centres)
        for p in range(size):
            position[jumps.places[b, p]] = 0.0
        for q in range(size):
            noise = rng.standard_normal()
            whitened = (
                jumps.wide_centre[b, q] + noise
                if wide
                else jumps.centres[b, q, k] + noise / jumps.sharpness[b, k]
            )
            for p in range(size):
                position[jumps.places[b, p]] += jumps.roots[b, wide, p, q] * whitened


@numba.njit(inline="always")
def _jump(density: Density, jumps: Jumps, turn: int, point: np.ndarray, rng: Any) -> float:
    """Propose one block of each owner afresh. Returns the share that moved."""
    proposal, blocks = point.copy(), jumps.turns[turn, : jumps.owners[turn, -1] + 1]
    log_odds = np.zeros(len(blocks))
    _propose(jumps, blocks, rng, proposal)
    _add_log_proposals(log_odds, 1.0, jumps, blocks, point)
    _add_log_proposals(log_odds, -1.0, jumps, blocks, proposal)
    evaluate(density, point_at(density.ends, proposal), turn < 0, turn >= 0, turn < 0)
    return _accept(point, proposal, density.ends[4], jumps.owners[turn], log_odds, rng)


def advance(density: Density, moves: Moves, thin: int, chain: Chain, rng: Any) -> None:
    """Make `thin` iterations for each row of the chain's draws, from the `plain` part of its point."""
    point, jumps, n_rows = point_at(density.ends, chain.point), moves.jumps, len(chain.draws)
    # Numba would compile `evaluate` again for each combination of literal flags.
    yes, no = thin > 0, thin < 0
    evaluate(density, point, yes, yes, yes)
    for iteration in range(n_rows * thin):
        if chain.control[1]:
            break
        row = iteration // thin
        record, gain, kinetic = chain.records[row], 4 / (iteration + 5) if moves.target_accept else 0.0, 0.0
        for level in range(2):
            move, tuned = (moves.subjects, chain.steps[1:]) if level else (moves.group, chain.steps[:1])
            if move.n_steps:
                outcome = _hamiltonian_move(density, move, chain.point, tuned, moves.target_accept, gain, rng)
                record.acceptance_rate += (1 - level) * outcome.acceptance / thin
                record.subject_acceptance_rate += level * outcome.acceptance / thin
                record.retries += outcome.diverged
                record.diverging += outcome.lost
                record.n_steps += move.n_steps
                kinetic += outcome.kinetic
        for k in range(jumps.number):
            turn = (iteration * jumps.number + k) % len(jumps.turns)
            record.jump_rate += _jump(density, jumps, turn, chain.point, rng) / (jumps.number * thin)
            record.n_steps += 1
        evaluate(density, point, no, no, yes)

        record.lp = point.terms.sum()
        record.energy = kinetic - record.lp
        copy(chain.draws[row], point.draw)
        copy(chain.visited[row * len(chain.visited) // n_rows], chain.point)
        chain.control[0] += 1


def restate(density: Density, points: np.ndarray, rescore: bool) -> None:
    """Complete each row of `points` from its `plain` part."""
    yes = len(points) > 0
    for k in range(len(points)):
        evaluate(density, point_at(density.ends, points[k]), yes, rescore, yes)
