"""Loads, stores and the barrier between them."""

from ....._isa.machine import DT, DType
from ....._ops.registers.patterns import INDEXED, Indexing, LoadDist, Pattern, Spacing, StoreDist
from ....._ops.registers.routine import Register
from ....._ops.registers.trace import COUNTER
from ...calls import Fields
from .forms import UNSIGNED, Form, Takes, instruction

_LOADS: dict[str, Pattern] = {
    "NORM": LoadDist.NORMAL,
    "BRC": LoadDist.SINGLE_VALUE,
    "US": LoadDist.UPSAMPLE,
    "DS": LoadDist.DOWNSAMPLE,
    "UNPACK": LoadDist.UNPACK,
    "UNPACK4": LoadDist.UNPACK4,
    "E2B": LoadDist.BRCB,
    "BLK": Spacing.BLOCK,
}
# With the lanes of the stored type in each lane of the mask.
_STORES = {
    "NORM": (StoreDist.NORMAL, 1),
    "FIRST_ELEMENT": (StoreDist.SINGLE_VALUE, 1),
    "PACK": (StoreDist.DOWNSAMPLE, 2),
    "PACK4": (StoreDist.PACK4, 4),
}
_MASK_LOADS = {"DIST_NORM": Spacing.BITS, "DIST_US": Spacing.BITS_TWICE, "DIST_DS": Spacing.EVEN_BITS}
_ACCESSES = {"VEC_LOAD": ["load"], "VEC_STORE": ["store"], "VEC_ALL": ["load", "store"]}


def _parsed(form: Form, dist: str, register: Fields, *known: str) -> tuple[str, int]:
    """The pattern's name, and the bytes in its lanes."""
    name, _, bits = dist.removeprefix("DIST_").partition("_B")
    if name not in known or (form.half is not None and dist != "DIST_NORM"):
        form.fail("operand", f"{dist} is not for this form of the call. DINTLV and INTLV go with two registers")
    return name, int(bits) // 8 if bits else register.dtype.size


def _sized(form: Form, register: Fields, size_bytes: int) -> Register:
    """The pattern decides the width, whatever the register's type."""
    return form.vector(register, register.dtype if register.dtype.size == size_bytes else UNSIGNED[size_bytes])


@instruction("LoadAlign", takes_pairs=True)
def load(form: Form, dist: str, dst: Fields) -> None:
    name, size = _parsed(form, dist, dst, *_LOADS)
    form.add("load", _sized(form, dst, size), option=_LOADS[name], takes=Takes.POINTER)


@instruction("LoadAlign/pair")
def load_pair(form: Form, dist: str, even: Fields, odd: Fields) -> None:
    _, size = _parsed(form, dist, even, "DINTLV")
    for dst, pattern in ((even, LoadDist.DOWNSAMPLE), (odd, Spacing.ODD)):
        form.add("load", _sized(form, dst, size), option=pattern, takes=Takes.POINTER)


@instruction("LoadAlign/blocks")
def load_blocks(form: Form, mask: Fields, dst: Fields) -> None:
    form.add("load", form.vector(dst), (), form.mask(mask, dst.dtype), LoadDist.NORMAL, Takes.STRIDED_POINTER)


@instruction("LoadAlign/mask")
def load_mask(form: Form, dist: str, dst: Fields) -> None:
    if dist not in _MASK_LOADS:
        form.fail("operand", f"{dist} is for stores")
    form.add("load", form.mask(dst), option=_MASK_LOADS[dist], takes=Takes.POINTER)


@instruction("LoadUnAlignPre")
def prime(form: Form, kept: Fields) -> None:
    form.kept = form.home(kept)
    form.add("load", form.vector(kept), option=Spacing.UNALIGNED, takes=Takes.POINTER_UNUSED)


@instruction("LoadUnAlign")
def load_unaligned(form: Form, dst: Fields, kept: Fields) -> None:
    form.kept = form.home(kept)
    form.add("load", form.vector(dst), option=Spacing.UNALIGNED, takes=Takes.POINTER)


def _check_index(form: Form, index: Fields, *lane_bytes: int) -> None:
    if index.dtype.is_float or index.dtype.size not in lane_bytes:
        form.fail("operand", f"the index is {index.dtype}, but must be {UNSIGNED[lane_bytes[0]]}")


