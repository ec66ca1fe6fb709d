"""Work on subjects side by side. The kernels and NumPy release the interpreter lock, so threads suffice."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from numba import config
from threadpoolctl import threadpool_limits

from hierq.errors import whole_number
from hierq.progress import progress_bar


def thread_count(cores: int | None) -> int:
    """`cores`, or all that this process may use."""
    return config.NUMBA_DEFAULT_NUM_THREADS if cores is None else whole_number(cores, "cores", 1)


def each[T](
    work: Callable[[int], T], count: int, cores: int | None, stage: str, progressbar: bool
) -> list[T]:
    """`work` of 0 to `count` - 1, in order. Ctrl-C drops what has not started."""
    results, pool = [], ThreadPoolExecutor(thread_count(cores))
    with progress_bar(progressbar) as progress, threadpool_limits(1, "blas"):
        try:
            for result in pool.map(work, range(count)):
                results.append(result)
                progress(stage, len(results), count)
        finally:
            pool.shutdown(cancel_futures=True)
    return results
