"""The posterior density in the default sampler's coordinates, compiled once for every hierarchy.

A unit's values are x = mean + effects, and an effect is ``root @ z`` with z standard normal a priori. Each unit
has a Gaussian stand-in for its likelihood, under which z has a known mean and covariance given the group level.
The coordinates are z's offsets from that mean, whitened. They are the centred form for what is well measured,
the non-centred form for what is not, and the best blend between. A stand-in affects speed, never the posterior.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hierq.likelihood.compile.pointers import call_at
from hierq.sampling.priors import log_prior
from hierq.sampling.stacks import (
    add_product,
    copy,
    inverse_root,
    jit,
    product,
    spread,
    summed,
    transposed,
    zeros,
)

# An sd is exponential in its coordinate below its knee, linear above, and exponential again past this. On a log
# scale, one that may be 0 would have a long tail on one side and a wall on the other.
LARGE_SD = 3.0

_call: Any = call_at


class Sparse(NamedTuple):
    """A matrix as a list of its entries."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Layer(NamedTuple):
    """The effects of subjects, or of units within them: one block of values each, from `first` in a position.

    `sds` holds each (parameter, block)'s place among the group-level values. A unit's stand-in has the log
    density ``pull @ x - x @ precision @ x / 2``, and `total` is each block's sum of its units' precisions.
    """

    first: int
    block_of_unit: np.ndarray
    sds: np.ndarray
    pull: np.ndarray
    precision: np.ndarray
    total: np.ndarray


class Density(NamedTuple):
    """A posterior as plain arrays. An absent layer has no blocks.

    A position holds the coefficients, the sds, the correlations and then each layer's offsets as (parameter,
    block). `ends` cuts a vector into a `Point`. Without pooling, `apart` holds each parameter's prior, which
    takes the place of the layer's own. A shard of the subjects has a `share` of the group level's log prior, so
    that the shards' densities sum to the study's.
    """

    kernel: np.ndarray
    ends: np.ndarray
    design: Sparse
    priors: np.ndarray
    knees: np.ndarray
    eta: float
    share: float
    apart: np.ndarray
    subjects: Layer
    units: Layer


class Point(NamedTuple):
    """A position and what follows from it, as views of one vector.

    `plain` is the position with z in place of the offsets, and so means the same under any stand-in. `scored`
    is the kernel's output. `terms` sum to the log density; each unit's has its likelihood and its blocks' priors.
    """

    position: np.ndarray
    gradient: np.ndarray
    plain: np.ndarray
    draw: np.ndarray
    scored: np.ndarray
    terms: np.ndarray


class _Placed(NamedTuple):
    """A layer on the way to x. Its effects are ``blend @ whitened``, and z is ``inverse.T @ whitened``."""

    inverse: np.ndarray
    blend: np.ndarray
    pull: np.ndarray
    expected: np.ndarray
    whitened: np.ndarray
    z: np.ndarray
    volume: float


@jit
def point_at(ends: np.ndarray, vector: np.ndarray) -> Point:
    """Name the parts of a vector."""
    a, b, c, d, e = ends[0], ends[1], ends[2], ends[3], ends[4]
    return Point(vector[:a], vector[a:b], vector[b:c], vector[c:d], vector[d:e], vector[e:])


@jit
def multiply(
    out: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, by: np.ndarray
) -> None:
    """Add a sparse matrix times the vector `by` to `out`."""
    for k in range(len(values)):
        out[rows[k]] += values[k] * by[columns[k]]


@jit
def sd_coordinate(sd: Any, knee: Any) -> Any:
    """The position at which an sd has this value."""
    soft = LARGE_SD * np.arcsinh(sd / LARGE_SD) / knee
    return soft + np.log(-np.expm1(-soft))


@jit
def _place_group(priors: np.ndarray, knees: np.ndarray, point: Point, stretch: np.ndarray) -> float:
    """Draw the coefficients and sds, and return their log prior. `stretch` is their slope in the position."""
    total = 0.0
    for i in range(len(priors)):
        value, slope, stretch[i] = point.position[i], 0.0, 1.0
        if knees[i]:
            soft = max(value, 0.0) + math.log1p(math.exp(-abs(value)))
            share, rate = math.exp(value - soft), knees[i] / LARGE_SD
            value = LARGE_SD * math.sinh(rate * soft)
            stretch[i] = knees[i] * share * math.cosh(rate * soft)
            slope = 1 - share + rate * share * math.tanh(rate * soft)
        prior, prior_slope = log_prior(priors[i], value)
        point.draw[i], point.gradient[i] = value, slope + prior_slope * stretch[i]
        total += prior + math.log(stretch[i])
    return total


