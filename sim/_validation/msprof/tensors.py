"""The tensors of an operator, from an export's cells of shapes, types and formats."""

import math
import re
from itertools import zip_longest
from typing import NamedTuple

from ..sheet import BLANKS, quoted, tidy

_DTYPES = {
    "float": "fp32", "float32": "fp32", "float16": "fp16", "half": "fp16", "bfloat16": "bf16", "double": "fp64",
    "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2",
}  # fmt: skip
_MOST_AXES = 16


class Unknown(Exception):
    """Why an operator cannot be predicted."""


class Tensor(NamedTuple):
    shape: tuple[int, ...]  # empty for a scalar, and for an optional input that was left out
    dtype: str
    is_nz: bool = False  # it lies in fractals, so `shape` may be padded

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> float:
        bits = re.match(r"[a-z]{2,}(\d{1,3})", self.dtype)
        return self.size * (int(bits[1]) / 8 if bits else 1)


def tensors_of(shapes: str, dtypes: str, formats: str) -> list[Tensor]:
    if not (sizes := _parts(shapes)):
        return []
    described = zip_longest(sizes, _parts(dtypes)[: len(sizes)], _parts(formats)[: len(sizes)], fillvalue="")
    return [_tensor(*parts) for parts in described]


def _parts(cell: str) -> list[str]:
    text = re.sub(r"""["'\[\]()\s]""", "", tidy(cell)).lower()
    return [] if text in BLANKS else text.split(";")


def _tensor(sizes: str, dtype: str, form: str) -> Tensor:
    if not re.fullmatch(rf"([0-9]{{1,12}}(,|$)){{0,{_MOST_AXES}}}", sizes):
        raise Unknown(f"its shape {quoted(sizes)} is not a list of sizes")
    shape, dtype = tuple(map(int, filter(None, sizes.split(",")))), dtype.removeprefix("dt_")
    if (is_nz := "nz" in form) and len(shape) >= 4:
        *lead, across, down, height, width = shape
        shape = *lead, down * height, across * width
    return Tensor(shape, _DTYPES.get(dtype, dtype), is_nz)
