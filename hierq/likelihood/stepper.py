"""Run a learner's step trial by trial on NumPy arrays, for many parameter sets at once."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from scipy.special import expit

from hierq.learners import Learner
from hierq.learners.graph import StepGraph
from hierq.likelihood.lanes import Lanes

# How many numbers one array of trial-wise values may hold; callers work through draws in chunks this big.
CHUNK_CELLS = 4_000_000
# A PyTensor function keeps its arguments in shared storage.
_LOCK = threading.Lock()


@lru_cache(maxsize=64)
def _function(graph: StepGraph, names: tuple[str, ...] | None) -> Any:
    """The named outputs (None: the starting state) as a NumPy function of (draw, lane) arrays."""
    inputs = [pt.dmatrix() for _ in graph.inputs]
    outputs = graph.start.values() if names is None else [graph.outputs[name] for name in names]
    return pytensor.function(
        inputs,
        graph.vectorized(list(outputs), inputs),
        mode=Mode(linker="py", optimizer=None),
        on_unused_input="ignore",
        trust_input=True,
    )


def chunks(n_draws: int, n_trials: int) -> Iterator[slice]:
    """Split draws so that each part's trial-wise arrays stay small."""
    size = max(1, CHUNK_CELLS // n_trials)
    return (slice(start, start + size) for start in range(0, n_draws, size))


def lane_batches(n_draws: int, lanes: Lanes) -> Iterator[np.ndarray]:
    """Split trials, by whole lanes, so that each part's arrays of all draws stay small."""
    batch = np.searchsorted(lanes.lane, lanes.lane) // max(1, CHUNK_CELLS // n_draws)
    return (batch == number for number in np.unique(batch))


def run(
    learner: Learner,
    lanes: Lanes,
    values: np.ndarray,
    record: Sequence[str],
    payoffs: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
    keep: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Step through every lane with natural-scale `values` (draw, unit, parameter).

    The learner sees the recorded choices or, given `payoffs` (draw, trial, option), makes its own on the
    answered trials. Returns a (draw, trial) array for each name in `record`: a state variable before the
    trial, an output of the step, or a trial field. `keep` picks whole lanes, and the trials returned.
    """
    graph, n_draws = learner.graph, len(values)
    kept, first, length = lanes.longest_first(np.ones(len(lanes.rows), bool) if keep is None else keep)
    reported = tuple(dict.fromkeys([*graph.state, *(name for name in record if name in graph.outputs)]))
    recorded = {name: np.empty((n_draws, len(kept))) for name in record}
    by_parameter = np.moveaxis(np.asarray(values, dtype=float), -1, 0)
    state = [np.zeros((n_draws, len(first)))] * len(graph.state)

    def call(names: tuple[str, ...] | None) -> list[np.ndarray]:
        with _LOCK, np.errstate(all="ignore"):
            outputs = _function(graph, names)(*state, *(trial[name] for name in graph.trial), *parameters)
        return [np.broadcast_to(output, shape) for output in outputs]

    for t in range(length[0]):
        here = first[length > t] + t
        at, shape = kept[here], (n_draws, len(here))
        trial = {name: np.broadcast_to(field[at], shape) for name, field in lanes.fields.items()}
        parameters = by_parameter[:, :, lanes.unit[at]]
        state = call(None) if t == 0 else [value[:, : len(at)] for value in state]
        if payoffs is not None and rng is not None:
            own = rng.random(shape) < expit(call(("logit",))[0])
            # Trials before a window that carries over are history, so they stay as recorded.
            playing = lanes.in_window[at]
            a, b = payoffs[:, at, 0], payoffs[:, at, 1]
            played = {"choice": own, "outcome": np.where(own, b, a), "forgone": np.where(own, a, b)}
            trial |= {name: np.where(playing, value, trial[name]) for name, value in played.items()}
        after = dict(zip(reported, call(reported), strict=True))
        visible = trial | after | dict(zip(graph.state, state, strict=True))
        for name, array in recorded.items():
            array[:, here] = visible[name]
        state = [
            np.where(lanes.answered[at], after[n], old) for n, old in zip(graph.state, state, strict=True)
        ]
    return recorded


def one_step(
    learner: Learner, lanes: Lanes, values: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A response to each trial after the recorded history: ``choice`` is (draw, trial) places in `lanes.options`."""
    chance = expit(run(learner, lanes, values, ["logit"])["logit"])
    return {"choice": (rng.random(chance.shape) < chance).astype(float)}


def pointwise(
    learner: Learner, lanes: Lanes, values: np.ndarray, keep: np.ndarray | None = None
) -> np.ndarray:
    """The log probability of each choice (draw, trial); 0 for trials outside the likelihood."""
    logit = run(learner, lanes, values, ["logit"], keep=keep)["logit"]
    sign = lanes.sign if keep is None else lanes.sign[keep]
    with np.errstate(invalid="ignore"):
        y = sign * logit
        return np.where(sign == 0, 0.0, np.minimum(y, 0) - np.log1p(np.exp(-np.abs(y))))