@jit
def _place_correlations(free: np.ndarray, eta: float, cholesky: np.ndarray) -> float:
    """Fill the Cholesky factor, whose rows are (sinh of free values, 1) normalised. Return its LKJ log prior."""
    total, size = 0.0, len(cholesky)
    for i in range(size):
        cholesky[i, i], squares = 1.0, 1.0
        for j in range(i):
            cholesky[i, j] = math.sinh(free[i * (i - 1) // 2 + j]) if eta else 0.0
            squares += cholesky[i, j] ** 2
            total += 0.5 * math.log1p(cholesky[i, j] ** 2)
        for j in range(i + 1):
            cholesky[i, j] /= math.sqrt(squares)
        total -= 0.5 * (size + 2 * eta - 1) * math.log(squares)
    return total


@jit
def _correlation_gradient(
    out: np.ndarray, eta: float, share: float, cholesky: np.ndarray, slope: np.ndarray
) -> None:
    """The gradient in the free values, given the `slope` of everything but their prior in the factor."""
    for i in range(len(cholesky) if eta else 0):
        inward = share * (len(cholesky) + 2 * eta - 1)
        for j in range(i + 1):
            inward += slope[i, j] * cholesky[i, j]
        for j in range(i):
            cosh = math.hypot(cholesky[i, j], cholesky[i, i])
            out[i * (i - 1) // 2 + j] = (slope[i, j] - inward * cholesky[i, j]) * cosh + share * cholesky[
                i, j
            ] / cosh


@jit
def _place_layer(
    layer: Layer, cholesky: np.ndarray, point: Point, x: np.ndarray, drawn: np.ndarray, from_plain: bool
) -> _Placed:
    """Add the layer's effects to x, and its share to the terms. With `from_plain`, first find its offsets."""
    size, blocks = layer.sds.shape
    root, offsets, z = zeros(size, size, blocks), zeros(size, 1, blocks), zeros(size, 1, blocks)
    for i in range(size):
        for j in range(i + 1):
            for n in range(blocks):
                root[i, j, n] = point.draw[layer.sds[i, n]] * cholesky[i, j]
    inverse = inverse_root(product(transposed(root), product(layer.total, root)))
    blend = product(root, transposed(inverse))
    pull = summed(add_product(layer.pull.copy(), -1.0, layer.precision, x), layer.block_of_unit, blocks)
    expected = product(transposed(blend), pull)

    position, plain = point.position[layer.first :], point.plain[layer.first :]
    if from_plain:
        copy(z.ravel(), plain)
        add_product(offsets, 1.0, transposed(blend), product(layer.total, product(root, z)))
        add_product(offsets, 1.0, inverse, z)
    for i in range(size):
        for n in range(blocks):
            if from_plain:
                position[i * blocks + n] = offsets[i, 0, n] - expected[i, 0, n]
            offsets[i, 0, n] = position[i * blocks + n] + expected[i, 0, n]
    z, effects = product(transposed(inverse), offsets), product(blend, offsets)
    spread(x, effects, layer.block_of_unit)

    volume = 0.0
    for unit, n in enumerate(layer.block_of_unit):
        if unit == 0 or n != layer.block_of_unit[unit - 1]:
            determinant = 1.0
            for i in range(size):
                plain[i * blocks + n] = z[i, 0, n]
                drawn[n * size + i] = effects[i, 0, n] / point.draw[layer.sds[i, n]]
                point.terms[unit] -= 0.5 * z[i, 0, n] ** 2
                determinant *= inverse[i, i, n]
            determinant = math.log(determinant)
            point.terms[unit] += determinant
            volume += determinant
    return _Placed(inverse, blend, pull, expected, offsets, z, volume)


@jit
def _reverse_layer(
    layer: Layer, placed: _Placed, point: Point, slope: np.ndarray, with_group: bool
) -> np.ndarray:
    """Pass the `slope` in x back through a layer, giving its offsets' gradient. Returns that of its roots."""
    size, blocks = layer.sds.shape
    in_effects = summed(slope, layer.block_of_unit, blocks)
    in_offsets = add_product(product(transposed(placed.blend), in_effects), -1.0, placed.inverse, placed.z)
    copy(point.gradient[layer.first : layer.first + size * blocks], in_offsets.ravel())
    in_pull = zeros(size, 1, len(layer.block_of_unit))
    add_product(
        slope, -1.0, layer.precision, spread(in_pull, product(placed.blend, in_offsets), layer.block_of_unit)
    )
    if not with_group:
        return in_offsets

    # The adjoint of a Cholesky factorisation mirrors the lower triangle (Murray 2016, arXiv:1602.07527).
    whitened, inner = transposed(placed.whitened), transposed(in_offsets)
    mirrored = add_product(product(placed.whitened, inner), 1.0, in_offsets, transposed(placed.expected))
    for i in range(size):
        for j in range(i + 1):
            for n in range(blocks):
                mirrored[j, i, n] = mirrored[i, j, n] + (i == j)
    in_blend = add_product(product(in_effects, whitened), 1.0, placed.pull, inner)
    return product(add_product(in_blend, -1.0, layer.total, product(placed.blend, mirrored)), placed.inverse)


@jit
def _reverse_roots(
    sds: np.ndarray, in_root: np.ndarray, cholesky: np.ndarray, draw: np.ndarray, in_group: np.ndarray
) -> np.ndarray:
    """Add the gradient in the sds to `in_group`, and return that in the Cholesky factor."""
    in_cholesky = np.zeros(cholesky.shape)
    for i in range(len(sds)):
        for j in range(i + 1):
            for n in range(sds.shape[1]):
                in_group[sds[i, n]] += in_root[i, j, n] * cholesky[i, j]
                in_cholesky[i, j] += in_root[i, j, n] * draw[sds[i, n]]
    return in_cholesky


@jit
def evaluate(density: Density, point: Point, from_plain: bool, rescore: bool, with_group: bool) -> float:
    """Complete a point from its position or, with `from_plain`, from `plain`.

    Without `rescore` the point's `scored` is taken to be current. Only `with_group` gives the group level's
    part of the gradient. Returns the log volume of z per volume of offsets, which the terms include.
    """
    size, n_units, n_scalars = len(density.subjects.sds), len(point.terms), len(density.priors)
    subjects, units, design = density.subjects, density.units, density.design
    if from_plain:
        copy(point.position, point.plain)
    copy(point.plain[: subjects.first], point.position)
    copy(point.terms, np.zeros(n_units))
    stretch, cholesky, identity = np.zeros(n_scalars), np.zeros((size, size)), np.zeros((size, size))
    point.terms[0] += density.share * _place_group(density.priors, density.knees, point, stretch)
    point.terms[0] += density.share * _place_correlations(point.position[n_scalars:], density.eta, cholesky)
    _place_correlations(stretch, 0.0, identity)
    at = n_scalars + (cholesky.size if density.eta else 0)
    copy(point.draw[n_scalars:at], cholesky.ravel())

    x, slope = zeros(size, 1, n_units), zeros(size, 1, n_units)
    multiply(x.ravel(), design.rows, design.columns, design.values, point.draw)
    upper = lower = _place_layer(subjects, cholesky, point, x, point.draw[at:], from_plain)
    if units.sds.size:
        lower = _place_layer(units, identity, point, x, point.draw[at + subjects.sds.size :], from_plain)
    flat = point.draw[len(point.draw) - x.size :]
    for unit in range(n_units):
        for i in range(size):
            flat[unit * size + i] = x[i, 0, unit]
    if rescore:
        _call(density.kernel[0], flat, point.scored, density.kernel[1], density.kernel[2])

    for unit in range(n_units):
        point.terms[unit] += point.scored[x.size + unit]
        for i in range(size):
            slope[i, 0, unit] = point.scored[unit * size + i]
            if len(density.apart):
                prior, prior_slope = log_prior(density.apart[i], x[i, 0, unit])
                point.terms[unit] += prior + 0.5 * upper.z[i, 0, unit] ** 2
                slope[i, 0, unit] += prior_slope + upper.z[i, 0, unit] / point.draw[size + i]
    in_group = np.zeros(n_scalars)
    if units.sds.size:
        in_root = _reverse_layer(units, lower, point, slope, with_group)
        if with_group:
            _reverse_roots(units.sds, in_root, identity, point.draw, in_group)
    in_root = _reverse_layer(subjects, upper, point, slope, with_group)
    if with_group:
        in_cholesky = _reverse_roots(subjects.sds, in_root, cholesky, point.draw, in_group)
        _correlation_gradient(point.gradient[n_scalars:], density.eta, density.share, cholesky, in_cholesky)
        multiply(in_group, design.columns, design.rows, design.values, slope.ravel())
        for i in range(n_scalars):
            point.gradient[i] = density.share * point.gradient[i] + in_group[i] * stretch[i]
    return upper.volume + (lower.volume if units.sds.size else 0.0)
