"""The `ascendsim` command."""

import atexit
import gc
import io
import os
import sys
import warnings

from .._diagnostics import KernelError, KernelWarning, UsageError


def main() -> None:
    """Exits with 0, with 1 for a kernel error or a wrong result, or with 2 for bad usage or a bad file."""
    # Imports make many objects and no garbage. Scanning them, now and at exit, costs a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from .commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    # Reports list the warnings themselves.
    warnings.simplefilter("ignore", KernelWarning)
    try:
        app(prog_name="ascendsim")
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KernelError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        print("error: out of memory. Use a smaller shape, or --mode estimate", file=sys.stderr)
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
