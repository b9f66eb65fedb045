"""What the cube's calls ask of their operands."""

from ...._isa.machine import Space
from ...._isa.rules import rules_for
from ..calls import Call, Tensor

_POSITIONS = {
    Space.GM: "GM",
    Space.UB: "UB (VECIN, VECOUT or VECCALC)",
    Space.L1: "L1 (A1, B1 or C1)",
    Space.L0A: "L0A (A2)",
    Space.L0B: "L0B (B2)",
    Space.L0C: "L0C (CO1)",
    Space.BT: "the bias table (C2)",
    Space.FB: "FIX's table (C2PIPE2GM)",
}


def expect(call: Call, role: str, tensor: Tensor, *spaces: Space) -> None:
    if tensor.space not in spaces:
        wanted = " or ".join(_POSITIONS[space] for space in spaces)
        call.fail("operand", f"{role} must be in {wanted}, but `{tensor.buffer.name}` is in {_POSITIONS[tensor.space]}")


def require(call: Call, feature: str, way_round: str) -> None:
    """`feature` is a behaviour in the tables of rules."""
    if not rules_for(call.device).behaviour(feature):
        call.fail("unsupported", f"{call.device.name} lacks {feature}. {way_round}")
