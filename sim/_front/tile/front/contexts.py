"""`cv_strategy`, `mask`, barriers and debugging aids."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from ...._isa.machine import Space
from ..errors import assertion_failed, refused, type_error, unsupported, value_error
from ..graph import graph
from ..kinds import SPLIT_AXIS, DistribMode
from .scalars import Scalar, as_scalar, integer, integers
from .tiles import LocalTensor, at, tile

_WORD = (1 << 64) - 1


@contextmanager
def _within(**changes: Any) -> Iterator[None]:
    traced = graph()
    outer, traced.context = traced.context, replace(traced.context, **changes)
    try:
        yield
    finally:
        traced.context = outer


def cv_strategy(split: DistribMode) -> AbstractContextManager[None]:
    """Gives each vec sub-block half of every L0C-to-UB copy in the block, and of all that is made from it."""
    if not isinstance(split, DistribMode):
        raise type_error(f"cv_strategy takes SplitMode.SplitByM or SplitMode.SplitByN, not {split!r}")
    if split not in SPLIT_AXIS:
        raise value_error(f"cv_strategy splits along an axis, with SplitByM or SplitByN, not {split.name}")
    if graph().options.cv_ratio != 2:
        raise refused("cv_strategy needs both vec sub-blocks. Use @jit(cv_ratio=2)", code="split")
    return _within(strategy=split, strategy_body=graph().blocks[-1])


def mask(*, count: Any = None, bits: Any = None, other: Any = None) -> AbstractContextManager[None]:
    """Limits element-wise work to the first `count` lanes of each 256 bytes, or to those set in `bits`.

    `bits` is (high, low), two 64-bit words. The other lanes get `other`, or 0.
    """
    compute = graph().compute
    if (count is None) == (bits is None):
        raise value_error("mask takes either count or bits")
    if bits is None:
        lanes = compute("sub", compute("shift_left", 1, compute("min", integer(count, "count"), 256)), 1)
    elif len(words := integers(bits, "bits")) == 2:
        high, low = (compute("bit_and", word, _WORD) for word in words)
        lanes = compute("bit_or", compute("shift_left", high, 64), low)
    else:
        raise value_error(f"bits is two 64-bit words, not {len(words)}")
    return _within(mask=(lanes, as_scalar(0 if other is None else other, "other").raw))


def sync_all() -> None:
    """Waits until every block has come this far, and its stores are complete."""
    graph().add("fence", scope="chip")


def device_print(*values: Any, sep: str | None = None, end: str | None = None) -> None:
    """Prints tiles, scalars and text from each vec unit, in a kernel with `debug=True`."""
    if graph().options.debug:
        items = (
            at(v, Space.UB) if isinstance(v, LocalTensor) else v.raw if isinstance(v, Scalar) else str(v)
            for v in values
        )
        graph().add("print", *items, sep=" " if sep is None else sep, end="\n" if end is None else end)


def device_assert(test: Any, message: str | None = None) -> None:
    """Stops the run if a scalar is false, in a kernel with `debug=True`."""
    if graph().options.debug:
        graph().add("check", as_scalar(test, "an assertion's test").raw, message=message)


def static_print(*values: Any, sep: str | None = None, end: str | None = None) -> None:
    """Prints while the kernel is traced."""
    print(*values, sep=sep, end=end)


def static_assert(test: Any, message: str | None = None) -> None:
    """Refuses the kernel if a compile-time value is false."""
    if not test:
        raise assertion_failed(f"static assertion failed{f': {message}' if message else ''}")


def _raw(name: str) -> Callable[..., NoReturn]:
    def function(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(
            f"{name} needs the vendor's compiler, and cannot be simulated. Use tile operations, or write the kernel "
            "in ascendsim.a2 or ascendsim.a5"
        )

    function.__name__, function.__doc__ = name, "Raw C++ and low-level interop are not simulated."
    return function


inline, inline_vf, from_asc = map(_raw, ("inline", "inline_vf", "from_asc"))


class _LowLevelTensor:
    """What `to_asc` gives. Of the low-level interface it has `get_value` only."""

    def __init__(self, source: LocalTensor) -> None:
        self._source, self.shape, self.dtype = source, source.shape, source.dtype

    def get_value(self, index: Any) -> Scalar:
        """One element of the tile, taken as flat, as a run-time scalar."""
        position = integer(index, "the index of get_value")
        if not isinstance(index, Scalar) and not 0 <= index < self._source.size:
            raise refused(f"get_value({index}) leaves a tile of {self._source.size} elements", code="out-of-bounds")
        item = graph().yield_scalar("item", at(self._source, Space.UB), index=position, name="get_value")
        return Scalar(item, self.dtype)

    def __getattr__(self, name: str) -> Any:
        return super().__getattribute__(name) if name.startswith("_") else _raw(f"to_asc(...).{name}")


def to_asc(*args: Any, **kwargs: Any) -> _LowLevelTensor:
    """Takes one UB tile, and lets `get_value(i)` read its elements. Nothing is copied."""
    given = [*args, *kwargs.values()]
    return _LowLevelTensor(tile(given[0] if len(given) == 1 else given, "the argument of to_asc"))
