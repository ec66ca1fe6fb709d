"""BFGS with a trust radius, on many separate problems at once.

SciPy takes one problem at a time, which would leave the kernel's vector units empty and spend most of the time in
Python. Here each evaluation serves every problem, and one that has converged moves on to its next start.
"""

from collections.abc import Callable

import numpy as np

# From points (problem, value) to each problem's value, which is inf where it has none, and the gradient.
type Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_LONGEST_STEP, _SHORTEST_STEP = 0.4, 1e-8
_STEPS_PER_VALUE = 50


@np.errstate(all="ignore")
def descend(objective: Objective, starts: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The local minimum below each of `starts` (start, problem, value), and its value (start, problem)."""
    n_starts, n, size = starts.shape
    points, values = starts.copy(), np.full((n_starts, n), np.inf)
    start, steps, problems = np.zeros(n, int), np.zeros(n, int), np.arange(n)
    x, f, g = starts[0].copy(), np.full(n, np.inf), np.zeros((n, size))
    inverse, radius = np.tile(np.eye(size), (n, 1, 1)), np.full(n, _LONGEST_STEP)
    while (running := start < n_starts).any():
        step = -np.matvec(inverse, g)
        step *= np.minimum(1, radius / np.abs(step).max(axis=1))[:, None]
        value, gradient = objective(x + step)
        change, length, promised = gradient - g, np.abs(step).max(axis=1), -np.vecdot(g, step)
        better = value <= f - 1e-4 * promised

        # A rejected step tells of the curvature too, as at a kink.
        curvature = np.vecdot(step, change)
        curved = (curvature > 1e-10 * promised) & (value < f + 10 + 10 * promised)
        s, y, rho = step[curved, :, None], change[curved, :, None], 1 / curvature[curved, None, None]
        left = np.eye(size) - rho * s @ y.mT
        inverse[curved] = left @ inverse[curved] @ left.mT + rho * s @ s.mT
        inverse[better & ~curved & (steps > 0) & (length < radius)] *= 3

        x[better], f[better], g[better] = (x + step)[better], value[better], gradient[better]
        radius = np.where(better, np.clip(2 * length, radius, _LONGEST_STEP), 0.4 * length)
        steps += 1
        left_to_gain = np.vecdot(g, np.matvec(inverse, g))
        going = (
            (left_to_gain > tolerance) & (radius > _SHORTEST_STEP) & (steps < _STEPS_PER_VALUE * (2 + size))
        )
        done = problems[running & ~going]
        points[start[done], done], values[start[done], done] = x[done], f[done]
        start[done] += 1
        x[done], f[done], g[done] = starts[start[done] % n_starts, done], np.inf, 0
        inverse[done], radius[done], steps[done] = np.eye(size), _LONGEST_STEP, 0
        g[start == n_starts] = 0
    return points, values
