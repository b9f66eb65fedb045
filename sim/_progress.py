"""Progress on stderr. A terminal gets a bar, which vanishes when the work is done; a log gets a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_LOG_SECONDS = 5


def _terminal() -> Console:
    # Left to itself, rich takes a notebook for a terminal, because ipykernel sets FORCE_COLOR.
    return Console(stderr=True, force_jupyter=False, force_terminal=sys.stderr.isatty())


def _title() -> TextColumn:
    """A user's name may have brackets, which are no markup."""
    return TextColumn("{task.description}", markup=False)


def _log(clock: Callable[[], float]) -> Callable[[str], None]:
    """Prints a line if one is due. Quick work prints none, and the lines of long work grow rarer."""
    start, due = clock(), float(_LOG_SECONDS)

    def line(text: str) -> None:
        nonlocal due
        if (seconds := clock() - start) >= due:
            due = seconds + min(max(_LOG_SECONDS, seconds / 4), 60)
            print(text, file=sys.stderr, flush=True)

    return line


@contextmanager
def counting_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total)."""
    console, columns = _terminal(), (_title(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    if not console.is_terminal:
        log = _log(time.monotonic)  # other processes may do the work
        yield lambda done, total: log(f"{label}: {done}/{total}")
        return
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def points_bar(label: str, total: int, done: int) -> Iterator[Callable[[], None]]:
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
            print(f"{label}: {now}/{total} points", end="\n" if now == total else ending, file=stream, flush=True)

        yield count
        return
    with counting_bar(label) as show:
        show(done, total)
        yield lambda: show(next(counts), total)


@contextmanager
def run_spinner(name: str) -> Iterator[Callable[[str, int], None]]:
    """Yields a `progress` option for `simulate`."""
    console, text = _terminal(), "{}: {}, {:,} instructions".format
    if not console.is_terminal:
        log = _log(time.process_time)  # so a short run stays silent on a busy machine too
        yield lambda stage, count: log(text(name, stage, count))
        return
    columns = SpinnerColumn(), _title(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(name)
        yield lambda stage, count: bar.update(task, description=text(name, stage, count))
