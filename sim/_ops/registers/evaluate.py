"""Turns the batches of a call into numpy calls.

Every value that a step makes has its own 256-byte row of a scratch array, and a batch's rows are adjacent.
A source is a strided view of the scratch where its rows are evenly spaced, and is gathered otherwise.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._device import Device
from ..._diagnostics import kernel_error
from ..._isa.advice import Advice
from ..._isa.machine import BLOCK_BYTES, REPEAT_BYTES, DType
from ..._isa.memory import Array
from ..casts import convert, scalar_as, widen
from .batches import FOLDS, Batch, batches
from .lanes import RULES
from .patterns import BLOCKS, INDEXED, Indexing, LoadDist, Spacing, active_blocks, collect, pieces, spread
from .routine import Instruction, Register, Routine
from .unroll import UNSET, Step, Transfer

Source = Callable[[], Array]
# Takes the bytes of each arena, and the scalar operand of each batch that has one.
Action = Callable[[Sequence[Array], Sequence[Any]], None]


class Evaluator:
    """The values of one call, for any unit and any slots."""

    def __init__(self, routine: Routine, steps: Sequence[Step], device: Device) -> None:
        self._routine, self.steps, self._device = routine, steps, device
        order = self.batches = batches(steps)
        made = [number for batch in order for number in batch.steps if steps[number].instruction.dst]
        self._row_of = np.zeros(len(steps) - UNSET, np.intp)  # row 0 stays zero, for UNSET
        self._row_of[made] = np.arange(1, len(made) + 1)
        if len(routine.scratch) < (size_bytes := (len(made) + 1) * REPEAT_BYTES):
            routine.scratch = bytearray(size_bytes)
        self._scratch = np.frombuffer(routine.scratch, np.uint8).reshape(-1, REPEAT_BYTES)
        self._scalar_uses: list[tuple[Instruction, list[Any]]] = []
        self._actions = [self._action(batch) for batch in order]
        self._variants: dict[Any, list[Action]] = {}
        self._spoilt: list[Action] | None = None
        self._operands = functools.lru_cache(256)(self._scalar_operands)

    def run(self, arenas: Sequence[Array], steering: tuple[float, ...], data: tuple[float, ...]) -> None:
        scalars = self._operands(steering + data)
        for action in self._spoilt if self._spoilt is not None else self._actions:
            action(arenas, scalars)

    @contextmanager
    def spoiling(self, instructions: Collection[Instruction], pattern: int) -> Iterator[None]:
        """Meanwhile, what these loads and stores move past the end of their views is `pattern` in every byte."""
        key = frozenset(instructions), pattern
        if key not in self._variants:
            own = ([s for n in b.steps if (s := self.steps[n]).instruction in instructions] for b in self.batches)
            self._variants[key] = [_spoil(*pair, pattern) for pair in zip(self._actions, own, strict=True)]
        self._spoilt = self._variants[key]
        try:
            yield
        finally:
            self._spoilt = None

    def values(self, register: Register, numbers: Sequence[int]) -> Array:
        """What these steps put into a register like this one, in the run that has just ended."""
        return self._typed(register, raw=False)[self._row_of[list(numbers)]]

    def _scalar_operands(self, inputs: tuple[float, ...]) -> list[Any]:
        values = list(self._routine.scalars(*inputs))
        return [_operand(instruction, [values[i] for i in positions]) for instruction, positions in self._scalar_uses]

    def _typed(self, register: Register, *, raw: bool) -> Array:
        if register.is_mask:
            return self._scratch.view(bool)[:, register.bits]
        return self._scratch.view(f"u{register.dtype.size}" if raw else register.dtype.storage)

    def _source(self, register: Register, rows: Array, *, raw: bool) -> Source:
        typed, first = self._typed(register, raw=raw), int(rows[0])
        pitch = int(rows[1]) - first if len(rows) > 1 else 1
        if len(rows) > 2 and (np.diff(rows) != pitch).any():
            return (lambda: typed[rows]) if register.is_mask else lambda: typed.take(rows, axis=0)
        shape, strides = (len(rows), register.lanes), (pitch * REPEAT_BYTES, typed.strides[1])
        view = np.ndarray(shape, typed.dtype, self._scratch.data, first * REPEAT_BYTES + register.first, strides)
        return lambda: view

    def _action(self, batch: Batch) -> Action:
        steps = [self.steps[number] for number in batch.steps]
        instruction, rows = steps[0].instruction, self._row_of[np.array(batch.inputs, np.intp).T]
        transfers = [step.transfer for step in steps if step.transfer]
        registers = [*instruction.sources, *filter(None, [instruction.mask])]
        raw = bool(transfers)  # loads and stores move bits
        sources = [self._source(register, row, raw=raw) for register, row in zip(registers, rows, strict=False)]
        if instruction.dst is None:
            return (_scatter if instruction.option is INDEXED else _store)(instruction, transfers, sources)
        typed, first = self._typed(instruction.dst, raw=raw), self._row_of[batch.steps[0]]
        if instruction.dst.spacing:  # a wider 0 or 1 also clears the bits between the lanes
            typed = self._scratch.view(f"u{instruction.dst.spacing}")
        out = typed[first : first + len(steps)]
        if transfers:
            return (_gather if instruction.option is INDEXED else _load)(instruction, transfers, sources, out)
        if len(rows) > len(registers):
            fold = FOLDS[instruction.name]
            return lambda *_: fold.reduce(typed.take(rows, axis=0), axis=0, dtype=out.dtype, out=out)
        compute = RULES[instruction.name].build(instruction, self._device)
        if steps[0].scalar is None:
            return lambda *_: np.copyto(out, compute(*[source() for source in sources]))
        use, position = len(self._scalar_uses), len(instruction.sources)
        self._scalar_uses.append((instruction, [step.scalar for step in steps]))

        def with_scalar(_: Sequence[Array], scalars: Sequence[Any]) -> None:
            operands = [source() for source in sources]
            operands.insert(position, scalars[use])
            np.copyto(out, compute(*operands))

        return with_scalar


def _spoil(action: Action, steps: Sequence[Step], pattern: int) -> Action:
    transfers = [step.transfer for step in steps if step.transfer]
    if not (runs := [np.arange(*run) for transfer in transfers for run in transfer.overhang]):
        return action
    arena, bytes_at, loads = transfers[0].window.arena, np.concatenate(runs), steps[0].instruction.dst is not None

    def load(arenas: Sequence[Array], scalars: Sequence[Any]) -> None:
        at = bytes_at[bytes_at < arenas[arena].size]  # it may run off the end of UB
        kept, arenas[arena][at] = arenas[arena][at], pattern
        action(arenas, scalars)
        arenas[arena][at] = kept

    def store(arenas: Sequence[Array], scalars: Sequence[Any]) -> None:
        action(arenas, scalars)
        arenas[arena][bytes_at] = pattern

    return load if loads else store


def _operand(instruction: Instruction, values: list[Any]) -> Array:
    """The scalars of a batch as a column, rounded to the registers' type."""
    if values.count(values[0]) == len(values):
        values = values[:1]
    dtype: DType = instruction.sources[0].dtype if instruction.sources else instruction.dtype
    if instruction.name == "update_mask":
        column = np.array(values, np.float64)
    elif dtype.is_float:
        column = widen(convert(np.array(values, np.float64), dtype))
    else:
        column = np.array([scalar_as(value, dtype) for value in values])
    return column[:, None]


