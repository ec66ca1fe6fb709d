"""The compiled Markov chain: a Hamiltonian move on everything, then jumps for each subject on their own.

Real people often fit two quite different parameter sets about equally well, and Hamiltonian moves alone
cross between them very rarely. Given the group-level values, subjects are independent, so one evaluation of
the density judges an independence proposal for every subject at once.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.bayes.pointers import call_at
from hierq.engine.vector_math import decay

STATISTICS = ("lp", "energy", "acceptance_rate", "diverging", "n_steps", "jump_rate")
# Stan's and nutpie's threshold.
_DIVERGENT_ERROR = 1000.0
# The share of jumps proposed from the wide component, which finds modes that no chain has visited.
_WIDE_SHARE = 0.15

_call: Any = call_at
_jit = numba.njit(error_model="numpy", fastmath={"contract", "reassoc"})


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Jumps(NamedTuple):
    """Proposals for the blocks of all layers; layer k has blocks ``first_block[k]:first_block[k + 1]``.

    A block's proposal mixes Gaussians of covariance ``root @ root.T`` around earlier draws (`centres`, stored
    as ``inverse_root @ draw``) with one wide Gaussian. `log_ratio` is the log of the wide component's peak
    density over a narrow one's.
    """

    first_block: np.ndarray
    first_term: np.ndarray
    blocks: np.ndarray
    terms: np.ndarray
    owners: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray
    centres: np.ndarray
    wide_mean: np.ndarray
    wide_sd: np.ndarray
    log_ratio: np.ndarray


@_jit
def _add_product(out: np.ndarray, factor: float, matrix: Sparse, vector: np.ndarray) -> None:
    starts, columns, values = matrix
    for i in range(len(out)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * vector[columns[k]]
        out[i] += factor * total


@_jit
def _copy(out: np.ndarray, values: np.ndarray) -> None:
    # Slice assignment takes Numba seconds to compile.
    for i in range(len(out)):
        out[i] = values[i]


@_jit
def _kinetic(momentum: np.ndarray) -> float:
    total = 0.0
    for value in momentum:
        total += 0.5 * value * value
    return total


@_jit
def _log_proposal(jumps: Jumps, first: int, position: np.ndarray, out: np.ndarray) -> None:
    """The log proposal density, up to a constant, of each block from `first` on."""
    blocks, centres, inverse_root = jumps.blocks, jumps.centres, jumps.inverse_root
    _, n, n_centres = centres.shape
    distance = np.empty(n_centres)
    for i in range(len(out)):
        b, wide = first + i, 0.0
        for k in range(n_centres):
            distance[k] = 0.0
        for p in range(n):
            wide += ((position[blocks[b, p]] - jumps.wide_mean[b, p]) / jumps.wide_sd[b, p]) ** 2
            whitened = 0.0
            for q in range(n):
                whitened += inverse_root[b, p, q] * position[blocks[b, q]]
            for k in range(n_centres):
                distance[k] += (whitened - centres[b, p, k]) ** 2
        _decay_all(distance)
        narrow = 0.0
        for k in range(n_centres):
            narrow += distance[k]
        wide = _WIDE_SHARE * math.exp(jumps.log_ratio[b] - 0.5 * wide)
        out[i] = math.log((1 - _WIDE_SHARE) * narrow / n_centres + wide)


# Kept apart because reassociation would undo the rounding inside `decay`.
@numba.njit(error_model="numpy", fastmath={"contract"})
def _decay_all(distance: np.ndarray) -> None:
    for k in range(len(distance)):
        distance[k] = decay(-0.5 * distance[k])


@_jit
def _log_weight(jumps: Jumps, layer: int, position: np.ndarray, draw: np.ndarray, out: np.ndarray) -> None:
    """Each block's log density less its log proposal density."""
    _log_proposal(jumps, jumps.first_block[layer], position, out)
    for i in range(len(out)):
        out[i] = -out[i]
    for k in range(jumps.first_term[layer], jumps.first_term[layer + 1]):
        out[jumps.owners[k]] += draw[jumps.terms[k]]


