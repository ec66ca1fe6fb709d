"""Replay simulated bandits whose schedules are known, and compare with the players: python benchmarks/replays.py [N]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hierq as hq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import bandits

SEEDS, REPLAYS = 10, 2


def gap(kind: str, optimal: str, seed: int, subjects: int) -> float:
    """The true learner's replayed accuracy less the real one; NaN if the replay is refused."""
    trials, best, truth = bandits.bandit(kind, optimal, seed, subjects)
    try:
        replays = [hq.simulate("gain_loss", truth, trials, random_seed=[seed, k]) for k in range(REPLAYS)]
    except hq.InputError:
        return np.nan
    return np.mean([bandits.accuracy(replay, best) for replay in replays]) - bandits.accuracy(trials, best)


if __name__ == "__main__":
    subjects = int(sys.argv[1]) if sys.argv[1:] else 30
    print(f"{subjects} subjects, {SEEDS} seeds: task, optimal, refused, mean gap, largest gap")
    for kind in bandits.KINDS:
        for optimal in bandits.OPTIMAL:
            gaps = pd.Series([gap(kind, optimal, seed, subjects) for seed in range(SEEDS)])
            print(
                f"{kind:20} {optimal:7} {gaps.isna().sum():3} {gaps.mean():6.1f} {gaps.abs().max():6.1f}",
                flush=True,
            )
