"""`LocalTensor`, and how a tile gets to the memory where it is used."""

import importlib
import math
from collections.abc import Callable
from typing import Any, NoReturn

from ...._isa.machine import DType, Space
from ...._program.builder import user_location
from ..errors import refused, type_error, unsupported
from ..graph import Shape, Value, graph, is_matrix
from ..kinds import DistribMode, RoundMode, TensorLocation, is_location

_FED_BY_L1 = (Space.L0A, Space.L0B, Space.BT)
_ROUTES = {
    (Space.L0C, Space.UB),
    (Space.L0C, Space.L1),
    (Space.UB, Space.L1),
    *((Space.L1, space) for space in _FED_BY_L1),
}


def _method(module: str, name: str, swapped: bool = False) -> Callable[..., Any]:
    """A function of a module that itself imports this one."""

    def method(*args: Any, **kwargs: Any) -> Any:
        function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return function(*args[:: -1 if swapped else 1], **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`ascendsim.tile.{name}`, with this tile as its {'second' if swapped else 'first'} argument."
    return method


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    return _method("arithmetic", name), _method("arithmetic", name, swapped=True)


def _methods(module: str, names: str) -> list[Callable[..., Any]]:
    return [_method(module, name) for name in names.split()]


class LocalTensor:
    """A tile: a block of values on chip, with a compile-time shape."""

    __array_ufunc__ = None

    def __init__(self, *forms: Value) -> None:
        """Several `forms` are the same tile in different memories; only those that get used are made."""
        self._forms = forms
        self._moved: dict[tuple[Space, DistribMode | None, int], Value] = {}

    @property
    def shape(self) -> Shape:
        """The size of each dimension, as plain ints."""
        return self._forms[0].shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._forms[0].dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def location(self) -> TensorLocation:
        """The memory that holds it; `Auto` if its uses decide."""
        return TensorLocation(self._forms[0].space.value if len(self._forms) == 1 else "Auto")

    @property
    def T(self) -> "LocalTensor":
        """The transpose."""
        return self.transpose()  # type: ignore[no-any-return]

    def to(self, target: Any = None, round_mode: RoundMode = RoundMode.Default, **named: Any) -> "LocalTensor":
        """A copy to a location, or a cast to a dtype. If that changes nothing, the tile itself."""
        target = named.pop("location", named.pop("dtype", target))
        if not is_location(target):
            return self.cast(target, round_mode, **named)  # type: ignore[no-any-return]
        same = str(getattr(target, "name", target)).lower() in (self.location.name.lower(), "auto")
        return self if same else self.copy(location=target, **named)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _operators("div")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rshift__ = _methods("arithmetic", "left_shift right_shift")
    __neg__, __invert__, __abs__ = _methods("arithmetic", "negative bitwise_not abs")
    __lt__, __le__, __gt__, __ge__ = _methods("arithmetic", "less less_equal greater greater_equal")
    __eq__, __ne__ = _methods("arithmetic", "equal not_equal")
    __hash__ = object.__hash__
    __matmul__ = _method("cube", "matmul")

    exp, exp2, log, log2, sqrt, rsqrt, erf = _methods("arithmetic", "exp exp2 log log2 sqrt rsqrt erf")
    sin, cos, tan, sinh, cosh, tanh = _methods("arithmetic", "sin cos tan sinh cosh tanh")
    relu, floor, ceil, abs, cast = _methods("arithmetic", "relu floor ceil abs cast")
    sum, max, min, prod, softmax = _methods("reductions", "reduce_sum reduce_max reduce_min reduce_prod softmax")
    reshape, ravel, expand_dims, squeeze = _methods("shapes", "reshape ravel expand_dims squeeze")
    broadcast_to, transpose = _methods("shapes", "broadcast_to transpose")
    copy = _method("memory", "copy")

    def __pos__(self) -> "LocalTensor":
        return self

    def __bool__(self) -> NoReturn:
        raise type_error("a tile has no single truth value. Use where(), or reduce it to a scalar")

    def __getitem__(self, _: Any) -> NoReturn:
        raise type_error("a tile cannot be indexed. Take a window with copy(tile, offsets, shape)")

    def __repr__(self) -> str:
        return f"<tile {list(self.shape)} {self.dtype} in {self.location.name}>"


def tile(value: Any, what: str) -> LocalTensor:
    if not isinstance(value, LocalTensor):
        raise type_error(f"{what} must be a tile, not {value!r}")
    return value


def in_ub(kind: str, shape: Shape, dtype: DType, *inputs: Any, **attrs: Any) -> LocalTensor:
    """The result of a node on the vec side. Tiles among `inputs` are brought to UB."""
    operands = [at(operand, Space.UB) if isinstance(operand, LocalTensor) else operand for operand in inputs]
    return LocalTensor(graph().make(kind, shape, dtype, Space.UB, *operands, **attrs))


def nearest(source: LocalTensor, space: Space = Space.UB) -> Value:
    """The form of the tile from which `space` is best reached."""
    forms = source._forms
    value = next((form for form in forms if (form.space is Space.UB) == (space is Space.UB)), forms[0])
    if not graph().is_open(value.block):
        assert value.node is not None
        raise refused(
            "this tile was made inside a run-time loop or branch that has ended. To carry it out, give its name "
            "a tile of the same shape and dtype before the loop, or in both arms",
            user_location(),
            value.node.location,
        )
    views = value.views
    if any(view.node and view.node.attrs.get("updates", views[-1].updates) != views[-1].updates for view in views):
        raise unsupported("the accumulator changed after this view of it was taken. Copy it to UB before it changes")
    return value


def at(source: LocalTensor, space: Space) -> Value:
    """The tile in `space`, moved there unless an earlier use has done so."""
    value = nearest(source, space)
    if value.space is space:
        return value
    context = graph().context
    key = space, context.strategy if context.strategy_body is graph().blocks[-1] else None, value.views[-1].updates
    moved = source._moved.get(key)
    # An accumulator may change later in a loop that has begun since it was moved.
    maker = value.views[-1].node
    changing = maker is not None and maker.kind == "zeros"
    if moved and (moved.block is graph().blocks[-1] if changing else graph().is_open(moved.block)):
        return moved
    moved = transfer(value, space, optional=True)
    if space not in _FED_BY_L1:  # these are too small to keep a copy for later
        source._moved[key] = moved
    return moved


def transfer(
    value: Value, space: Space, shape: Shape | None = None, distrib: DistribMode | None = None, optional: bool = False
) -> Value:
    """A copy in another memory, through L1 where that is the way."""
    shape = shape or value.shape
    if space in _FED_BY_L1 and (value.space, Space.L1) in _ROUTES:
        return transfer(transfer(value, Space.L1, shape, distrib, optional), space, optional=optional)
    if (value.space, space) not in _ROUTES:
        raise refused(
            f"a tile cannot go from {value.space.value} to {space.value}. The routes are L1 to L0A, L0B or BT, "
            "L0C to L1 or UB, and UB to L1. Load it where it is needed, or leave its location Auto",
            code="unsupported",
        )
    check_rank(shape, space)
    return graph().make("transfer", shape, value.dtype, space, value, distrib=distrib, optional=optional)


def forms_of(source: LocalTensor) -> list[Value]:
    """The forms of which a window or a transpose can be taken."""
    if source.rank > 2:
        return [at(source, Space.UB)]
    return [nearest(source, form.space) for form in source._forms]


def check_rank(shape: Shape, space: Space) -> None:
    rank = {Space.L0A: 2, Space.L0B: 2, Space.BT: 1}.get(space)
    if len(shape) != rank if rank else space is Space.L1 and not is_matrix(shape):
        raise refused(f"a tile in {space.value} has rank {rank or '1 or 2'}, not shape {list(shape)}")


def view(kind: str, value: Value, shape: Shape | None = None, dtype: DType | None = None, **attrs: Any) -> Value:
    """The same bytes, seen another way."""
    if value.space is Space.L0C and kind != "alias":
        attrs["updates"] = value.views[-1].updates
    return graph().make(kind, shape or value.shape, dtype or value.dtype, value.space, value, optional=True, **attrs)
