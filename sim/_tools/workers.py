"""Worker processes: local ones, or those of a Dask cluster."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._diagnostics import UsageError
from .fingerprints import fingerprint, user_modules

Task = Callable[[], Any]
# Runs some tasks, and yields their results as they come.
Workers = Callable[[Sequence[Task]], Iterator[Any]]
_CONNECT_SECONDS = 10


def worker_pool(workers: int, *code: Any, **options: Any) -> Any:
    """A pool that yields results as they come. `code` is what it will run.

    joblib keeps its workers between calls, with the modules that they imported. Other arguments for the initializer
    make it start new ones, so a user's module that was edited and reloaded is imported again.
    """
    import joblib  # here, so that `compare` starts without it

    own = [each for each in code if not isinstance(each, str | None)]
    start = os.getpid(), fingerprint(own, sys.path, user_modules()) if own else ""
    return joblib.Parallel(
        workers, return_as="generator_unordered", batch_size=1, initializer=_end_with, initargs=start, **options
    )


def _end_with(parent: int, version: str) -> None:
    """A parent that is killed cannot stop its workers, so they watch it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix" and os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def workers_for(code: Any, jobs: int | None, scheduler: str | None, most_tasks: int) -> Iterator[Workers]:
    if jobs is not None and (not isinstance(jobs, int) or (jobs < 1 and jobs != -1)):
        raise UsageError(f"jobs must be at least 1, not {jobs!r}")
    if scheduler:
        with _client(scheduler) as client:
            yield partial(_on_cluster, client)
    else:
        from joblib import cpu_count

        yield partial(_locally, min(cpu_count() if jobs in (None, -1) else jobs, most_tasks), code)


def _locally(workers: int, code: Any, tasks: Sequence[Task]) -> Iterator[Any]:
    from joblib import delayed

    # Large arrays are copied, not mapped: a read-only map would reach the user's function as another type.
    parallel = worker_pool(workers if len(tasks) > 1 else 1, code, max_nbytes=None)
    try:
        yield from parallel(delayed(task)() for task in tasks)
    except BrokenExecutor:
        raise UsageError(
            "a worker process died, perhaps for lack of memory. Try fewer jobs; the finished points are kept"
        ) from None


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('a run on a cluster needs Dask: pip install ".[dask]" in a clone of ascendsim') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        yield client


def _on_cluster(client: Any, tasks: Sequence[Task]) -> Iterator[Any]:
    from distributed import as_completed

    # In a closure, so that Dask does not search the arguments for tasks of its own.
    futures = [client.submit(lambda task=task: task(), pure=False) for task in tasks]
    for future in as_completed(futures, loop=client.loop):
        yield future.result()
