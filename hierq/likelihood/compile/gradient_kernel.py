"""The log likelihood and its gradient, compiled from the step.

Each element of a vector is a lane. A sweep forward in time only learns, and tapes the state that each trial reads.
A reverse sweep scores each trial from the tape and carries the state's adjoints back.
"""

from dataclasses import dataclass

import numpy as np

from hierq.learners import Learner
from hierq.learners.program import FUNCTIONS, following, frontier, ordered, sweep, symbol
from hierq.likelihood.compile.printer import (
    DIVISORS_PER_LOG,
    DOUBLE,
    INTEGER,
    REGISTER,
    Index,
    Kernel,
    Printer,
    aligned,
    kernel,
)
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.unrolled import Unrolled, unroll


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A C function with the data that it reads. Call it with one row of parameters per unit.

    The function takes x, as (unit, parameter); room for the gradient, followed by each owner's log likelihood at
    the place of its first unit; the layout; and the trials. It returns the total.
    """

    function: Kernel
    layout: np.ndarray
    trials: np.ndarray

    @property
    def n_units(self) -> int:
        """How many parameter sets the function takes."""
        return int(self.layout[0])

    @property
    def addresses(self) -> np.ndarray:
        """Where the function, the layout and the trials are, and `n_units`, for compiled callers."""
        return np.array(
            [self.function.address, self.layout.ctypes.data, self.trials.ctypes.data, self.n_units], np.int64
        )

    def by_unit(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each owner's log likelihood, at the place of its first unit, and the gradient."""
        return self._run(x)[:2]

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The total log likelihood and its gradient."""
        _, gradient, total = self._run(x)
        return total, gradient

    def _run(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        x = np.ascontiguousarray(x, dtype=float)
        out = np.empty(x.size + self.n_units)
        total = self.function(x, out, self.layout, self.trials)
        return out[x.size :], out[: x.size].reshape(x.shape), total


def likelihood(learner: Learner, lanes: Lanes, *, linked: bool = True) -> Likelihood:
    """The kernel for these lanes, which takes link-scale values or, unless `linked`, those that `unroll` describes."""
    step = unroll(learner, lanes, lanes.answered, linked=linked, padded=True)
    names, (_, first, length) = step.fields(*step.score), lanes.longest_first(lanes.answered)
    # Two registers' worth of lanes overlap their latencies, unless one would be empty or the step is too long.
    short = len(ordered([*step.score, *step.after.values()])) < 110
    width = REGISTER * (2 if short and (length > length[0] / 2).sum() > REGISTER else 1)
    spare = -len(first) % width
    first, length = (
        np.pad(first, (0, spare), "edge").reshape(-1, width),
        np.pad(length, (0, spare)).reshape(-1, width),
    )
    steps = length[:, 0]
    block = np.repeat(np.arange(len(steps)), steps)
    time = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps)
    at, real = lanes.side_by_side(first[block], length[block], time[:, None])
    trials = aligned(lanes.matrix(names, at))
    trials[:, names.index("scored")] *= real
    units = lanes.slots[lanes.owner[lanes.side_by_side(first, length, np.array(0))[0]]].reshape(
        len(steps), -1
    )
    blocks = np.column_stack([steps, np.cumsum(steps) - steps, units])
    layout = np.concatenate([[len(lanes.units), len(steps)], blocks.ravel()]).astype(np.int64)
    sizes, nodes = (
        (len(learner.parameters), width),
        [*step.score, *step.after, *step.after.values(), *step.read],
    )
    return Likelihood(
        kernel(lambda: _write(step, names, *sizes), nodes, len(step.parameters), *sizes), layout, trials
    )


def _write(step: Unrolled, names: list[str], n: int, width: int) -> Printer:
    term, divisor = step.score
    roots, fields = [term, divisor, *step.after.values()], [symbol(name) for name in names]
    # What depends on the parameters alone is computed before the sweeps, and differentiated after them.
    steady = frontier(roots, following(roots, [*step.after, *fields]))
    adjoints = {cell: symbol(f"adjoint {i}") for i, cell in enumerate([*step.after, *steady])}
    seeds = [(term, 1), (divisor, -1 / divisor), *((new, adjoints[cell]) for cell, new in step.after.items())]
    found = dict(zip(adjoints.values(), sweep(seeds, list(adjoints)), strict=True))
    total, product = symbol("total"), symbol("product")
    backward = found | {adjoints[s]: adjoints[s] + found[adjoints[s]] for s in steady}
    backward |= {total: total + term, product: product * divisor}
    taped = [
        r for r in ordered(backward.values(), {*step.read, *steady}) if r in step.read and r not in steady
    ]

    f = Printer([DOUBLE, DOUBLE, INTEGER, DOUBLE], width)
    b, (x, out, layout, trials), n_levels = f.builder, f.arguments, len(step.parameters) // n
    with f.loop(layout[0] * (n + 1)) as place:
        out[place] = DOUBLE(0)
    memory = f.call("malloc", DOUBLE.as_pointer(), (layout[2] * (len(taped) * width * 8) + 64).value)
    tape = Index(
        b, b.inttoptr(b.and_(b.add(b.ptrtoint(memory, INTEGER), INTEGER(63)), INTEGER(-64)), memory.type)
    )
    staging, whole = f.room((len(step.parameters) + 1) * width), f.room(1)
    whole[0] = DOUBLE(0)
    with f.loop(layout[1]) as number:
        block = layout + 2 + number * (2 + n_levels * width)
        with f.loop(width) as w:
            for i in range(len(step.parameters)):
                staging[w + i * width] = x[block[w * n_levels + 2 + i // n] * n + i % n]
        known = {p: f.load(staging + i * width) for i, p in enumerate(step.parameters)}
        f.evaluate(steady, known)

        def at(t: Index) -> dict:
            row = trials + (block[1] + t) * (len(fields) * width)
            return known | {field: f.load(row + i * width) for i, field in enumerate(fields)}

        state = f.variables(dict.fromkeys(step.after, 0.0))
        with f.loop(block[0]) as t:
            now = at(t) | f.read(state)
            for i, value in enumerate(f.evaluate(taped, now)):
                f.store(tape + (t * len(taped) + i) * width, value)
            f.assign(state, step.after, now)

        sums = f.variables(dict.fromkeys(backward, 0.0) | {product: 1.0})
        with f.loop(block[0]) as done:
            t = block[0] + (done + 1) * -1
            now = at(t) | {r: f.load(tape + (t * len(taped) + i) * width) for i, r in enumerate(taped)}
            f.assign(sums, backward, now | f.read(sums))
            with b.if_then(
                b.icmp_signed("==", b.and_(t.value, INTEGER(DIVISORS_PER_LOG - 1)), INTEGER(0)), likely=False
            ):
                f.assign(
                    sums, {total: total - FUNCTIONS.log(product), product: product * 0 + 1}, f.read(sums)
                )

        results = [*sweep([(s, adjoints[s]) for s in steady], step.parameters), total]
        for i, value in enumerate(f.evaluate(results, known | f.read(sums))):
            f.store(staging + i * width, value)
        with f.loop(width) as w:
            for i in range(len(step.parameters)):
                out.add(block[w * n_levels + 2 + i // n] * n + i % n, staging[w + i * width])
            for target in (out + layout[0] * n + block[w * n_levels + 2], whole):
                target.add(0, staging[w + len(step.parameters) * width])
    f.call("free", DOUBLE, memory)
    b.ret(whole[0])
    return f
