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
from typing import Any

from hierq.errors import InputError
from hierq.studies.replicate import Job

type Finished = Generator[tuple[Job, str]]


def finish(jobs: Sequence[Job], cores: int, client: Any) -> Finished:
    """Yield each job with its record, as they finish. Closing the generator stops the rest."""
    learners = [p for job in jobs for p in (job.case.generating, *job.case.fitted.values())]
    if jobs and client is not None:
        yield from _on_dask(jobs, client)
    elif min(cores, len(jobs)) > 1 and all(portable.source is None for portable in learners):
        yield from _on_processes(jobs, min(cores, len(jobs)))
    else:
        yield from ((job, job()) for job in jobs)


def _submit(executor: Executor, jobs: Sequence[Job]) -> dict[Any, Job]:
    return {executor.submit(call, job): job for job in jobs}


def _collect(running: dict[Any, Job]) -> Finished:
    for future in as_completed(running):
        yield running.pop(future), future.result()


def _on_dask(jobs: Sequence[Job], client: Any) -> Finished:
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


def _on_processes(jobs: Sequence[Job], count: int) -> Finished:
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
