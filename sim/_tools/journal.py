"""The finished points of a sweep or a search, on disk, so that an interrupted one goes on where it stopped.

The file is JSON lines: a header, then one line per point or check. A point is known by a fingerprint of
everything that decides its result, so a changed kernel, device or ascendsim is simulated afresh.
"""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

from .._diagnostics import UsageError
from .._files import StrPath, atomic_write, file_digest
from .fingerprints import digest

HEADER = {"format": "ascendsim sweep", "version": 1}


def cached_journal(key: str) -> "Journal":
    """For a sweep that names no store. A read-only home folder is no reason to refuse it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ascendsim"
    try:
        return Journal(folder / f"sweep-{key}.jsonl")
    except (UsageError, OSError) as error:
        print(f"finished points will not survive an interruption: {error}", file=sys.stderr)
        return Journal(None)


class Journal:
    """Without a path, the rows are kept in memory only."""

    def __init__(self, path: StrPath | None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[str, dict[str, Any]] = {}
        self._needs_newline = False
        if self.path and self.path.is_file() and self.path.stat().st_size:
            try:
                self._read(self.path.read_bytes())
            except OSError as error:
                raise UsageError(f"cannot read {self.path}: {error.strerror}") from None
        elif self.path:
            with atomic_write(self.path) as stream:
                stream.write(json.dumps(HEADER).encode() + b"\n")

    def _read(self, data: bytes) -> None:
        header, *entries = map(_parsed, data.splitlines())
        if header.get("format") != HEADER["format"]:
            raise UsageError(f"{self.path} exists and is not a sweep's store. Choose another path")
        if header.get("version") != HEADER["version"]:
            raise UsageError(f"{self.path} is a store of version {header.get('version')!r}. Upgrade ascendsim")
        # A kill can cut a line short, and an editor can change one. That point simply runs again.
        now = functools.cache(file_digest)
        self.rows = {
            entry["key"]: entry["row"]
            for entry in filter(_is_whole, entries)
            if all(now(file) == was for file, was in entry.get("sources", {}).items())
        }
        self._needs_newline = not data.endswith(b"\n")

    def add(self, key: str, point: dict[str, Any], row: dict[str, Any], sources: dict[str, str]) -> None:
        """`sources` are the files that the point turned out to depend on, with their digests."""
        self.rows[key] = row
        if self.path is None:
            return
        entry = json.loads(json.dumps({"key": key, "point": point, "row": row, "sources": sources}, default=str))
        line = json.dumps(entry | {"seal": _seal(entry)})
        try:
            with self.path.open("a", encoding="utf-8") as stream:
                stream.write("\n" * self._needs_newline + line + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None
        self._needs_newline = False


def _seal(entry: dict[str, Any]) -> str:
    return digest(json.dumps({name: value for name, value in entry.items() if name != "seal"}, sort_keys=True).encode())


def _is_whole(entry: dict[str, Any]) -> bool:
    """The first release wrote neither seals nor sources."""
    if "seal" in entry or "sources" in entry:
        return entry.get("seal") == _seal(entry)
    return isinstance(entry.get("key"), str) and isinstance(entry.get("row"), dict) and "time_us" in entry["row"]


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