def _index_bytes(data: DType) -> tuple[int, ...]:
    return (4, 8) if data.size == 8 else (max(data.size, 2),)


@instruction("Gather")
def gather(form: Form, in_ub: DType, mask: Fields, dst: Fields, index: Fields) -> None:
    _check_index(form, index, *_index_bytes(in_ub))
    if dst.dtype.size not in (in_ub.size, max(in_ub.size, 2)):
        form.fail("operand", f"cannot gather {in_ub} into a register of {dst.dtype}")
    widens = in_ub if in_ub.size < dst.dtype.size else None
    lanes = form.mask(mask, dst.dtype)
    form.add("load", form.vector(dst), [form.vector(index)], lanes, INDEXED, Takes.POINTER, widens=widens)


@instruction("GatherB")
def gather_blocks(form: Form, mask: Fields, dst: Fields, offsets: Fields) -> None:
    _check_index(form, offsets, 4)
    sources, lanes = [form.vector(offsets, DT.uint32)], form.mask(mask, DT.uint32)
    form.add("load", form.vector(dst), sources, lanes, INDEXED, Takes.POINTER, indexing=Indexing.BLOCKS)


@instruction("StoreAlign", takes_pairs=True)
def store(form: Form, dist: str, mask: Fields, src: Fields) -> None:
    name, size = _parsed(form, dist, src, *_STORES)
    pattern, ratio = _STORES[name]
    lanes = None if pattern is StoreDist.SINGLE_VALUE else form.mask(mask, UNSIGNED[size])
    form.add("store", None, [_sized(form, src, size // ratio)], lanes, pattern, Takes.POINTER, by_lane=True)


@instruction("StoreAlign/pair")
def store_pair(form: Form, dist: str, even: Fields, odd: Fields) -> None:
    _, size = _parsed(form, dist, even, "INTLV")
    form.add("store", None, [_sized(form, each, size) for each in (even, odd)], None, Spacing.PAIR, Takes.POINTER)


@instruction("StoreAlign/blocks")
def store_blocks(form: Form, mask: Fields, src: Fields) -> None:
    form.add("store", None, [form.vector(src)], form.mask(mask, src.dtype), StoreDist.NORMAL, Takes.STRIDED_POINTER)


@instruction("StoreAlign/mask")
def store_mask(form: Form, lane_bytes: int, src: Fields) -> None:
    form.add("store", None, [form.mask(src, UNSIGNED[lane_bytes])], None, Spacing.BITS, Takes.POINTER)


@instruction("StoreUnAlign")
def store_unaligned(form: Form, src: Fields, kept: Fields) -> None:
    form.kept, source = form.home(kept), form.vector(src)
    form.add("store", None, [source], None, Spacing.UNALIGNED, Takes.POINTER_AND_BYTES, by_lane=True)
    form.add("rename", form.vector(kept), [source])


@instruction("StoreUnAlign/squeezed")
def append(form: Form, src: Fields, kept: Fields) -> None:
    form.kept, source = form.home(kept), form.vector(src)
    form.add("store", None, [source, COUNTER], None, INDEXED, Takes.POINTER, indexing=Indexing.APPENDED)
    form.add("rename", form.vector(kept), [source])


@instruction("StoreUnAlignPost")
def flush(form: Form, kept: Fields) -> None:
    """The stores have moved all their bytes already."""
    form.kept = form.home(kept)
    form.add("store", None, [form.vector(kept)], None, Spacing.UNALIGNED, Takes.POINTER_UNUSED, by_lane=True)


@instruction("Scatter")
def scatter(form: Form, mask: Fields, src: Fields, index: Fields) -> None:
    _check_index(form, index, *_index_bytes(src.dtype))
    form.add("store", None, [form.vector(src), form.vector(index)], form.mask(mask, src.dtype), INDEXED, Takes.POINTER)


@instruction("LocalMemBar", "LocalMemBar/to scalars")
def barrier(form: Form, earlier: str, later: str) -> None:
    for first in _ACCESSES.get(earlier, ()):
        for second in _ACCESSES.get(later, ()):
            form.add("barrier", None, option=(first, second))
