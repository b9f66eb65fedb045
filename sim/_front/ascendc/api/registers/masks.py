"""The instructions that make and combine masks."""

from ....._ops.picks import CompareMode
from ....._ops.registers.lanes import MaskType
from ...calls import Fields
from ..masks import MASK
from .forms import UNSIGNED, Form, Takes, instruction
from .lanes import shuffle

_PATTERNS = {"ALL": MaskType.ALL, "ALLF": MaskType.NONE, "H": MaskType.LOWHALF, "Q": MaskType.LOWQUAT}
_PATTERNS |= {"M3": MaskType.MULTI3, "M4": MaskType.MULTI4}
_LOGIC = {"Not": "mask_not", "Move": "mask_mov", "And": "mask_and", "Or": "mask_or", "Xor": "mask_xor"}
_LOGIC |= {"Select": "select"}


@instruction("CreateMask")
def create(form: Form, pattern: str, lane_bytes: int, dst: Fields) -> None:
    kind = _PATTERNS.get(pattern) or MaskType(int(pattern.removeprefix("VL")))
    form.add("new_mask", form.mask(dst, UNSIGNED[lane_bytes]), option=kind)


@instruction("UpdateMask")
def update(form: Form, lane_bytes: int, dst: Fields) -> None:
    form.add("update_mask", form.mask(dst, UNSIGNED[lane_bytes]), takes=Takes.COUNT)


@instruction("MoveMask")
def from_vector_mask(form: Form, lane_bytes: int, dst: Fields) -> None:
    bits = sum((form.call[MASK] >> i // lane_bytes & 1) << i for i in range(256))
    form.add("new_mask", form.mask(dst), option=bits)


@instruction("MaskGenWithRegTensor")
def from_bits(form: Form, part: int, dst: Fields, src: Fields) -> None:
    form.add("mask_of_bits", form.mask(dst), [form.vector(src, UNSIGNED[src.dtype.size])], part=part)


@instruction("Compare", "Compares", "CompareScalar")
def compare(form: Form, test: str, mask: Fields, dst: Fields, *sources: Fields) -> None:
    result, lanes = (form.mask(each, sources[0].dtype) for each in (dst, mask))
    takes = Takes.SCALAR if len(sources) == 1 else Takes.NOTHING
    form.add("compare", result, [*map(form.vector, sources)], lanes, CompareMode[test], takes)


@instruction(*(f"{name}/masks" for name in _LOGIC))
def combine(form: Form, mask: Fields, dst: Fields, *sources: Fields) -> None:
    form.add(_LOGIC[form.name], form.mask(dst), [*map(form.mask, sources)], form.mask(mask))


@instruction("Pack/masks", "UnPack/masks")
def change_width(form: Form, part: str, dst: Fields, src: Fields) -> None:
    form.add(f"mask_{form.name.lower()}", form.mask(dst), [form.mask(src)], option=part == "LOWEST")


@instruction("Interleave/masks", "DeInterleave/masks")
def shuffle_masks(form: Form, lane_bytes: int, *operands: Fields) -> None:
    """A mask's bit is kept as a byte, so the bits of one lane move as an integer."""
    shuffle(form, [form.vector(each, UNSIGNED[lane_bytes]) for each in operands])
