"""Finds a C++ compiler, and keeps what it has built."""

import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._diagnostics import UsageError

_KEPT_SECONDS = 14 * 24 * 3600
_MOST_SECONDS = 1800  # zig's first build compiles the C++ library too


class CompilerFailed(Exception):
    """Its one argument is what the compiler said."""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    @property
    def is_gcc(self) -> bool:
        return "Free Software Foundation" in self.version

    def run(self, *arguments: str | Path, text: str = "") -> str:
        """Its output. Bytes that are not UTF-8 pass through unchanged."""
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                env=os.environ | {"LC_ALL": "C"},
                timeout=_MOST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CompilerFailed(f"the compiler has not finished in {_MOST_SECONDS} s") from None
        if done.returncode:
            raise CompilerFailed(done.stderr)
        return done.stdout


def find_compiler() -> Compiler:
    if chosen := os.environ.get("CXX", "").strip():
        command = shlex.split(chosen)
    elif found := shutil.which("g++") or shutil.which("clang++"):
        command = [found]
    elif importlib.util.find_spec("ziglang"):
        command = [sys.executable, "-m", "ziglang", "c++"]
    else:
        raise UsageError(
            "Ascend C needs a C++17 compiler, and there is none. Install g++ or clang++, name one in $CXX, "
            'or run: pip install "ascendsim[ziglang]"'
        )
    try:
        return Compiler(tuple(command), Compiler(tuple(command), "").run("--version"))
    except (OSError, CompilerFailed) as error:
        raise UsageError(f"the C++ compiler `{shlex.join(command)}` does not run: {str(error).strip()}") from None


def cached(inputs: Sequence[object], make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills from these inputs. It appears whole or not at all."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = Path(os.environ.get("ASCENDSIM_CACHE") or Path(home, "ascendsim")).absolute()
    folder = root / f"build-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]}"
    try:
        if folder.is_dir():
            folder.touch()
            return folder
        root.mkdir(parents=True, exist_ok=True)
        for old in root.glob(f"build-{'[0-9a-f]' * 32}"):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            (made := Path(scratch, "made")).mkdir()
            make(made)
            made.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # or another process has built the same
            raise UsageError(
                f"cannot keep builds in {root}: {error.strerror}. Set $ASCENDSIM_CACHE to a folder"
            ) from None
    return folder
