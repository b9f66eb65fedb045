"""Turns what one call executes into a dataflow graph over concrete addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._device import Device
from ..._diagnostics import Findings, KernelError, kernel_error
from ..._isa.machine import BLOCK_BYTES, align
from ..._isa.memory import Array
from .lanes import RULES
from .patterns import INDEXED, SINGLE, active_blocks, pieces
from .routine import Event, Instruction, Register, Routine

UNSET = -1  # in place of a step, for a register that nothing has written


class Window(NamedTuple):
    """A view passed to a call. An arena is a buffer's slot, or several that alias; offsets count from its start."""

    name: str
    arena: int
    start: int
    low: int  # the allocation
    high: int
    row_bytes: int


class Transfer(NamedTuple):
    """The UB side of a load or store."""

    view: int
    window: Window
    address: int
    blk_stride: int
    runs: Sequence[tuple[int, int]]  # the bytes that it may touch
    is_exact: bool  # and it is sure to touch them all
    view_end: int

    @property
    def overhang(self) -> list[tuple[int, int]]:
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
        inputs = [made_by.get(source, UNSET) for source in instruction.sources]
        if UNSET in inputs and "interleave" not in instruction.name:  # where a spare register is a common filler
            _report_unset(instruction, instruction.sources[inputs.index(UNSET)], findings)
        if instruction.name == "rename":
            made_by[instruction.dst] = inputs[0]
            continue
        if instruction.mask:
            inputs.append(made_by.get(instruction.mask, UNSET))
        step = Step(instruction, inputs, starts_pass, scalars if takes_scalar else None)
        if type(detail) is tuple:
            mask = known.get(inputs[-1]) if instruction.mask else None
            step.transfer = _transfer(instruction, detail, windows[detail[0]], mask, findings)
        elif routine.steers(instruction) and all(source in known for source in inputs):
            operands = [known[source] for source in inputs] if detail is None else [detail]
            known[len(steps)] = RULES[instruction.name].build(instruction, device)(*operands)
        made_by[instruction.dst] = len(steps)
        steps.append(step)
        starts_pass, scalars = False, scalars + takes_scalar
    return steps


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


_WHOLE_REGISTER = (
    "A register moves whole, whatever the view's span, and t[k] starts k elements in. "
    "Check the offset, mask the tail, or pad the buffer"
)


def _error(code: str, instruction: Instruction, text: str) -> KernelError:
    return kernel_error(code, f"the register {instruction.name} {text}", instruction.location)
