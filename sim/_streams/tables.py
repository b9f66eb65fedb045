"""Scalar reads of tensors that the kernel never writes, such as lengths or a block table.

The caller's array already holds their values. Taking them from there spares `timing` the value pass, and lets
`estimate` count work that they steer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._isa.machine import DType, Space
from .._isa.memory import Buffer, Bytes
from .._ops.casts import widen
from .._program.nodes import Assign, Call, Statement, rewritten
from .._program.specialise import steering_reads
from .._workload.protocol import Inputs


def with_look_ups(body: list[Statement], inputs: Inputs, may_write: Callable[[Buffer], bool]) -> list[Statement]:
    """Each such read still runs, for its time and its checks, but its value comes from a look-up after it."""
    steering = set(steering_reads(body))

    def change(call: Call) -> list[Statement]:
        if call not in steering or call.result is None:
            return [call]
        (ref,) = call.refs
        data = None if ref.buffer.space is not Space.GM or may_write(ref.buffer) else inputs(ref.buffer)
        if data is None:
            return [call]
        look_up: Any = _reader(data, ref.dtype)
        return [replace(call, result=None), Assign(call.result, "look_up", (look_up, ref.offset_bytes), call.location)]

    return rewritten(body, change) if steering else body


def _reader(data: Bytes, dtype: DType) -> Callable[[int], Any]:
    return lambda offset: widen(np.frombuffer(data, dtype.storage, 1, offset)).item()
