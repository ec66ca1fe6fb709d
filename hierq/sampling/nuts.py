"""One run of nutpie's NUTS on a compiled density."""

import contextlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from hierq.likelihood.compile import pointers
from hierq.likelihood.compile.cache import compiled
from hierq.models.draws import Draws
from hierq.sampling.density import Density

# nutpie's names for sampler statistics, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}

# `user` holds the density's address, its two tables, and the number of group-level values.
_SOURCE = """import numpy as np
from numba import carray
from hierq.likelihood.compile.pointers import call_at

def logp(size, position, gradient, value, user):
    value[0] = check = call_at(user[0], carray(position, size), carray(gradient, size), 0, user[1])
    for i in range(size):
        check += gradient[i]
    return 0 if np.isfinite(check) else 3

def expand(size, n_out, position, out, user):
    for i in range(user[3]):
        out[i] = position[i]
    call_at(user[0], carray(position, size), np.empty(size), carray(out, n_out)[user[3] :], user[2])
    return 0
"""


@cache
def _callbacks() -> tuple[Any, Any]:
    size, doubles, user = numba.uint64, numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
    return compiled(
        _SOURCE,
        lambda module: (
            numba.cfunc(numba.int64(size, doubles, doubles, doubles, user), cache=True)(module.logp),
            numba.cfunc(numba.int64(size, size, doubles, doubles, user), cache=True)(module.expand),
        ),
        [Path(pointers.__file__)],
    )


def run_nuts(
    density: Density,
    start: Callable[[int], np.ndarray],
    *,
    tune: int,
    progress: Callable[[int], None],
    **settings: Any,
) -> tuple[np.ndarray, Draws]:
    """Sample from `start(seed)`. Returns the positions' group-level part, and the draws."""
    tables = [density.table(0), density.table(density.parts["x"].stop)]
    user = [density.entry.address, *(t.ctypes.data for t in tables), density.n_hyper]
    n_out = density.n_hyper + density.parts["x"].stop
    logp, expand = _callbacks()
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=logp,
        compiled_expand_func=expand,
        initial_point_func=start,
        shared_data={"kept alive": (density, tables)},
        shared_var_keys={},
        user_data=np.array(user, dtype=np.int64),
        n_expanded=n_out,
        shape_info=(["draw"], [slice(0, n_out)], [(n_out,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=density.size,
        _shapes={"draw": (n_out,)},
        _coords={},
    )
    finished = [0]
    sampler = nutpie.sample(
        model,
        tune=tune,
        blocking=False,
        return_raw_trace=True,
        progress_bar=False,
        progress_callback=lambda chains: finished.append(sum(chain.finished_draws for chain in chains)),
        **settings,
    )
    trace = None
    try:
        while trace is None:
            with contextlib.suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1)
            progress(finished[-1])
    except BaseException:
        sampler.cancel()
        raise

    draws, statistics = trace.get_arrow_trace()

    def column(batches: Any, name: str) -> list[Any]:
        return [pyarrow.array(batch.column(name)) for batch in batches]

    values = np.stack([c.flatten().to_numpy().reshape(-1, n_out)[tune:] for c in column(draws, "draw")])
    found = {
        new: np.stack([c.to_numpy(zero_copy_only=False)[tune:] for c in column(statistics, old)])
        for old, new in _STATISTICS.items()
    }
    return values[..., : density.n_hyper], Draws(values[..., density.n_hyper :], found)
