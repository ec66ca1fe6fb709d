"""Compiled independence proposals: jumps of subjects, and leaps of the group level.

Real people often fit two distant parameter sets about equally well, and jumps carry them between the two. A part
that the data do not need has a funnel at the group level (any weight will do once its rate is near 0), and leaps
cross it in one move.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.likelihood.compile import instructions
from hierq.sampling.acceptance import Member, accept, add_changes, pooled
from hierq.sampling.density import Density, evaluate, point_at
from hierq.sampling.stacks import OPTIONS, jit

# The share of proposals from the wide component, which finds what no chain has visited.
WIDE_SHARE = 0.15

_decay: Any = instructions.decay
_summing = numba.njit(fastmath={"contract", "reassoc"}, **OPTIONS)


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


class Leaps(NamedTuple):
    """Each turn proposes the group-level values in its row of `turns`, which ends at the first -1.

    The proposal is an even mixture of Gaussians, whose `centres` and `widths` are (component, value).
    """

    number: int
    turns: np.ndarray
    centres: np.ndarray
    widths: np.ndarray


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
        wide = WIDE_SHARE * math.exp(jumps.log_ratio[b] - 0.5 * wide)
        out[owner] += sign * math.log((1 - WIDE_SHARE) * narrow / n_centres + wide)


# Kept apart because reassociation would undo the rounding inside `decay`.
@jit
def _decay_all(distance: np.ndarray, sharpness: np.ndarray, heights: np.ndarray) -> None:
    for k in range(len(distance)):
        distance[k] = heights[k] * _decay(-0.5 * distance[k] * sharpness[k] ** 2)


@jit
def _propose(jumps: Jumps, blocks: np.ndarray, rng: Any, position: np.ndarray) -> None:
    _, size, n_centres = jumps.centres.shape
    for b in blocks:
        wide, k = int(rng.random() < WIDE_SHARE), int(rng.random() * n_centres)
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
def jump(density: Density, jumps: Jumps, turn: int, point: np.ndarray, rng: Any) -> float:
    """Propose one block of each owner afresh. Returns the share that moved."""
    proposal, blocks = point.copy(), jumps.turns[turn, : jumps.owners[turn, -1] + 1]
    log_odds = np.zeros(len(blocks))
    _propose(jumps, blocks, rng, proposal)
    _add_log_proposals(log_odds, 1.0, jumps, blocks, point)
    _add_log_proposals(log_odds, -1.0, jumps, blocks, proposal)
    evaluate(density, point_at(density.ends, proposal), turn < 0, turn >= 0, turn < 0)
    add_changes(log_odds, point, proposal, density.ends[4], jumps.owners[turn])
    return accept(log_odds, point, proposal, jumps.owners[turn], rng)


@jit
def _log_leap(centres: np.ndarray, widths: np.ndarray, moved: np.ndarray, plain: np.ndarray) -> float:
    total = 0.0
    for k in range(len(centres)):
        squares, volume = 0.0, 1.0
        for i in moved:
            if i >= 0:
                squares += ((plain[i] - centres[k, i]) / widths[k, i]) ** 2
                volume *= widths[k, i]
        total += math.exp(-0.5 * squares) / volume
    return math.log(total)


@numba.njit(inline="always")
def leap(
    density: Density,
    leaps: Leaps,
    member: Member,
    point: np.ndarray,
    owners: np.ndarray,
    volume: float,
    rng: Any,
) -> float:
    """Propose a few group-level values afresh, holding z still. `volume`, from `evaluate`, is returned updated."""
    proposal, log_odds, (number, turns, centres, widths) = point.copy(), np.zeros(1), leaps
    end = point_at(density.ends, proposal)
    moved, k = turns[int(rng.random() * len(turns))], int(rng.random() * len(centres))
    back = _log_leap(centres, widths, moved, end.plain)
    for i in moved:
        if i >= 0:
            end.plain[i] = centres[k, i] + widths[k, i] * rng.standard_normal()
    moved_volume = evaluate(density, end, number > 0, number > 0, number > 0)
    log_odds[0] = member.share * (back - _log_leap(centres, widths, moved, end.plain)) + volume - moved_volume
    add_changes(log_odds, point, proposal, density.ends[4], owners)
    return moved_volume if accept(pooled(member, log_odds)[:1], point, proposal, owners, rng) else volume
