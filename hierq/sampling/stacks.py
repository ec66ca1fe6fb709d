"""Compiled algebra on stacks of small matrices, shaped (row, column, block) so that it vectorises over blocks."""

import math
from typing import Any

import numba
import numpy as np

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
jit = numba.njit(fastmath={"contract"}, **OPTIONS)


@jit
def copy(out: np.ndarray, values: np.ndarray) -> None:
    """Fill a vector. Slice assignment takes Numba seconds to compile."""
    for i in range(len(out)):
        out[i] = values[i]


@jit
def zeros(rows: int, columns: int, blocks: int) -> np.ndarray:
    """A new stack."""
    return np.zeros((rows, columns, blocks))


@jit
def add_product(out: np.ndarray, factor: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Add ``factor * a @ b`` to `out`, and return it."""
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                for n in range(a.shape[2]):
                    out[i, j, n] += factor * a[i, k, n] * b[k, j, n]
    return out


@jit
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a @ b``."""
    return add_product(zeros(a.shape[0], b.shape[1], a.shape[2]), 1.0, a, b)


@jit
def transposed(a: np.ndarray) -> np.ndarray:
    """Each matrix's transpose."""
    out = zeros(a.shape[1], a.shape[0], a.shape[2])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for n in range(a.shape[2]):
                out[j, i, n] = a[i, j, n]
    return out


@jit
def summed(vectors: np.ndarray, block_of: np.ndarray, blocks: int) -> np.ndarray:
    """Each block's sum of the vectors that belong to it."""
    out = zeros(len(vectors), vectors.shape[1], blocks)
    for i in range(len(vectors)):
        for n in range(len(block_of)):
            out[i, 0, block_of[n]] += vectors[i, 0, n]
    return out


@jit
def spread(out: np.ndarray, vectors: np.ndarray, block_of: np.ndarray) -> np.ndarray:
    """Add its block's vector to each vector of `out`, and return it."""
    for i in range(len(vectors)):
        for n in range(len(block_of)):
            out[i, 0, n] += vectors[i, 0, block_of[n]]
    return out


@jit
def inverse_root(a: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor of ``identity + a``, by elimination, which overwrites `a`."""
    size, _, blocks = a.shape
    out = zeros(size, size, blocks)
    for j in range(size):
        for n in range(blocks):
            out[j, j, n] = 1 / math.sqrt(1 + a[j, j, n])
        for i in range(size):
            # Row j of the inverse and column j of the factor are now complete.
            if i != j:
                part = out[j, i] if i < j else a[i, j]
                for n in range(blocks):
                    part[n] *= out[j, j, n]
        for i in range(j + 1, size):
            for k in range(i + 1):
                part, other = (out[i, k], out[j, k]) if k <= j else (a[i, k], a[k, j])
                for n in range(blocks):
                    part[n] -= a[i, j, n] * other[n]
    return out
