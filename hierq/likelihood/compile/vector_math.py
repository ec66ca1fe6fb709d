"""Functions as plain arithmetic on vectors. libm's take one value at a time, which is several times slower."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import erfcx, exprel

from hierq.learners.program import Node, apply, node, switch

# Adding this rounds to an integer and leaves that integer in the low bits.
ROUNDER = 1.5 * 2.0**52
_LOG_2 = math.log(2)


def _fitted(function: Callable[..., Any], degree: int, reach: float) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[-reach, reach])
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


_EXPREL = _fitted(exprel, 8, 0.3466)
# With t = 2 / (2 + x) = (1 + z) / 2, erfcx(x) = t (1 + (1 - t) P(z)), which is exactly 1 at x = 0.
_ERFCX = _fitted(lambda z: (erfcx(4 / (1 + z) - 2) * 2 / (1 + z) - 1) * 2 / (1 - z), 23, 1)


def _polynomial(x: Node, coefficients: list[float]) -> Node:
    return reduce(lambda total, c: total * x + c, coefficients[-2::-1], x * 0 + coefficients[-1])


def _exp(x: Node) -> Node:
    """Within 1e-13. At the two ends of the clip, the power of two has the bits of 0 and of infinity."""
    x = apply("maximum", -709.2, apply("minimum", 709.9, x))
    shifted = x * (1 / _LOG_2) + ROUNDER
    rest = x - (shifted - ROUNDER) * _LOG_2
    return (1 + rest * _polynomial(rest, _EXPREL)) * node("power_of_two", [shifted])


def _log(x: Node) -> Node:
    """From the series of atanh on a mantissa near 1."""
    s = (node("mantissa", [x]) - 1) / (node("mantissa", [x]) + 1)
    value = (node("exponent", [x]) - ROUNDER) * _LOG_2 + s * _polynomial(
        s * s, [2 / k for k in range(1, 19, 2)]
    )
    return switch(x > 0, switch(x < math.inf, value, x), switch(x, math.nan, -math.inf))


def _erfc(x: Node) -> Node:
    t = 2 / (2 + abs(x))
    tail = t * (1 + (1 - t) * _polynomial(2 * t - 1, _ERFCX)) * _exp(-(x * x))
    return switch(x < 0, 2 - tail, tail)


def _pow(x: Node, y: Node) -> Node:
    whole, even = (apply("eq", v + ROUNDER - ROUNDER, v) for v in (y, 0.5 * y))
    sign = switch(x < 0, switch(even, 1, switch(whole, -1, math.nan)), 1)
    return switch(y, sign * _exp(y * _log(abs(x))), 1)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    "exp": _exp,
    "log": _log,
    "erfc": _erfc,
    "pow": _pow,
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "expm1": lambda x: switch(abs(x) < 0.3466, x * _polynomial(x, _EXPREL), _exp(x) - 1),
    "log1p": lambda x: switch(1 + x - 1, _log(1 + x) * (x / (1 + x - 1)), x),
    "stop": lambda x: x,
}
