"""Names of the original language that are not simulated. They can be imported, and raise when used."""

from collections.abc import Callable
from typing import Any, NoReturn

from ..._program.builder import error_here
from .docstrings import documented


def refuse(name: str, instead: str) -> NoReturn:
    raise error_here("unsupported", f"{name} is not simulated. {instead}")


def absent(name: str, instead: str) -> Callable[..., NoReturn]:
    return documented(lambda *args, **kwargs: refuse(name, instead), f"Not simulated: it raises. {instead}.", name)


_PLAIN_MATMUL = "Apply the scales on the vector side, and use matmul"
_LOAD = "Use `l1 <<= gm[...]`, or gm_to_l1_nz for data that is already in fractals"

simt = absent("simt", "Use vector operations or a @vf function")
matmul_mx, mmad_mx = absent("matmul_mx", _PLAIN_MATMUL), absent("mmad_mx", _PLAIN_MATMUL)
conv2d = absent("conv2d", "Unfold the input on the host, and use matmul")
img2col = absent("img2col", "Unfold the input on the host")
gm_to_l1, gm_to_l1_pad = absent("gm_to_l1", _LOAD), absent("gm_to_l1_pad", _LOAD)
l1_to_bt = absent("l1_to_bt", "Pass an L1 tensor as bias= to matmul or mmad")
gather_block = absent("gather_block", "Use gather or ub_to_ub")
transdata5hd = absent("transdata5hd", "Transpose with gather")
set_cmpmask = absent("set_cmpmask", "Pass the bits to select")
move_mask_spr = absent("move_mask_spr", "Use update_mask or compare")
DivConfig = absent("DivConfig", "Pass algo= to div")
GMTensorList = absent("GMTensorList", "Pass each tensor as an argument of its own")
VarList = absent("VarList", "Keep the values in a UB tensor, and read them with GetValueFrom")


def absent_family(name: str) -> Any:
    """A front end's module `__getattr__`, for the families whose members are not known one by one."""
    if name.startswith("simt_"):
        return absent(name, "Use vector operations or a @vf function")
    if "mx" in name.split("_"):
        return absent(name, _PLAIN_MATMUL)
    raise AttributeError(f"the kernel language has no name {name!r}")