def _piece_numbers(instruction: Instruction, transfers: Sequence[Transfer]) -> tuple[int, "np.dtype[Any]", Array]:
    """The arena, a type as wide as one piece, and [step, piece] indices into an array of that type."""
    count, size = pieces(instruction.option, instruction.dtype)
    starts, strides = np.array([(t.address // size, t.blk_stride) for t in transfers], np.intp).T[..., None]
    return transfers[0].window.arena, np.dtype(f"V{size}"), starts + strides * np.arange(count)


def _load(instruction: Instruction, transfers: Sequence[Transfer], masks: Sequence[Source], out: Array) -> Action:
    arena, piece, numbers = _piece_numbers(instruction, transfers)
    pattern = instruction.option

    def load(arenas: Sequence[Array], _: object) -> None:
        # Only blocks that are masked off can lie outside the arena.
        if pattern is LoadDist.NORMAL or pattern is Spacing.UNALIGNED:
            arenas[arena].view(piece).take(numbers, out=out.view(piece), mode="clip")
        else:
            spread(pattern, arenas[arena].view(piece).take(numbers, mode="clip").view(out.dtype), out)
        if masks:
            out.reshape(len(out), BLOCKS, -1)[~active_blocks(masks[0]())] = 0

    return load


def _store(instruction: Instruction, transfers: Sequence[Transfer], sources: Sequence[Source]) -> Action:
    if instruction.by_lane and (instruction.mask or instruction.option is Spacing.UNALIGNED):
        return _store_lanes(instruction, transfers, sources)
    arena, piece, numbers = _piece_numbers(instruction, transfers)
    registers = sources[: len(instruction.sources)]

    def store(arenas: Sequence[Array], _: object) -> None:
        values = collect(instruction.option, *(source() for source in registers)).view(piece)
        if instruction.mask:
            active = active_blocks(sources[1]())[:, : numbers.shape[1]]
            arenas[arena].view(piece).put(numbers[active], values[active])
        else:
            arenas[arena].view(piece).put(numbers, values)

    return store


def _store_lanes(instruction: Instruction, transfers: Sequence[Transfer], sources: Sequence[Source]) -> Action:
    """Only the elements that a mask has on, or the first so many."""
    (count, size), element = pieces(instruction.option, instruction.dtype), instruction.dtype.size
    lane, arena = np.arange(count * size // element), transfers[0].window.arena
    starts, ends, counts = np.array([(t.address, t.window.limit, t.elements or 0) for t in transfers]).T[..., None]
    numbers, first = starts // element + lane, lane < counts
    outside = numbers >= ends // element
    may_leave = outside.any()

    def store(arenas: Sequence[Array], _: object) -> None:
        values, active = collect(instruction.option, sources[0]()), sources[1]() if instruction.mask else first
        if may_leave and (wrong := active & outside).any():
            step, at = np.argwhere(wrong)[0]
            message = (
                f"the register store has element {at} on, which is past the end of `{transfers[step].window.name}`"
            )
            raise kernel_error("out-of-bounds", f"{message}. {Advice.MASK_REGISTER()}", instruction.location)
        if active.all():
            arenas[arena].view(values.dtype)[numbers] = values
        else:
            arenas[arena].view(values.dtype)[numbers[active]] = values[active]

    return store


def active_lanes(instruction: Instruction, index: Array, mask: Array | None) -> tuple[Array, Array]:
    """The indices that a gather or scatter uses, and which are on. 64-bit data may use only the first half."""
    size = instruction.dtype.size
    lane = np.arange(REPEAT_BYTES // size)
    if instruction.indexing is Indexing.APPENDED:
        indices = index[:, :1] // size + lane
        return indices, indices < index[:, 1:2] // size
    if instruction.indexing is Indexing.BLOCKS:
        block, within = divmod(lane, instruction.dtype.C0)
        active = np.ones((len(index), lane.size), bool) if mask is None else mask[:, block]
        if (wrong := index[:, block][active] % BLOCK_BYTES).any():
            message = f"a block's offset is {wrong.max()} past a multiple of 32. The offsets count bytes"
            raise kernel_error("alignment", message, instruction.location)
        return index[:, block] // size + within, active
    count = min(index.shape[1], lane.size)
    return index[:, :count], np.ones((len(index), count), bool) if mask is None else _thinned(mask, count)


def _thinned(registers: Array, count: int) -> Array:
    """8-bit data has twice the lanes of its index, and only the even ones count."""
    return registers[:, :: registers.shape[1] // count]


def _element_numbers(
    instruction: Instruction, transfers: Sequence[Transfer], index: Source, *mask: Source
) -> Callable[[], tuple[Array, Array]]:
    """Which lanes of a gather or scatter are on, and the element of the arena that each of those names."""
    size = instruction.ub_dtype.size
    starts, ends = np.array([(t.address // size, t.window.high // size) for t in transfers]).T[..., None]

    def numbers() -> tuple[Array, Array]:
        indices, active = active_lanes(instruction, index(), mask[0]() if mask else None)
        if (outside := active & (indices >= ends - starts)).any():
            step, lane = np.argwhere(outside)[0]
            message = (
                f"lane {lane} has index {indices[step, lane]}, but `{transfers[step].window.name}` has "
                f"{(ends - starts)[step, 0]} elements from the view's start. Indices count elements, not bytes"
            )
            raise kernel_error("out-of-bounds", message, instruction.location)
        return active, (starts + indices.astype(np.intp))[active]

    return numbers


def _gather(instruction: Instruction, transfers: Sequence[Transfer], sources: Sequence[Source], out: Array) -> Action:
    numbers = _element_numbers(instruction, transfers, *sources)

    def gather(arenas: Sequence[Array], _: object) -> None:
        active, elements = numbers()
        out[...] = 0
        memory = arenas[transfers[0].window.arena].view(f"u{instruction.ub_dtype.size}")
        _thinned(out, active.shape[1])[active] = memory[elements]

    return gather


def _scatter(instruction: Instruction, transfers: Sequence[Transfer], sources: Sequence[Source]) -> Action:
    numbers = _element_numbers(instruction, transfers, *sources[1:])

    def scatter(arenas: Sequence[Array], _: object) -> None:
        (active, elements), values = numbers(), sources[0]()
        arenas[transfers[0].window.arena].view(values.dtype).put(elements, _thinned(values, active.shape[1])[active])

    return scatter
