"""A scalar PyTensor graph flattened to plain data: what kernels are generated from, and what is saved."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import Elemwise

# Scalar op -> its function in pytensor.tensor. `engine.codegen` has a spelling for each.
_OPERATIONS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "TrueDiv": "true_div", "Neg": "neg", "Abs": "abs",
    "Sqr": "sqr", "Sqrt": "sqrt", "Pow": "pow", "Reciprocal": "reciprocal", "Sign": "sign",
    "Exp": "exp", "Expm1": "expm1", "Log": "log", "Log1p": "log1p", "Tanh": "tanh",
    "Sigmoid": "sigmoid", "Softplus": "softplus", "Erf": "erf", "Erfc": "erfc",
    "Maximum": "maximum", "Minimum": "minimum", "Clip": "clip", "Switch": "switch",
    "GT": "gt", "GE": "ge", "LT": "lt", "LE": "le", "EQ": "eq", "NEQ": "neq",
    "AND": "and_", "OR": "or_", "Invert": "invert",
}  # fmt: skip
_FOLDED = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "gt", "ge", "lt", "le", "eq")
}


class UnsupportedOpError(Exception):
    """The graph holds an operation that has no place in a program."""


class Program:
    """Nodes in running order: ``("input", name)``, ``("constant", value)`` or ``(operation, *nodes)``.

    Equal nodes are stored once, and arithmetic on 0 and 1 is folded away.

    Parameters
    ----------
    inputs : mapping
        Each input variable's name, or a number to put in its place.
    """

    def __init__(self, inputs: Mapping[Any, str | float]) -> None:
        self.nodes: list[tuple[Any, ...]] = []
        self._positions: dict[tuple[Any, ...], int] = {}
        self._lowered = {
            variable: self._add("input" if isinstance(name, str) else "constant", name)
            for variable, name in inputs.items()
        }

    def lower(self, variable: Any) -> int:
        """Add what `variable` needs and return its node."""
        if variable not in self._lowered:
            self._lowered[variable] = self._lower(variable)
        return self._lowered[variable]

    def inputs_of(self, roots: Iterable[int]) -> set[str]:
        """The names of the inputs that `roots` depend on."""
        needed, names = set(roots), set()
        for position in range(len(self.nodes) - 1, -1, -1):
            operation, *arguments = self.nodes[position]
            if position in needed and operation == "input":
                names.add(arguments[0])
            elif position in needed and operation != "constant":
                needed.update(arguments)
        return names

    def degree(self, root: int, name: str) -> int | None:
        """The k for which scaling an input by any c > 0 scales `root` by c ** k; None if the nodes show none."""
        found: list[Any] = []
        for operation, *arguments in self.nodes[: root + 1]:
            if operation in ("input", "constant"):
                found.append(int(arguments[0] == name))
                continue
            degrees = [found[a] for a in arguments]
            # Zero has every degree.
            not_zero = {found[a] for a in arguments[-2:] if self.nodes[a] != ("constant", 0.0)}
            if None in degrees:
                found.append(None)
            elif operation in ("mul", "true_div"):
                found.append(degrees[0] + degrees[1] * (1 if operation == "mul" else -1))
            elif operation == "switch" and degrees[0] == 0 and len(not_zero) == 1:
                found.append(not_zero.pop())
            else:
                found.append(0 if not any(degrees) or (operation == "eq" and len(not_zero) == 1) else None)
        return found[root]

    def _lower(self, variable: Any) -> int:
        if isinstance(variable, Constant) and variable.ndim == 0:
            return self._add("constant", float(variable.data))
        if variable.owner is None or not isinstance(variable.owner.op, Elemwise):
            raise UnsupportedOpError(str(variable))
        kind, inputs = type(variable.owner.op.scalar_op).__name__, variable.owner.inputs
        if kind in ("Second", "Identity") or (kind == "Cast" and variable.dtype.startswith("float")):
            return self.lower(inputs[-1])
        if kind not in _OPERATIONS or (kind in ("AND", "OR", "Invert") and variable.dtype != "bool"):
            raise UnsupportedOpError(kind)
        first, *rest = map(self.lower, inputs)
        if kind not in ("Add", "Mul"):
            return self._fold(_OPERATIONS[kind], first, *rest)
        for other in rest:
            first = self._fold(_OPERATIONS[kind], first, other)
        return first

    def _fold(self, operation: str, *arguments: int) -> int:
        values = [self.nodes[a][1] if self.nodes[a][0] == "constant" else None for a in arguments]
        if operation in _FOLDED and None not in values:
            return self._add("constant", float(_FOLDED[operation](*values)))
        if operation == "switch" and (values[0] is not None or arguments[1] == arguments[2]):
            return arguments[1] if values[0] else arguments[2]
        if operation == "mul" and 0 in values:
            return self._add("constant", 0.0)
        neutral = {"add": 0.0, "mul": 1.0}.get(operation)
        if neutral is not None and neutral in values:
            return arguments[1 - values.index(neutral)]
        return self._add(operation, *arguments)

    def _add(self, *node: Any) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]


def rebuild(nodes: Iterable[Iterable[Any]], inputs: Mapping[str, Any]) -> list[Any]:
    """Turn nodes back into PyTensor variables. Only the arithmetic named above can be built."""
    built: list[Any] = []
    for operation, *arguments in nodes:
        if operation == "input":
            built.append(inputs[arguments[0]])
        elif operation == "constant":
            built.append(pt.constant(float(arguments[0]), dtype="float64"))
        elif operation in _OPERATIONS.values():
            operands = [built[a] for a in arguments]
            # A program does not tell truth values from 0 and 1; PyTensor does.
            if operation in ("and_", "or_", "invert"):
                operands = [pt.neq(operand, 0) for operand in operands]
            built.append(getattr(pt, operation)(*operands).astype("float64"))
        else:
            raise UnsupportedOpError(str(operation))
    return built
