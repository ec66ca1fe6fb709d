"""The likelihood as a `pytensor.scan` over lanes: what the PyMC Op holds, and what JAX runs."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from hierq.learners import Learner
from hierq.learners.program import to_pytensor
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.unrolled import Unrolled, unroll


@pytensor.config.change_flags(floatX="float64")
def scan(learner: Learner, lanes: Lanes, x: Any, *, linked: bool = True) -> Any:
    """The log probability of each trial of `lanes.observed`, from `x` (unit, parameter), as `unroll` takes it."""
    step = unroll(learner, lanes, lanes.answered, linked=linked)
    names, (_, first, length) = step.fields(*step.score), lanes.longest_first(lanes.answered)
    pieces, position, done = [], np.zeros(len(lanes.lane), dtype=int), 0
    # One scan for each band of lengths, so that a very long lane does not pad all the others.
    bands = np.floor(np.log(length[0] / length) / np.log(4))
    for band in np.unique(bands):
        lengths = length[bands == band]
        at, real = lanes.side_by_side(first[bands == band], lengths, np.arange(lengths[0])[:, None])
        parameters = [
            x[units, j] for units in lanes.slots[lanes.owner[at[0]]].T for j in range(len(learner.parameters))
        ]
        pieces.append(_scan(step, names, lanes.matrix(names, at), parameters).ravel())
        position[at[real]] = done + np.flatnonzero(real)
        done += at.size
    return pt.concatenate(pieces)[position[lanes.observed]]


def _scan(step: Unrolled, names: list[str], trials: np.ndarray, parameters: list[Any]) -> Any:
    blank = pt.zeros(trials.shape[2])

    def one_trial(row: Any, *values: Any) -> list[Any]:
        known = {n.value: v for n, v in zip([*step.after, *step.parameters], values, strict=True)}
        known |= {name: row[i] for i, name in enumerate(names)}
        return [
            value + blank
            for value in to_pytensor([step.log_probability, *step.after.values()], known.__getitem__)
        ]

    return pytensor.scan(
        one_trial,
        sequences=[pt.as_tensor(trials)],
        outputs_info=[None, *[blank] * len(step.after)],
        non_sequences=parameters,
        return_list=True,
        return_updates=False,
    )[0]
