"""What warm-up learns from visited points: stand-ins, mass matrices, and proposals for jumps and leaps."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from hierq.sampling.coordinates import Coordinates, sparse
from hierq.sampling.density import Density, Layer, Sparse
from hierq.sampling.jumps import WIDE_SHARE, Jumps, Leaps

_CENTRES = 96
_BANDWIDTH = 0.65
# The wide component of jumps, in sds of the prior.
_WIDE = 1.4
_MOST_DENSE = 120
_STEPPED = 30
_LEAP_CENTRES, _NEIGHBOURS, _LEAP_TURNS, _MOST_LEAPING = 128, 20, 256, 4


def _power(matrices: np.ndarray, exponent: float, floor: float = 1e-14) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, floor)[..., None, :] ** exponent) @ vectors.mT


def _centred(values: np.ndarray) -> np.ndarray:
    """(draw, block, value) as (block, draw, value), such that ``a.mT @ b`` is a covariance."""
    return (values - values.mean(axis=0)).transpose(1, 0, 2) / np.sqrt(len(values))


def _covariance(values: np.ndarray) -> np.ndarray:
    """Each block's covariance, shrunk to its diagonal where draws are few."""
    centred, (n, _, size) = _centred(values), values.shape
    shrink, identity = size / (size + n / 2), np.eye(size)
    return centred.mT @ centred * (1 - shrink + shrink * identity) + 1e-10 * identity


def with_stand_ins(coordinates: Coordinates, visited: np.ndarray) -> Density:
    """The density, recentred on a Gaussian for each unit's likelihood.

    Its precision is the likelihood's mean curvature: the regression of the gradient on x, plus the covariance
    of what that leaves. This is the choice under which the offsets say least about the group level.
    """
    density, points = coordinates.density, coordinates.parts(visited)
    shape = (len(visited), points.terms.shape[1], len(density.subjects.sds))
    count = shape[1] * shape[2]
    x, slope = points.draw[:, -count:].reshape(shape), points.scored[:, :count].reshape(shape)
    moved, sloped = _centred(x), _centred(slope)
    spread = moved.mT @ moved + 1e-8 * np.eye(shape[2])
    root, inverse = _power(spread, 0.5), _power(spread, -0.5)
    moved, sloped = moved @ inverse, sloped @ root
    regression = moved.mT @ sloped
    left = sloped - moved @ regression
    precision = inverse @ _power(left.mT @ left - (regression + regression.mT) / 2, 1, 0) @ inverse
    informed, in_steps = (flags[coordinates.units] for flags in coordinates.problem.dependence)
    precision *= informed[:, :, None] & informed[:, None, :]
    # Where the likelihood has no slope to follow, the group level must leave the values almost where they are.
    precision += (
        in_steps[:, None] * np.eye(shape[2]) * _STEPPED / (spread.diagonal(axis1=1, axis2=2)[:, None] + 1e-3)
    )
    pull = slope.mean(axis=0)[..., None] + precision @ x.mean(axis=0)[..., None]

    def standing_in(layer: Layer, pull: np.ndarray, precision: np.ndarray) -> Layer:
        total = np.add.reduceat(precision, np.unique(layer.block_of_unit, return_index=True)[1])
        return Layer(*layer[:3], *(np.moveaxis(a, 0, -1).copy() for a in (pull, precision, total)))

    if density.units.sds.size:
        density = density._replace(units=standing_in(density.units, pull, precision))
        # A subject's effect reaches the trials only through the units' own.
        diluted = np.eye(shape[2]) + precision * (points.draw[:, density.units.sds[:, 0]] ** 2).mean(axis=0)
        pull, precision = np.linalg.solve(diluted, pull), np.linalg.solve(diluted, precision)
    return density._replace(subjects=standing_in(density.subjects, pull, (precision + precision.mT) / 2))


def roots(positions: np.ndarray, gradients: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each row of `places`, a root of the geometric mean of the covariance and the gradients' inverse one."""
    spread, curvature = _covariance(positions[:, places]), _covariance(gradients[:, places])
    # Offsets have a scale near 1 by design, which bounds them while the chains have hardly moved.
    curvature += 1e-2 * np.eye(places.shape[1])
    half, inverse_half = _power(curvature, 0.5), _power(curvature, -0.5)
    return _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)


def block_diagonal(blocks: np.ndarray, places: np.ndarray) -> Sparse:
    """A matrix with each of `blocks` at its row of `places`."""
    # Entry by entry across blocks, so that successive sums do not wait for each other.
    return sparse(*(a.T for a in np.broadcast_arrays(places[:, :, None], places[:, None, :], blocks)))


def group_root(positions: np.ndarray, gradients: np.ndarray) -> Sparse:
    """A root of the group level's inverse mass matrix."""
    places = np.arange(positions.shape[1])
    places = places[None] if len(places) <= _MOST_DENSE else places[:, None]
    return block_diagonal(roots(positions, gradients, places), places)


def guessed_group_root(coordinates: Coordinates) -> Sparse:
    """The same before the chains have moved, as if the group level were well measured."""
    knees = np.pad(coordinates.density.knees, (0, coordinates.n_group - len(coordinates.density.knees)))
    sds = 0.5 / np.sqrt(len(coordinates.problem.lanes.subjects)) / np.where(knees > 0, knees, 1)
    return block_diagonal(sds[:, None, None], np.arange(len(sds))[:, None])


