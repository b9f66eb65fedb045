"""What a call on registers is to the function that gives it a meaning.

    @instruction("Abs")
    def absolute(form: Form, mode: str, mask: Fields, dst: Fields, src: Fields) -> None:
        form.add("abs", form.vector(dst), [form.vector(src)], form.mask(mask, src.dtype))

The function runs once for each distinct call in a trace. It gets the constant arguments, with each register as
`Fields`. A pointer, a count or a scalar differs from one execution to the next, so `add` only says which it takes.
"""

import linecache
import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn, TypeVar

from ....._diagnostics import Location, kernel_error
from ....._isa.machine import DT, REPEAT_BYTES, DType
from ....._ops.registers.routine import Instruction, Register
from ...calls import Call, Fields

F = TypeVar("F", bound=Callable[..., None])
UNSIGNED = {1: DT.uint8, 2: DT.uint16, 4: DT.uint32, 8: DT.uint64}


class Takes(Enum):
    """What an instruction makes of its execution's values."""

    NOTHING = auto()
    SCALAR = auto()
    ZERO = auto()  # as its scalar
    COUNT = auto()  # of a mask's lanes
    POINTER = auto()
    STRIDED_POINTER = auto()
    POINTER_AND_BYTES = auto()
    POINTER_UNUSED = auto()  # it takes the time of a move, and touches nothing


class Planned(NamedTuple):
    instruction: Instruction
    takes: Takes
    shift_bytes: int  # of its pointer


class Form:
    """`homes` has the trace's registers. A pair of registers is two of them, and `half` says which is meant."""

    def __init__(self, call: Call, record: str, location: Location, homes: dict[Any, Register], args: Sequence[Any]):
        self.call, self.record, self.name, self.location = call, record, record.partition("/")[0], location
        self.planned: list[Planned] = []
        self.kept: Register | None = None  # the register of an unaligned move
        self.half: int | None = None
        self._homes = homes
        self._operands = [arg for arg in args if isinstance(arg, Fields)]

    def home(self, operand: Fields) -> Register:
        own = self._homes.setdefault(operand.number, Register("", DT.uint8))
        if operand.parts == 2 and self.half:
            return self._homes.setdefault((operand.number, self.half), Register("", DT.uint8, home=own))
        return own

    def vector(self, operand: Fields, dtype: DType | None = None) -> Register:
        return Register(self._spelling(operand), dtype or operand.dtype, home=self.home(operand))

    def mask(self, operand: Fields, dtype: DType = DT.uint8) -> Register:
        """As it acts on lanes of that type."""
        spacing, first = (dtype.size, 0) if self.half is None else (dtype.size // 2, self.half * REPEAT_BYTES // 2)
        return Register(self._spelling(operand), UNSIGNED[dtype.size], True, self.home(operand), spacing, first)

    def temporary(self, like: Register) -> Register:
        return Register(like.name, like.dtype, like.is_mask, Register("", DT.uint8), like.spacing)

    def add(
        self,
        name: str,
        dst: Register | None,
        sources: Sequence[Register] = (),
        mask: Register | None = None,
        option: Any = None,
        takes: Takes = Takes.NOTHING,
        **how: Any,
    ) -> None:
        instruction = Instruction(name, dst, tuple(sources), mask, option, self.location, **how)
        self.planned.append(Planned(instruction, takes, (self.half or 0) * REPEAT_BYTES))

    def merging(
        self, mode: str, name: str, dst: Register, sources: Sequence[Register], mask: Register, *rest: Any, **how: Any
    ) -> None:
        """As `add`. To keep the lanes that are off takes a second instruction."""
        result = self.temporary(dst) if mode == "MERGING" else dst
        self.add(name, result, sources, mask, *rest, **how)
        if result is not dst:
            lanes = Register(
                mask.name,
                UNSIGNED[dst.dtype.size],
                True,
                mask.home,
                mask.spacing * dst.dtype.size // mask.dtype.size,
                mask.first,
            )
            self.add("select", dst, [result, dst], lanes)

    def fail(self, code: str, message: str) -> NoReturn:
        raise kernel_error(code, f"{self.name}: {message}", self.location)

    def _spelling(self, operand: Fields) -> str:
        """The argument's text. The call's mask is traced first and written last, and a store's pointer comes first."""
        text = " ".join(linecache.getline(self.location.file, self.location.line + i) for i in range(3))
        found = re.search(r"\(([^;]*)\)\s*;", text)
        words = [re.findall(r"\w+(?:\[\w*\])?", part) for part in found[1].split(",")] if found else []
        position = next(i for i, each in enumerate(self._operands) if each is operand)
        position += self.name.startswith(("Store", "Scatter")) and (position > 0 or operand.parts > 0)
        position -= self._operands[0].parts == 0
        return words[position][-1] if -1 <= position < len(words) and words and words[position] else "?"


class Meaning(NamedTuple):
    function: Callable[..., None]
    takes_pairs: bool


INSTRUCTIONS: dict[str, Meaning] = {}


def instruction(*names: str, takes_pairs: bool = False) -> Callable[[F], F]:
    """As `api`. With `takes_pairs` the call works lane by lane, so on `RegTraitNumTwo` it is made for each half."""

    def mark(function: F) -> F:
        assert not INSTRUCTIONS.keys() & names
        INSTRUCTIONS.update(dict.fromkeys(names, Meaning(function, takes_pairs)))
        return function

    return mark
