"""The default sampler's chains: their state, their moves, and runs of them."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from hierq.errors import InputError, listing
from hierq.models.problem import Problem
from hierq.parallel import thread_count
from hierq.sampling import geometry, moves, team
from hierq.sampling.acceptance import Member
from hierq.sampling.coordinates import Coordinates
from hierq.sampling.jumps import Leaps
from hierq.sampling.options import Options
from hierq.sampling.shard import Shard, compiled_move, cut

Progress = Callable[[str, int, int], None]
# Takes a chain's number, the first draw's, rows of draws, and the shard that made them.
Keep = Callable[[int, int, np.ndarray, Coordinates], None]

# Path lengths, in whitened sds, and the most steps that they may take.
_GROUP_PATH, _SUBJECT_PATH = 2.2, 2.4
_GROUP_STEPS, _SUBJECT_STEPS = 16, 6
_VISITED_PER_CHAIN, _BATCH = 64, 40


class Chains:
    """Chains of one problem. Each shard has its own copy of the group level, and of the random numbers that move it."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self.problem, self.count, self.progress = problem, options.chains, progress
        self.rng, self.cores = np.random.default_rng(options.random_seed), thread_count(options.cores)
        spans, start, common = cut(problem.lanes), self.rng.spawn(1)[0], self.rng.spawn(self.count)
        views = [Coordinates(problem, span, 1 / len(spans)) for span in spans]
        self.common = [copy.deepcopy(common) for _ in spans]
        self.shards = [
            Shard(view, view.starts(self.count, copy.deepcopy(start)), self.rng.spawn(1)[0]) for view in views
        ]
        self.coordinates, self.group_root = views[0], geometry.guessed_group_root(views[0])
        # The allocator keeps memory for each thread that has learned, so the same ones do it every time.
        self.pool = ThreadPoolExecutor(self.cores)
        self.leaps = Leaps(0, np.zeros((0, 0), int), np.zeros((0, 0)), np.zeros((0, 0)))

    @property
    def group_levels(self) -> np.ndarray:
        """The group level's positions at points that the last run visited."""
        return self.shards[0].visited[:, : self.coordinates.n_group].astype(float)

    @contextmanager
    def detour(self) -> Iterator[None]:
        """Put the chains back afterwards."""
        kept = [(s.points.copy(), s.visited, s.steps) for s in self.shards]
        yield
        for shard, state in zip(self.shards, kept, strict=True):
            shard.points, shard.visited, shard.steps = state

    def learn(self, group_moved: bool = True) -> None:
        """Fit the moves to the points that the last run visited."""
        sound = np.hstack([shard.sound() for shard in self.shards])
        if not (rows := sound.all(axis=1)).any():
            who = listing(self.problem.lanes.units[~sound[-1]])
            raise InputError(
                f"The likelihood of subject {who}, or its gradient, is not finite at any values that were tried. "
                "Look for a log, root or division of 0 in the step, or narrow the parameters' bounds."
            )
        positions, gradients = np.stack(list(self.pool.map(lambda s: s.learn(rows), self.shards)), axis=1)
        if group_moved and not self.coordinates.apart:
            self.group_root = geometry.group_root(positions[0], gradients.sum(axis=0))

    def sweeps(self, iterations: int, target_accept: float, with_group: bool = True) -> list[moves.Moves]:
        """Each shard's moves for a run."""
        coordinates, n_group = self.coordinates, self.coordinates.n_group
        step = np.quantile(np.concatenate([shard.steps[1:] for shard in self.shards]), 0.25)
        group_steps = int(np.clip(round(_GROUP_PATH / self.shards[0].steps[0]), 3, _GROUP_STEPS))
        group_steps *= with_group and not coordinates.apart
        own_steps = int(np.clip(round(_SUBJECT_PATH / step), 3, _SUBJECT_STEPS)) * bool(coordinates.layers)
        return [
            moves.Moves(
                moves.Hamiltonian(0, n_group, self.group_root, shard.owners[0], group_steps, 1.0),
                moves.Hamiltonian(n_group, shard.places.size, shard.root, shard.owners[1], own_steps, 0.8),
                shard.jumps,
                self.leaps,
                iterations,
                target_accept,
            )
            for shard in self.shards
        ]

    def run(
        self, stage: str, sweeps: list[moves.Moves], n: int, keep: Keep, prior_power: float = 1.0
    ) -> dict[str, np.ndarray]:
        """Pass `n` draws of each chain and shard to `keep`, a batch at a time, and return their statistics."""
        chains, shards, kept = self.count, self.shards, min(max(1, 4 * n // 5), _VISITED_PER_CHAIN)
        records = np.zeros((len(shards), chains, n), moves.RECORD)
        control = np.zeros((len(shards), chains, 2), dtype=np.int64)
        steps = [np.tile(shard.steps, (chains, 1)) for shard in shards]
        # One allocation, which goes back to the system when it is replaced.
        ends = chains * kept * np.cumsum([shard.points.shape[1] for shard in shards])
        for shard, room in zip(shards, np.split(np.empty(ends[-1], np.float32), ends[:-1]), strict=True):
            shard.visited = room.reshape(chains * kept, -1)

        def arguments(c: int, member: Member, first: int) -> tuple:
            shard, at = shards[s := member.shard], (member.shard, c)
            flat = np.zeros((min(_BATCH, n - first), len(shard.coordinates.parts(shard.points[c]).draw)))
            chain = moves.Chain(
                shard.points[c],
                steps[s][c],
                flat,
                records[at],
                shard.visited[c * kept : (c + 1) * kept],
                control[at],
            )
            density = shard.coordinates.density
            density = density._replace(share=density.share * prior_power)
            return chain, density, sweeps[s], first, member, self.common[s][c], shard.generators[c]

        # Compiled here, where Ctrl-C is heard.
        advance = compiled_move("advance", *arguments(0, Member(0, 1.0, np.zeros(0), np.zeros(0), 0), 0))

        def work(c: int, member: Member) -> None:
            for first in range(0, n, _BATCH):
                chain, *rest = arguments(c, member, first)
                advance(chain, *rest)
                if chain.control[1]:
                    return
                keep(c, first, chain.draws, shards[member.shard].coordinates)

        def report() -> None:
            self.progress(stage, int(control[0, :, 0].sum()), chains * sweeps[0].iterations)

        team.run(
            work, (chains, len(shards), 3 * self.coordinates.n_group), self.cores, report, control[..., 1]
        )
        for shard, tuned in zip(shards, steps, strict=True):
            shard.steps = np.exp(np.log(tuned).mean(axis=0))
        found = {name: records[name].sum(axis=0) for name in moves.RECORD.names or ()}
        return found | {
            "diverging": found["diverging"] > 0,
            "step_size": np.full((chains, n), shards[0].steps[0]),
        }
