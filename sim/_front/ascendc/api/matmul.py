"""What `Matmul` records besides basic calls. include/ascendsim/matmul has its loops."""

from typing import Any

from ...._isa.flags import Flag, Scope
from ...._isa.machine import DT, FRACTAL_ROWS, Pipe, Side, Space, align, ceil_div
from ...._ops.fractal_loads import Step, load_fractals, square_fractals
from ...._ops.moves import l1_to_l0
from ...._ops.sync import signal, wait
from ..calls import Call, Fields, Setting, Tensor, api
from ..serving import bell
from .fixpipe import fixpipe, modes_for
from .moves import ATOMIC
from .sync import pipe_of

_VEC_SETTINGS = Setting[frozenset[tuple[Setting[Any], Any]]](frozenset())  # put aside during a request
_ATOMICS = None, "add", "max", "min"
_SIGNED = 1 << 46  # in a scale's word
_SHOWN = (
    "singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 stepM stepN stepKa stepKb dbL0A dbL0B dbL0C "
    "iterateOrder"
)


@api("Matmul/tiling")
def show_tiling(call: Call, number: int, peers: int, values: tuple[int, ...], was_cut: bool, ignored: str) -> None:
    """A line has one note, so the last of the objects that it starts speaks for all."""
    fields = ", ".join(f"{name}={value}" for name, value in zip(_SHOWN.split(), values, strict=True))
    sentences = call.memo.setdefault(("tiling", call.location), [])
    sentences.append(f"{'Object' if sentences else 'object'} {number} runs with {fields}")
    sentences += ["The depths were cut to fit L1"] * was_cut + [f"Its time is as without {ignored}"] * bool(ignored)
    if peers == 1:
        call.report("tiling", ". ".join([*sentences, "Change any with -D MATMUL_TILING=name=value,name=value"]), "note")


@api("SetFlag/matmul", "WaitFlag/matmul")
def buffer_flag(call: Call, pipe: str, name: str, address: int, is_free: bool, wave: int) -> None:
    label = f"Matmul's flag for {name} being {'free' if is_free else 'ready'}"
    flag = Flag(Scope.UNIT, ("Matmul", name, address, is_free, wave), label, capacity=1, preset=is_free)
    call.emit(signal if call.name == "SetFlag" else wait, flag=flag, pipe=pipe_of(pipe))


@api("LoadData/matmul")
def load_tile(call: Call, dst: Tensor, src: Tensor, length: int, k: int, src_rows: int, transpose: bool) -> None:
    if not transpose or src.dtype is not DT.int4 or dst.space is Space.L0A:
        return call.emit(l1_to_l0, dst=dst, src=src, rows=length, cols=k, src_rows=src_rows, transpose=bool(transpose))
    side, square = src.dtype.C0, square_fractals(src.dtype)
    down = Step(ceil_div(k, side), square, align(length, side) // FRACTAL_ROWS)
    steps = down, Step(ceil_div(length, side), src_rows // FRACTAL_ROWS, square), Step(square, 1, 1)
    call.emit(load_fractals, dst=dst, src=src, steps=steps, transpose=True)


@api("Fixpipe/matmul")
def store_tile(call: Call, dst: Tensor, src: Tensor, p: Fields, atomic: int, is_scaled: bool, *scales: Tensor) -> None:
    if not (modes := modes_for(dst, src, scaled=bool(is_scaled))):
        mend = "Leave the scale out" if is_scaled else "Call SetQuantScalar or SetQuantVector"
        call.fail("operand", f"Matmul's sums are {src.dtype}, and cannot become {dst.dtype} like this. {mend}")
    p.quantPre, p.deqScalar = "V" * len(scales) + modes[0], p.deqScalar | _SIGNED * (dst.dtype is DT.int8)
    own, call[ATOMIC] = call[ATOMIC], _ATOMICS[atomic] or call[ATOMIC]
    fixpipe(call, dst, src, p, *scales)
    call[ATOMIC] = own


@api("Matmul/message")
def message(call: Call, pipe: str, name: str, block: int, lane: int, number: int) -> None:
    flag = Flag(Scope.ANY, ("Matmul", name, block, lane, number), f"Matmul's {name} of block {block}, vec{lane}")
    call.emit(wait if pipe_of(pipe) is Pipe.S else signal, flag=flag, pipe=pipe_of(pipe))


@api("Matmul/serve", side=Side.CUBE)
def serve(call: Call, block: int) -> None:
    call.emit(wait, flag=bell(block), pipe=Pipe.S)


@api("Matmul/ring")
def ring(call: Call, block: int) -> None:
    call.emit(signal, flag=bell(block), pipe=Pipe.MTE3)


@api("Matmul/to the cube")
def become_cube(call: Call) -> None:
    call.side, call.settings = Side.CUBE, {_VEC_SETTINGS: frozenset(call.settings.items())}


@api("Matmul/to the vec unit")
def become_vec(call: Call) -> None:
    call.side, call.settings = Side.VEC, dict(call[_VEC_SETTINGS])
