"""Tensors in GM, and views of them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from ..._isa.machine import DType, Space
from ..._isa.memory import Buffer
from ..._program.builder import assigned_name, user_location
from ..._program.nodes import Bound, Ref, unsure
from .absent import refuse
from .recorder import is_recording, misuse, name_on_line, recorder
from .scalars import Size, Var, scalar, whole, wide
from .sync import CvMutex, VcMutex
from .tensors import Tensor, View, check_dtype, dimensions, weighted_sum, window


class Extent(NamedTuple):
    """The matrix that a GM view covers."""

    rows: Size
    cols: Size
    pitch: int  # elements


class GMTensor(View):
    """A row-major tensor in GM. Index every axis; at most two indices may be slices.

    Outside a kernel it only describes an argument, by its `dtype`, `shape` and `name`.
    """

    def __init__(self, dtype: DType, shape: Sequence[Size], name: str = "") -> None:
        sizes = dimensions(shape)
        size_bytes = check_dtype(dtype).bytes_of(math.prod(sizes))
        self.dtype = dtype
        self.shape: list[int] = list(sizes)
        if is_recording():
            self._buffer = recorder().allocate(name or name_on_line(), Space.GM, dtype, sizes, size_bytes)
        else:
            where = user_location()
            self._buffer = Buffer(name or assigned_name(where, "GM"), Space.GM, dtype, sizes, size_bytes, where)
        self._described = not is_recording()
        self._lows: list[Size] = [0] * len(sizes)
        self._spans: list[Size | None] = list(sizes)  # None on an axis that an integer has picked
        self._bounds: tuple[Bound, ...] = ()

    def __getitem__(self, index: Any) -> "GMTensor":
        indices = list(index) if isinstance(index, tuple) else [index]
        if self._transposed:
            raise misuse("slice first, in stored coordinates, and take .T afterwards")
        axes = [axis for axis, span in enumerate(self._spans) if span is not None]
        if len(indices) == len(self.shape):
            axes = list(range(len(self.shape)))
        if (dots := next((n for n, i in enumerate(indices) if i is Ellipsis), None)) is not None:
            indices[dots : dots + 1] = [slice(None)] * (len(axes) - len(indices) + 1)
        if len(indices) > len(axes):
            raise misuse(f"`{self.name}` has shape {self.shape}, but {len(indices)} indices were given")
        lows, spans, bounds = list(self._lows), list(self._spans), self._bounds
        for axis, item in zip(axes, indices, strict=False):
            span = spans[axis]
            picked = item if isinstance(item, slice) else slice(item, whole(item, "an index") + 1)
            low, span, bound = window(picked, 1 if span is None else span, f"axis {axis} of `{self.name}`")
            lows[axis], spans[axis] = (
                weighted_sum((lows[axis], 1), (low, 1)),
                span if isinstance(item, slice) else None,
            )
            bounds += (bound,)
        return self._with(_lows=lows, _spans=spans, _bounds=bounds)

    def _is_part(self) -> bool:
        spans = (1 if span is None else span.value if isinstance(span, Var) else span for span in self._spans)
        return list(spans) != self.shape

    def _stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])

    @property
    def _ref(self) -> Ref:
        if self._described:
            raise misuse(f"`{self.name}` was made outside the kernel, so it has no data. Pass a tensor as an argument")
        size = self.dtype.size
        offset = weighted_sum(*((low, self._stride(axis) * size) for axis, low in enumerate(self._lows)))
        offset_bytes = scalar(offset if self.dtype.bits >= 8 else offset // 2)
        return Ref(self._buffer, self.dtype, offset_bytes, 0, unsure(self._bounds))

    @property
    def _extent(self) -> Extent:
        sliced = [(axis, span) for axis, span in enumerate(self._spans) if span is not None]
        while len(sliced) > 2:
            ones = [entry for entry in sliced if _is_one(entry[1])]
            if not ones:
                raise misuse(
                    f"a move takes a row or a matrix, but this view of `{self.name}` {self.shape} has "
                    f"{len(sliced)} sliced axes. Index all but two with integers"
                )
            sliced = [entry for entry in sliced if entry is not ones[0]]
        if not sliced:
            return Extent(1, 1, 1)
        axis, span = sliced[-1]
        if len(sliced) == 1:
            return Extent(1, span, self.shape[axis]) if self._stride(axis) == 1 else Extent(span, 1, self._stride(axis))
        if self._stride(axis) != 1:
            raise misuse(f"the rows of a move must be contiguous, so slice the last axis of `{self.name}`")
        return Extent(sliced[0][1], span, self._stride(sliced[0][0]))

    def reinterpret(self, target_dtype: DType, name: str = "") -> "GMTensor":
        """The same bytes as another type; the last axis is rescaled."""
        old, new = self.dtype.bits, check_dtype(target_dtype).bits
        if not self.shape or self.shape[-1] * old % new:
            raise misuse(f"the rows of `{self.name}` are not a whole number of {target_dtype} elements")

        def scaled(values: Sequence[Any]) -> list[Any]:
            return [*values[:-1], None if values[-1] is None else wide("mul", values[-1], old) // new]

        changes = {"shape": scaled(self.shape), "_lows": scaled(self._lows), "_spans": scaled(self._spans)}
        return self._with(dtype=target_dtype, **changes)

    def reshape(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not simulated: it raises. Reshape the tensor on the host, before the launch."""
        refuse("GMTensor.reshape", "Reshape the tensor on the host, before the launch")

    def bind_cv_mutex(self, *args: Any, **kwargs: Any) -> None:
        """Gives this tensor the four methods of a new `CvMutex`."""
        self._adopt(CvMutex(*args, **kwargs))

    def bind_vc_mutex(self, *args: Any, **kwargs: Any) -> None:
        """Gives this tensor the four methods of a new `VcMutex`."""
        self._adopt(VcMutex(*args, **kwargs))

    def _adopt(self, mutex: Any) -> None:
        self.lock, self.ready, self.wait, self.free = mutex.lock, mutex.ready, mutex.wait, mutex.free

    def __repr__(self) -> str:
        return f"GMTensor({self.name}, {self.dtype}, {self.shape})"


def _is_one(size: Size) -> bool:
    return size == 1 if isinstance(size, int) else size._fixed and size.value == 1


def split_workspace(dtype: DType, shape: Sequence[Size], name: str = "") -> GMTensor:
    """A fresh GM region that all cores share."""
    return GMTensor(dtype, shape, name)


def reinterpret(src: Any, target_dtype: DType, name: str = "") -> Any:
    """The same bytes as another type."""
    if not isinstance(src, Tensor | GMTensor):
        raise misuse(f"reinterpret takes a tensor, not {src!r}")
    return src.reinterpret(target_dtype, name)
