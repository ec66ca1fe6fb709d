"""The log likelihood and its gradient, compiled from the step.

Time runs outside and a block of lanes inside, so that LLVM vectorises across lanes. Each lane carries the
derivatives of its state forward, so there is no tape. A trial is two short loops rather than one long one,
so that the processor can overlap their iterations.
"""

import ctypes
import threading
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from hierq.learners import Learner
from hierq.learners.graph import StepGraph
from hierq.learners.program import UnsupportedOpError
from hierq.likelihood.compile.cache import compiled
from hierq.likelihood.compile.codegen import FACTORS_PER_LOG, HEADER, Printer
from hierq.likelihood.compile.vector_math import JIT_OPTIONS
from hierq.likelihood.lanes import Lanes

WIDTH = 32
_DOUBLES = numba.types.CPointer(numba.float64)
# x, as (unit, parameter) on the link scale; its gradient, followed by each owner's log likelihood at the place
# of its first unit; the layout; and the trials.
_SIGNATURE = numba.float64(_DOUBLES, _DOUBLES, numba.types.CPointer(numba.int64), _DOUBLES)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4)

_SOURCE = """{header}
def kernel(x, gradient, layout, trials):
    n_units, n_blocks = layout[0], layout[1]
    work = np.zeros((3, n_units * {n_parameters}))
    natural, slope, total_slope = work[0], work[1], work[2]
    for u in range(n_units):
        i = u * {n_parameters}
        {links}
        gradient[n_units * {n_parameters} + u] = 0.0
    s = scratch({scratch})
    total, row = 0.0, 0
    for b in range(n_blocks):
        at = 2 + b * {block_size}
        for w in range({width}):
            {gather}
        for w in range({width}):
            {start}
        for t in range(layout[at]):
            for w in range({width}):
                {choose}
                sign = trials[row + w]
                y = sign * logit
                e = decay(-abs(y))
                {linear} += where(y > 0, 0.0, y)
                {product} *= 1.0 + e * abs(sign)
                {weight} = sign * where(y > 0, e, 1.0) / (1.0 + e)
            for w in range({width}):
                {learn}
            row += {row_size}
            if t % {factors} == {factors} - 1 or t == layout[at] - 1:
                for w in range({width}):
                    {linear} -= log({product})
                    {product} = 1.0
        for w in range({width}):
            total += {linear}
            gradient[n_units * {n_parameters} + layout[at + 1 + w] // {n_parameters}] += {linear}
            {scatter}
    for i in range(n_units * {n_parameters}):
        gradient[i] = total_slope[i] * slope[i]
    return total
"""

_kernels: dict[Any, Any] = {}


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A C function with the data that it reads. Call it with link-scale values, one row per unit."""

    function: Any
    layout: np.ndarray
    trials: np.ndarray

    @property
    def n_units(self) -> int:
        """How many parameter sets the function takes."""
        return int(self.layout[0])

    @property
    def addresses(self) -> np.ndarray:
        """Where the function, the layout and the trials are, and `n_units`, for compiled callers."""
        address = ctypes.cast(self.function, ctypes.c_void_p).value
        return np.array([address, self.layout.ctypes.data, self.trials.ctypes.data, self.n_units], np.int64)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The total log likelihood and its gradient."""
        x = np.ascontiguousarray(x, dtype=float)
        gradient = np.empty(x.size + self.n_units)
        pointers = (array.ctypes.data for array in (x, gradient, self.layout, self.trials))
        return self.function(*pointers), gradient[: x.size].reshape(x.shape)


def likelihood(learner: Learner, lanes: Lanes) -> Likelihood:
    """The kernel for these lanes or, for a step that it cannot take, the plain scan behind the same call."""
    graph = learner.graph.with_slots(lanes.slots.shape[1])
    key = (repr(graph.plain), *((p.lower, p.upper, p.link) for p in learner.parameters.values()))
    if graph.plain is not None and key not in _kernels:
        try:
            build = numba.cfunc(_SIGNATURE, cache=True, **JIT_OPTIONS)
            _kernels[key] = compiled(_source(learner, graph), lambda module: build(module.kernel))
        except UnsupportedOpError:  # in a derivative
            _kernels[key] = None
    if _kernels.get(key) is None:
        return _scan_likelihood(learner, lanes)
    return Likelihood(_CALLBACK(_kernels[key].address), *_pack(lanes, graph, len(learner.parameters)))


def _scan_likelihood(learner: Learner, lanes: Lanes) -> Likelihood:
    from hierq.likelihood.scan import compile_scan

    function = compile_scan(learner, lanes)
    n_units, n, lock = len(lanes.units), len(learner.parameters), threading.Lock()

    def call(x: int, out: int, *_: int) -> float:
        def view(address: int, size: int) -> np.ndarray:
            return np.frombuffer((ctypes.c_double * size).from_address(address))

        with lock:
            values, gradient = function(view(x, n_units * n).reshape(n_units, n))
        view(out, n_units * (n + 1))[:] = np.concatenate([gradient.ravel(), values])
        return float(values.sum())

    return Likelihood(_CALLBACK(call), np.array([n_units]), np.zeros(1))


