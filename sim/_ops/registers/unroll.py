"""Turns what one call executes into a dataflow graph over concrete addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._device import Device
from ..._diagnostics import Findings, KernelError, kernel_error
from ..._isa.advice import Advice
from ..._isa.machine import BLOCK_BYTES, REPEAT_BYTES, align
from ..._isa.memory import Array
from .lanes import RULES
from .patterns import INDEXED, SINGLE, Indexing, active_blocks, alignment_bytes, pieces
from .routine import Event, Instruction, Pointer, Register, Routine

UNSET = -1  # in place of a step, for a register that nothing has written


class Window(NamedTuple):
    """A view passed to a call. An arena is a buffer's slot, or several that alias; offsets count from its start."""

    name: str
    arena: int
    start: int
    low: int  # the allocation
    high: int
    row_bytes: int
    limit: int  # how far a store may reach


class Transfer(NamedTuple):
    """The UB side of a load or store."""

    view: int
    window: Window
    address: int
    blk_stride: int
    runs: Sequence[tuple[int, int]]  # the bytes that it may touch
    is_exact: bool  # and it is sure to touch them all
    view_end: int
    spill: tuple[int, int] | None = None  # what a load takes from past its allocation, which `runs` leave out
    elements: int | None = None  # those that a store moves, if that is not a matter of its mask

    @property
    def overhang(self) -> list[tuple[int, int]]:
        if self.spill:
            return [self.spill]
        return [(max(low, self.view_end), high) for low, high in self.runs if high > self.view_end]


@dataclass(slots=True)
class Step:
    """One execution of an instruction. Other steps are named by their position in the call."""

    instruction: Instruction
    inputs: list[int]  # the steps that made its sources, and last its mask
    starts_pass: bool
    scalar: int | None  # position among the scalars of the call
    transfer: Transfer | None = None
    after: Sequence[int] = ()  # earlier steps that touch the same bytes, one of the two writing
    behind: Sequence[int] = ()  # those of them that go through its own register, so that the chip keeps the order


def unroll(
    routine: Routine, events: Sequence[Event], windows: Sequence[Window], device: Device, findings: Findings
) -> list[Step]:
    steps: list[Step] = []
    made_by: dict[Register | None, int] = {}
    known: dict[int, Array] = {}  # masks that do not depend on data
    starts_pass, scalars = False, 0
    for event in events:
        if event is None:
            starts_pass = True
            continue
        instruction, detail, takes_scalar = event
        inputs = [made_by.get(source.key, UNSET) for source in instruction.sources]
        if UNSET in inputs and not _may_be_unset(instruction, inputs.index(UNSET)):
            _report_unset(instruction, instruction.sources[inputs.index(UNSET)], findings)
        if instruction.name == "rename":
            made_by[instruction.dst and instruction.dst.key] = inputs[0]
            continue
        if instruction.mask:
            inputs.append(made_by.get(instruction.mask.key, UNSET))
            if inputs[-1] == UNSET and instruction.mask.spacing:
                _report_unset(instruction, instruction.mask, findings)
        step = Step(instruction, inputs, starts_pass, scalars if takes_scalar else None)
        if isinstance(detail, tuple):
            mask = known[inputs[-1]][:, instruction.mask.bits] if instruction.mask and inputs[-1] in known else None
            resolve = _pointed_at if type(detail) is Pointer else _transfer
            step.transfer = resolve(instruction, detail, windows[detail[0]], mask, findings)
        elif routine.steers(instruction) and all(source in known for source in inputs):
            assert instruction.dst
            registers = (*instruction.sources, instruction.mask)
            operands = [known[n][:, r.bits] for n, r in zip(inputs, registers, strict=False) if r]
            bits = known[len(steps)] = np.zeros((1, REPEAT_BYTES), bool)
            compute = RULES[instruction.name].build(instruction, device)
            bits[:, instruction.dst.bits] = compute(*operands) if detail is None else compute(detail)
        made_by[instruction.dst and instruction.dst.key] = len(steps)
        steps.append(step)
        starts_pass, scalars = False, scalars + takes_scalar
    return steps


def _may_be_unset(instruction: Instruction, position: int) -> bool:
    """A spare register is a common filler, and a result may be merged into one."""
    source = instruction.sources[position]
    merges = instruction.name == "select" and position == 1 and instruction.dst is source and source.home
    return "interleave" in instruction.name or bool(merges) or (instruction.name == "rename" and bool(source.home))


def _report_unset(instruction: Instruction, register: Register, findings: Findings) -> None:
    message = (
        f"register `{register.name}` is read before anything is written to it. It is zero here, but holds "
        "leftovers on the chip. Fill it first"
    )
    findings.report("undefined-data", "warning", message, instruction.location)


