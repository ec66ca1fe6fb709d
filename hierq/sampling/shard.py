"""A range of subjects in every chain: where they are, and the moves that are fitted to them."""

import itertools
import math
from pathlib import Path
from typing import Any

import numba
import numpy as np

from hierq.likelihood.compile import instructions, pointers
from hierq.likelihood.compile.cache import compiled
from hierq.likelihood.lanes import Lanes
from hierq.sampling import acceptance, density, geometry, jumps, moves, priors, rescaling, stacks
from hierq.sampling.coordinates import Coordinates

# A shard of this many trials stays in the processor's cache, and its work outweighs the wait for the others.
_SHARD_TRIALS, _LEAST_SUBJECTS, _MOST_SHARDS = 64_000, 32, 64
_JUMPS = 3
_OVERFLOWING = 1e30

_functions: dict[str, Any] = {}


def compiled_move(name: str, *example: Any) -> Any:
    """A function of `moves`, compiled for arguments like these."""
    if name not in _functions:
        here, signature = Path(moves.__file__), tuple(map(numba.typeof, example))
        called = (instructions, pointers, acceptance, density, jumps, priors, rescaling, stacks)
        build = numba.njit(signature, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        # From a copy in the cache folder, since the installed one may not be writable.
        source, files = (
            f"# {name}\n{here.read_text(encoding='utf-8')}",
            [Path(str(m.__file__)) for m in called],
        )
        _functions[name] = compiled(source, lambda module: build(getattr(module, name)), files)
    return _functions[name]


def cut(lanes: Lanes) -> list[slice]:
    """Ranges of subjects with about as many trials each. They depend on the data alone, as the draws must."""
    before = np.cumsum(
        np.bincount(lanes.subject_of_unit[lanes.unit[lanes.answered]], minlength=len(lanes.subjects))
    )
    count = max(1, min(math.ceil(before[-1] / _SHARD_TRIALS), len(before) // _LEAST_SUBJECTS, _MOST_SHARDS))
    ends = np.searchsorted(before, before[-1] * np.arange(1, count) / count) + 1
    ends = np.unique([0, *ends[before[ends - 1] < before[-1]], len(before)]).tolist()
    return [slice(*span) for span in itertools.pairwise(ends)]


class Shard:
    """`points` has a row for each chain, and `visited` and `found` hold earlier points, in single precision.

    `steps` has the step size of the group level, and then those of the subjects.
    """

    def __init__(self, coordinates: Coordinates, starts: np.ndarray, rng: np.random.Generator) -> None:
        self.coordinates, self.rng, self.generators = coordinates, rng, rng.spawn(len(starts))
        self.points = self.restate(starts, rescore=True)
        owner = coordinates.lanes.owner_of_unit if coordinates.apart else coordinates.lanes.subject_of_unit
        self.owners = [coordinates.owners(0 * owner), coordinates.owners(owner)]
        self.steps, self.found = np.full(2 + owner.max(), 0.3), self.points[:0]
        size = len(coordinates.density.subjects.sds)
        self.places = np.concatenate([np.zeros((0, size), int), *map(coordinates.places, coordinates.layers)])
        # Until the chains have moved, take z to be as its prior says.
        self.visited, guesses = self.points, np.repeat(self.points, 24, axis=0)
        z = coordinates.parts(guesses).plain[:, coordinates.n_group :]
        z[:] = rng.normal(size=z.shape)
        self._fit_moves(self.restate(guesses), np.tile(np.eye(size), (len(self.places), 1, 1)))

    def restate(self, points: np.ndarray, rescore: bool = False) -> np.ndarray:
        """Rows of points completed from their `plain` parts, in the present coordinates."""
        arguments = (self.coordinates.density, points := points.astype(float), rescore)
        compiled_move("restate", *arguments)(*arguments)
        return points

    def sound(self) -> np.ndarray:
        """Whether the likelihood and its gradient are finite, as (visited point, unit)."""
        units = len(self.coordinates.lanes.units)
        slopes, values = np.split(
            np.abs(self.coordinates.parts(self.visited).scored) < _OVERFLOWING, [-units], 1
        )
        return values & slopes.reshape(len(values), units, -1).all(axis=2)

    def learn(self, rows: np.ndarray) -> np.ndarray:
        """Fit the moves to these rows of `visited`. Returns the group level's positions and gradients there."""
        coordinates, visited = self.coordinates, self.visited[rows]
        if coordinates.layers:
            coordinates.density = geometry.with_stand_ins(coordinates, visited.astype(float))
        points = coordinates.parts(visited := self.restate(visited))
        self._fit_moves(visited, geometry.roots(points.position, points.gradient, self.places))
        return np.array(
            [points.position[:, : coordinates.n_group], points.gradient[:, : coordinates.n_group]]
        )

    def _fit_moves(self, visited: np.ndarray, roots: np.ndarray) -> None:
        coordinates, count = self.coordinates, _JUMPS * len(self.coordinates.layers)
        self.root = geometry.block_diagonal(roots, self.places - coordinates.n_group)
        found = self.restate(self.found)
        self.jumps = geometry.jumps(coordinates, visited, found, roots, count, self.restate, self.rng)
