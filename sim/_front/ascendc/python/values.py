"""Numbers and dicts as the bytes of a C++ type. host.cpp says what a layout holds."""

import numbers
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...._diagnostics import UsageError, unknown_name
from ...._isa.machine import DTYPES

Layout = dict[str, Any]
_OTHER_TYPES = {"bool": np.dtype(bool), "double": np.dtype(float)}


def type_name(layout: Layout) -> str:
    found = re.search(r"T = ([^;\]]+)", layout["name"])
    return found[1] if found else "the struct"


def fields_of(layout: Layout) -> dict[str, tuple[int, Layout]]:
    """Each one's offset and layout, in order."""
    fields = sorted(filter(None, layout["fields"]), key=lambda field: field[1])
    return {name: (offset, inner) for name, offset, inner in fields}


def is_struct(value: Any) -> bool:
    return isinstance(value, Mapping) or bool(getattr(getattr(value, "dtype", None), "names", None))


def as_dict(value: Any, what: str) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if value.size != 1:
        raise UsageError(f"`{what}` is one struct, but the array has {value.size}")
    return {name: value.reshape(-1)[0][name] for name in value.dtype.names}


def packed(value: Any, layout: Layout, what: str) -> bytes:
    """`what` is the value's name in the kernel."""
    if "fields" in layout:
        return _struct(value, layout, what)
    if "item" not in layout:
        return _number(value, layout["type"], what)
    length = layout["bytes"] // layout["item"]["bytes"]
    if not isinstance(value, Sequence | np.ndarray) or isinstance(value, str) or getattr(value, "ndim", 1) == 0:
        raise UsageError(f"`{what}` is an array of {length}, so it takes a list, not {_shown(value)}")
    if len(value) > length:
        raise UsageError(f"`{what}` holds {length} values, not {len(value)}")
    items = b"".join(packed(item, layout["item"], f"{what}[{i}]") for i, item in enumerate(value))
    return items.ljust(layout["bytes"], b"\0")


def _struct(value: Any, layout: Layout, what: str) -> bytes:
    name, fields = type_name(layout), fields_of(layout)
    if not is_struct(value):
        raise UsageError(f"`{what}` is a {name}, so it takes a dict of {', '.join(fields)}, not {_shown(value)}")
    given, data = as_dict(value, what), bytearray(layout["bytes"])
    if unknown := [key for key in given if key not in fields]:
        raise unknown_name(f"field of `{what}` ({name})", unknown[0], fields)
    # The library's own tilings have dozens of fields, most of which a kernel never needs.
    if (missing := [key for key in fields if key not in given]) and not name.startswith(("AscendC::", "TCubeTiling")):
        raise UsageError(f"`{what}` ({name}) is missing the field{'s' * (len(missing) > 1)} {', '.join(missing)}")
    for key, item in given.items():
        offset, inner = fields[key]
        data[offset : offset + inner["bytes"]] = packed(item, inner, f"{what}.{key}")
    return bytes(data)


def _number(value: Any, kind: str, what: str) -> bytes:
    if kind == "pointer":
        if value is not None:
            raise UsageError(f"`{what}` is a pointer inside a struct, which can only be None. Make it a parameter")
        return struct.pack("P", 0)
    number = value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
    if not isinstance(number, int | float):
        raise UsageError(f"`{what}` is a scalar, so it takes a number, not {_shown(value)}")
    dtype: Any = _OTHER_TYPES[kind] if kind in _OTHER_TYPES else DTYPES[kind].storage
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= number <= high or number % 1:
            raise UsageError(
                f"`{what}` is a {dtype.name}, so it takes a whole number from {low} to {high}, not {value}"
            )
        return np.array(int(number), dtype).tobytes()
    with np.errstate(over="ignore"):
        rounded = np.array(float(number)).astype(dtype)
    if np.isfinite(float(number)) and not np.isfinite(rounded):
        raise UsageError(f"`{what}` is a {dtype.name}, which cannot hold {value}")
    return rounded.tobytes()


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, str | numbers.Number | None) else f"a {type(value).__name__}"
