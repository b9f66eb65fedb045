"""GM tensors, and copies to, from and between the on-chip memories."""

from typing import Any

from ...._isa.machine import BLOCK_BYTES, DType, Space, align
from ...._isa.memory import Buffer
from ...._program import nodes
from ..dtypes import BOOL, FLOATS, INT8, INTS, UINT8, check_dtype, dtype_of
from ..errors import refused, type_error, unsupported, value_error
from ..graph import Shape, Value, Window, graph, is_matrix
from ..kinds import JOIN_AXIS, ONLY_LANE, SPLIT_AXIS, DistribMode, TensorLocation, constants, location_of, shape_of
from ..passes.split import check_divisible
from .arithmetic import cast, full
from .scalars import Scalar, as_scalar, integer, integers, is_scalar
from .tiles import LocalTensor, at, check_rank, forms_of, in_ub, nearest, tile, transfer, view


class GlobalAddress:
    """A typed pointer into a tensor argument. Adding an integer advances it by that many elements."""

    def __init__(self, buffer: Buffer, offset: Any = 0) -> None:
        self._buffer = buffer
        self._offset = offset

    @property
    def dtype(self) -> DType:
        """The type of the elements that it points at."""
        return dtype_of(self._buffer.dtype)

    def __add__(self, elements: Any) -> "GlobalAddress":
        integer(elements, "what is added to an address")
        return GlobalAddress(self._buffer, self._offset + elements)

    __radd__ = __add__

    def __sub__(self, elements: Any) -> "GlobalAddress":
        return self.__add__(-elements)

    def __repr__(self) -> str:
        return f"<address of `{self._buffer.name}`>"


class TensorScalar(Scalar):
    """A torch tensor of rank 0. It is a scalar, but `global_tensor` takes it as an address."""

    def __init__(self, value: Scalar, address: GlobalAddress) -> None:
        super().__init__(value.raw, value.dtype)
        self.address = address


class GlobalTensor:
    """A dense row-major view of GM; see `global_tensor`."""

    def __init__(self, base: GlobalAddress, shape: tuple[Any, ...], l2_cache: bool) -> None:
        self._base = base
        self._l2_cache = l2_cache
        self.shape = shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._base.dtype

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<global tensor over `{self._base._buffer.name}`>"


def global_tensor(base: GlobalAddress, shape: Any, l2_cache: bool = True) -> GlobalTensor:
    """Gives an address a shape, whose sizes may be run-time."""
    if isinstance(base, TensorScalar):
        base = base.address
    if not isinstance(base, GlobalAddress):
        raise type_error(f"global_tensor takes a tensor argument of the kernel, not {base!r}")
    if not integers(shape, "a tensor's sizes") or any(not isinstance(size, Scalar) and size < 1 for size in shape):
        raise refused(f"a tensor's shape needs at least one size, all positive, not {list(shape)}")
    return GlobalTensor(base, tuple(shape), bool(l2_cache))


def _window(tensor: Any, offsets: Any, shape: Shape = (), real_shape: Any = None, count: int | None = None) -> Window:
    if not isinstance(tensor, GlobalTensor):
        raise type_error(f"expected a global_tensor(address, shape), not {tensor!r}")
    starts = integers(offsets, "the offsets")
    if len(starts) != (count or tensor.rank):
        raise value_error(f"this takes {count or tensor.rank} offsets, one for each dimension, not {len(starts)}")
    if len(shape) > tensor.rank:
        raise value_error(f"the tile has shape {list(shape)}, but the tensor has rank {tensor.rank}")
    limits = None
    if real_shape is not None:
        limits = integers(real_shape, "real_shape")
        if len(limits) != len(shape):
            raise value_error(f"real_shape has {len(limits)} sizes, but the tile has rank {len(shape)}")
        if any(not isinstance(real, Scalar) and real > size for real, size in zip(real_shape, shape, strict=True)):
            raise refused(f"real_shape {list(real_shape)} exceeds the tile's shape {list(shape)}")
    base = integer(tensor._base._offset, "an address")
    return Window(tensor._base._buffer, base, integers(tensor.shape, "sizes"), starts, limits, not tensor._l2_cache)


def _misaligned(shape: Shape, dtype: DType) -> str | None:
    if len(shape) == 1 or not dtype.bytes_of(shape[-1]) % BLOCK_BYTES:
        return None
    return (
        f"a UB tile of rank 2 or more is loaded and stored in rows of whole 32-byte blocks, but a row of "
        f"{list(shape)} {dtype} has {dtype.bytes_of(shape[-1])} bytes. Make the last size a multiple "
        f"of {dtype.C0} and pass real_shape, or use rank 1"
    )


