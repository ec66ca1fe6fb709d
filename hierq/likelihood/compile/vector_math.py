"""What generated kernels call. libm's exp and log are scalar calls, which would stop LLVM vectorising."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# Fused multiply-add only: the other fast-math flags would reorder sums and assume that nothing is infinite.
JIT_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **JIT_OPTIONS)

# Adding this rounds to an integer and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# (exp(r) - 1) / r for |r| <= log(2) / 2; the exp that it gives is within 1e-13 of the true one.
_EXP = tuple(
    np.polynomial.Chebyshev.interpolate(
        np.polynomial.Polynomial([1 / math.factorial(k + 1) for k in range(18)]), 8, domain=[-0.3466, 0.3466]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@intrinsic
def where(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose without a branch."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.select(*args)


@intrinsic(prefer_literal=True)
def scratch(context: Any, size: Any) -> Any:
    """Stack memory, which LLVM knows that no other pointer can reach."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), size.literal_value))
        memory.align = 64
        return builder.bitcast(memory, ir.DoubleType().as_pointer())

    return numba.types.CPointer(types.float64)(size), build


@intrinsic
def _bits(context: Any, x: Any) -> Any:
    return types.int64(types.float64), lambda c, builder, s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def _from_bits(context: Any, x: Any) -> Any:
    return types.float64(types.int64), lambda c, builder, s, args: builder.bitcast(args[0], ir.DoubleType())


# Intrinsics are called with their arguments alone, which mypy cannot know.
_where: Any = where
_as_int: Any = _bits
_as_float: Any = _from_bits


@_inline
def decay(x: float) -> float:
    """exp(x) for x up to 709, and about 1e-304 for any x below -700."""
    x = _where(x < -700.0, -700.0, x)
    shifted = x * (1 / math.log(2)) + _ROUNDER
    r, c = x - (shifted - _ROUNDER) * math.log(2), _EXP
    tail = c[4] + r * (c[5] + r * (c[6] + r * (c[7] + r * c[8])))
    return (1.0 + r * (c[0] + r * (c[1] + r * (c[2] + r * (c[3] + r * tail))))) * _as_float(
        (_as_int(shifted) + 1023) << 52
    )


@_inline
def exp(x: float) -> float:
    """exp(x) for any x."""
    return _where(x > 709.0, math.inf, _where(x < -700.0, 0.0, decay(x)))


@_inline
def log(x: float) -> float:
    """log(x), from the series of atanh on a mantissa near 1."""
    offset = _as_int(x) - _SQRT_HALF_BITS
    k = _as_float(_as_int(_ROUNDER) + (offset >> 52)) - _ROUNDER
    mantissa = _as_float((offset & (2**52 - 1)) + _SQRT_HALF_BITS)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17))))
    value = k * math.log(2) + 2 * s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * tail))))
    return _where(x > 0.0, _where(x < math.inf, value, x), _where(x == 0.0, -math.inf, math.nan))
