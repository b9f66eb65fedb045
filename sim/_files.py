"""Reading text as people save it, and writing files without ever leaving half of one."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from ._diagnostics import UsageError

StrPath = str | os.PathLike[str]
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
# It reads the same in every encoding, and in a table of numbers would outvote the one Chinese label.
_PLAIN_RUN = re.compile(rb"(?<=[\t-~]{2})[\t-~]{4,}(?=[\t-~]{2})")
_sources: ContextVar[dict[str, str] | None] = ContextVar("sources", default=None)


def read_text(path: StrPath, most_bytes: int = 64 << 20) -> str:
    """The file's text with plain newlines, from UTF-8, UTF-16, GBK or Windows-1252."""
    import chardet  # here, since `--help` reads no file

    try:
        with open(path, "rb") as stream:
            raw = stream.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > most_bytes:
        raise UsageError(f"{path} is larger than {most_bytes >> 20} MiB, the most that such a file may hold")
    encoding = chardet.detect(_PLAIN_RUN.sub(b"", raw), max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)[
        "encoding"
    ]
    text = raw.decode(encoding or "utf-8", errors="replace")  # None for a binary file, which its parser will refuse
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """A binary stream that replaces `path` only when the block ends without an error."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise UsageError(f"cannot write {path}: it exists and is not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            yield stream
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def noting_sources() -> Iterator[dict[str, str]]:
    """Collects the files that kernels are built from meanwhile, each with its digest."""
    found: dict[str, str] = {}
    token = _sources.set(found)
    try:
        yield found
    finally:
        _sources.reset(token)


def note_source(path: StrPath | None) -> None:
    """None stands for files that cannot be named, and so never count as unchanged."""
    if _sources.get() is not None:
        note_digests({"": "unknown"} if path is None else {os.path.abspath(path): file_digest(path)})


def note_digests(digests: dict[str, str]) -> None:
    if (found := _sources.get()) is not None:
        found.update(digests)


def file_digest(path: StrPath) -> str:
    """Empty for a file that cannot be read."""
    with suppress(OSError):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
    return ""
