"""Print a program's nodes as lines of Python for Numba."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from hierq.learners.program import Program

HEADER = """import math
import numba
import numpy as np
from hierq.likelihood.compile.vector_math import decay, exp, log, scratch, where
"""
# Each factor 1 + exp(-|logit|) is at most 2, so a product of this many cannot overflow.
FACTORS_PER_LOG = 512

_SPELLING = {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "true_div": "{0} / {1}", "neg": "-1.0 * {0}",
    "abs": "abs({0})", "sqr": "{0} * {0}", "sqrt": "math.sqrt({0})", "pow": "{0} ** {1}",
    "reciprocal": "1.0 / {0}", "sign": "where({0} > 0, 1.0, where({0} < 0, -1.0, 0.0))",
    "exp": "exp({0})", "expm1": "math.expm1({0})", "log": "log({0})", "log1p": "math.log1p({0})",
    "tanh": "1.0 - 2.0 / (1.0 + exp(2.0 * {0}))", "sigmoid": "1.0 / (1.0 + exp(-1.0 * {0}))",
    "softplus": "where({0} > 0, {0}, 0.0) + log(1.0 + decay(-abs({0})))",
    "erf": "math.erf({0})", "erfc": "math.erfc({0})",
    "maximum": "where({0} > {1}, {0}, {1})", "minimum": "where({0} < {1}, {0}, {1})",
    "clip": "where({0} < {1}, {1}, where({0} > {2}, {2}, {0}))", "switch": "where({0} != 0, {1}, {2})",
    "gt": "{0} > {1}", "ge": "{0} >= {1}", "lt": "{0} < {1}", "le": "{0} <= {1}",
    "eq": "{0} == {1}", "neq": "{0} != {1}",
    "and_": "({0} != 0) & ({1} != 0)", "or_": "({0} != 0) | ({1} != 0)", "invert": "{0} == 0",
}  # fmt: skip


class Printer:
    """Prints blocks of straight-line code, and hands out rows of a scratch array `s` that is `width` wide."""

    def __init__(self, inputs: Mapping[Any, str], width: int) -> None:
        self.program = Program(inputs)
        self.width = width
        self.size = 0
        self._temporaries = 0

    def cell(self) -> str:
        """Reserve a row of scratch memory, and spell its element for lane `w`."""
        self.size += self.width
        return f"s[{self.size - self.width} + w]"

    def block(self, targets: Mapping[str, Any], reads: Mapping[Any, str], indent: int) -> str:
        """Assign each variable to its target, as if all at once.

        Variables are PyTensor variables or program nodes. `reads` spells the inputs, and any node that an
        earlier block has stored.
        """
        sources = {self._node(key): text for key, text in reads.items()}
        names: dict[int, str] = {}
        lines = []

        def visit(node: int) -> str:
            operation, *arguments = self.program.nodes[node]
            if operation == "constant":
                return (
                    f"({arguments[0]!r})"
                    if math.isfinite(arguments[0])
                    else f"(math.inf * {_sign(*arguments)})"
                )
            if node not in names:
                text = sources.get(node) or _SPELLING[operation].format(*map(visit, arguments))
                self._temporaries += 1
                names[node] = f"v{self._temporaries}"
                lines.append(f"{names[node]} = {text}")
            return names[node]

        # Storing each result at once keeps few values alive, and so in registers.
        held = {text: node for node, text in sources.items()}
        for target, variable in targets.items():
            value = visit(self._node(variable))
            if target in held:
                visit(held[target])
            lines.append(f"{target} = {value}")
        return ("\n" + "    " * indent).join(lines or ["pass"])

    def hoist(self, outputs: Iterable[Any], changing: Iterable[Any]) -> dict[int, str]:
        """Reserve a cell for each largest part of `outputs` that does not depend on `changing` inputs."""
        roots = [self._node(output) for output in outputs]
        late = {self._node(variable) for variable in changing}
        for node, (operation, *arguments) in enumerate(self.program.nodes):
            if operation not in ("input", "constant") and late.intersection(arguments):
                late.add(node)
        cells: dict[int, str] = {}
        seen: set[int] = set()
        while roots:
            node = roots.pop()
            operation, *arguments = self.program.nodes[node]
            if node in seen or operation == "constant":
                continue
            seen.add(node)
            if node not in late:
                cells[node] = self.cell()
            elif operation != "input":
                roots.extend(arguments)
        return cells

    def _node(self, variable: Any) -> int:
        return variable if isinstance(variable, int) else self.program.lower(variable)


def _sign(value: float) -> int:
    """The factor that turns infinity into this infinity, or into NaN."""
    return (value > 0) - (value < 0)
