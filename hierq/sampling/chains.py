"""The default sampler: chains of `moves`, tuned together in windows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numba
import numpy as np

from hierq.errors import InputError, listing
from hierq.likelihood.compile import instructions, pointers
from hierq.likelihood.compile.cache import compiled
from hierq.models.draws import Draws
from hierq.models.problem import Problem
from hierq.sampling import density, geometry, moves, priors, stacks
from hierq.sampling.coordinates import Coordinates
from hierq.sampling.options import Options

Progress = Callable[[str, int, int], None]

_TUNE = 300
# Shares of `tune`. In the first window subjects find their places while the group level waits. The geometry is
# learned again after each, and a short run then settles the step sizes for it.
_WINDOWS, _LAST_WINDOW, _SHORT_RUN = (0.06, 0.06, 0.08, 0.14, 0.22), 0.32, 0.12
_SEARCHES, _SEARCH_LENGTH = 0.2, 12
# Path lengths, in whitened sds, and the most steps that they may take.
_GROUP_PATH, _SUBJECT_PATH = 2.2, 2.4
_GROUP_STEPS, _SUBJECT_STEPS = 16, 6
_JUMPS = 4
_VISITED_PER_CHAIN = 80
_OVERFLOWING = 1e30
# Thinning aims at this autocorrelation time for the slowest group-level value, since R-hat needs an ESS near 1,000.
_AUTOCORRELATION, _MOST_THIN = 3.0, 4

_functions: dict[str, Any] = {}


def _compiled(name: str, *example: Any) -> Any:
    """A function of `moves`, compiled for arguments like these."""
    if name not in _functions:
        here, signature = Path(moves.__file__), tuple(map(numba.typeof, example))
        called = [Path(str(module.__file__)) for module in (instructions, pointers, density, priors, stacks)]
        build = numba.njit(signature, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        # From a copy in the cache folder, since the installed one may not be writable.
        source = f"# {name}\n{here.read_text(encoding='utf-8')}"
        _functions[name] = compiled(source, lambda module: build(getattr(module, name)), called)
    return _functions[name]


class Chains:
    """Tuned chains, from which to draw. `thin` is how many iterations a draw seems to need."""

    visited: np.ndarray

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self.options, self.progress, self.coordinates = options, progress, Coordinates(problem)
        self.rng = np.random.default_rng(options.random_seed)
        self.generators = self.rng.spawn(options.chains)
        self.points = self.restate(self.coordinates.starts(options.chains, self.rng), rescore=True)
        lanes, coordinates = problem.lanes, self.coordinates
        owner = lanes.owner_of_unit if coordinates.apart else lanes.subject_of_unit
        self.owners = [coordinates.owners(0 * owner), coordinates.owners(owner)]
        self.steps = np.full(2 + owner.max(), 0.3)
        self.target_accept, self.found = options.target_accept or 0.8, self.points[:0]
        self._guess_geometry()
        for window, share in enumerate(_WINDOWS):
            self._tune(share, window > 0 or not coordinates.layers)
            self._learn_geometry(window > 0 or not coordinates.layers)
        if coordinates.layers:
            self.found = self._search()
        self.thin, time = 1, self._autocorrelation(self._tune(_LAST_WINDOW))
        if not options.draws and (thin := min(round(time / _AUTOCORRELATION), _MOST_THIN)) > 1:
            # Slow chains need a longer warm-up too, which also tells better how slow they are.
            self._learn_geometry()
            time = self._autocorrelation(self._tune(_LAST_WINDOW * thin))
            self.thin = int(np.clip(round(time / _AUTOCORRELATION), 1, _MOST_THIN))

    def draw(self, n: int, thin: int) -> Draws:
        """`n` more draws of each chain, with moves fitted to where the chains have just been."""
        self._learn_geometry()
        earlier = self.visited
        self._tune(_SHORT_RUN)
        self.visited = earlier
        return self._run("Sampling", self._moves(0.0, True), n, thin)

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.target_accept = 1 - (1 - self.target_accept) / 2

    def restate(self, points: np.ndarray, rescore: bool = False) -> np.ndarray:
        """Complete rows of points from their `plain` parts, in the present coordinates."""
        arguments = (self.coordinates.density, points, rescore)
        _compiled("restate", *arguments)(*arguments)
        return points

    def _length(self, share: float) -> int:
        return max(8, round(share * (self.options.tune or _TUNE)))

    def _tune(self, share: float, with_group: bool = True) -> Draws:
        return self._run("Tuning", self._moves(self.target_accept, with_group), self._length(share), 1)

    def _autocorrelation(self, draws: Draws) -> float:
        """The slowest group-level value's autocorrelation time."""
        from arviz_stats.base import array_stats

        if self.options.draws:
            return 1.0
        values = np.moveaxis(draws.values[..., : len(self.coordinates.density.priors)], -1, 0)
        return values[0].size / np.nanmin(array_stats.ess(values, method="mean"), initial=np.inf)

    def _search(self) -> np.ndarray:
        """Points in each subject's other modes, for jumps to aim at: where short runs from the prior end.

        The sds are widened, since a subject may enter a mode only while an sd is unusually large.
        """
        kept, coordinates = (self.points, self.visited, self.steps), self.coordinates
        climb, found = self._moves(0.6, False), []
        climb = climb._replace(jumps=climb.jumps._replace(number=0))
        for _ in range(self._length(_SEARCHES) // 4):
            self.points, self.steps = coordinates.scattered(kept[0], self.rng), kept[2] / 2
            self._run("Searching", climb, 1, _SEARCH_LENGTH)
            found.append(self.points)
        self.points, self.visited, self.steps = kept
        return np.vstack(found)

    def _guess_geometry(self) -> None:
        """Until the chains have moved, take z to be as its prior says, and the group level to be well measured."""
        coordinates, n_group = self.coordinates, self.coordinates.n_group
        self.visited = np.repeat(self.points, 24, axis=0)
        plain = coordinates.parts(self.visited).plain
        plain[:, n_group:] = self.rng.normal(size=(len(plain), coordinates.size - n_group))
        self.restate(self.visited)
        knees = np.pad(coordinates.density.knees, (0, n_group - len(coordinates.density.knees)))
        sds = 0.5 / np.sqrt(len(coordinates.problem.lanes.subjects)) / np.where(knees > 0, knees, 1)
        self.group_root = geometry.block_diagonal(sds[:, None, None], np.arange(n_group)[:, None])
        size = len(coordinates.density.subjects.sds)
        self.places = np.concatenate([np.zeros((0, size), int), *map(coordinates.places, coordinates.layers)])
        self.block_roots = np.tile(np.eye(size), (len(self.places), 1, 1))

    def _learn_geometry(self, group_moved: bool = True) -> None:
        coordinates = self.coordinates
        sound = np.abs(coordinates.parts(self.visited).scored) < _OVERFLOWING
        if not sound.all(axis=1).any():
            units = coordinates.problem.lanes.units
            slopes, values = np.split(sound[-1], [-len(units)])
            who = listing(units[~(values & slopes.reshape(len(units), -1).all(axis=1))])
            raise InputError(
                f"The likelihood of subject {who}, or its gradient, is not finite at any values that were tried. "
                "Look for a log, root or division of 0 in the step, or narrow the parameters' bounds."
            )
        self.visited = self.visited[sound.all(axis=1)]
        if coordinates.layers:
            coordinates.density = geometry.with_stand_ins(coordinates, self.visited)
            self.block_roots = geometry.roots(coordinates, self.restate(self.visited), self.places)
        if group_moved and not coordinates.apart:
            self.group_root = geometry.group_root(coordinates, self.visited)

    def _moves(self, target_accept: float, with_group: bool) -> moves.Moves:
        coordinates, n_group = self.coordinates, self.coordinates.n_group
        n_steps = [
            int(np.clip(round(_GROUP_PATH / self.steps[0]), 3, _GROUP_STEPS))
            * (with_group and not coordinates.apart),
            int(np.clip(round(_SUBJECT_PATH / np.quantile(self.steps[1:], 0.25)), 3, _SUBJECT_STEPS))
            * bool(coordinates.layers),
        ]
        blocks = geometry.block_diagonal(self.block_roots, self.places - n_group)
        count = _JUMPS * len(coordinates.layers)
        return moves.Moves(
            moves.Hamiltonian(0, n_group, self.group_root, self.owners[0], n_steps[0], 1.0),
            moves.Hamiltonian(n_group, self.places.size, blocks, self.owners[1], n_steps[1], 0.8),
            geometry.jumps(
                coordinates,
                self.visited,
                self.restate(self.found),
                self.block_roots,
                count,
                self.restate,
                self.rng,
            ),
            target_accept,
        )

    def _run(self, stage: str, sweep: moves.Moves, n: int, thin: int) -> Draws:
        chains, coordinates = self.options.chains, self.coordinates
        shared = (coordinates.density, sweep, thin)
        every = moves.Chain(
            point=self.points,
            steps=np.tile(self.steps, (chains, 1)),
            draws=np.empty((chains, n, coordinates.parts(self.points).draw.shape[1])),
            records=np.zeros((chains, n), moves.RECORD),
            visited=np.empty((chains, min(n, _VISITED_PER_CHAIN), self.points.shape[1])),
            control=np.zeros((chains, 2), dtype=np.int64),
        )
        own = [(moves.Chain(*(part[c] for part in every)), self.generators[c]) for c in range(chains)]
        advance = _compiled("advance", *shared, *own[0])
        with ThreadPoolExecutor(self.options.threads) as pool:
            try:
                running = [pool.submit(advance, *shared, *arguments) for arguments in own]
                while wait(running, timeout=0.1).not_done:
                    self.progress(stage, int(every.control[:, 0].sum()), chains * n * thin)
            finally:
                every.control[:, 1] = 1
        for chain in running:
            chain.result()
        self.steps = np.exp(np.log(every.steps).mean(axis=0))
        self.visited = every.visited[:, every.visited.shape[1] // 5 :].reshape(-1, self.points.shape[1])
        found = {name: every.records[name].copy() for name in moves.RECORD.names or ()}
        found |= {"diverging": found["diverging"] > 0, "step_size": np.full((chains, n), self.steps[0])}
        return Draws(coordinates.as_draws(every.draws), found)
