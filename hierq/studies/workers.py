"""Where replicates run: in this process, in local processes, or on Dask."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from operator import call
from types import ModuleType
from typing import Any, Protocol

from hierq.errors import InputError

type Finished[J] = Generator[tuple[J, str]]


class Work(Protocol):
    """A job for `finish`."""

    @property
    def portable(self) -> bool:
        """Whether it can be sent to a local process."""

    def __call__(self) -> str:
        """Run it, and return its record."""


def finish[J: Work](jobs: Sequence[J], cores: int, client: Any) -> Finished[J]:
    """Yield each job with its record, as they finish. Closing the generator stops the rest."""
    if jobs and client is not None:
        yield from _on_dask(jobs, client)
    elif min(cores, len(jobs)) > 1 and all(job.portable for job in jobs):
        yield from _on_processes(jobs, min(cores, len(jobs)))
    else:
        yield from ((job, job()) for job in jobs)


def _submit[J: Work](executor: Executor, jobs: Sequence[J]) -> dict[Any, J]:
    return {executor.submit(call, job): job for job in jobs}


def _collect[J](running: dict[Any, J]) -> Finished[J]:
    for future in as_completed(running):
        yield running.pop(future), future.result()


def _on_dask[J: Work](jobs: Sequence[J], client: Any) -> Finished[J]:
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                from distributed import Client
            except ImportError as error:
                raise InputError("A scheduler address needs Dask: pip install 'hierq[dask]'.") from error
            client = stack.enter_context(Client(client, set_as_default=False))
        elif not hasattr(client, "get_executor"):
            raise InputError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)  # which cancels what is left
        yield from _collect(_submit(executor, jobs))


def _on_processes[J: Work](jobs: Sequence[J], count: int) -> Finished[J]:
    # Forking is unsafe once a sampler has started threads.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, held, ProcessPoolExecutor(count, context, _end_with, (lifeline,)) as pool:
        try:
            with _main_hidden():
                running = _submit(pool, jobs)
            yield from _collect(running)
        except BrokenProcessPool as error:
            raise ChildProcessError(
                "A worker process was killed, perhaps for lack of memory. Run again with fewer cores; "
                "with a folder, finished replicates are kept."
            ) from error
        except BaseException:
            held.close()
            raise


def _end_with(lifeline: Any) -> None:
    """Make this worker exit once the driver lets go of the pipe, which it does even if it is killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again. They need nothing from it."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
