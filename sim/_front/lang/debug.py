"""Prints, dumps, the UB watch, and calls that matter only on a board."""

import os
from enum import Enum
from typing import Any

from ..._files import StrPath
from ..._isa.machine import Pipe, Side, Space
from ..._ops import debug as ops
from .gm_tensors import GMTensor
from .moves import emit
from .recorder import misuse
from .scalars import Var, scalar
from .sync import check_pipe, side_of
from .tensors import Tensor, expect, to_bytes


class EntireType(Enum):
    """How much of the scalar data cache `clean_dcache` writes back."""

    SINGLE_CACHE_LINE = "single_cache_line"
    ENTIRE_DATA_CACHE = "entire_data_cache"


class DcciDst(Enum):
    """Which kind of cache line `clean_dcache` is asked to write back."""

    CACHELINE_ALL = "all"
    CACHELINE_UB = "ub"
    CACHELINE_OUT = "out"
    CACHELINE_ATOMIC = "atomic"


def sim_print(*args: Any, pipe: Pipe = Pipe.S) -> None:
    """Prints run-time values in `full` mode, on every unit that has `pipe`."""
    words = tuple(None if isinstance(arg, Var) else str(arg) for arg in args)
    data = tuple(scalar(arg) for arg in args if isinstance(arg, Var))
    pipe = Pipe.S if pipe is Pipe.ALL else check_pipe(pipe)
    emit(ops.sim_print, side=side_of(pipe), data=data, pipe=pipe, words=words)


def dump_tensor(tensor: Tensor | GMTensor, filename: StrPath, pipe: Pipe = Pipe.S) -> None:
    """Saves the view in `full` mode. Every execution replaces the file, so guard it with an `if`."""
    space = expect(tensor, "the tensor of dump_tensor", *Space)._space
    side = Side.VEC if space is Space.UB else side_of(check_pipe(pipe)) if space is Space.GM else Side.CUBE
    if isinstance(tensor, GMTensor):
        rows, cols, pitch = tensor._extent
        stored = 0, pitch
    else:
        (rows, cols), stored = tensor.span, (tensor._rows, tensor._cols)
    sizes = {"rows": rows, "cols": cols, "stored": stored}
    emit(ops.dump_tensor, side=side, src=tensor, filename=os.fspath(filename), **sizes)


def watch_ub(view: Tensor, read: bool = True, write: bool = True) -> None:
    """From here on, reading or writing these UB bytes is an error. Not every chip has it."""
    rows, cols = expect(view, "the view of watch_ub", Space.UB).span
    pitch = to_bytes(view._cols, view.dtype)
    emit(ops.watch_ub, view=view, rows=rows, cols=cols, pitch=pitch, read=bool(read), write=bool(write))


def unwatch_ub() -> None:
    """Ends every watch of this unit."""
    emit(ops.unwatch_ub)


def clean_dcache(
    dst: Tensor | GMTensor,
    entire_type: EntireType = EntireType.SINGLE_CACHE_LINE,
    dcci_dst: DcciDst = DcciDst.CACHELINE_OUT,
    mode: str = "all",
) -> None:
    """Writes scalar stores back from the data cache. It changes no value and takes no time; the checks see it."""
    space = expect(dst, "the tensor of clean_dcache", Space.GM, Space.UB)._space
    if not isinstance(entire_type, EntireType) or not isinstance(dcci_dst, DcciDst):
        raise misuse("clean_dcache takes a tensor, a member of EntireType and a member of DcciDst")
    side = Side.VEC if space is Space.UB else {"vec": Side.VEC, "cube": Side.CUBE}.get(mode, Side.BOTH)
    emit(ops.clean_dcache, side=side, src=dst, entire=entire_type is EntireType.ENTIRE_DATA_CACHE)


def inline(code: str) -> None:
    """C++ for a device build. It is not simulated."""
