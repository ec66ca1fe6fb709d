"""Print nodes as LLVM instructions on vectors. This does not rely on LLVM to vectorise, and compiles far faster."""

import math
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hierq.learners import program
from hierq.learners.program import Node, ordered
from hierq.likelihood.compile.vector_math import FUNCTIONS, ROUNDER

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "true_div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"gt": ">", "ge": ">=", "eq": "=="}
_ROUNDER_BITS, _SQRT_HALF_BITS = np.array([ROUNDER, math.sqrt(0.5)]).view(np.int64).tolist()


class Instructions:
    """Prints arithmetic on vectors of `width` doubles or, at width 0, on plain doubles."""

    def __init__(self, builder: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.vector, self.bits = (ir.VectorType(kind, width) if width else kind for kind in (DOUBLE, INTEGER))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call a function of LLVM's or of the C library."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def evaluate(self, roots: Iterable[Node], known: dict[Node, Any]) -> list[Any]:
        """Print what `roots` need beyond the `known` values, and add it to those."""
        roots = list(roots)
        for n in ordered(roots, known):
            if n not in known:
                known[n] = self._instruction(n, [known[a] for a in n.arguments])
        return [self._number(known[root]) for root in roots]

    def _number(self, value: Any) -> Any:
        return value if value.type == self.vector else self.builder.uitofp(value, self.vector)

    def _instruction(self, n: Node, values: list[Any]) -> Any:
        b, operation, width = self.builder, n.operation, self.width
        if operation == "constant":
            return self.vector(n.value)
        if operation in FUNCTIONS:
            inputs = {program.symbol(str(i)): value for i, value in enumerate(values)}
            return self.evaluate([FUNCTIONS[operation](*inputs)], inputs)[0]
        if operation == "switch":
            mask = (
                values[0]
                if values[0].type != self.vector
                else b.fcmp_unordered("!=", values[0], self.vector(None))
            )
            return b.select(mask, *map(self._number, values[1:]))
        values = list(map(self._number, values))
        if operation in _ARITHMETIC:
            # Fused multiply-add only: the other fast-math flags would reorder sums and assume nothing is infinite.
            return getattr(b, _ARITHMETIC[operation])(*values, flags=["contract"])
        if operation in ("neq", *_COMPARISONS):
            return (
                b.fcmp_unordered("!=", *values)
                if operation == "neq"
                else b.fcmp_ordered(_COMPARISONS[operation], *values)
            )
        if operation in ("abs", "sqrt"):
            return self.call(f"llvm.{operation.replace('abs', 'fabs')}.v{width}f64", self.vector, *values)
        if operation == "call":
            arguments, result = cgutils.alloca_once(b, DOUBLE, len(values)), self.vector(None)
            kind = ir.FunctionType(DOUBLE, [DOUBLE.as_pointer()]).as_pointer()
            for w in map(INTEGER, range(width)):
                for i, value in enumerate(values):
                    b.store(b.extract_element(value, w), b.gep(arguments, [INTEGER(i)]))
                found = b.call(b.inttoptr(INTEGER(n.value.compiled.address), kind), [arguments])
                result = b.insert_element(result, found, w)
            return result
        bits, each = b.bitcast(values[0], self.bits), self.bits
        if operation == "power_of_two":
            return b.bitcast(b.shl(b.add(bits, each(1023)), each(52)), self.vector)
        offset = b.sub(bits, each(_SQRT_HALF_BITS))
        if operation == "exponent":
            return b.bitcast(b.add(b.ashr(offset, each(52)), each(_ROUNDER_BITS)), self.vector)
        return b.bitcast(b.add(b.and_(offset, each(2**52 - 1)), each(_SQRT_HALF_BITS)), self.vector)


@intrinsic
def decay(context: Any, x: Any) -> Any:
    """The kernels' exp for Numba code. Unlike libm's, it lets a loop be vectorised."""
    given = program.symbol("x")
    return numba.float64(numba.float64), lambda context, builder, signature, arguments: Instructions(
        builder, 0
    ).evaluate([program.apply("exp", given)], {given: arguments[0]})[0]
