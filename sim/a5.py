"""The kernel language of the 351x chips, with vector arithmetic on registers. See docs/registers.md."""

from ._front.lang import common as _common
from ._front.lang.absent import absent_family as _absent_family
from ._front.lang.common import *  # noqa: F403
from ._front.lang.kernel import kernel_decorator as _kernel_decorator
from ._front.lang.picks import compare_scalar, scatter
from ._front.lang.registers import micro
from ._front.lang.registers.function import vf
from ._front.lang.registers.instructions import CastConfig, RegLayout
from ._front.lang.registers.micro import *  # noqa: F403
from ._front.lang.registers.values import MaskReg, Reg, RegList
from ._front.lang.vector import brcb, rec, reset_mask, rsqrt, set_mask, set_mask_by_count, ub_to_ub
from ._ops.registers.lanes import MaskType
from ._ops.registers.ordering import VfPipe
from ._ops.registers.patterns import LoadDist, StoreDist

kernel = _kernel_decorator("a5")
LoadDistValue, StoreDistValue = LoadDist, StoreDist
__getattr__ = _absent_family

__all__ = [
    "CastConfig",
    "LoadDist",
    "LoadDistValue",
    "MaskReg",
    "MaskType",
    "Reg",
    "RegLayout",
    "RegList",
    "StoreDist",
    "StoreDistValue",
    "VfPipe",
    "brcb",
    "compare_scalar",
    "kernel",
    "micro",
    "rec",
    "reset_mask",
    "rsqrt",
    "scatter",
    "set_mask",
    "set_mask_by_count",
    "ub_to_ub",
    "vf",
]
__all__ += _common.__all__
__all__ += micro.__all__
