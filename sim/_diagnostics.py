"""What every stage says to the user: findings about a kernel, and errors in how it was called."""

import difflib
import linecache
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Severity = Literal["note", "warning", "error"]


def short_name(file: str, *, keep_folder: bool = False) -> str:
    """A file's name for a message. A notebook's cell has only a temporary file, which means nothing to its author."""
    folder, name = os.path.split(file)
    if os.path.basename(folder).startswith("ipykernel_"):
        return "<cell>"
    return file if keep_folder else name


class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{short_name(self.file, keep_folder=True)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True)
class Diagnostic:
    """One finding about a kernel. `count` says how often the same lines caused it."""

    code: str
    severity: Severity
    message: str
    locations: tuple[Location, ...] = ()
    count: int = 1

    def __str__(self) -> str:
        times = f" ({self.count} times)" if self.count > 1 else ""
        lines = [f"{self.severity}[{self.code}]: {self.message}{times}"]
        lines += [f"  {where}: {where.text}".rstrip(": ") for where in self.locations]
        return "\n".join(lines)


class KernelError(Exception):
    """The kernel cannot run, or has warnings under `strict=True`."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        # SimPy and pickle rebuild an exception from its arguments.
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class KernelWarning(UserWarning):
    """The category under which a run's warnings are shown."""


class UsageError(ValueError):
    """A bad argument, option or file, as opposed to a fault in the kernel."""


def kernel_error(code: str, message: str, *locations: Location) -> KernelError:
    return KernelError([Diagnostic(code, "error", message, tuple(dict.fromkeys(locations)))])


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a name outside `known`, with the nearest match or the whole list."""
    by_case = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(name).lower(), by_case, n=1, cutoff=0.75)  # a slip, not another word
    hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
    return UsageError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(by_case.values())}")


class Findings:
    """Collects diagnostics, one for each code, severity and set of source lines."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, Severity, frozenset[Location]], Diagnostic] = {}
        self._counts: dict[tuple[str, Severity, frozenset[Location]], int] = {}

    def count(self) -> int:
        return sum(self._counts.values())

    def add(self, diagnostic: Diagnostic) -> None:
        key = (diagnostic.code, diagnostic.severity, frozenset(diagnostic.locations))
        self._first.setdefault(key, diagnostic)
        self._counts[key] = self._counts.get(key, 0) + diagnostic.count

    def report(self, code: str, severity: Severity, message: str, *locations: Location) -> None:
        self.add(Diagnostic(code, severity, message, tuple(dict.fromkeys(locations))))

    def collect(self) -> list[Diagnostic]:
        """Everything found so far, the most severe first."""
        found = [replace(first, count=self._counts[key]) for key, first in self._first.items()]
        return sorted(found, key=lambda d: ("error", "warning", "note").index(d.severity))
