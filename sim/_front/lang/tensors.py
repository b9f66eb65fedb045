"""On-chip tensors, and what their views share with those of GM."""

import copy
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NoReturn, Self

from ..._isa.machine import BLOCK_BYTES, FRACTAL_ROWS, DType, Side, Space, align
from ..._isa.memory import Buffer
from ..._ops import scalar as scalar_ops
from ..._program.nodes import Bound, Ref, unsure
from .absent import refuse
from .docstrings import as_method, documented, loading
from .recorder import misuse, name_on_line, recorder
from .scalars import Size, Var, fixed, folded, scalar, snapshot, whole, wide


class Position(Enum):
    """The on-chip memory of a tensor. UB belongs to a vec unit, and the others to the cube."""

    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"
    UB = "UB"
    BT = "BT"


@dataclass(frozen=True)
class Expression:
    """One operation on the right of `<<=`: the name of its function and its sources."""

    function: str
    operands: tuple[Any, ...]

    def _nest(self, *_: Any) -> NoReturn:
        raise misuse("the right of <<= is a single vector operation. Give each step a UB tensor of its own")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _nest
    exp = ln = abs = rec = sqrt = rsqrt = relu = cast = cmax = cmin = cadd = _nest


@dataclass(frozen=True)
class LoadPattern:
    """A UB view with the way a register reads it: `t.single()`, `t.unpack()` and the like."""

    view: "Tensor"
    pattern: str


def check_dtype(dtype: Any) -> DType:
    if not isinstance(dtype, DType):
        raise misuse(f"the dtype must come from DT, such as DT.half, not be {dtype!r}")
    return dtype


def dimensions(shape: Any, rank: int | None = None) -> tuple[int, ...]:
    if not isinstance(shape, Sequence) or (rank and len(shape) != rank):
        raise misuse(f"the shape must be a list of {rank or 'some'} sizes, not {shape!r}")
    sizes = tuple(fixed(size, "a tensor's size") for size in shape)
    if any(size < 0 for size in sizes):
        raise misuse(f"shape {list(sizes)} has a negative size")
    return sizes


def weighted_sum(*terms: tuple[Size, int]) -> Size:
    """The sum of value x factor, with no arithmetic recorded for zeros and ones."""
    total: Size = sum(value * factor for value, factor in terms if isinstance(value, int))
    for value, factor in terms:
        if isinstance(value, Var):
            term = value if factor == 1 else wide("mul", value, factor)
            total = term if isinstance(total, int) and not total else wide("add", total, term)
    return total


def to_bytes(elements: Size, dtype: DType) -> Size:
    return weighted_sum((elements, dtype.size)) if dtype.bits >= 8 else elements // 2


def window(index: slice, size: Size, what: str) -> tuple[Size, Size, Bound]:
    """The start and span of a slice, and the check that goes with them."""
    if index.step is not None and not (isinstance(index.step, int) and index.step == 1):
        raise misuse("slices take step 1 only")
    low = 0 if index.start is None else snapshot(whole(index.start, "a slice bound"))
    high = size if index.stop is None else snapshot(whole(index.stop, "a slice bound"))
    span = high if isinstance(low, int) and not low else high - low
    return low, span, Bound(scalar(low), scalar(high), scalar(size), what)