def _pack(lanes: Lanes, graph: StepGraph, n_parameters: int) -> tuple[np.ndarray, np.ndarray]:
    """Lay lanes of similar length side by side. Padding repeats a lane's last trial, uncounted."""
    rows, first, length = lanes.longest_first(lanes.answered)
    spare = -len(first) % WIDTH
    first, length = np.pad(first, (0, spare), mode="edge"), np.pad(length, (0, spare))
    first, length = first.reshape(-1, WIDTH), length.reshape(-1, WIDTH)
    steps = length[:, 0]
    block = np.repeat(np.arange(len(steps)), steps)
    time = (np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps))[:, None]
    at = rows[first[block] + np.minimum(time, np.maximum(length[block] - 1, 0))]
    columns = [lanes.sign[at] * (time < length[block]), *(lanes.fields[name][at] for name in graph.trial)]
    offsets = lanes.slots[lanes.owner[rows[first]]].transpose(0, 2, 1).reshape(len(steps), -1) * n_parameters
    layout = np.concatenate([[len(lanes.units), len(steps)], np.column_stack([steps, offsets]).ravel()])
    return layout.astype(np.int64), np.stack(columns, axis=1)


def _tangents(graph: StepGraph) -> dict[tuple[Any, Any], Any]:
    """A symbol for each derivative of a state variable by a parameter that can be other than zero."""
    reach = {v: set(ancestors([graph.outputs[name], graph.start[name]])) for name, v in graph.state.items()}
    for _ in graph.state:
        reach = {v: seen.union(*(reach[s] for s in reach if s in seen)) for v, seen in reach.items()}
    return {(s, p): pt.dscalar() for s in reach for p in graph.parameters.values() if p in reach[s]}


def _push(
    output: Any, graph: StepGraph, tangents: dict[tuple[Any, Any], Any], times: Any = 1.0
) -> dict[Any, Any]:
    """`times` the total derivative of `output` by each parameter, by the chain rule through the state."""
    inputs = [*graph.state.values(), *graph.parameters.values()]
    seed = {output: pt.as_tensor(times, dtype="float64")}
    slopes = pytensor.grad(None, inputs, known_grads=seed, disconnected_inputs="ignore")
    partial = dict(zip(inputs, slopes, strict=True))
    return {
        p: sum((partial[s] * d for (s, q), d in tangents.items() if q is p), partial[p])
        for p in graph.parameters.values()
    }


def _source(learner: Learner, graph: StepGraph) -> str:
    tangents = _tangents(graph)
    x, weight = pt.dscalar(), pt.dscalar()
    sums = {p: pt.dscalar() for p in graph.parameters.values()}
    extra = (x, weight, *tangents.values(), *sums.values())
    out = Printer(graph.names | {v: f"d{i}" for i, v in enumerate(extra)}, WIDTH)
    parameters = list(graph.parameters.values())
    n = len(learner.parameters)

    links = []
    for j, parameter in enumerate(learner.parameters.values()):
        value = parameter.natural(x, pt)
        targets = {f"natural[i + {j}]": value, f"slope[i + {j}]": pytensor.grad(value, x)}
        links.append(out.block(targets, {x: f"x[i + {j}]"}, 2))

    cells = {v: out.cell() for v in (*parameters, *graph.state.values(), *extra[1:])}
    linear, product = out.cell(), out.cell()
    reads = cells | {v: f"trials[row + {(i + 1) * WIDTH} + w]" for i, v in enumerate(graph.trial.values())}
    place = {p: f"layout[at + {1 + k // n * WIDTH} + w] + {k % n}" for k, p in enumerate(parameters)}

    def assignments(values: dict[str, Any], carried: dict[tuple[Any, Any], Any]) -> dict[str, Any]:
        targets = {}
        for name, s in graph.state.items():
            targets[cells[s]] = values[name]
            pushed = _push(values[name], graph, carried)
            targets |= {cells[tangents[s, p]]: pushed[p] for p in parameters if (s, p) in tangents}
        return targets

    logit = graph.outputs["logit"]
    learn = {cells[sums[p]]: sums[p] + slope for p, slope in _push(logit, graph, tangents, weight).items()}
    learn |= assignments(graph.outputs, tangents)
    constant = out.hoist([logit, *learn.values()], [v for v in reads if v not in sums])
    zero, one = pt.constant(0.0), pt.constant(1.0)
    start = assignments(graph.start, {}) | {cell: node for node, cell in constant.items()}
    start |= dict.fromkeys([*(cells[total] for total in sums.values()), linear], zero) | {product: one}

    def lines(texts: Any, indent: int) -> str:
        return ("\n" + "    " * indent).join(texts)

    return _SOURCE.format(
        header=HEADER, width=WIDTH, factors=FACTORS_PER_LOG, n_parameters=n, linear=linear, product=product,
        scratch=out.size, row_size=WIDTH * (1 + len(graph.trial)), block_size=1 + WIDTH * len(parameters) // n,
        links=lines(links, 2),
        gather=lines((f"{cells[p]} = natural[{place[p]}]" for p in parameters), 3),
        start=out.block(start, reads, 3),
        choose=out.block({"logit": logit}, reads | constant, 4), weight=cells[weight],
        learn=out.block(learn, reads | constant, 4),
        scatter=lines((f"total_slope[{place[p]}] += {cells[sums[p]]}" for p in parameters), 3),
    )  # fmt: skip