def copy_in(
    src: GlobalTensor,
    offsets: Any,
    shape: Any = None,
    location: TensorLocation | str = TensorLocation.Auto,
    *,
    real_shape: Any = None,
    pad_value: Any = None,
) -> Any:
    """Loads a tile, clipped at the tensor's edge and to `real_shape`. Without `shape`, reads one scalar.

    What is not loaded gets `pad_value`, or 0 if only `real_shape` is given. With neither it is undefined.
    """
    if shape is None:
        return Scalar(graph().yield_scalar("read", window=_window(src, offsets)), src.dtype)
    shape, location = shape_of(shape), location_of(location)
    window = _window(src, offsets, shape, real_shape)
    padded = pad_value is not None or real_shape is not None
    pad = as_scalar(0 if pad_value is None else pad_value, "pad_value").raw if padded else None

    def load(space: Space, optional: bool = False) -> Value:
        # A fault counts only if this form is used, and is not transposed on its way in.
        fault = _misaligned(shape, src.dtype) if space is Space.UB else None
        return graph().make("load", shape, src.dtype, space, window=window, pad=pad, fault=fault, optional=optional)

    if location is TensorLocation.Auto:
        return LocalTensor(
            *(load(space, True) for space in ((Space.UB, Space.L1) if is_matrix(shape) else (Space.UB,)))
        )
    space = Space(location.value)
    if space is Space.L0C:
        raise refused("L0C cannot be loaded from GM. Start an accumulator with zeros_acc", code="unsupported")
    check_rank(shape, space)
    return LocalTensor(load(space) if space in (Space.UB, Space.L1) else transfer(load(Space.L1), space))


def _store(src: Any, dst: GlobalTensor, offsets: Any, real_shape: Any, atomic: str | None) -> None:
    if is_scalar(src):
        # Through UB: a store by the scalar unit would write back a whole cache line over other blocks' values.
        src = full([1], src, _window(dst, offsets).buffer.dtype)
    source = tile(src, "what is stored")
    if source.size == 1 and real_shape is None and source.location is not TensorLocation.L0C:
        source = source.ravel()
    extra = source.rank - len(_window(dst, offsets).sizes)
    if extra > 0 and set(source.shape[:extra]) == {1}:  # as a row goes into a tensor of rank 1
        dst, offsets = GlobalTensor(dst._base, (1,) * extra + dst.shape, dst._l2_cache), [0] * extra + list(offsets)
    window = _window(dst, offsets, source.shape, real_shape)
    if (space := nearest(source).space) not in (Space.UB, Space.L0C):
        raise refused(f"a tile is stored from UB or L0C, not from {space.value}", code="unsupported")
    if (source.dtype, dst.dtype) != (BOOL, UINT8):
        source = cast(source, dst.dtype)
    value = nearest(source)
    if value.space is Space.UB and (fault := _misaligned(source.shape, source.dtype)):
        raise refused(fault, code="alignment")
    graph().add("store", value, window=window, atomic=atomic)


def copy_out(src: Any, dst: GlobalTensor, offsets: Any, *, real_shape: Any = None) -> None:
    """Stores a tile or a scalar as the tensor's dtype, clipped at its edge and to `real_shape`."""
    _store(src, dst, offsets, real_shape, None)


def _atomic(name: str) -> Any:
    def combine(src: LocalTensor, dst: GlobalTensor, offsets: Any) -> None:
        check_dtype(f"atomic_{name}", tile(src, "the source").dtype, (INT8, *INTS, *FLOATS))
        _store(src, dst, offsets, None, name)

    combine.__name__, combine.__doc__ = f"atomic_{name}", f"Combines a tile into GM with {name}."
    return combine


atomic_add, atomic_max, atomic_min = map(_atomic, ("add", "max", "min"))


def _cut(value: Value, starts: tuple[nodes.Scalar, ...], shape: Shape) -> Value:
    if shape == value.shape and not any(starts):
        return value
    fits = (
        size + (start if isinstance(start, int) else 0) <= full
        for start, size, full in zip(starts, shape, value.shape, strict=True)
    )
    if not all(fits):
        raise refused(
            f"a window of {list(shape)} at these offsets leaves the tile {list(value.shape)}", code="out-of-bounds"
        )
    if value.space is Space.UB:
        return graph().make("slice", shape, value.dtype, Space.UB, value, starts=starts, optional=True)
    if value.space not in (Space.L1, Space.L0C):
        raise refused(f"nothing can be copied out of {value.space.value}", code="unsupported")
    return view("window", value, shape, starts=starts)


def copy(
    src: LocalTensor,
    offsets: Any = None,
    shape: Any = None,
    location: TensorLocation | str | None = None,
    distrib: DistribMode | None = None,
    *,
    split: DistribMode | None = None,
) -> LocalTensor:
    """A window of a tile, in another memory if `location` names one. `split` is the older name of `distrib`."""
    source = tile(src, "the source of copy")
    starts = (0,) * source.rank if offsets is None else integers(offsets, "the offsets")
    size = source.shape if shape is None else shape_of(shape)
    if not len(starts) == len(size) == source.rank:
        raise value_error(f"a window of a rank-{source.rank} tile takes {source.rank} offsets and sizes")
    wanted = TensorLocation.Auto if location is None else location_of(location)
    space = None if wanted is TensorLocation.Auto else Space(wanted.value)
    if split is not None and split is graph().context.strategy:
        split = None  # the older revision lets a copy restate the block's mode
    if (distrib := split if distrib is None else distrib) is not None:
        return _distribute(source, starts, size, space, distrib)
    if space is None:
        return LocalTensor(*(_cut(form, starts, size) for form in forms_of(source)))
    whole = size == source.shape and not any(starts)
    value = _cut(nearest(source, space) if whole or source.rank < 3 else at(source, Space.UB), starts, size)
    return LocalTensor(value if value.space is space else transfer(value, space))


