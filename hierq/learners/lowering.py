"""Unroll a PyTensor graph of small arrays into NumPy arrays of scalar nodes."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from hierq.learners.program import DERIVED, PRIMITIVE, Node, apply, as_node, node, switch

_NAMES = {type(getattr(pytensor.scalar, name)): name for name in PRIMITIVE | DERIVED if name != "stop"}
# These only move their first inputs' elements about, which NumPy does for nodes as for numbers.
_MOVES = dict.fromkeys(["DimShuffle", "Reshape", "Subtensor", "AdvancedSubtensor"], 1)
_MOVES |= dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], 2)
_AS_IN_NUMPY: dict[str, Any] = {
    **dict.fromkeys(["ScalarFromTensor", "TensorFromScalar", "SpecifyShape"], lambda op, x, *_: x),
    **dict.fromkeys(["DisconnectedGrad", "ZeroGrad"], lambda op, x: _each(partial(apply, "stop"), x)),
    "Shape": lambda op, x: x.shape,
    "MakeVector": lambda op, *parts: np.stack(parts) if parts else [],
    "Join": lambda op, *parts: np.concatenate(parts, op.axis),
    "Alloc": lambda op, x, *shape: np.broadcast_to(x, [int(n.item().value) for n in shape]),
    "CumOp": lambda op, x: (np.cumsum if op.mode == "add" else np.cumprod)(x, op.axis),
    "Dot": lambda op, a, b: a @ b,
}
_ONCE = Mode(linker="py", optimizer=None)


class Call:
    """A scalar function that programs lack. PyTensor compiles it, and kernels call it one value at a time."""

    def __init__(self, inputs: Iterable[Any], output: Any) -> None:
        self.inputs, self.output = list(inputs), output.astype("float64")

    def __call__(self, *arguments: Node) -> Node:
        """The node of a call."""
        return node("call", arguments, self)

    def __str__(self) -> str:
        return pytensor.dprint(self.output, file="str")

    def on(self, *arrays: Any) -> Any:
        """The function, elementwise, of PyTensor arrays."""
        return vectorize_graph(self.output, dict(zip(self.inputs, arrays, strict=True)))

    def adjoints(self, adjoint: Node, result: Node, *arguments: Node) -> list[Node]:
        """The rule of the reverse sweep."""
        return [adjoint * slope(*arguments) for slope in self._slopes]

    @cached_property
    def _slopes(self) -> list[Call]:
        slopes = pytensor.grad(self.output, self.inputs, disconnected_inputs="ignore")
        return [Call(self.inputs, slope) for slope in slopes]

    @cached_property
    def compiled(self) -> Any:
        """A C function of a pointer to the arguments."""
        import numba

        vector, count = pt.dvector(), len(self.inputs)
        function = pytensor.function(
            [vector], [self.on(*(vector[i] for i in range(count)))], mode="NUMBA"
        ).vm.jit_fn
        to_c = numba.cfunc(numba.float64(numba.types.CPointer(numba.float64)))
        return to_c(lambda at: function(numba.carray(at, count).copy())[0].item())


def lower(outputs: Sequence[Any], inputs: dict[Any, Any]) -> list[np.ndarray]:
    """The nodes of each of `outputs`, given those of the `inputs`."""
    known = {variable: np.asarray(nodes, dtype=object) for variable, nodes in inputs.items()}

    def nodes(variable: Any) -> np.ndarray:
        return known[variable] if variable in known else _each(as_node, variable.data)

    for call in toposort(outputs, blockers=list(inputs)):
        results = _lower(call, [nodes(variable) for variable in call.inputs])
        known |= {v: _each(as_node, result) for v, result in zip(call.outputs, results, strict=True)}
    return [nodes(output) for output in outputs]


def _each(function: Any, *arrays: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def _lower(call: Any, arrays: list[np.ndarray]) -> Sequence[Any]:
    op, dtype = call.op, call.outputs[0].dtype
    kind = type(getattr(op, "core_op", op)).__name__
    if hasattr(op, "inner_inputs") and kind != "Scan":
        return lower(op.inner_outputs, dict(zip(op.inner_inputs, arrays, strict=True)))
    if isinstance(op, Elemwise | CAReduce) and (function := _scalar_function(op.scalar_op, dtype)):
        if isinstance(op, Elemwise):
            return [_each(lambda *a: function(*a) if len(a) < 4 else reduce(function, a), *arrays)]
        return (
            [np.frompyfunc(function, 2, 1).reduce(arrays[0].ravel())]
            if op.axis is None
            else [
                reduce(
                    lambda x, axis: np.frompyfunc(function, 2, 1).reduce(x, axis),
                    sorted(op.axis)[::-1],
                    arrays[0],
                )
            ]
        )
    if kind == "Argmax" and arrays[0].ndim == 1:
        best, place = reduce(partial(apply, "maximum"), arrays[0]), as_node(0)
        for k in reversed(range(len(arrays[0]))):
            place = switch(arrays[0][k] < best, place, k)
        return [place]
    if kind in _AS_IN_NUMPY and (kind == "Dot" or not hasattr(op, "core_op")):
        return [_AS_IN_NUMPY[kind](op, *arrays)]
    if (
        kind in _MOVES
        and not hasattr(op, "core_op")
        and (moved := _move(call, arrays, _MOVES[kind])) is not None
    ):
        return [moved]
    return _opaque(call, arrays)


def _scalar_function(op: Any, dtype: str) -> Any:
    kind, name = type(op).__name__, _NAMES.get(type(op))
    if kind in ("Second", "Identity") or (kind == "Cast" and dtype.startswith("float")):
        return lambda *arguments: arguments[-1]
    if name in ("add", "mul"):
        return lambda *arguments: reduce(
            partial(apply, "or_" if (name, dtype) == ("add", "bool") else name), arguments
        )
    if name is None or (name in ("and_", "or_", "invert") and dtype != "bool"):
        return None
    return partial(apply, name)


def _move(call: Any, arrays: list[np.ndarray], n_data: int) -> np.ndarray | None:
    """Index by constants, or try every value of an index that is only known when running."""
    indices = list(zip(call.inputs[n_data:], arrays[n_data:], strict=True))
    unknown = list(dict.fromkeys(n for _, index in indices for n in index.flat if n.operation != "constant"))
    sliced = any(
        isinstance(entry, slice) and entry != slice(None) for entry in getattr(call.op, "idx_list", ())
    )
    if unknown and (sliced or len(unknown) > 2 or any(v.dtype == "bool" for v, _ in indices)):
        return None
    result = None
    for values in itertools.product(range(max(arrays[0].shape, default=1)), repeat=len(unknown)):
        tried, out = dict(zip(unknown, values, strict=True)), [[None]]
        numbers = [_each(lambda n, t=tried: t.get(n, n.value), a).astype(v.dtype)[()] for v, a in indices]
        try:
            call.op.perform(call, [arrays[0], *(a[()] for a in arrays[1:n_data]), *numbers], out)
        except IndexError:
            if result is None:
                raise
            continue
        match = reduce(Node.__mul__, [apply("eq", n, value) for n, value in tried.items()], as_node(1))
        result = _each(partial(switch, match), out[0][0], out[0][0] if result is None else result)
    return result


def _opaque(call: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Evaluate an operation on constants now, and leave any other to a `Call` for each element of its results."""
    unknown = {n: pt.dscalar() for array in arrays for n in array.flat if n.operation != "constant"}
    inputs = [
        pt.stack([unknown.get(n, n.value) for n in array.flat]).reshape(array.shape).astype(variable.dtype)
        if array.size
        else np.zeros(array.shape, variable.dtype)
        for variable, array in zip(call.inputs, arrays, strict=True)
    ]
    outputs = call.op(*inputs, return_list=True)
    wanted = [output.shape for output in outputs] if unknown else outputs
    found = pytensor.function(list(unknown.values()), wanted, mode=_ONCE, on_unused_input="ignore")(
        *np.random.default_rng(0).random(len(unknown))
    )
    if not unknown:
        return found
    return [
        np.reshape([Call(unknown.values(), output[i])(*unknown) for i in np.ndindex(*shape)], shape)
        for output, shape in zip(outputs, found, strict=True)
    ]
