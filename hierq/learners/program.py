"""Scalar arithmetic as a graph of plain nodes: what kernels are printed from, and what is saved.

Equal nodes are one object, and arithmetic on constants is folded away. NumPy arrays of nodes stand for vectors.
"""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pytensor.scalar
import pytensor.tensor as pt


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda *operands: apply(name, *(operands[::-1] if reflected else operands))


class Node:
    """An ``input`` or a ``constant``, with a `value`, or an operation on the nodes in `arguments`."""

    __slots__ = ("__weakref__", "arguments", "operation", "value")
    operation: str
    arguments: tuple[Node, ...]
    value: Any
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("true_div"), _operator("true_div", True)
    __gt__, __lt__, __neg__, __abs__ = _operator("gt"), _operator("lt"), _operator("neg"), _operator("abs")


_nodes: WeakValueDictionary[Any, Node] = WeakValueDictionary()


def node(operation: str, arguments: Sequence[Node] = (), value: Any = None) -> Node:
    """The one node with these contents."""
    new = Node()
    new.operation, new.arguments, new.value = operation, tuple(arguments), value
    return _nodes.setdefault((operation, *map(id, arguments), repr(value)), new)


def symbol(name: str) -> Node:
    """The input of this name."""
    return node("input", value=name)


def as_node(value: Any) -> Node:
    """A number as a constant."""
    return value if isinstance(value, Node) else node("constant", value=float(value) + 0.0)


def apply(operation: str, *operands: Any) -> Node:
    """An operation of `PRIMITIVE` or `DERIVED` on nodes or numbers."""
    arguments = [as_node(operand) for operand in operands]
    if operation in DERIVED:
        return DERIVED[operation](*arguments)
    values = [a.value if a.operation == "constant" else None for a in arguments]
    if None not in values and operation != "stop":
        with np.errstate(all="ignore"):
            return as_node(getattr(pytensor.scalar, operation).impl(*map(np.float64, values)))
    if operation == "switch" and (values[0] is not None or arguments[1] is arguments[2]):
        return arguments[1] if values[0] else arguments[2]
    if (operation == "mul" and 0 in values) or (operation == "sub" and arguments[0] is arguments[1]):
        return as_node(0)
    if (neutral := {"add": 0, "mul": 1}.get(operation, "none")) in values:
        return arguments[1 - values.index(neutral)]
    if (operation, values[-1]) in (("sub", 0), ("true_div", 1)) or (
        operation == "stop" and None not in values
    ):
        return arguments[0]
    if operation == "pow" and values[1] in (1, 2, 3, 4):
        return math.prod([arguments[0]] * int(values[1]), start=as_node(1))
    return node(operation, arguments)


def switch(condition: Any, yes: Any, no: Any) -> Node:
    """`yes` where `condition` is not 0, else `no`."""
    return apply("switch", condition, yes, no)


def pick(place: Node, among: Sequence[Any]) -> Node:
    """``among[place]``; the first if `place` is out of range."""
    return reduce(
        lambda rest, k: switch(apply("eq", place, k), among[k], rest), range(1, len(among)), among[0]
    )


def _none(*_: Node) -> tuple[Any, ...]:
    return 0, 0


# Each has the name of its function in pytensor.tensor, and a rule from (adjoint, result, *arguments) to the
# arguments' adjoints. `stop` is the identity without a derivative.
PRIMITIVE: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "true_div": lambda g, y, a, b: (g / b, -(g / b * y)),
    "neg": lambda g, y, a: (-g,),
    "abs": lambda g, y, a: (g * apply("sign", a),),
    "sqrt": lambda g, y, a: (0.5 * g / y,),
    "exp": lambda g, y, a: (g * y,),
    "expm1": lambda g, y, a: (g * (y + 1),),
    "log": lambda g, y, a: (g / a,),
    "log1p": lambda g, y, a: (g / (1 + a),),
    "erfc": lambda g, y, a: (g * (apply("exp", -(a * a)) * (-2 / math.sqrt(math.pi))),),
    "sigmoid": lambda g, y, a: (g * y * (1 - y),),
    "pow": lambda g, y, a, b: (g * b * apply("pow", a, b - 1), g * switch(a, y * apply("log", a), 0)),
    "switch": lambda g, y, c, a, b: (0, switch(c, g, 0), switch(c, 0, g)),
    **dict.fromkeys(["gt", "ge", "eq", "neq", "stop"], _none),
}
DERIVED: dict[str, Callable[..., Node]] = {
    "lt": lambda a, b: b > a,
    "le": lambda a, b: apply("ge", b, a),
    "sqr": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "sign": lambda a: (a > 0) - (a < 0),
    "tanh": lambda a: 2 * apply("sigmoid", 2 * a) - 1,
    "softplus": lambda a: switch(a > 0, a, 0) + apply("log1p", apply("exp", switch(a > 0, -a, a))),
    "erf": lambda a: 1 - apply("erfc", a),
    "maximum": lambda a, b: switch(a > b, a, b),
    "minimum": lambda a, b: switch(a < b, a, b),
    "clip": lambda a, low, high: switch(a < low, low, switch(a > high, high, a)),
    "and_": lambda a, b: a * b,
    "or_": lambda a, b: switch(a, 1, b),
    "invert": lambda a: apply("eq", a, 0),
}