def leaps(
    coordinates: Coordinates, positions: np.ndarray, times: np.ndarray, count: int, rng: np.random.Generator
) -> Leaps:
    """Proposals that resemble the draws of the group-level values with the longest autocorrelation `times`."""
    seen, weights = positions[:, : len(times)], (times / times.max()) ** 2
    centres = seen[np.linspace(0, len(seen) - 1, _LEAP_CENTRES).astype(int)]
    # Each centre is as wide as its neighbourhood, so that a funnel's neck and mouth both get their due.
    metric = np.sqrt(weights) / (seen.std(axis=0) + 1e-9)
    near = seen[np.argsort(cdist(centres * metric, seen * metric))[:, : _NEIGHBOURS + 1]]
    widths = _BANDWIDTH * np.sqrt(((near - centres[:, None]) ** 2).mean(axis=1)) + 1e-9
    wide = np.repeat(np.array(coordinates.prior_span())[:, None], round(WIDE_SHARE * _LEAP_CENTRES), axis=1)
    turns = np.argsort(-np.log(weights) - rng.gumbel(size=(_LEAP_TURNS, len(times))))[
        :, :_MOST_LEAPING
    ].copy()
    turns[np.arange(turns.shape[1]) > np.arange(_LEAP_TURNS)[:, None] % _MOST_LEAPING] = -1
    return Leaps(count, turns, np.vstack([centres, wide[0]]), np.vstack([widths, wide[1]]))


def turns(coordinates: Coordinates) -> tuple[np.ndarray, np.ndarray]:
    """For each turn of jumps, the block that each owner moves, and the owners of a point's entries."""
    lanes, layers = coordinates.lanes, coordinates.layers
    units = np.arange(len(lanes.units))
    owner = lanes.subject_of_unit if lanes.carried or not coordinates.apart else units
    blocks, found = (layers[-1].sds.shape[1] if layers else 0), []
    if len(layers) == 2:
        found.append((np.arange(len(lanes.subjects)), owner))
        owner = lanes.owner_of_unit
    # Units whose values run on into each other share a likelihood, so they take turns.
    first, count = np.unique(owner, return_index=True, return_counts=True)[1:]
    before = len(lanes.subjects) * len(found)
    found += [(before + first + k % count, owner) for k in range(count.max() if blocks else 0)]
    moved = [np.pad(m, (0, len(units) - len(m))) for m, _ in found]
    owners = [coordinates.owners(of_unit) for _, of_unit in found]
    return np.array(moved, int).reshape(-1, len(units)), np.array(owners, np.uint32).reshape(
        -1, coordinates.density.ends[-1]
    )


@np.errstate(all="ignore")  # a search may end where the likelihood overflows
def jumps(
    coordinates: Coordinates,
    visited: np.ndarray,
    found: np.ndarray,
    root: np.ndarray,
    count: int,
    restate: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Jumps:
    """Proposals that resemble each block's draws and the modes `found`, with its prior as the wide component."""
    size = len(coordinates.density.subjects.sds)
    each = [coordinates.places(layer) for layer in coordinates.layers]
    places = np.concatenate([np.zeros((0, size), int), *each])
    # z is standard normal a priori, and the offsets are linear in it.
    probes, wide = np.tile(visited.mean(axis=0), (size + 1, 1)), [np.zeros((size + 1, 0, size))]
    for own in each:
        moved = probes.copy()
        coordinates.parts(moved).plain[:, own] = _WIDE * np.eye(size + 1, size, -1)[:, None]
        wide.append(coordinates.parts(restate(moved)).position[:, own])
    centre, *corners = np.concatenate(wide, axis=1)
    both = np.stack([_BANDWIDTH * root, np.stack(corners, axis=-1) - centre[..., None]], axis=1)
    inverses, log_sizes = np.linalg.inv(both), np.linalg.slogdet(both)[1]
    known = [coordinates.parts(points) for points in (visited, found)]
    seen = inverses[:, 0] @ np.vstack([p.position[:, places] for p in known]).transpose(1, 2, 0)
    slopes = root.mT @ np.vstack([p.gradient[:, places] for p in known]).transpose(1, 2, 0)
    terms = np.vstack([p.terms for p in known]).T
    firsts = [np.unique(layer.block_of_unit, return_index=True)[1] for layer in coordinates.layers]
    terms = np.vstack([terms[:0], *(np.add.reduceat(terms, first) for first in firsts)])
    # Outlying points are preferred, since a chain sticks wherever proposals are rare, unless they fit badly.
    usual = slice(len(visited))
    distance = ((seen - seen[..., usual].mean(axis=2, keepdims=True)) ** 2).sum(axis=1)
    misfit = np.maximum(terms[:, usual].mean(axis=1, keepdims=True) - size - terms, 0)
    weight = np.log(distance + distance[:, usual].mean(axis=1, keepdims=True) + 1e-9) - misfit / 2
    chosen = np.argsort(-weight - rng.gumbel(size=weight.shape))[:, np.arange(_CENTRES) % seen.shape[2]]
    # A steep gradient marks a narrow mode.
    sharpness = np.take_along_axis(np.fmin(np.sqrt((slopes**2).mean(axis=1) / 2).clip(1), 4), chosen, axis=1)
    return Jumps(
        count,
        *turns(coordinates),
        places=np.ascontiguousarray(places, np.uint32),
        roots=np.ascontiguousarray(both),
        inverses=np.ascontiguousarray(inverses),
        centres=np.ascontiguousarray(np.take_along_axis(seen, chosen[:, None], axis=2)),
        sharpness=np.ascontiguousarray(sharpness),
        heights=np.ascontiguousarray(sharpness**size),
        wide_centre=np.ascontiguousarray((inverses[:, 1] @ centre[..., None])[..., 0]),
        log_ratio=np.ascontiguousarray(log_sizes[:, 0] - log_sizes[:, 1]),
    )
