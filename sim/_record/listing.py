"""As much of the kernel's source as it takes to read the lines that a trace names."""

import linecache
from collections import defaultdict
from collections.abc import Iterable

from .._diagnostics import Location

Listing = dict[str, dict[int, str]]  # file -> line number -> text, with its indentation

_NEIGHBOURS = 3
_MOST_CHARACTERS = 300


def list_around(locations: Iterable[Location]) -> Listing:
    """Each location's line, its neighbours, and the headers of the loops, branches and functions that it lies in."""
    named = defaultdict(set)
    for file, line in locations:
        named[file].add(line)
    return {file: _around(linecache.getlines(file), lines) for file, lines in named.items()}


def _around(texts: list[str], named: set[int]) -> dict[int, str]:
    kept = {line + offset for line in named for offset in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
    enclosing: list[tuple[int, int]] = []  # indentation and line, outermost first
    for line, text in enumerate(texts[: max(named)], 1):
        code = text.lstrip()
        # These say nothing of the nesting: they end a header of several lines, or are not indented with the code.
        if code and code[0] not in "#){":
            indentation = len(text) - len(code)
            while enclosing and enclosing[-1][0] >= indentation:
                enclosing.pop()
            enclosing.append((indentation, line))
        if line in named:
            kept.update(header for _, header in enclosing)
    return {line: texts[line - 1].rstrip()[:_MOST_CHARACTERS] for line in sorted(kept) if 1 <= line <= len(texts)}
