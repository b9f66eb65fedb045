"""Progress on stderr. Bars show on a terminal or in a notebook, and vanish when the work is done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


def _terminal() -> Console:
    # Left to itself, rich takes a notebook for a terminal, because ipykernel sets FORCE_COLOR.
    return Console(stderr=True, force_jupyter=False, force_terminal=sys.stderr.isatty())


@contextmanager
def counting_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). Off a terminal it shows nothing."""
    console, columns = _terminal(), (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def points_bar(total: int, done: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call for each finished point."""
    if done:
        print(f"{done} of {total} points were already finished", file=sys.stderr)
    counts = iter(range(done + 1, total + 1))
    if not _terminal().is_terminal:
        # A notebook overwrites the line; a log gets one line per point.
        ending = "\r" if "ipykernel" in sys.modules else "\n"

        def count() -> None:
            now = next(counts)
            stream = sys.stdout if ending == "\r" else sys.stderr
            print(f"sweep: {now}/{total} points", end="\n" if now == total else ending, file=stream, flush=True)

        yield count
        return
    with counting_bar("sweep") as show:
        show(done, total)
        yield lambda: show(next(counts), total)


@contextmanager
def run_spinner(name: str) -> Iterator[Callable[[str, int], None] | None]:
    """Yields a `progress` option for `simulate`, or None if nobody would see it."""
    console = _terminal()
    if not console.is_terminal:
        yield None
        return
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(name)
        yield lambda stage, count: bar.update(task, description=f"{name}: {stage}, {count:,} instructions")
