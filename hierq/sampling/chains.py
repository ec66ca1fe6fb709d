"""The default sampler: nutpie finds the posterior, and `moves` explores it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from hierq.likelihood.compile import pointers
from hierq.likelihood.compile.cache import compiled
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.models.draws import Draws
from hierq.models.problem import Problem
from hierq.sampling import geometry, moves
from hierq.sampling.density import Density, density
from hierq.sampling.nuts import run_nuts
from hierq.sampling.options import Options

Progress = Callable[[str, int, int], None]

_PILOT_TUNE, _PILOT_DRAWS, _PILOT_DEPTH = 80, 40, 5
# In units of the whitened posterior's sd. The group-level sds mix slowly along shorter paths.
_PATH_LENGTH = 3.5
_JUMPS = 3
# Each window's share of `tune`, and its path length. The last one tunes the step size alone.
_WINDOWS = ((0.12, 0.7), (0.2, 1.5), (0.44, 2.5), (0.24, _PATH_LENGTH))
_VISITED_PER_CHAIN = 120


@cache
def _advance() -> Any:
    # Compiled from a copy in the cache folder, since the installed one may not be writable.
    source = Path(moves.__file__).read_text(encoding="utf-8")
    build = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    return compiled(source, lambda module: build(module.advance), [Path(pointers.__file__)])


class Nutpie:
    """NUTS throughout, on the density as recentred after a short pilot run."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.rng = np.random.default_rng(options.random_seed)
        self.target_accept = options.acceptance(len(problem.lanes.units))
        n_values, kernel = len(problem.data["blank"]), likelihood(problem.learner, problem.lanes)
        centre = [p.prior("mean").location for p in problem.learner.parameters.values()]
        self.density: Density = density(problem, kernel, np.ones(n_values), np.resize(centre, n_values))
        self.hyper, pilot = self._nuts("Warming up", _PILOT_TUNE, _PILOT_DRAWS, maxdepth=_PILOT_DEPTH)
        if problem.pooled:
            draws = pilot.values.reshape(-1, pilot.values.shape[-1])
            self.density = density(problem, kernel, *geometry.stand_in(problem, self.density, draws))

    def draw(self, n: int, thin: int) -> Draws:
        """`n` more draws of each chain."""
        return self._nuts("Sampling", self.options.tune or 400, n * thin)[1].thinned(thin)

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.target_accept = 1 - (1 - self.target_accept) / 4

    def _nuts(self, stage: str, tune: int, draws: int, **settings: Any) -> tuple[np.ndarray, Draws]:
        chains = self.options.chains
        return run_nuts(
            self.density,
            lambda seed: np.random.default_rng(seed).uniform(-0.5, 0.5, self.density.size),
            progress=lambda done: self.progress(stage, done, chains * (tune + draws)),
            tune=tune,
            draws=draws,
            chains=chains,
            cores=self.options.threads,
            seed=int(self.rng.integers(2**63)),
            target_accept=self.target_accept,
            **settings,
        )


class JumpingChains(Nutpie):
    """Chains that start where nutpie's pilot ended, and mix Hamiltonian moves with subject-level jumps."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        super().__init__(problem, options, progress)
        n_hyper, hyper = self.density.n_hyper, self.hyper.reshape(-1, self.density.n_hyper)
        self.generators = self.rng.spawn(options.chains)
        self.positions = np.zeros((options.chains, self.density.size))
        self.positions[:, :n_hyper] = self.hyper[:, -1]
        # Until the chains have moved, take the offsets to be what recentring aims for: standard normal.
        self.visited = self.rng.normal(size=(400, 2, self.density.size))
        spread = 0.5 * hyper.std(axis=0) + 1e-3
        self.visited[:, 0, :n_hyper] = hyper.mean(axis=0) + spread * self.visited[:, 0, :n_hyper]
        self.visited[:, 1, :n_hyper] /= spread
        self.step_size = 0.05
        for share, path_length in _WINDOWS:
            self.whitening = geometry.whitening(self.density, self.visited)
            self._run(
                "Tuning", max(10, round(share * (options.tune or 250))), 1, path_length, self.target_accept
            )

    def draw(self, n: int, thin: int) -> Draws:
        """`n` more draws of each chain."""
        return self._run("Sampling", n, thin, _PATH_LENGTH, 0.0)

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.step_size *= 0.6

    def _run(self, stage: str, n: int, thin: int, path_length: float, target_accept: float) -> Draws:
        chains, parts = self.options.chains, self.density.parts
        values = np.empty((chains, n, parts["x"].stop))
        visited = np.empty((chains, min(n, _VISITED_PER_CHAIN), 2, self.density.size))
        statistics = np.zeros((chains, n, len(moves.STATISTICS)))
        control = np.zeros((chains, 2), dtype=np.int64)
        roots = map(geometry.compressed, (self.whitening, self.whitening.T))
        shared = (
            moves.Hamiltonian(
                self.density.entry.address, self.density.table(parts["likelihood"].stop), *roots
            ),
            geometry.jump_proposals(self.density, self.visited, self.rng),
            *(_JUMPS, self.step_size, path_length, target_accept, thin),
        )
        own = list(zip(self.positions, self.generators, values, visited, statistics, control, strict=True))
        advance = _advance()
        if not advance.signatures:  # compile here, where Ctrl-C can reach it
            advance.compile(tuple(map(numba.typeof, (*shared, *own[0]))))
        with ThreadPoolExecutor(self.options.threads) as pool:
            try:
                running = [pool.submit(advance, *shared, *arguments) for arguments in own]
                while wait(running, timeout=0.1).not_done:
                    self.progress(stage, int(control[:, 0].sum()), chains * n * thin)
            finally:
                control[:, 1] = 1
        self.step_size = float(np.exp(np.mean([np.log(chain.result()) for chain in running])))
        self.visited = visited[:, visited.shape[1] // 5 :].reshape(-1, 2, self.density.size)
        found = dict(zip(moves.STATISTICS, np.moveaxis(statistics, -1, 0).copy(), strict=True))
        found |= {"diverging": found["diverging"] > 0, "n_steps": found["n_steps"].astype(int)}
        return Draws(values, found | {"step_size": np.full((chains, n), self.step_size)})