class View:
    """What on-chip and GM views have in common."""

    dtype: DType
    _buffer: Buffer
    _transposed = False
    _just_stored = False

    @property
    def name(self) -> str:
        """The name that messages and traces use: by default, that of the variable it was assigned to."""
        return self._buffer.name

    @property
    def _space(self) -> Space:
        return self._buffer.space

    @property
    def _ref(self) -> Ref:
        raise NotImplementedError

    @property
    def T(self) -> Self:
        """The next move out of it transposes. Slice first, in stored coordinates."""
        if self._space not in (Space.L1, Space.GM):
            raise misuse(f"only L1 and GM views can be transposed, and `{self.name}` is in {self._space.value}")
        return self._with(_transposed=not self._transposed)

    def _with(self, **changes: Any) -> Self:
        view = copy.copy(self)
        view.__dict__.update(changes, _just_stored=False)
        return view

    def __ilshift__(self, source: Any) -> Self:
        recorder().store(self, source)
        self._just_stored = True
        return self

    def __setitem__(self, index: Any, value: Any) -> None:
        # Python ends `t[i] <<= x` by storing the view back.
        if isinstance(value, View) and value._just_stored and value._buffer is self._buffer:
            value._just_stored = False
        else:
            self[index].__ilshift__(value)  # type: ignore[index]

    def __iter__(self) -> Any:
        raise misuse(f"`{self.name}` cannot be iterated. Loop with `range` and slice it")

    def _scalar_side(self) -> Side:
        if self._space not in (Space.UB, Space.GM):
            raise misuse(f"scalars are read from and written to UB and GM only, not {self._space.value}")
        check_computable(self)
        return Side.VEC if self._space is Space.UB else Side.BOTH

    def _load_into(self, var: Var) -> None:
        rec = recorder()
        loaded = Var._over(rec.variable(), self.dtype)
        rec.call(scalar_ops.get_value, side=self._scalar_side(), result=loaded._cell, src=self._ref)
        var._assign(loaded)

    def _store_scalar(self, value: Var) -> None:
        self._scalar_side()
        side = Side.CUBE if recorder().scope is Side.CUBE and self._space is Space.GM else Side.VEC
        recorder().call(scalar_ops.set_value, side=side, data=(scalar(value),), dst=self._ref)


def _allocate(dtype: DType, shape: Sequence[Size], position: Position, name: str, slots: int) -> Buffer:
    if not isinstance(position, Position):
        raise misuse(f"the position must come from Position, such as Position.UB, not be {position!r}")
    space, (rows, cols) = Space(position.value), dimensions(shape, 2)
    padded = rows * cols
    if space not in (Space.UB, Space.BT):
        padded = align(rows, FRACTAL_ROWS) * align(cols, 16 if space is Space.L0C else check_dtype(dtype).C0)
    return recorder().allocate(
        name or name_on_line(), space, dtype, (rows, cols), check_dtype(dtype).bytes_of(padded), slots
    )


def _method(function: str) -> Callable[["Tensor"], Expression]:
    return documented(lambda self: Expression(function, (self,)), as_method(function, "each 256-byte repeat"), function)


def _operator(function: str, swap: bool = False) -> Callable[["Tensor", Any], Expression]:
    return lambda self, other: Expression(function, (other, self) if swap else (self, other))


def _pattern(name: str) -> Callable[["Tensor"], LoadPattern]:
    return documented(lambda self: LoadPattern(self, name), loading(name), name)


