"""Checks the operands of an instruction and records it. Loads and stores convert between types here."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ...._isa.machine import DT, DType, Space
from ...._ops.casts import RoundMode
from ...._ops.registers.lanes import RULES, Conversion
from ...._ops.registers.patterns import INDEXED, LoadDist, StoreDist
from ...._ops.registers.routine import Register
from ...._ops.vector import Algo
from ...._program.builder import error_here
from ..recorder import misuse
from ..scalars import Number, Size
from ..tensors import Tensor, expect
from .function import emit


class RegLayout(Enum):
    """Which of the narrow lanes within a wide lane a cast reads or writes."""

    ZERO = 0
    ONE = 1
    TWO = 2
    THREE = 3


@dataclass(frozen=True)
class CastConfig:
    """How a register cast rounds, which narrow lanes it uses, and whether floats clamp instead of overflowing."""

    round_mode: RoundMode = RoundMode.TO_EVEN
    reg_layout: RegLayout = RegLayout.ZERO
    saturate: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.round_mode, RoundMode) or not isinstance(self.reg_layout, RegLayout):
            raise misuse("CastConfig takes a member of RoundMode, then one of RegLayout")


# The results that are wider than their sources.
_WIDENING = {
    **{(name, DT.int16): DT.int for name in ("cadd", "cgadd")},
    **{(name, DT.uint16): DT.uint32 for name in ("cadd", "cgadd")},
    ("expsub", DT.half): DT.float,
}
_READS_DST = {"muladddst", "muldstadd", "axpy"}
_KEEPS_BITS = {"mask_not", "mask_mov", "mask_and", "mask_or", "mask_xor"}


def temporary(dtype: DType, is_mask: bool = False) -> Register:
    return Register("a temporary", dtype, is_mask)


def _same_lanes(name: str, *registers: Register | None) -> None:
    present = dict.fromkeys(register for register in registers if register)
    if len({register.lanes for register in present}) > 1:
        found = ", ".join(f"`{register.name}` has {register.lanes} ({register.dtype})" for register in present)
        raise misuse(
            f"{name} needs the same number of lanes throughout, but {found}. Declare types of one width, or cast"
        )


def _same_dtype(name: str, registers: Sequence[Register]) -> None:
    if len({register.dtype for register in registers}) > 1:
        found = ", ".join(f"`{register.name}` is {register.dtype}" for register in registers)
        raise misuse(f"{name} needs one dtype, but {found}. Convert with astype first")


def widens(name: str, source: DType, result: DType) -> bool:
    return _WIDENING.get((name, source)) is result


def compute(
    name: str,
    dst: Register,
    sources: Sequence[Register],
    mask: Register | None = None,
    option: Any = None,
    value: Number | None = None,
) -> None:
    """Any instruction but a load or store."""
    if name == "cast":
        _cast(dst, sources[0], mask, option)
        return
    if name == "reinterpret":
        emit("rename", dst, sources)
        return
    is_wider = bool(sources) and widens(name, sources[0].dtype, dst.dtype)
    alike = sources if is_wider else [dst, *sources]
    _same_lanes(name, *alike, None if is_wider and name == "expsub" and mask and mask.lanes == dst.lanes else mask)
    if name == "gather":
        _check_index(sources[1])
    _same_dtype(name, [register for register in (alike[:2] if name == "gather" else alike) if not register.is_mask])
    if RULES[name].slow:
        option = option or Algo.INTRINSIC
        if not isinstance(option, Algo):
            raise misuse(f"algo= takes a member of Algo, not {option!r}")
        if complaint := option.complaint(name, dst.dtype):
            raise error_here("unsupported", complaint)
    if reads_target(name, mask):
        sources = [*sources, dst] if dst.is_mask else [dst, *sources]
    emit(name, dst, sources, mask, option, value=value)


def reads_target(name: str, mask: Register | None) -> bool:
    return name in _READS_DST or (name in _KEEPS_BITS and mask is not None)


def rename(dst: Register, source: Register) -> None:
    """A copy, which costs nothing because the compiler gives both one register."""
    _same_lanes("`<<=`", dst, source)
    if not dst.is_mask:
        _same_dtype("vcopy", [dst, source])
    emit("rename", dst, [source])


def _cast(dst: Register, source: Register, mask: Register | None, config: CastConfig | None) -> None:
    config = config or CastConfig()
    if not isinstance(config, CastConfig):
        raise misuse(f"a register cast takes a CastConfig, not {config!r}")
    ratio = max(dst.lanes, source.lanes) // min(dst.lanes, source.lanes)
    if ratio > 1 and config.reg_layout.value >= ratio:
        raise misuse(
            f"RegLayout.{config.reg_layout.name} is outside the {ratio} narrow lanes of {source.dtype} to {dst.dtype}"
        )
    if mask and mask.lanes != source.lanes:
        _same_lanes("cast", dst, mask)
    emit("cast", dst, [source], mask, Conversion(config.round_mode, config.reg_layout.value % ratio, config.saturate))


def _check_index(index: Register) -> None:
    if index.dtype.is_float:
        raise misuse(f"indices are integers, but `{index.name}` is {index.dtype}")


def _ub(view: Any, register: Register, role: str) -> Tensor:
    tensor: Tensor = expect(view, role, Space.UB)
    if tensor.dtype is not register.dtype:
        raise misuse(
            f"`{tensor.name}` is {tensor.dtype}, but `{register.name}` is {register.dtype}. Only a plain `<<=` "
            "converts, on a widening load or a narrowing store; otherwise cast in a register, or reinterpret the view"
        )
    return tensor


def load(dst: Register, view: Any, pattern: LoadDist, mask: Register | None = None, blk_stride: Size = 1) -> None:
    _same_lanes("a load", dst, mask)
    emit("load", dst, (), mask, pattern, view=_ub(view, dst, "the source of a register load"), blk_stride=blk_stride)


def store(view: Any, source: Register, pattern: StoreDist, mask: Register | None = None, blk_stride: Size = 1) -> None:
    _same_lanes("a store", source, mask)
    target = _ub(view, source, "the target of a register store")
    emit("store", None, [source], mask, pattern, view=target, blk_stride=blk_stride)


def indexed(name: str, register: Register, view: Any, index: Register, mask: Register | None) -> None:
    """A gather ("load") or scatter ("store")."""
    _check_index(index)
    role, bits = f"the UB side of an indexed {name}", (register.dtype.bits, index.dtype.bits)
    # No index is narrower than 16 bits or need be wider than 32.
    _same_lanes(f"an indexed {name}", register, None if bits in ((8, 16), (64, 32)) else index)
    _same_lanes(
        f"an indexed {name}", index if bits == (8, 16) and mask and mask.lanes == index.lanes else register, mask
    )
    tensor = expect(view, role, Space.UB)
    extends = name == "load" and tensor.dtype.bits == 8 and register.dtype in (DT.int16, DT.uint16)
    dst, sources = (register, [index]) if name == "load" else (None, [register, index])
    if extends:
        emit(name, dst, sources, mask, INDEXED, view=tensor, widens=tensor.dtype)
    else:
        emit(name, dst, sources, mask, INDEXED, view=_ub(view, register, role))


_UNPACKING = {1: LoadDist.NORMAL, 2: LoadDist.UNPACK, 4: LoadDist.UNPACK4}
_PACKING = {1: StoreDist.NORMAL, 2: StoreDist.DOWNSAMPLE, 4: StoreDist.PACK4}


def converting_load(dst: Register, view: Tensor, pattern: LoadDist, mask: Register | None) -> None:
    """`dst <<= view`: a narrower type is unpacked, then cast."""
    unpacking = _UNPACKING.get(dst.dtype.size // view.dtype.size)
    if view.dtype is not dst.dtype and unpacking and pattern in (LoadDist.NORMAL, LoadDist.SINGLE_VALUE, unpacking):
        loaded = temporary(view.dtype)
        load(loaded, view, unpacking if pattern is LoadDist.NORMAL else pattern)
        _cast(dst, loaded, mask, None)
    elif mask and pattern is not LoadDist.NORMAL:
        load(dst, view, pattern)
        compute("vcopy", dst, [dst], mask)
    else:
        load(dst, view, pattern, mask)


def converting_store(
    view: Tensor, source: Register, pattern: StoreDist, mask: Register | None, config: CastConfig | None = None
) -> None:
    """`view <<= source`: a wider type is cast, then packed."""
    packing = _PACKING.get(source.dtype.size // view.dtype.size)
    if view.dtype is source.dtype or not packing or pattern not in (StoreDist.NORMAL, StoreDist.SINGLE_VALUE, packing):
        store(view, source, pattern, mask)
        return
    if isinstance(config, CastConfig) and config.reg_layout is not RegLayout.ZERO:
        raise misuse("a narrowing store packs the lanes of RegLayout.ZERO. Use that layout, or cast into a register")
    narrow = temporary(view.dtype)
    _cast(narrow, source, None, config)
    if mask and mask.lanes != narrow.lanes:
        _same_lanes("a store", source, mask)
    # A mask of either width names the same blocks.
    emit("store", None, [narrow], mask, packing if pattern is StoreDist.NORMAL else pattern, view=view)
