"""What the legality tables are asked about each instruction of a register function."""

from collections.abc import Iterable, Iterator

from ..._diagnostics import kernel_error
from ..._isa.rules import Form
from .patterns import INDEXED, Indexing
from .routine import Instruction

_ANY_TYPE = {"load", "store", "barrier", "rename", "fill", "dup", "vcopy", "gather", "tally", "mask_of_bits"}


def forms(instructions: Iterable[Instruction]) -> Iterator[Form]:
    for instruction in instructions:
        name, where = instruction.name, instruction.location
        vectors = [
            register for register in (*instruction.sources, instruction.dst) if register and not register.is_mask
        ]
        if instruction.option is INDEXED and instruction.indexing is Indexing.ELEMENTS:
            index = instruction.sources[-1]
            yield Form(f"register index of {instruction.ub_dtype.bits}-bit data", (index.dtype,), location=where)
        elif name == "cast":
            yield Form("register cast", tuple(r.dtype for r in vectors), (instruction.option.mode.name,), where)
        elif vectors and name not in _ANY_TYPE:
            yield Form(f"register {name}", tuple(dict.fromkeys(r.dtype for r in vectors)), location=where)


def check_simulated(instructions: Iterable[Instruction]) -> None:
    """Some types that the chip converts can only be moved here."""
    for instruction in instructions:
        for register in (instruction.dst, *instruction.sources) if instruction.name in ("cast", "fill") else ():
            if register and register.dtype.numpy is None:
                message = (
                    f"{instruction.name}: values of {register.dtype} are not simulated, though its bits can be "
                    "moved. Use e4m3 or e5m2, or reinterpret it as uint8"
                )
                raise kernel_error("unsupported", message, instruction.location)
