"""The compiled Markov chain: a Hamiltonian move on everything, then jumps for each subject on their own.

Real people often fit two quite different parameter sets about equally well, and Hamiltonian moves alone
cross between them very rarely. Given the group-level values, subjects are independent, so one evaluation of
the density judges an independence proposal for every subject at once.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from hierq.likelihood.compile.instructions import decay
from hierq.likelihood.compile.pointers import call_at

STATISTICS = ("lp", "energy", "acceptance_rate", "diverging", "n_steps", "jump_rate", "retries")
ATTEMPTS = 3
# Stan's and nutpie's threshold.
_DIVERGENT_ERROR = 1000.0
# The share of jumps proposed from the wide component, which finds modes that no chain has visited.
_WIDE_SHARE = 0.15

_call: Any = call_at
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_exact = numba.njit(fastmath={"contract"}, **_OPTIONS)
_jit = numba.njit(fastmath={"contract", "reassoc"}, **_OPTIONS)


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
@_exact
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


class Hamiltonian(NamedTuple):
    """The density's address and table, and a root of the inverse mass matrix with its transpose."""

    entry: int
    table: np.ndarray
    whitening: Sparse
    transposed: Sparse


@_exact
def _leapfrog(system: Hamiltonian, state: np.ndarray, draw: np.ndarray, step: float, n_steps: int) -> float:
    """Advance `state`, which is a position, its gradient and a momentum, and return its energy."""
    position, gradient, momentum, value = state[0], state[1], state[2], 0.0
    _add_product(momentum, 0.5 * step, system.transposed, gradient)
    for k in range(n_steps):
        _add_product(position, step, system.whitening, momentum)
        value = _call(system.entry, position, gradient, draw, system.table)
        if not math.isfinite(value):
            return math.inf
        _add_product(momentum, step if k < n_steps - 1 else 0.5 * step, system.transposed, gradient)
    return _kinetic(momentum) - value


@_exact
def _hamiltonian_move(
    system: Hamiltonian,
    state: np.ndarray,
    draw: np.ndarray,
    energy: float,
    step: float,
    n_steps: int,
    rng: Any,
) -> tuple[float, int]:
    """Move `state` and `draw` or leave them. Returns the chance of moving, and how many attempts diverged.

    A path that diverges is tried again with smaller steps. That is reversible provided that the larger steps
    also diverge on the way back (delayed rejection; Modi, Barnett & Carpenter 2024, Bayesian Analysis 19:815).
    """
    end, back, end_draw = np.empty(state.shape), np.empty(state.shape), np.empty(len(draw))
    for failed in range(ATTEMPTS):
        _copy(end.ravel(), state.ravel())
        end_energy = _leapfrog(system, end, end_draw, step / 3**failed, n_steps * 3**failed)
        if end_energy - energy < _DIVERGENT_ERROR:
            break
    else:
        return 0.0, ATTEMPTS
    for k in range(failed):
        _copy(back.ravel(), end.ravel())
        if (
            _leapfrog(system, back, np.empty(len(draw)), -step / 3**k, n_steps * 3**k) - end_energy
            < _DIVERGENT_ERROR
        ):
            return 0.0, failed
    chance = math.exp(min(energy - end_energy, 0.0))
    if rng.random() < chance:
        _copy(state[0], end[0])
        _copy(draw, end_draw)
    return chance, failed


def advance(
    system: Hamiltonian,
    jumps: Jumps,
    n_jumps: int,
    step_size: float,
    path_length: float,
    target_accept: float,
    thin: int,
    start: np.ndarray,
    rng: Any,
    draws: np.ndarray,
    visited: np.ndarray,
    statistics: np.ndarray,
    control: np.ndarray,
) -> float:
    """Move the position `start` on by `thin` iterations for each row of `draws` and `statistics`.

    `visited` receives evenly spaced positions and their gradients. A `target_accept` above 0 tunes
    the step size, which is returned. ``control[0]`` counts iterations; a non-zero ``control[1]`` stops.
    """
    entry, table, size = system.entry, system.table, len(start)
    state, moved, slope = np.empty((3, size)), np.empty(size), np.empty(size)
    position, gradient, momentum = state[0], state[1], state[2]
    draw, trial_draw = np.empty(table[1]), np.empty(table[1])
    _copy(position, start)
    value = _call(entry, position, gradient, draw, table)
    for iteration in range(len(draws) * thin):
        if control[1]:
            break
        for i in range(size):
            momentum[i] = rng.standard_normal()
        energy = _kinetic(momentum) - value
        n_steps = min(1 + int((0.5 + rng.random()) * path_length / step_size), 256)
        step = step_size * (0.8 + 0.4 * rng.random())
        accept, failed = _hamiltonian_move(system, state, draw, energy, step, n_steps, rng)
        if target_accept > 0:
            step_size *= math.exp((accept * (failed == 0) - target_accept) * 3 / (iteration + 6))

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
        statistics[row, 3] += failed == ATTEMPTS
        statistics[row, 4] += n_steps * 3**failed
        statistics[row, 5] += accepted / max(proposed, 1) / thin
        statistics[row, 6] += failed > 0
        control[0] += 1
    _copy(start, position)
    return step_size
