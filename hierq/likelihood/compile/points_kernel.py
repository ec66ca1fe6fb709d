"""One owner's log likelihood at very many parameter values, compiled from the step.

Each element of a vector is a point. Parameters that never touch the state, such as the temperature, can be crossed
with those points in an inner loop, so that values are learned once for all of theirs.
"""

from collections.abc import Sequence

import numpy as np

from hierq.learners import Learner
from hierq.learners.program import FUNCTIONS, Node, following, frontier, symbol
from hierq.likelihood.compile.printer import (
    DIVISORS_PER_LOG,
    DOUBLE,
    INTEGER,
    REGISTER,
    Printer,
    aligned,
    kernel,
)
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.unrolled import Unrolled, as_inputs, unroll


class PointLikelihood:
    """Evaluates sets of whole lanes that share an owner.

    Parameters
    ----------
    inner : sequence of str
        Parameters to cross with the points, where values do not carry over between units. They must be among
        the graph's `choice_parameters`.
    """

    def __init__(self, learner: Learner, lanes: Lanes, inner: Sequence[str] = ()) -> None:
        self.learner, self.lanes, self.inner = learner, lanes, list(inner)
        self.outer = [name for name in learner.parameters if name not in inner]
        step = unroll(learner, lanes, lanes.answered)
        names = step.fields(*step.score) or ["choice"]
        crossed = [step.parameters[list(learner.parameters).index(name)] for name in inner]
        self._trials, self._width = (
            lanes.matrix(names, slice(None)),
            REGISTER * (4 if len(step.after) < 6 else 2),
        )
        moving = following(step.score, crossed)
        kept = following(step.score, [*step.after, *(p for p in step.parameters if p not in crossed)])
        taped = [n for n in frontier(step.score, moving) if n in kept]
        self._tape = len(taped) * DIVISORS_PER_LOG * self._width
        self._kernel = kernel(
            lambda: _write(step, names, crossed, taped, self._width),
            [*step.score, *step.after, *step.after.values(), *step.parameters, *crossed],
            self._width,
        )

    def __call__(self, at: np.ndarray, outer: np.ndarray, inner: np.ndarray | None = None) -> np.ndarray:
        """The log likelihood of trials `at`, as (inner point, outer point).

        `outer` is (parameter, point) and `inner` is (point, parameter), both on the natural scale.
        """
        return self._sums(at, outer, inner, np.zeros(len(at), int), 1)[0]

    def of_owner(self, owner: int, natural: np.ndarray) -> np.ndarray:
        """The log likelihood of each of an owner's units, as (unit, point), from (unit, parameter, point).

        A unit's term depends only on its own parameters and those of the units whose trials came before.
        """
        at, units = self.lanes.answered_by_owner[owner], self.lanes.slots[owner]
        points = natural[units - units[0]].reshape(-1, natural.shape[2])
        return self._sums(at, points, None, self.lanes.unit[at] - units[0], len(natural))[:, 0]

    def of_subject(self, subject: int, natural: np.ndarray) -> np.ndarray:
        """A subject's log likelihood at each point of `natural`, whose rows run over (unit, parameter)."""
        owners = self.lanes.owner_of_unit[self.lanes.subject_of_unit == subject]
        by_unit = natural.reshape(len(owners), -1, natural.shape[1])
        return sum(self.of_owner(owner, by_unit[owners == owner]).sum(axis=0) for owner in np.unique(owners))

    def _sums(
        self, at: np.ndarray, outer: np.ndarray, inner: np.ndarray | None, row: np.ndarray, n_rows: int
    ) -> np.ndarray:
        inner = np.zeros((1, 0)) if inner is None else as_inputs(self.learner, self.inner, inner.T).T
        points = aligned(as_inputs(self.learner, self.outer, outer), self._width)
        # A stretch of trials adds to one row of the result, with one log.
        starts = np.flatnonzero(
            (np.diff(row, prepend=-1) != 0) | (np.arange(len(at)) % DIVISORS_PER_LOG == 0)
        )
        stretches = np.column_stack([starts, np.diff(starts, append=len(at)), row[starts]])
        layout = np.append([points.shape[1] // self._width, len(inner), len(starts)], stretches).astype(
            np.int64
        )
        out = np.zeros((n_rows, len(inner), points.shape[1]))
        tape = np.empty(self._tape + 8)
        self._kernel(
            layout,
            self._trials[at],
            points,
            np.ascontiguousarray(inner, float),
            tape[-tape.ctypes.data % 64 // 8 :],
            out,
        )
        return out[..., : outer.shape[1]]


def _write(step: Unrolled, names: list[str], crossed: list[Node], taped: list[Node], width: int) -> Printer:
    f = Printer([INTEGER, *[DOUBLE] * 5], width)
    layout, trials, outer, inner, tape, out = f.arguments
    total, product, fields = symbol("total"), symbol("product"), [symbol(name) for name in names]
    with f.loop(layout[0]) as block:
        own = [p for p in step.parameters if p not in crossed]
        known = {p: f.load(outer + (layout[0] * i + block) * width) for i, p in enumerate(own)}
        state = f.variables(dict.fromkeys(step.after, 0.0))
        with f.loop(layout[2]) as number:
            stretch = layout + 3 + number * 3
            with f.loop(stretch[1]) as t:
                now = known | f.spread_row(trials, stretch[0] + t, fields) | f.read(state)
                for i, value in enumerate(f.evaluate(taped, now)):
                    f.store(tape + (t * len(taped) + i) * width, value)
                f.assign(state, step.after, now)
            with f.loop(layout[1]) as k:
                sums, point = f.variables({total: 0.0, product: 1.0}), f.spread_row(inner, k, crossed)
                with f.loop(stretch[1]) as t:
                    now = point | f.spread_row(trials, stretch[0] + t, fields) | f.read(sums)
                    now |= {n: f.load(tape + (t * len(taped) + i) * width) for i, n in enumerate(taped)}
                    f.assign(sums, {total: total + step.score[0], product: product * step.score[1]}, now)
                target = out + ((stretch[2] * layout[1] + k) * layout[0] + block) * width
                found = f.evaluate([total - FUNCTIONS.log(product)], f.read(sums))[0]
                f.store(target, f.builder.fadd(f.load(target), found))
    f.builder.ret(DOUBLE(0))
    return f
