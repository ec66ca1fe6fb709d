"""The first passage of a Wiener process with unit noise between two boundaries.

Everything is seen from the boundary that is reached: `drift` points toward it, and `distance` is how far from it the
process starts, as a share of the separation `boundary`.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit

# Below this time, over the squared separation, five terms of the short-time series are within 1e-11; above it,
# four of the long-time series are.
_SWITCH = 0.4
_MODES = 16


def density(time: Any, drift: Any, boundary: Any, distance: Any) -> tuple[Any, Any]:
    """The density of arriving after `time` > 0, as (exponent, factor) of ``exp(exponent) * factor``."""
    w, unit = distance, 1 / boundary**2
    u = time * unit
    short, per_u = u < _SWITCH, 1 / u
    # The two series share one exponential, and each takes its first term's out as the exponent.
    near = pt.exp(pt.switch(short, -2 * (1 - w) * per_u, -(math.pi**2) / 2 * u))
    far = near**3 if isinstance(w, float) and w == 0.5 else pt.exp(-2 * (1 + w) * per_u)
    images = w + (w - 2) * near + (w + 2) * far + ((w - 4) * near**2 + (w + 4) * far**2) * near * far
    sine, cosine = _sine_and_cosine(w)
    second = cosine**2 * 4 - 1
    modes = 1 + near**3 * (
        4 * cosine + near**4 * near * (3 * second + near**4 * near**3 * 8 * cosine * (second - 1))
    )
    factor = pt.switch(short, images * per_u * pt.sqrt(per_u / (2 * math.pi)), math.pi * sine * modes)
    first = pt.switch(short, -(w**2) / 2 * per_u, -(math.pi**2) / 2 * u)
    return drift * (boundary * w - 0.5 * drift * time) + first, factor * unit


def _sine_and_cosine(w: Any) -> tuple[Any, Any]:
    """Of pi * w, for w from 0 to 1, by Taylor's series about a half: kernels have no sine."""
    x = math.pi * (w - 0.5)
    even, odd = (
        reduce(lambda rest, k: 1 - rest * x**2 / (k * (k - 1)), range(last, 1, -2), 1.0) for last in (20, 21)
    )
    return even, -x * odd


def chance(drift: Any, boundary: Any, distance: Any) -> Any:
    """The probability of arriving there at all."""
    x, rest = 2 * drift * boundary, 1 - distance
    tiny = abs(x) < 1e-4
    size = pt.switch(tiny, 1, abs(x))
    exact = pt.expm1(-size * rest) / pt.expm1(-size) * pt.exp(pt.minimum(x, 0) * distance)
    return pt.switch(tiny, rest * (1 + x * distance / 2 * (1 + x * (1 - 2 * rest) / 6)), exact)


def times(
    drift: np.ndarray, boundary: np.ndarray, distance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the times of processes that are known to arrive there, from flat arrays.

    Each walks from one interval centred on it to the next. How long it takes to leave such an interval does not
    depend on the side that it leaves by, and neither does the whole time on the drift's sign.
    """
    total, going = np.zeros(len(drift)), np.arange(len(drift))
    speed, gap = np.maximum(np.abs(drift), 1e-9), distance * boundary
    while len(going):
        v, a = speed[going], boundary[going]
        radius = np.minimum(gap, a - gap)
        total[going] += radius**2 * _leaving_time(v * radius, rng)
        last = (gap <= a - gap) & (
            rng.random(len(v)) * np.expm1(-2 * v * (a - gap)) / np.expm1(-2 * v * a) <= expit(2 * v * radius)
        )
        gap = np.where(gap <= a - gap, 2 * gap, gap - radius)
        # From the middle, only the side that it is known to reach is left.
        again = ~last & (gap < a)
        going, gap = going[again], gap[again]
    return total


def _leaving_time(drift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From (-1, 1): a sum of exponentials, whose many small terms are one gamma of the same mean and variance."""
    z = np.maximum(drift, 1e-3)
    total, mean, variance = np.zeros(len(z)), np.tanh(z) / z, (np.tanh(z) - z * (1 - np.tanh(z) ** 2)) / z**3
    for mode in range(_MODES):
        scale = 2 / (((mode + 0.5) * math.pi) ** 2 + z**2)
        total += scale * rng.standard_exponential(len(z))
        mean -= scale
        variance -= scale**2
    return total + rng.gamma(mean**2 / variance, variance / mean)
