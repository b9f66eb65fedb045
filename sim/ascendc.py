"""Kernels written in Ascend C, launched from Python. See docs/ascend-c-from-python.md."""

from ._front.ascendc.python.kernel import Kernel, load

__all__ = ["Kernel", "load"]
