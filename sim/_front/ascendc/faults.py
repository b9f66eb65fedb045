"""Places a crash or an endless loop at the user's line."""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from ..._diagnostics import KernelError, Location, kernel_error
from .sources import is_users


def fault_error(code: str, message: str, last_call: Location, frames: Sequence[tuple[str, int]]) -> KernelError:
    """`frames` are the stack's binaries and addresses, innermost first. Without binutils, the last call is the clue."""
    for binary in dict.fromkeys(binary for binary, _ in frames):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["addr2line", "-i", "-e", binary, *(hex(address) for own, address in frames if own == binary)]
            lines = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30).stdout
            for file, line in re.findall(r"(?m)^(?:\./)?([^?].*):([1-9]\d*)", lines):
                if is_users(file):
                    return kernel_error(code, message, Location(file, int(line)))
    if not last_call.line:
        return kernel_error(code, message)
    return kernel_error(code, message + ". The last call before that is at this line" * bool(frames), last_call)