# What `Parameter.natural` takes as its library.
FUNCTIONS = SimpleNamespace(**{name: partial(apply, name) for name in PRIMITIVE})


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """What `roots` need, arguments first, without looking behind the nodes in `known`."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        current, ready = stack.pop()
        if ready or current in known:
            done[current] = None
        elif current not in done:
            stack += [(current, True), *((a, False) for a in reversed(current.arguments))]
    return list(done)


def inputs_of(roots: Iterable[Node]) -> list[str]:
    """The names of the inputs that `roots` depend on."""
    return [n.value for n in ordered(roots) if n.operation == "input"]


def following(roots: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """`sources`, and the nodes up to `roots` that depend on them."""
    found = set(sources)
    for current in ordered(roots):
        if found.intersection(current.arguments):
            found.add(current)
    return found


def frontier(roots: Sequence[Node], moving: Container[Node]) -> list[Node]:
    """The largest parts of `roots`, constants aside, that are not `moving`."""
    parts = [*roots, *(a for n in ordered(roots) if n in moving for a in n.arguments)]
    return [n for n in dict.fromkeys(parts) if n not in moving and n.operation != "constant"]


def substitute[K](roots: Mapping[K, Node], replacements: Mapping[Node, Any]) -> dict[K, Node]:
    """`roots` with other nodes, or numbers, in the place of some nodes."""
    new = {old: as_node(value) for old, value in replacements.items()}
    for n in ordered(roots.values(), replacements):
        if n not in new:
            arguments = [new[a] for a in n.arguments]
            plain = n.operation in PRIMITIVE
            new[n] = apply(n.operation, *arguments) if plain else node(n.operation, arguments, n.value)
    return {name: new[root] for name, root in roots.items()}


def degree(roots: Sequence[Node], of: Node) -> list[float]:
    """The k for which scaling an input by any c > 0 scales each root by c ** k; NaN if the nodes show none."""
    found: dict[Node, float] = {}
    for n in ordered(roots):
        own = [found[a] for a in n.arguments]
        # Zero has every degree.
        alike = {found[a] for a in n.arguments[-2:] if a is not as_node(0)}
        shared = alike.pop() if len(alike) == 1 else math.nan
        if n.operation in ("mul", "true_div"):
            found[n] = own[0] + own[1] * (1 if n.operation == "mul" else -1)
        elif n.operation in ("add", "sub", "neg", "abs") or (n.operation == "switch" and own[0] == 0):
            found[n] = shared
        elif n.operation in ("gt", "ge", "eq", "neq"):
            found[n] = 0 * shared
        else:
            found[n] = math.nan if any(own) else float(n is of)
    return [found[root] for root in roots]


def sweep(seeds: Iterable[tuple[Node, Any]], leaves: Sequence[Node]) -> list[Node]:
    """The adjoints of `leaves`, by a reverse sweep from (node, its adjoint) pairs."""
    adjoints: dict[Node, Node] = {}
    for root, seed in seeds:
        adjoints[root] = adjoints.get(root, 0) + as_node(seed)
    active, ends, zero = following(adjoints, leaves), set(leaves), as_node(0)
    for n in reversed(ordered(adjoints, ends)):
        if n in active and n not in ends and (g := adjoints.get(n, zero)) is not zero:
            rule = n.value.adjoints if n.operation == "call" else PRIMITIVE[n.operation]
            for argument, part in zip(n.arguments, rule(g, n, *n.arguments), strict=False):
                adjoints[argument] = adjoints.get(argument, zero) + part
    return [adjoints.get(leaf, zero) for leaf in leaves]


def flatten(roots: Iterable[Node]) -> tuple[list[list[Any]], dict[Node, int]]:
    """Rows of ``[operation, *earlier rows]`` or ``[input or constant, value]``, and each node's row."""
    rows = {n: row for row, n in enumerate(ordered(roots))}
    return [[n.operation, *(rows[a] for a in n.arguments), *[n.value][n.value is None :]] for n in rows], rows


def unflatten(rows: Iterable[Sequence[Any]]) -> list[Node]:
    """The node of each row. Only the arithmetic named above can be built; any other is a KeyError."""
    built: list[Node] = []
    for operation, *rest in rows:
        if operation in ("input", "constant"):
            built.append(symbol(rest[0]) if operation == "input" else as_node(rest[0]))
        elif operation in PRIMITIVE | DERIVED:
            built.append(apply(operation, *(built[row] for row in rest)))
        else:
            raise KeyError(operation)
    return built


def to_pytensor(roots: Sequence[Node], read: Callable[[str], Any]) -> list[Any]:
    """`roots` as elementwise PyTensor variables. `read` gives the variable for an input's name."""
    built: dict[Node, Any] = {}
    for n in ordered(roots):
        arguments = [built[a] for a in n.arguments]
        if n.operation == "input":
            value = read(n.value)
        elif n.operation == "constant":
            value = pt.constant(n.value, dtype="float64")
        elif n.operation == "stop":
            value = pytensor.gradient.zero_grad(*arguments)
        else:
            value = (n.value.on if n.operation == "call" else getattr(pt, n.operation))(*arguments)
        built[n] = value.astype("float64")
    return [built[root] for root in roots]
