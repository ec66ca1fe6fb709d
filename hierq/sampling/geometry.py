"""What warm-up learns from earlier draws: centring, the mass matrix, and proposals for jumps."""

from typing import Any

import numpy as np
from scipy import sparse

from hierq.models.problem import Problem
from hierq.sampling.density import Density
from hierq.sampling.moves import Jumps, Sparse

_CENTRES = 128
_BANDWIDTH = 0.65
_MOST_DENSE = 120


def stand_in(problem: Problem, density: Density, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The precision and centre of a Gaussian that mimics each value's likelihood, from rows of draws."""
    x, data = draws[:, density.parts["x"]], problem.data
    scales = draws[:, density.parts["scales"]]
    variance = scales[:, data["between"]] ** 2
    if problem.repeated:
        variance = variance[:, data["subject"]] + scales[:, data["inside"]] ** 2
    slope = np.array([density.likelihood(row)[1] for row in x])
    prior = 1 / variance.mean(axis=0)
    precision = np.maximum(1 / (x.var(axis=0) + 1e-4 / prior) - prior, 1e-3 * prior)
    return precision, x.mean(axis=0) + slope.mean(axis=0) / precision


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, 1e-14)[..., None, :] ** exponent) @ vectors.mT


def _covariance(values: np.ndarray) -> np.ndarray:
    """Each block's covariance from (draw, block, value), shrunk to its diagonal where draws are few."""
    centred = (values - values.mean(axis=0)).transpose(1, 0, 2)
    n, size = centred.shape[1:]
    covariance, identity = centred.mT @ centred / n, np.eye(size)
    shrink = size / (size + n / 4)
    return covariance * (1 - shrink + shrink * identity) + 1e-10 * identity


def _root(visited: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """A root of the geometric mean of the draws' covariance and the gradients' inverse one, as nutpie uses."""
    spread, curvature = (_covariance(visited[:, k][:, blocks]) for k in (0, 1))
    half, inverse_half = _power(curvature, 0.5), _power(curvature, -0.5)
    return _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)


def whitening(density: Density, visited: np.ndarray) -> Any:
    """A root of the inverse mass matrix: one dense block for the group level, and one for each subject."""
    groups = [layer.blocks for layer in density.layers]
    rest = np.setdiff1d(np.arange(density.size), [i for blocks in groups for i in blocks.ravel()])
    hyper = rest[rest < density.n_hyper] if density.n_hyper <= _MOST_DENSE else rest[:0]
    groups += [hyper[None], np.setdiff1d(rest, hyper)[:, None]]
    entries = [
        [
            a.ravel()
            for a in np.broadcast_arrays(_root(visited, blocks), blocks[:, :, None], blocks[:, None, :])
        ]
        for blocks in groups
        if blocks.size
    ]
    values, rows, columns = (np.concatenate(part) for part in zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(density.size, density.size))


def compressed(matrix: Any) -> Sparse:
    """A SciPy matrix in the form that compiled code takes."""
    rows = sparse.csr_array(matrix)
    return Sparse(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data.astype(float))


def jump_proposals(density: Density, visited: np.ndarray, rng: np.random.Generator) -> Jumps:
    """Proposals that resemble each block's earlier draws, with its prior as the wide component."""
    layers = density.layers
    blocks = np.concatenate([layer.blocks for layer in layers] or [np.zeros((0, 1), int)])
    terms, owners = (np.concatenate([layer[k] for layer in layers] or [np.zeros(0, int)]) for k in (1, 2))
    root = _BANDWIDTH * _root(visited, blocks)
    inverse_root = np.linalg.inv(root)
    chosen = visited[rng.choice(len(visited), _CENTRES, replace=len(visited) < _CENTRES), 0]

    wide_mean, wide_sd = visited[:, 0].mean(axis=0), np.full(density.size, 2.0)
    # z is standard normal a priori, and linear in its offset.
    position = wide_mean.copy()
    for part in ("subject_z", "unit_z"):
        z = density.parts[part]
        at = slice(*(density.n_hyper + i - density.parts["subject_z"].start for i in (z.start, z.stop)))
        shifted = position.copy()
        shifted[at] += 1
        here = density(position)[2][z]
        wide_sd[at] = 1 / np.maximum(density(shifted)[2][z] - here, 1e-3)
        wide_mean[at] -= here * wide_sd[at]
    return Jumps(
        first_block=np.cumsum([0, *(len(layer.blocks) for layer in layers)]),
        first_term=np.cumsum([0, *(len(layer.terms) for layer in layers)]),
        blocks=blocks,
        terms=terms,
        owners=owners,
        root=root,
        inverse_root=inverse_root,
        centres=np.ascontiguousarray(inverse_root @ chosen[:, blocks].transpose(1, 2, 0)),
        wide_mean=wide_mean[blocks],
        wide_sd=wide_sd[blocks],
        log_ratio=np.linalg.slogdet(root)[1] - np.log(wide_sd[blocks]).sum(axis=1),
    )
