"""A routine from a flat list of what one call executed, for a language whose register functions are ordinary code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..._diagnostics import Location
from ..._isa.instr import Source
from ..._isa.machine import DT, REPEAT_BYTES, Side, align, ceil_div
from .lanes import MaskType, fixed_mask
from .patterns import INDEXED, SINGLE, LoadDist, pieces
from .routine import Event, Instruction, Pointer, Register, Routine, body_operation

COUNTER = Register("AR", DT.uint32)
_WHOLE_SOURCES = ("select", "dup", "histogram")  # their mask does not say which lanes are read
_NEED_MASKS = ("tally", "unsqueeze")


class Given(NamedTuple):
    """A scalar that each execution brings, by its place in the payload."""

    place: int


class Trace(Routine):
    """`add` each instruction in order. The same object must stand for it in each pass of a loop."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._events: list[Event] = []
        self._scalars: list[Given | float] = []
        self._order: dict[Instruction, int] = {}
        self._previous = -1
        self._unmasked: dict[Instruction, Instruction] = {}
        self._fixed: dict[Instruction, tuple[int, int]] = {}
        # Of each mask that is known: the byte past its last lane that is on, and its lanes' spacing if all are on.
        self._masks: dict[Register, tuple[int, int]] = {}
        self._full: dict[Register, int] = {}  # the event that made each mask with all lanes on
        self._idle: set[int] = set()  # those of them that no instruction has kept as its mask
        self._loads: dict[Register, int] = {}  # the event that filled each register, if it is a load with no mask
        self._used_bytes: dict[int, int] = {}  # of the register that each such event filled

    def add(
        self, instruction: Instruction, spelled: str, pointer: Pointer | None = None, scalar: Given | int | None = None
    ) -> None:
        """`spelled` is its name in the language. `scalar` is a number only for a mask's count."""
        if instruction.name == "rename":
            self._rename(instruction)
            return
        if COUNTER in instruction.sources and not self.counts:
            self.counts = COUNTER
            self.add(
                Instruction("fill", COUNTER, (), None, None, instruction.location, rides=True), "", None, Given(-1)
            )
        if instruction.dst is COUNTER:
            self.counts = COUNTER
        # A jump back to an earlier instruction starts a pass.
        if (position := self._order.setdefault(instruction, len(self._order))) <= self._previous:
            self._events.append(None)
        self._previous = position
        instruction = self._without_full_mask(instruction)
        if instruction not in self.instructions:
            operation = body_operation(spelled or instruction.name)
            self.instructions[instruction] = Source(operation, Side.VEC, instruction.location)
        self._follow(instruction, pointer, scalar)
        if pointer:
            count, size = (
                pieces(instruction.option, instruction.ub_dtype) if instruction.option is not INDEXED else (1, 1)
            )
            reach = pointer.offset_bytes + ((count - 1) * pointer.blk_stride + 1) * size
            self.reaches[pointer.view] = max(self.reaches.get(pointer.view, 0), reach)
        if scalar is not None:
            self._scalars.append(scalar)
        detail = scalar if instruction.name == "update_mask" else pointer
        self._events.append((instruction, detail, scalar is not None))

    def _without_full_mask(self, instruction: Instruction) -> Instruction:
        """Most instructions have a mask with all lanes on, and are computed sooner with none."""
        mask = instruction.mask
        spacing = self._masks.get(mask.key, (0, 0))[1] if mask else 0
        if not (mask and spacing) or mask.spacing % spacing or instruction.name in _NEED_MASKS:
            return instruction
        if instruction not in self._unmasked:
            self._unmasked[instruction] = replace(instruction, mask=None)
        return self._unmasked[instruction]

    def _rename(self, instruction: Instruction) -> None:
        assert instruction.dst
        tables: list[dict[Register, Any]] = [self._masks, self._full, self._loads]
        for table in tables:
            known = table.get(instruction.sources[0].key)
            table.pop(instruction.dst.key, None)
            if known is not None:
                table[instruction.dst.key] = known
        self._events.append((instruction, None, False))

    def _bytes_read(self, instruction: Instruction, pointer: Pointer | None) -> int:
        """How far into its sources an instruction looks."""
        name, mask = instruction.name, instruction.mask
        if instruction.option in SINGLE or (name == "dup" and not instruction.part):
            return 1
        if pointer and pointer.used_bytes is not None:
            return pointer.used_bytes
        if mask and mask.spacing == mask.dtype.size and instruction.masks_lanes and name not in _WHOLE_SOURCES:
            return self._masks.get(mask.key, (REPEAT_BYTES, 0))[0]
        return REPEAT_BYTES

    def _follow(self, instruction: Instruction, pointer: Pointer | None, scalar: Given | int | None) -> None:
        """Works out how much of each loaded register is ever used."""
        name, dst, mask = instruction.name, instruction.dst, instruction.mask
        self._idle -= {self._full.get(each.key) for each in (*instruction.sources, mask) if each}
        for source in instruction.sources:
            if (load := self._loads.get(source.key)) is not None:
                used_bytes = align(self._bytes_read(instruction, pointer), source.dtype.size)
                self._used_bytes[load] = max(self._used_bytes[load], used_bytes)
        if not dst:
            return
        self._masks.pop(dst.key, None)
        self._full.pop(dst.key, None)
        self._loads.pop(dst.key, None)
        if name == "update_mask":
            assert isinstance(scalar, int)
            self._masks[dst.key] = scalar * dst.spacing, 0
        elif name == "new_mask":
            if instruction not in self._fixed:
                on = fixed_mask(instruction.option, dst.lanes).nonzero()[0]
                end = int(on[-1] + 1) * dst.spacing if on.size else 0
                self._fixed[instruction] = end, dst.spacing * (instruction.option is MaskType.ALL)
            self._masks[dst.key] = self._fixed[instruction]
            if instruction.option is MaskType.ALL:
                self._full[dst.key] = len(self._events)
                self._idle.add(len(self._events))
        elif name == "load" and not mask and not dst.is_mask and instruction.option is not INDEXED:
            self._loads[dst.key] = len(self._events)
            self._used_bytes[len(self._events)] = 0

    def finish(self) -> "Trace":
        """A load counts only as far as its lanes are used, since a tail reads past its data as a matter of course."""
        for number, used_bytes in self._used_bytes.items():
            instruction, pointer, _ = self._events[number]  # type: ignore[misc]
            if used_bytes < REPEAT_BYTES and pointer.blk_stride == 1:
                count, size = pieces(instruction.option, instruction.dtype)
                whole = count == 1 and used_bytes > 0
                lanes_bytes = align(used_bytes, 32) if instruction.option is LoadDist.BRCB else used_bytes
                own = (
                    size if whole else align(ceil_div(lanes_bytes * count * size, REPEAT_BYTES), instruction.dtype.size)
                )
                self._events[number] = instruction, pointer._replace(used_bytes=own), False
        # The cost model leaves out the full mask that each instruction of any language has.
        self._frozen = tuple(event for number, event in enumerate(self._events) if number not in self._idle)
        return self

    def events(self, steering: Sequence[float], where: Location) -> tuple[Event, ...]:
        return self._frozen

    def scalars(self, *inputs: float) -> Iterator[float]:
        return (inputs[each.place] if isinstance(each, Given) else each for each in self._scalars)

    def steers(self, instruction: Instruction) -> bool:
        return all(register and register.is_mask for register in (instruction.dst, *instruction.sources))
