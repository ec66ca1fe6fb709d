"""The threads of a run: one for each chain's shard of the subjects."""

import ctypes
import itertools
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from queue import SimpleQueue

import numpy as np

from hierq.sampling.acceptance import Member

_Meeting = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4)


class _Team:
    """The shards of one chain, which pass `cores` turns down the line and sum their posts when all have had one.

    A barrier would wake every thread at once, to fight over the interpreter lock.
    """

    def __init__(self, shards: int, width: int, cores: int) -> None:
        self.board, self.total, self.cores = np.zeros((shards, width)), np.zeros(width), min(cores, shards)
        self.turns: list[SimpleQueue] = [SimpleQueue() for _ in range(shards)]
        self.ended, self.stopped, self.meeting = itertools.count(1), False, _Meeting(self._meet)
        self._start(self.cores)

    def play(self, shard: int, work: Callable[[int, Member], None], chain: int) -> None:
        address = ctypes.cast(self.meeting, ctypes.c_void_p).value or 0
        self.turns[shard].get()
        work(chain, Member(shard, 1 / len(self.board), self.board[shard], self.total, address))
        self._pass(shard)

    def stop(self) -> None:
        self.stopped = True
        self._start(len(self.turns))

    def _start(self, count: int) -> None:
        for turn in self.turns[:count]:
            turn.put(None)

    def _pass(self, shard: int) -> None:
        if shard + self.cores < len(self.turns):
            self.turns[shard + self.cores].put(None)
        elif next(self.ended) % self.cores == 0:
            with np.errstate(all="ignore"):  # a diverging path overflows
                self.board.sum(axis=0, out=self.total)
            self._start(self.cores)

    def _meet(self, shard: int | None, *_: None) -> float:
        if not self.stopped:
            self._pass(shard := shard or 0)  # ctypes gives None for 0
            self.turns[shard].get()
        return 0.0


def run(
    work: Callable[[int, Member], None],
    shape: tuple[int, int, int],
    cores: int,
    report: Callable[[], None],
    stop: np.ndarray,
) -> None:
    """Call `work` for each chain and shard, `cores` at a time, and `report` meanwhile.

    `shape` counts the chains, the shards and the values that they may sum. On Ctrl-C or an error, `stop` is set.
    """
    chains, shards, width = shape
    teams = [_Team(shards, width, max(1, cores // chains)) for _ in range(chains)]
    with ThreadPoolExecutor(shards * min(chains, cores)) as pool:
        try:
            running = {pool.submit(teams[c].play, s, work, c) for c, s in np.ndindex(chains, shards)}
            while running:
                done, running = wait(running, 0.1, FIRST_EXCEPTION)
                for task in done:
                    task.result()
                if running:
                    report()
        finally:
            stop[:] = 1
            for team in teams:
                team.stop()
