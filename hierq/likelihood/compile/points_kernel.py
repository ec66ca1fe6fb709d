"""One owner's log likelihood at very many parameter values, compiled from the step.

Each element of a vector is a point. Parameters that never touch the state, such as the temperature, can be crossed
with those points in an inner loop, so that values are learned once for all of theirs. Where one of those doubles the
log odds of the one before, as half the temperature does, a square replaces the exponential.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from hierq.learners import Learner
from hierq.learners.program import (
    FUNCTIONS,
    Node,
    as_node,
    degree,
    following,
    frontier,
    ordered,
    substitute,
    switch,
    symbol,
)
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
            REGISTER * (4 if len(step.after) < 64 else 1),
        )
        moving = following(step.score, crossed)
        kept = following(step.score, [*step.after, *(p for p in step.parameters if p not in crossed)])
        taped = [n for n in frontier(step.score, moving) if n in kept]
        self._tape, self._degree = (len(taped) + 1) * DIVISORS_PER_LOG * self._width, _degree(step, crossed)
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
        return np.vstack([self.of_owner(o, by_unit[owners == o]) for o in np.unique(owners)]).sum(axis=0)

    def _sums(
        self, at: np.ndarray, outer: np.ndarray, inner: np.ndarray | None, row: np.ndarray, n_rows: int
    ) -> np.ndarray:
        inner = np.zeros((1, 0)) if inner is None else as_inputs(self.learner, self.inner, inner.T).T
        points = aligned(as_inputs(self.learner, self.outer, outer), self._width)
        # A stretch of trials adds to one row of the result, with one log.
        new = (np.diff(row, prepend=-1) != 0) | (np.arange(len(at)) % DIVISORS_PER_LOG == 0)
        starts, (order, doubles) = np.flatnonzero(new), _in_runs(inner, self._degree)
        stretches = np.column_stack([starts, np.diff(starts, append=len(at)), row[starts]]).ravel()
        sizes = [points.shape[1] // self._width, len(inner), len(starts)]
        layout = np.concatenate([sizes, order, doubles, stretches]).astype(np.int64)
        out, tape = np.zeros((n_rows, len(inner), points.shape[1])), np.empty(self._tape + 8)
        tape = tape[-tape.ctypes.data % 64 // 8 :]
        self._kernel(layout, self._trials[at], points, np.ascontiguousarray(inner, float), tape, out)
        return out[..., : outer.shape[1]]


def _degree(step: Unrolled, crossed: list[Node]) -> int | None:
    """1 if a choice's log odds are proportional to the one crossed parameter, and -1 if to its inverse."""
    term, divisor = step.score
    powers = [n for n in ordered([divisor]) if n.operation == "exp"]
    if len(crossed) != 1 or not powers:
        return None
    scored = substitute({0: divisor}, {powers[-1]: symbol("odds"), symbol("scored"): 1})[0]
    degrees = degree([term, *powers[-1].arguments], crossed[0])
    return int(degrees[0]) if scored is 1 + symbol("odds") and degrees in ([1, 1], [-1, -1]) else None


def _in_runs(inner: np.ndarray, degree: int | None) -> tuple[np.ndarray, np.ndarray]:
    """An order of the inner points, and which in that order double the log odds of the one before."""
    if degree is None:
        return np.arange(len(inner)), np.zeros(len(inner))
    mantissa, power = np.frexp(inner[:, 0])
    order = np.lexsort((power * degree, mantissa))
    mantissa, power = mantissa[order], power[order]
    # Each square doubles the rounding error, so every eighth power starts afresh.
    return order, np.append(
        False, (np.diff(mantissa) == 0) & (np.diff(power) * degree == 1) & (power[1:] % 8 != 1)
    )


def _write(step: Unrolled, names: list[str], crossed: list[Node], taped: list[Node], width: int) -> Printer:
    f = Printer([INTEGER, *[DOUBLE] * 5], width)
    layout, trials, outer, inner, odds_tape, out = f.arguments
    total, product, odds, fields = (
        symbol("total"),
        symbol("product"),
        symbol("odds"),
        list(map(symbol, names)),
    )
    tape, own = odds_tape + DIVISORS_PER_LOG * width, [p for p in step.parameters if p not in crossed]
    with f.loop(layout[0]) as block:
        known = {p: f.load(outer + (layout[0] * i + block) * width) for i, p in enumerate(own)}
        state, sums = f.variables(dict.fromkeys(step.after, 0.0)), f.variables({total: 0.0, product: 1.0})
        with f.loop(layout[2]) as number:
            stretch = layout + 3 + layout[1] * 2 + number * 3
            first, length = stretch[0], stretch[1]
            with f.loop(length) as t:
                now = known | f.spread_row(trials, first + t, fields) | f.read(state)
                for i, value in enumerate(f.evaluate(taped, now)):
                    f.store(tape + (t * len(taped) + i) * width, value)
                f.assign(state, step.after, now)
            with f.loop(layout[1]) as place:
                k, doubles = layout[place + 3], layout[layout[1] + place + 3].value
                point = f.spread_row(inner, k, crossed)
                kept = f.read(sums) | {odds: f.spread(f.builder.sitofp(doubles, DOUBLE))}
                f.assign(sums, {total: switch(odds, 2 * total, 0), product: as_node(1)}, kept)
                with f.builder.if_else(f.builder.trunc(doubles, ir.IntType(1))) as (squaring, afresh):
                    with squaring, f.loop(length) as t:
                        now = f.read(sums) | {odds: f.load(odds_tape + t * width)}
                        f.store(odds_tape + t * width, *f.evaluate([odds * odds], now))
                        f.assign(sums, {product: product + product * (odds * odds)}, now)
                    with afresh, f.loop(length) as t:
                        now = point | f.spread_row(trials, first + t, fields) | f.read(sums)
                        now |= {n: f.load(tape + (t * len(taped) + i) * width) for i, n in enumerate(taped)}
                        f.store(odds_tape + t * width, *f.evaluate([step.score[1] - 1], now))
                        f.assign(sums, {total: total + step.score[0], product: product * step.score[1]}, now)
                target = out + ((stretch[2] * layout[1] + k) * layout[0] + block) * width
                f.store(
                    target,
                    f.builder.fadd(
                        f.load(target), *f.evaluate([total - FUNCTIONS.log(product)], f.read(sums))
                    ),
                )
    f.builder.ret(DOUBLE(0))
    return f
