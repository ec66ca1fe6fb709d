"""The likelihood as PyTensor Ops. They run the kernels under Numba, C and Python, and become the scan under JAX."""

from functools import cached_property
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_njit, register_funcify_and_cache_key
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from hierq.learners import Learner
from hierq.likelihood import stepper
from hierq.likelihood.compile import gradient_kernel
from hierq.likelihood.compile.pointers import call_at
from hierq.likelihood.lanes import Lanes
from hierq.likelihood.scan import scan


class LogLikelihood(Op):
    """From x (unit, parameter) to each owner's log likelihood, at the place of its first unit, and the gradient.

    x is on the link scale if `linked`; otherwise only parameters that vary by trial are.
    """

    def __init__(self, learner: Learner, lanes: Lanes, linked: bool) -> None:
        self.learner, self.lanes, self.linked = learner, lanes, linked

    def __reduce__(self) -> Any:
        # Machine code stays behind when a model is sent to another process.
        return LogLikelihood, (self.learner, self.lanes, self.linked)

    @cached_property
    def kernel(self) -> gradient_kernel.Likelihood:
        """The compiled function and its data."""
        return gradient_kernel.likelihood(self.learner, self.lanes, linked=self.linked)

    def scan(self, x: Any) -> Any:
        """Each scored trial's log probability, by `pytensor.scan`."""
        return scan(self.learner, self.lanes, x, linked=self.linked)

    def natural(self, x: np.ndarray) -> np.ndarray:
        """Values of x as one draw on the natural scale."""
        on_link, known = self.learner.graph(self.lanes.n_options).on_link, self.learner.parameters.items()
        return np.stack(
            [
                p.natural(v) if self.linked or n in on_link else v
                for v, (n, p) in zip(x.T, known, strict=True)
            ],
            1,
        )[None]

    def make_node(self, x: Any) -> Any:
        """Take x."""
        shape = len(self.lanes.units), len(self.learner.parameters)
        x = pt.specify_shape(pt.as_tensor(x).astype("float64"), shape)
        return Apply(self, [x], [pt.tensor(dtype="float64", shape=s) for s in (shape[:1], shape)])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Call the kernel."""
        outputs[0][0], outputs[1][0] = self.kernel.by_unit(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """The kernel gives first derivatives. Second ones, as for a Hessian, come from the scan."""
        (x,), (of_value, of_gradient) = (
            inputs,
            (None if isinstance(c.type, DisconnectedType) else c for c in cotangents),
        )
        total = 0 if of_value is None else of_value[self.lanes.first_unit][:, None] * outputs[1]
        if of_gradient is not None:
            total += pytensor.grad(None, x, known_grads={pytensor.grad(self.scan(x).sum(), x): of_gradient})
        return [total]


class Pointwise(Op):
    """From x to each scored trial's log probability. Its sum is rewritten into the faster `LogLikelihood`."""

    def __init__(self, whole: LogLikelihood) -> None:
        self.whole = whole

    def make_node(self, x: Any) -> Any:
        """Take x."""
        shape = self.whole.lanes.observed.shape
        return Apply(self, self.whole.make_node(x).inputs, [pt.tensor(dtype="float64", shape=shape)])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Call the kernel."""
        learner, lanes = self.whole.learner, self.whole.lanes
        outputs[0][0] = stepper.pointwise(learner, lanes, self.whole.natural(inputs[0]))[0, lanes.observed]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Trials with unequal weights need the scan."""
        return [pytensor.grad(None, inputs[0], known_grads={self.whole.scan(inputs[0]): cotangents[0]})]


class OneStep(Op):
    """From x and a seed to a response on each scored trial, after the recorded history."""

    def __init__(self, whole: LogLikelihood) -> None:
        self.whole, self.fields = whole, whole.learner.graph(whole.lanes.n_options).trace.response.observed

    def responses(self, fields: dict[str, np.ndarray]) -> np.ndarray:
        """One number for each scored trial or, if a response has several parts, one row."""
        found = np.column_stack([np.ravel(fields[name])[self.whole.lanes.observed] for name in self.fields])
        return found if len(self.fields) > 1 else found[:, 0].astype(np.int64)

    def make_node(self, x: Any, seed: Any) -> Any:
        """Take x and a seed."""
        like = self.responses(self.whole.lanes.fields)
        return Apply(self, [x, seed], [pt.tensor(dtype=like.dtype.name, shape=like.shape)])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Call the kernel."""
        whole, rng = self.whole, np.random.default_rng(int(inputs[1]))
        outputs[0][0] = self.responses(
            stepper.one_step(whole.learner, whole.lanes, whole.natural(inputs[0]), rng)
        )


# None of these has a cache key, since each holds what only this process has.
@register_funcify_and_cache_key(LogLikelihood)
def _kernel_in_numba(op: LogLikelihood, **_: Any) -> Any:
    function, layout, trials, n_units = op.kernel.addresses.tolist()

    @numba_njit
    def by_unit(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty(x.size + n_units)
        call_at(function, np.ascontiguousarray(x), out, layout, trials)
        return out[x.size :], out[: x.size].reshape(x.shape)

    by_unit.keeps_alive = op.kernel
    return by_unit, None


@register_funcify_and_cache_key(OneStep)
@register_funcify_and_cache_key(Pointwise)
def _perform_in_numba(op: Op, node: Any, **_: Any) -> Any:
    kind = get_numba_type(node.outputs[0].type)

    def perform(inputs: Any) -> np.ndarray:
        outputs: Any = [[None]]
        op.perform(node, inputs, outputs)
        return outputs[0][0]

    @numba_njit
    def through_python(*inputs: Any) -> np.ndarray:
        with numba.objmode(result=kind):
            result = perform(inputs)
        return result

    return through_python, None


@register_canonicalize
@node_rewriter([Sum])
def _sum_in_the_kernel(fgraph: Any, node: Any) -> list[Any] | None:
    summed = node.inputs[0].owner
    return [summed.op.whole(*summed.inputs)[0].sum()] if summed and isinstance(summed.op, Pointwise) else None


@node_rewriter([LogLikelihood, Pointwise])
def _as_scan(fgraph: Any, node: Any) -> list[Any]:
    op, (x,) = getattr(node.op, "whole", node.op), node.inputs
    pointwise = op.scan(x)
    if isinstance(node.op, Pointwise):
        return [pointwise]
    by_unit = pt.zeros(len(op.lanes.first_unit), "float64")[
        op.lanes.first_unit[op.lanes.unit[op.lanes.observed]]
    ].inc(pointwise)
    return [
        by_unit,
        pytensor.grad(pointwise.sum(), x) if fgraph.clients[node.outputs[1]] else node.outputs[1],
    ]


optdb.register("hierq_as_scan", in2out(_as_scan), "jax", position=0.05)
