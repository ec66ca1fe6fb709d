"""The default sampler: chains that are tuned together in windows, and then drawn from."""

import numpy as np

from hierq.models.draws import Draws
from hierq.models.problem import Problem
from hierq.sampling import geometry
from hierq.sampling.chains import Chains, Progress
from hierq.sampling.coordinates import Coordinates
from hierq.sampling.diagnostics import autocorrelation_times
from hierq.sampling.options import Options

_TUNE = 300
# Shares of `tune`. In the first window subjects find their places while the group level waits. The geometry is
# learned again after each, and a short run then settles the step sizes for it.
_WINDOWS, _PILOT, _SHORT_RUN = (0.06, 0.06, 0.08, 0.14, 0.22), 0.32, 0.12
_SEARCHES, _SEARCH_LENGTH = 0.05, 12
# Thinning aims at this autocorrelation time for the slowest group-level value, since R-hat needs an ESS over 1,000.
_AUTOCORRELATION, MOST_THIN = 3.0, 18
# In such times: a pilot run that is too short to measure it, and the next one.
_SHORTEST_PILOT, _NEXT_PILOT = 25, 36
# Slower chains than this may be in a funnel, if the data leave some mean this share of its prior's spread.
_SLOW, _VAGUE = 9.0, 0.55
# They make leaps, as do chains that have fallen short: one for so much of that time, within these limits.
_TIME_PER_LEAP, _LEAPS = 4, (2, 8)
_EXPLORING, _WEAKER_PRIOR = 0.5, 0.4


class Sampler:
    """Tuned chains, from which to draw. `thin` is how many iterations a draw seems to need."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self.options, self.target_accept, self.thin = options, options.target_accept or 0.8, 1.0
        self.drawn = False
        self.chains = chains = Chains(problem, options, progress)
        self.times, self.explored = np.ones(len(chains.coordinates.density.priors)), chains.group_levels[:0]
        for window, share in enumerate(_WINDOWS):
            self._tune(self._length(share), with_group := window > 0 or not chains.coordinates.layers)
            if window == len(_WINDOWS) - 1 and chains.coordinates.layers:
                self._search()
            chains.learn(with_group)
        self._pilot()

    @property
    def notes(self) -> dict[str, int]:
        """What the posterior records of the sampler."""
        return {"leaps": self.chains.leaps.number}

    def draw(self, draws: Draws, thin: float) -> None:
        """Fill the rest of `draws`, with moves fitted to where the chains have just been."""
        self._learn(self.drawn)
        self.drawn = True
        self._tune(self._length(_SHORT_RUN))
        n = len(draws) - draws.filled

        def keep(chain: int, first: int, flat: np.ndarray, of: Coordinates) -> None:
            draws.put(chain, draws.filled + first, flat, of.subjects, of.units)

        draws.complete(self.chains.run("Sampling", self.chains.sweeps(round(n * thin), 0.0), n, keep))

    def take_smaller_steps(self) -> None:
        """Respond to divergences."""
        self.target_accept = 1 - (1 - self.target_accept) / 2

    def _length(self, share: float) -> int:
        return max(8, round(share * (self.options.tune or _TUNE)))

    def _tune(self, n: int, with_group: bool = True, prior_power: float = 1.0) -> np.ndarray:
        """Make `n` iterations, and return the coefficients and sds as (value, chain, iteration)."""
        values = np.empty((len(self.times), self.options.chains, n))

        def keep(chain: int, first: int, flat: np.ndarray, of: Coordinates) -> None:
            values[:, chain, first : first + len(flat)] = flat[:, : len(values)].T

        self.chains.run("Tuning", self.chains.sweeps(n, self.target_accept, with_group), n, keep, prior_power)
        return values

    def _learn(self, slow: bool = False) -> None:
        """Fit the moves to the last run. Chains that are `slow` take up leaps for good."""
        chains, leaps = self.chains, self.chains.leaps.number
        chains.learn()
        if slow and chains.problem.pooled:
            leaps = int(np.clip(round(self.times.max() / _TIME_PER_LEAP), *_LEAPS))
        if leaps and not len(self.explored):
            # A funnel's mouth is rare only because of the prior, so a run under a weaker one finds it.
            self._aim(leaps)
            with chains.detour():
                self._tune(self._length(_EXPLORING), prior_power=_WEAKER_PRIOR)
                self.explored = chains.group_levels[::2]
        if leaps:
            self._aim(leaps)

    def _aim(self, leaps: int) -> None:
        chains, known = self.chains, np.vstack([self.chains.group_levels, self.explored])
        chains.leaps = geometry.leaps(chains.coordinates, known, self.times, leaps, chains.rng)

    def _pilot(self) -> None:
        """Measure how slowly the group level moves. Slow chains get leaps, and a longer warm-up."""
        n = first = self._length(_PILOT)
        while True:
            values = self._tune(n)
            if self.options.draws or self.chains.coordinates.apart:
                return
            self.times = autocorrelation_times(values)
            time = float(self.times.max())
            self.thin = round(float(np.clip(time / _AUTOCORRELATION, 1, MOST_THIN)), 1)
            if n >= min(_SHORTEST_PILOT * time, first * MOST_THIN):
                return
            coordinates = self.chains.coordinates
            vague = values.std(axis=(1, 2)) > _VAGUE * coordinates.prior_span()[1]
            self._learn(time > _SLOW and bool(vague[: len(coordinates.location)].any()))
            n = round(min(_NEXT_PILOT * time, 5 * n, first * MOST_THIN))

    def _search(self) -> None:
        """Find points in each subject's other modes, for jumps to aim at: where short runs from the prior end.

        The sds are widened, since a subject may enter a mode only while an sd is unusually large.
        """
        chains = self.chains
        climbs = [
            m._replace(jumps=m.jumps._replace(number=0)) for m in chains.sweeps(_SEARCH_LENGTH, 0.6, False)
        ]
        for _ in range(max(2, round(_SEARCHES * (self.options.tune or _TUNE)))):
            with chains.detour():
                for shard in chains.shards:
                    shard.points, shard.steps = (
                        shard.coordinates.scattered(shard.points, shard.rng),
                        shard.steps / 2,
                    )
                chains.run("Searching", climbs, 1, lambda *_: None)
                for shard in chains.shards:
                    shard.found = np.vstack([shard.found, shard.visited], dtype=np.float32)