def _distribute(
    source: LocalTensor, starts: tuple[nodes.Scalar, ...], size: Shape, space: Space | None, distrib: Any
) -> LocalTensor:
    if not isinstance(distrib, DistribMode):
        raise type_error(f"distrib must be a DistribMode, not {distrib!r}")
    context, value = graph().context, nearest(source)
    if context.strategy_body is graph().blocks[-1]:
        raise refused("a copy directly inside cv_strategy cannot pass distrib. Leave it out", code="split")
    if graph().options.cv_ratio != 2 and distrib is not DistribMode.FullVec0:
        raise refused(f"{distrib.name} needs both vec sub-blocks. Use @jit(cv_ratio=2)", code="split")
    space = space or (Space.UB if value.space is Space.L0C else Space.L1)
    outward = (value.space, space) == (Space.L0C, Space.UB)
    inward = value.space is Space.UB and space in (Space.L1, Space.L0A, Space.L0B)
    if not (outward if distrib in SPLIT_AXIS else inward if distrib in JOIN_AXIS else outward or inward):
        raise refused(
            f"{distrib.name} does not apply from {value.space.value} to {space.value}. Splits go from L0C to UB, "
            "and joins from UB to L1",
            code="split",
        )
    if distrib in ONLY_LANE:
        return LocalTensor(transfer(_cut(value, starts, size), space, None, distrib))
    if source.rank != 2:
        raise refused(f"{distrib.name} needs a tile of rank 2, not {list(source.shape)}", code="split")
    result = list(source.shape)
    if distrib in SPLIT_AXIS:
        check_divisible(source.shape, distrib)
        result[SPLIT_AXIS[distrib]] //= 2
    else:
        result[JOIN_AXIS[distrib]] *= 2
    # Revisions of asctile differ on whether the shape of a join names the half or the whole.
    if any(starts) or (size != source.shape and (distrib in SPLIT_AXIS or size != tuple(result))):
        raise refused(f"{distrib.name} copies the whole tile, not a window of it", code="split")
    return LocalTensor(transfer(value, space, tuple(result), distrib))


def _indexed(
    tensor: GlobalTensor, offsets: Any, dim: int, index: LocalTensor, check_bounds: bool, num_indices: Any
) -> tuple[Shape, dict[str, Any]]:
    """The shape of the tile that a gather or scatter moves, and its node's attributes."""
    (dim,) = constants([dim], "dim")
    if isinstance(tensor, GlobalTensor) and not 0 <= dim < tensor.rank:
        raise value_error(f"dim is {dim}, but the tensor has rank {tensor.rank}")
    if isinstance(tensor, GlobalTensor) and dim == tensor.rank - 1:
        raise unsupported("the last dimension cannot be indexed. Give the tensor a trailing dimension")
    window = _window(tensor, offsets, count=dim + 1)
    check_dtype("an index", tile(index, "the index").dtype, (INT8, *INTS))
    if index.rank != 1:
        raise value_error(f"the index must have rank 1, not shape {list(index.shape)}")
    *inner, last = constants(window.sizes[dim + 1 :], "the sizes after the indexed dimension")
    count = index.size if num_indices is None else integer(num_indices, "num_indices")
    attrs = {"window": window, "check_bounds": bool(check_bounds), "count": count}
    return (index.size, *inner, align(last, tensor.dtype.C0)), attrs


def gather(
    src: GlobalTensor,
    offsets: Any,
    dim: int,
    index: LocalTensor,
    check_bounds: bool = True,
    num_indices: Any = None,
    pad_value: Any = None,
) -> LocalTensor:
    """Row i is the slice of `src` at `offsets[dim] + index[i]`. A bad index gives `pad_value`, or 0."""
    shape, attrs = _indexed(src, offsets, dim, index, check_bounds, num_indices)
    pad = as_scalar(0 if pad_value is None else pad_value, "pad_value").raw
    return in_ub("gather", shape, src.dtype, index, pad=pad, **attrs)


def scatter(
    src: LocalTensor,
    dim: int,
    index: LocalTensor,
    dst: GlobalTensor,
    offsets: Any,
    check_bounds: bool = True,
    num_indices: Any = None,
) -> None:
    """The reverse of `gather`. Rows with a bad index are skipped."""
    shape, attrs = _indexed(dst, offsets, dim, index, check_bounds, num_indices)
    if tile(src, "the source of scatter").shape != shape:
        raise refused(f"these indices and this tensor take a tile of {list(shape)}, not {list(src.shape)}")
    graph().add("scatter", at(index, Space.UB), at(cast(src, dst.dtype), Space.UB), **attrs)
