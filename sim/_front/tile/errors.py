"""Errors that are both a `KernelError`, with the user's line, and the built-in class that asctile raises."""

from ..._diagnostics import Diagnostic, KernelError, Location
from ..._program.builder import user_location


class TileTypeError(KernelError, TypeError):
    pass


class TileValueError(KernelError, ValueError):
    pass


class TileRuntimeError(KernelError, RuntimeError):
    pass


class TileNotImplementedError(KernelError, NotImplementedError):
    pass


class TileAssertionError(KernelError, AssertionError):
    pass


def _found(code: str, message: str, locations: tuple[Location, ...]) -> list[Diagnostic]:
    return [Diagnostic(code, "error", message, tuple(dict.fromkeys(locations)) or (user_location(),))]


def type_error(message: str, *locations: Location) -> KernelError:
    return TileTypeError(_found("operand", message, locations))


def value_error(message: str) -> KernelError:
    return TileValueError(_found("operand", message, ()))


def refused(message: str, *locations: Location, code: str = "operand") -> KernelError:
    return TileRuntimeError(_found(code, message, locations))


def assertion_failed(message: str) -> KernelError:
    return TileAssertionError(_found("assertion", message, ()))


def unsupported(message: str, *locations: Location) -> KernelError:
    return TileNotImplementedError(_found("unsupported", message, locations))