@_jit
def _propose(jumps: Jumps, b: int, rng: Any, out: np.ndarray) -> None:
    _, n, n_centres = jumps.centres.shape
    wide, k = rng.random() < _WIDE_SHARE, int(rng.random() * n_centres)
    for p in range(n):
        out[jumps.blocks[b, p]] = jumps.wide_mean[b, p] if wide else 0.0
    for q in range(n):
        noise = rng.standard_normal()
        if wide:
            out[jumps.blocks[b, q]] += jumps.wide_sd[b, q] * noise
        else:
            for p in range(n):
                out[jumps.blocks[b, p]] += jumps.root[b, p, q] * (jumps.centres[b, q, k] + noise)


def advance(
    entry: int,
    table: np.ndarray,
    whitening: Sparse,
    transposed: Sparse,
    jumps: Jumps,
    n_jumps: int,
    step_size: float,
    path_length: float,
    target_accept: float,
    thin: int,
    position: np.ndarray,
    rng: Any,
    draws: np.ndarray,
    visited: np.ndarray,
    statistics: np.ndarray,
    control: np.ndarray,
) -> float:
    """Move `position` on by `thin` iterations for each row of `draws` and `statistics`.

    `visited` receives evenly spaced positions and their gradients. A `target_accept` above 0 tunes
    the step size, which is returned. ``control[0]`` counts iterations; a non-zero ``control[1]`` stops.
    """
    size = len(position)
    gradient, moved, slope, momentum = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    draw, trial_draw = np.empty(table[1]), np.empty(table[1])
    value = _call(entry, position, gradient, draw, table)
    for iteration in range(len(draws) * thin):
        if control[1]:
            break
        for i in range(size):
            momentum[i] = rng.standard_normal()
        energy = _kinetic(momentum) - value
        n_steps = min(1 + int((0.5 + rng.random()) * path_length / step_size), 256)
        step = step_size * (0.8 + 0.4 * rng.random())
        _copy(moved, position)
        _add_product(momentum, 0.5 * step, transposed, gradient)
        new_value = value
        for k in range(n_steps):
            _add_product(moved, step, whitening, momentum)
            new_value = _call(entry, moved, slope, trial_draw, table)
            if not math.isfinite(new_value):
                break
            _add_product(momentum, step if k < n_steps - 1 else 0.5 * step, transposed, slope)
        error = _kinetic(momentum) - new_value - energy
        accept = math.exp(-max(error, 0.0)) if math.isfinite(error) else 0.0
        if rng.random() < accept:
            _copy(position, moved)
            _copy(draw, trial_draw)
        if target_accept > 0:
            step_size *= math.exp((accept - target_accept) * 3 / (iteration + 6))

        accepted, proposed = 0, 0
        for layer in range(len(jumps.first_block) - 1):
            first = jumps.first_block[layer]
            count = jumps.first_block[layer + 1] - first
            weight, new_weight = np.empty(count), np.empty(count)
            if layer:
                _call(entry, position, gradient, draw, table)
            _log_weight(jumps, layer, position, draw, weight)
            _copy(moved, position)
            for _ in range(n_jumps):
                for i in range(count):
                    _propose(jumps, first + i, rng, moved)
                _call(entry, moved, slope, trial_draw, table)
                _log_weight(jumps, layer, moved, trial_draw, new_weight)
                for i in range(count):
                    if math.log(rng.random()) < new_weight[i] - weight[i]:
                        weight[i] = new_weight[i]
                        accepted += 1
                        for place in jumps.blocks[first + i]:
                            position[place] = moved[place]
            proposed += count * n_jumps
        value = _call(entry, position, gradient, draw, table)

        row = iteration // thin
        _copy(draws[row], draw)
        _copy(visited[row * len(visited) // len(draws), 0], position)
        _copy(visited[row * len(visited) // len(draws), 1], gradient)
        statistics[row, 0], statistics[row, 1] = value, energy
        statistics[row, 2] += accept / thin
        statistics[row, 3] += not error < _DIVERGENT_ERROR
        statistics[row, 4] += n_steps
        statistics[row, 5] += accepted / max(proposed, 1) / thin
        control[0] += 1
    return step_size