class Tensor(View):
    """A two-dimensional on-chip buffer. A slice keeps its `shape`, and has its own `offset` and `span`."""

    __array_ufunc__ = None
    _nz = False
    _fixpipe: dict[str, Any] | None = None  # what `.subblk`, `.relu` and `.requant` ask of an L0C source

    def __init__(self, dtype: DType, shape: Sequence[Size], position: Position = Position.L1, name: str = "") -> None:
        self._start(_allocate(dtype, shape, position, name, 1), shape, 0)

    def _start(self, buffer: Buffer, shape: Sequence[Size], slot: Size) -> None:
        self.dtype = buffer.dtype
        self.position = Position(buffer.space.value)
        self._buffer = buffer
        self._slot = slot
        self._base_bytes: Size = 0  # before `offset`
        self._bounds: tuple[Bound, ...] = ()
        self._relabel(shape)

    def _relabel(self, shape: Sequence[Size]) -> None:
        self._rows, self._cols = dimensions(shape, 2)
        self.shape: list[Size] = [snapshot(whole(size, "a size")) for size in shape]
        self.span: list[Size] = list(self.shape)
        self.offset: list[Size] = [0, 0]

    def set_shape(self, shape: Sequence[Size]) -> None:
        """Gives the same bytes another shape."""
        self._base_bytes = self._offset_bytes()
        self._relabel(shape)

    def __getitem__(self, index: Any) -> "Tensor":
        if index is Ellipsis:
            return self._with()
        if not isinstance(index, tuple | slice):
            moved = to_bytes(whole(index, "an element offset"), self.dtype)
            return self._with(_base_bytes=snapshot(weighted_sum((self._base_bytes, 1), (moved, 1))))
        index = index if isinstance(index, tuple) else (index, slice(None))
        if len(index) != 2:
            raise misuse(f"`{self.name}` has two dimensions, but {len(index)} indices were given")
        if self._transposed:
            raise misuse("slice first, in stored coordinates, and take .T afterwards")
        slices = [i if isinstance(i, slice) else slice(i, whole(i, "an index") + 1) for i in index]
        lows, spans, bounds = zip(
            *(window(s, self.span[axis], f"axis {axis} of `{self.name}`") for axis, s in enumerate(slices)),
            strict=True,
        )
        offset = [weighted_sum((own, 1), (low, 1)) for own, low in zip(self.offset, lows, strict=True)]
        return self._with(offset=offset, span=list(spans), _bounds=self._bounds + bounds)

    def _offset_bytes(self) -> Size:
        (row, col), dtype, space = self.offset, self.dtype, self._space
        if space in (Space.UB, Space.BT):
            return weighted_sum((self._base_bytes, 1), (to_bytes(weighted_sum((row, self._cols), (col, 1)), dtype), 1))
        width = 16 if space is Space.L0C else dtype.C0
        block_bytes = dtype.bytes_of(width)
        terms = [(self._base_bytes, 1), (to_bytes(col % width, dtype), 1)]
        if space is Space.L0A and recorder().device.cube.l0a_layout == "ZZ":
            band_bytes = FRACTAL_ROWS * dtype.bytes_of(align(self._cols, width))
            terms += [
                (row // 16, band_bytes),
                (row % 16, block_bytes),
                (col // width, FRACTAL_ROWS * BLOCK_BYTES),
            ]
        else:
            terms += [(row, block_bytes), (col // width, align(self._rows, FRACTAL_ROWS) * block_bytes)]
        return weighted_sum(*terms)

    @property
    def _ref(self) -> Ref:
        return Ref(self._buffer, self.dtype, scalar(self._offset_bytes()), scalar(self._slot), unsure(self._bounds))

    def nz(self) -> "Tensor":
        """Declares that this UB data is already in NZ order."""
        return self._with(_nz=True)

    def reinterpret(self, target_dtype: DType, name: str = "") -> "Tensor":
        """The same bytes as another type."""
        if self._space is Space.L0C:
            raise misuse("an L0C tensor cannot be reinterpreted")
        old, new = self.dtype.bits, check_dtype(target_dtype).bits

        def scaled(pair: list[Size]) -> list[Size]:
            return [pair[0], pair[1] if old == new else folded("floor_div", pair[1] * old, new)]

        return self._with(
            dtype=target_dtype,
            shape=scaled(self.shape),
            span=scaled(self.span),
            offset=[0, 0],
            _base_bytes=self._offset_bytes(),
            _cols=self._cols * old // new,
        )

    def _modified(self, **changes: Any) -> "Tensor":
        if self._space is not Space.L0C:
            raise misuse(f"this modifier applies to an L0C source, and `{self.name}` is in {self._space.value}")
        return self._with(_fixpipe=(self._fixpipe or {}) | changes)

    def subblk(self, index: Size) -> "Tensor":
        """An L0C source that goes whole to one vec sub-block."""
        return self._modified(sub_block_id=index)

    def requant(self, scale: Any = 1.0, offset: Any = 0) -> "Tensor":
        """An L0C source that FIX multiplies by `scale`, and moves by `offset`, as it converts it."""
        return self._modified(scale=scale, offset=offset)

    def relu(self) -> "Tensor | Expression":
        """For the right of `<<=`: max(self, 0). FIX applies it to an L0C source, and V to a UB one."""
        return self._modified(relu=True) if self._space is Space.L0C else Expression("relu", (self,))

    def __iadd__(self, other: Any) -> NoReturn:
        raise misuse(f"this would only rebind the Python name. Write it as in `{self.name} <<= {self.name} + x`")

    __isub__ = __imul__ = __itruediv__ = __iadd__

    def __neg__(self) -> Expression:
        return self * -1

    def __repr__(self) -> str:
        return f"Tensor({self.name}, {self.dtype}, {[self._rows, self._cols]}, {self.position.value})"

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__ = _operator("vand"), _operator("vor")
    exp, ln, abs, rec = _method("exp"), _method("ln"), _method("abs"), _method("rec")
    sqrt, rsqrt, vnot, cast = _method("sqrt"), _method("rsqrt"), _method("vnot"), _method("cast")
    cmax, cmin, cadd, cpadd = _method("cmax"), _method("cmin"), _method("cadd"), _method("cpadd")
    cgmax, cgmin, cgadd = _method("cgmax"), _method("cgmin"), _method("cgadd")
    single, unpack, unpack4 = _pattern("single"), _pattern("unpack"), _pattern("unpack4")
    upsample, downsample, brcb = _pattern("upsample"), _pattern("downsample"), _pattern("brcb")


class SlotBuffer:
    """`slots` tensors of one shape. `buf[i]` is slot i modulo their number."""

    def __init__(
        self,
        slots: int,
        dtype: DType,
        shape: Sequence[Size],
        position: Position = Position.L1,
        name: str = "",
    ) -> None:
        if fixed(slots, "the number of slots") < 1:
            raise misuse(f"a slot buffer needs at least one slot, not {slots}")
        self._buffer = _allocate(dtype, shape, position, name, fixed(slots, "the number of slots"))
        self.dtype, self.shape, self.position = dtype, list(shape), position

    def __getitem__(self, index: Size) -> Tensor:
        if isinstance(index, tuple | slice):
            raise misuse(f"pick a slot of `{self._buffer.name}` before slicing it: buf[i][...]")
        tensor = Tensor.__new__(Tensor)
        tensor._start(self._buffer, self.shape, snapshot(whole(index, "a slot index")))
        return tensor

    def __ilshift__(self, source: Any) -> NoReturn:
        raise self._needs_slot("the destination of <<=")

    def __iter__(self) -> NoReturn:
        raise self._needs_slot("what is iterated")

    def _needs_slot(self, role: str) -> Exception:
        return misuse(f"{role} is the slot buffer `{self._buffer.name}`. Pick a slot: {self._buffer.name}[i]")

    __setitem__ = View.__setitem__


class _FixedSlots(SlotBuffer):
    _slots: int

    def __init__(self, dtype: DType, shape: Sequence[Size], position: Position = Position.L1, name: str = "") -> None:
        super().__init__(self._slots, dtype, shape, position, name)


class DBuff(_FixedSlots):
    """Two slots."""

    _slots = 2


class TBuff(_FixedSlots):
    """Three slots."""

    _slots = 3


class QBuff(_FixedSlots):
    """Four slots."""

    _slots = 4


def reset_cache() -> None:
    """Places the next on-chip tensors from address zero again. Nothing is cleared."""
    addresses = recorder().next_address
    addresses.update(dict.fromkeys(addresses, 0))


def expect(view: Any, role: str, *spaces: Space) -> Any:
    """`view`, if it is a tensor in one of `spaces`."""
    wanted = " or ".join(space.value for space in spaces)
    if isinstance(view, SlotBuffer):
        raise view._needs_slot(role)
    if isinstance(view, Expression):
        raise misuse(f"{role} is an expression that was never computed. Store it with `tile <<= ...`, not `=`")
    if not isinstance(view, View):
        raise misuse(f"{role} must be a tensor in {wanted}, not {described(view)}")
    if view._space not in spaces:
        raise misuse(f"{role} must be in {wanted}, but `{view.name}` is in {view._space.value}")
    return view


def described(value: Any) -> str:
    """A wrong operand, in a few words."""
    if value is None:
        return "None (an operation writes to its first argument, and returns nothing)"
    if hasattr(value, "shape") and not isinstance(value, View | SlotBuffer) and len(value.shape):
        return "a host array (pass it to the kernel as an argument)"
    return reprlib.repr(value)


def check_computable(view: View) -> None:
    if view.dtype.numpy is None:
        refuse(f"arithmetic on {view.dtype}", f"`{view.name}` can be moved, but not converted or computed with")


def same_dtype(what: str, *views: View) -> None:
    if len({view.dtype for view in views}) > 1:
        found = ", ".join(f"`{view.name}` is {view.dtype}" for view in views)
        raise misuse(f"{what} needs one dtype, but {found}. Cast first, or declare the same type")


def given(value: Any, default: Callable[[], Size] | Size, what: str = "a size") -> Size:
    """The user's value if there is one. A default that costs arithmetic comes as a function."""
    if value is not None:
        return whole(value, what)
    return default() if callable(default) else default