def _transfer(
    instruction: Instruction, detail: Any, window: Window, mask: Array | None, findings: Findings
) -> Transfer:
    view, offset, view_end, blk_stride = detail
    pattern, dtype, address = instruction.option, instruction.ub_dtype, window.start + offset
    alignment = dtype.size if pattern is INDEXED or pattern in SINGLE else BLOCK_BYTES
    if address % alignment:
        raise _error(
            "alignment",
            instruction,
            f"starts {address % alignment} bytes past a {alignment}-byte boundary of `{window.name}`. Start at a "
            f"multiple of {alignment // dtype.size} elements, or move one value with single() or single_value()",
        )
    if blk_stride < 0:
        raise _error("out-of-bounds", instruction, f"has blk_stride {blk_stride}; strides cannot be negative")
    if pattern is INDEXED:
        runs = [(address, max(window.high, address + dtype.size))]
    else:
        count, size = pieces(pattern, dtype)
        if mask is None and blk_stride == 1:
            runs = [(address, address + count * size)]
        else:
            active = range(count) if mask is None else np.flatnonzero(active_blocks(mask)[0, :count]).tolist()
            runs = [(start := address + j * blk_stride * size, start + size) for j in active]
    view_end = window.high if pattern is INDEXED else window.start + view_end
    if runs:
        low, high, end = runs[0][0] - window.low, runs[-1][1] - window.low, view_end - window.low
        if low < 0 or high > window.high - window.low:
            text = f"covers bytes {low} to {high} of `{window.name}`, which has {window.high - window.low}"
            raise _error("out-of-bounds", instruction, f"{text}. {_WHOLE_REGISTER}")
        # Within the view's last row the rest may be spare columns, which only the values can tell.
        if high > align(end, window.row_bytes):
            text = f"covers bytes {low} to {high} of `{window.name}`, but its view ends at byte {end}"
            message = f"the register {instruction.name} {text}. {_WHOLE_REGISTER}"
            findings.report("out-of-bounds", "warning", message, instruction.location)
            view_end = window.high
    is_exact = pattern is not INDEXED and (mask is not None or not instruction.mask)
    return Transfer(view, window, address, blk_stride, runs, is_exact, view_end)


def _pointed_at(
    instruction: Instruction, pointer: Any, window: Window, mask: Array | None, findings: Findings
) -> Transfer:
    view, offset, blk_stride, used_bytes = pointer
    pattern, dtype, address = instruction.option, instruction.ub_dtype, window.start + offset
    if pattern is INDEXED:
        alignment = dtype.size if instruction.indexing is Indexing.APPENDED else BLOCK_BYTES
        runs = [(address, max(window.high, address + dtype.size))]
    else:
        alignment, (count, size) = alignment_bytes(pattern, dtype), pieces(pattern, dtype)
        if mask is not None and instruction.by_lane:
            edges = np.flatnonzero(np.diff(mask[0], prepend=False, append=False)) * (count * size // mask.size)
            runs = [(low, high) for low, high in (address + edges).reshape(-1, 2).tolist()]
        elif mask is not None or blk_stride != 1:
            active = range(count) if mask is None else np.flatnonzero(active_blocks(mask)[0, :count]).tolist()
            runs = [(start := address + j * blk_stride * size, start + size) for j in active]
        else:
            runs = [(address, address + (count * size if used_bytes is None else used_bytes))] * (used_bytes != 0)
    if address % alignment and runs:
        text = f"starts {address % alignment} bytes past a {alignment}-byte boundary of `{window.name}`"
        raise _error("alignment", instruction, f"{text}. {Advice.ALIGN_REGISTER(count=alignment // dtype.size)}")
    is_exact, spill = pattern is not INDEXED and (mask is not None or not instruction.mask), None
    if runs and (high := runs[-1][1]) > window.high:
        if instruction.name == "store" and is_exact:
            text = f"covers bytes {address - window.low} to {high - window.low} of `{window.name}`"
            text += f", which has {window.high - window.low}. {Advice.MASK_REGISTER()}"
            if high > window.limit:
                raise _error("out-of-bounds", instruction, text)
            findings.report("out-of-bounds", "note", f"the register store {text}", instruction.location)
        elif address < window.high or high > window.limit:  # and not wholly past a tensor whose size is only advice
            spill = (max(address, window.high), high) if instruction.name == "load" else None
            runs = [(low, min(high, window.high)) for low, high in runs if low < window.high]
    elements = used_bytes // dtype.size if instruction.name == "store" and used_bytes is not None else None
    view_end = window.high if spill else window.limit
    return Transfer(view, window, address, blk_stride, runs, is_exact, view_end, spill, elements)


_WHOLE_REGISTER = (
    "A register moves whole, whatever the view's span, and t[k] starts k elements in. "
    "Check the offset, mask the tail, or pad the buffer"
)


def _error(code: str, instruction: Instruction, text: str) -> KernelError:
    return kernel_error(code, f"the register {instruction.name} {text}", instruction.location)
