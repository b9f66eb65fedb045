"""Local worker processes."""

import sys
from typing import Any

import joblib

from .journal import fingerprint


def worker_pool(workers: int, *code: Any, **options: Any) -> Any:
    """A pool that yields results as they come. `code` is what it will run.

    joblib keeps its workers between calls, with the modules that they imported. Other arguments for the initializer
    make it start new ones, so a user's module that was edited and reloaded is imported again.
    """
    own = [each for each in code if not isinstance(each, str | None)]
    version = fingerprint(own, sys.path) if own else ""
    return joblib.Parallel(
        workers, return_as="generator_unordered", batch_size=1, initializer=str, initargs=(version,), **options
    )
