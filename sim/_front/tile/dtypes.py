"""`DataType`: the chip's element types, with asctile's names and methods."""

from typing import Any, Self

import numpy as np

from ..._diagnostics import UsageError, unknown_name
from ..._isa.machine import DT, DTYPES, DType
from ..._isa.placeholder import as_dtype
from .errors import refused, type_error, unsupported


class _Answer(int):
    """A truth value that can also be called: `is_float` is a field of `DType`, and a method in asctile."""

    def __call__(self) -> bool:
        return bool(self)


def _name_of(plain: DType) -> str:
    return plain.name if plain.numpy is None or plain.name == "bool" else plain.numpy.name


_NOT_ON_CHIP = (
    DType("bool", 8, False, np.dtype(np.uint8)),  # a byte for each element, 0 or 1
    DType("float64", 64, True, np.dtype(np.float64)),
    DType("float8_e8m0fnuz", 8, True, None),
)
_PLAIN = {_name_of(plain): plain for plain in (*DTYPES.values(), *_NOT_ON_CHIP)}
_made: dict[str, Any] = {}


class DataType(DType):
    """The class of every dtype. There is one of each name, so `DataType("float32")` is `float32`."""

    def __new__(cls, name: str) -> Self:
        if name not in _PLAIN:
            raise unknown_name("dtype", name, _PLAIN)
        return _made.setdefault(name, super().__new__(cls))  # type: ignore[no-any-return]

    def __init__(self, name: str) -> None:
        plain = _PLAIN[name]
        super().__init__(name, plain.bits, _Answer(plain.is_float), plain.numpy)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return other is self or other is _PLAIN[self.name]

    def __hash__(self) -> int:
        return hash(_PLAIN[self.name])

    def __reduce__(self) -> tuple[Any, ...]:
        return DataType, (self.name,)

    @property
    def bitwidth(self) -> int:
        """Bits in one element."""
        return self.bits

    def sizeof(self) -> int:
        """Bytes in one element."""
        return self.size

    def is_signed(self) -> bool:
        """Whether it is a signed integer. A float is not."""
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        """Whether it is an unsigned integer."""
        return self.name.startswith("uint")

    def is_int(self) -> bool:
        """Whether it is an integer, signed or not."""
        return self.is_signed() or self.is_unsigned()

    def is_numeric(self) -> bool:
        """Whether it is an integer or a float."""
        return self.is_int() or bool(self.is_float)


BOOL, FLOAT64, E8M0 = (DataType(plain.name) for plain in _NOT_ON_CHIP)
INT8, INT16, INT32, INT64 = (DataType(f"int{bits}") for bits in (8, 16, 32, 64))
UNSIGNED = UINT8, UINT16, UINT32, UINT64 = tuple(DataType(f"uint{bits}") for bits in (8, 16, 32, 64))
FLOATS = FLOAT16, BFLOAT16, FLOAT32 = tuple(map(DataType, ("float16", "bfloat16", "float32")))
FP8 = DataType("float8_e4m3fn"), DataType("float8_e5m2")
INTS = INT16, INT32, INT64
HALF_OR_FLOAT = FLOAT16, FLOAT32


def stored(dtype: DType) -> DType:
    """The type that operations see in memory."""
    return DT.uint8 if dtype is BOOL else _PLAIN[_name_of(dtype)]


def dtype_of(value: Any) -> DataType:
    """A dtype argument: ours, numpy's or torch's."""
    if value is FLOAT64 or value is E8M0:
        raise unsupported(f"tiles of {value.name} are not modelled. Use float32")
    try:
        return value if isinstance(value, DataType) else DataType(_name_of(as_dtype(value)))
    except (UsageError, TypeError):
        raise type_error(f"expected a dtype such as asctile.float32, not {value!r}") from None


def check_dtype(what: str, dtype: DType, allowed: tuple[DType, ...]) -> None:
    if dtype not in allowed:
        raise refused(f"{what} takes {', '.join(map(str, allowed))}, not {dtype}. Cast with .to(dtype) first")
