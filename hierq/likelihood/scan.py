"""The likelihood as a `pytensor.scan` over lanes: what the PyMC model holds, and what JAX runs."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from hierq.learners import Learner
from hierq.learners.graph import StepGraph
from hierq.likelihood.lanes import Lanes


def scan_logits(learner: Learner, lanes: Lanes, x: Any) -> Any:
    """The log odds of option B on each trial of `lanes.observed`, from link-scale `x` (unit, parameter)."""
    graph = learner.graph.with_slots(lanes.slots.shape[1])
    natural = [p.natural(x[:, j], pt) for j, p in enumerate(learner.parameters.values())]
    rows, first, length = lanes.longest_first(lanes.answered)
    pieces, position, done = [], np.zeros(len(lanes.lane), dtype=int), 0
    # One scan for each band of lengths, so that a very long lane does not pad all the others.
    bands = np.floor(np.log(length[0] / length) / np.log(4))
    for band in np.unique(bands):
        starts, lengths = first[bands == band], length[bands == band]
        time = np.arange(lengths[0])[:, None]
        at = rows[starts + np.minimum(time, lengths - 1)]
        parameters = [column[units] for units in lanes.slots[lanes.owner[at[0]]].T for column in natural]
        pieces.append(_scan(graph, [lanes.fields[name][at] for name in graph.trial], parameters).ravel())
        real = time < lengths
        position[at[real]] = done + np.flatnonzero(real)
        done += at.size
    return pt.concatenate(pieces)[position[lanes.observed]]


def _scan(graph: StepGraph, fields: list[np.ndarray], parameters: list[Any]) -> Any:
    n_fields, n_state = len(fields), len(graph.state)
    blank = pt.zeros(fields[0].shape[1])

    def step(*values: Any) -> list[Any]:
        trial, state, rest = values[:n_fields], values[n_fields:][:n_state], values[n_fields + n_state :]
        return [value + blank for value in graph.vectorized(graph.advance, [*state, *trial, *rest])]

    firsts = [pt.as_tensor(field[0]) for field in fields]
    start = graph.vectorized(list(graph.start.values()), [*[None] * n_state, *firsts, *parameters])
    return pytensor.scan(
        step,
        sequences=[pt.as_tensor(field) for field in fields],
        outputs_info=[None, *(value + blank for value in start)],
        non_sequences=parameters,
        return_list=True,
        return_updates=False,
    )[0]


def compile_scan(learner: Learner, lanes: Lanes, mode: str = "NUMBA") -> Any:
    """Compile the scan into a function from link-scale values to each unit's log likelihood and the gradient."""
    x, at = pt.dmatrix("x"), lanes.observed
    pointwise = -pt.softplus(-lanes.sign[at] * scan_logits(learner, lanes, x))
    by_unit = pt.zeros(len(lanes.units))[lanes.unit[at]].inc(pointwise)
    return pytensor.function([x], [by_unit, pytensor.grad(pointwise.sum(), x)], mode=mode)
