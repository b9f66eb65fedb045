"""The matrix multiply."""

from ...._isa.machine import DT, FRACTAL_ROWS, Side, Space, align
from ...._ops.cube import Ties, mmad, mmad_sparse
from ..calls import Call, Fields, Setting, Tensor, api
from .cube_operands import expect, require

_HF32, _TIES = Setting(False, lasts=True), Setting[Ties]("even", lasts=True)


@api("SetHF32Mode", side=Side.CUBE)
def set_hf32(call: Call, on: bool) -> None:
    call[_HF32] = bool(on)


@api("SetHF32TransMode", side=Side.CUBE)
def set_ties(call: Call, to_zero: bool) -> None:
    call[_TIES] = "zero" if to_zero else "even"


def check_unit_flag(call: Call, unit_flag: int) -> None:
    if unit_flag not in (0, 2, 3):
        call.fail("operand", f"unitFlag is {unit_flag}. It is 0 for off, 2 to keep the marks, or 3 to change them")


@api("Mmad/bias", side=Side.CUBE)
def multiply_with_bias(call: Call, c: Tensor, a: Tensor, b: Tensor, p: Fields, bias: Tensor) -> None:
    expect(call, "the bias", bias, Space.BT, Space.L0C)
    p.isBias = False
    if p.cmatrixInitVal:
        call.report(
            "unsupported", "with cmatrixInitVal the sum starts from zero, and the bias is left out. Set it to false"
        )
    multiply(call, c, a, b, p, bias.cast(c.dtype) if bias.space is Space.BT else None)


@api("Mmad", "MmadWithSparse", side=Side.CUBE)
def multiply(call: Call, c: Tensor, a: Tensor, b: Tensor, p: Fields, bias: Tensor | None = None) -> None:
    for role, tensor, space in ("C", c, Space.L0C), ("A", a, Space.L0A), ("B", b, Space.L0B):
        expect(call, role, tensor, space)
    check_unit_flag(call, p.unitFlag)
    if p.disableGemv:
        require(call, "a way to turn GEMV off", "Pass m = 16 and store one row")
    from_zero, sparse = p.cmatrixInitVal and not p.isBias, call.name == "MmadWithSparse"
    call.emit(
        mmad_sparse if sparse else mmad,
        dst=c,
        a=a,
        b=b,
        m=p.m,
        n=p.n,
        k=p.k,
        init=bool(from_zero or bias),
        bias=None if from_zero else bias,
        hf32=call[_HF32],
        hf32_ties=call[_TIES],
        unit_flag=p.unitFlag,
        gemv=p.m == 1 and not (p.disableGemv or sparse),
        packed_k=align(p.k, FRACTAL_ROWS) if p.kDirectionAlign and a.dtype is DT.float else 0,
    )
