"""Wraps lines of register code in kernels. `x`, `y` and `z` point to 1 KB of UB each, and `z` is the result."""

import numpy as np
from support.ascendc import Kernels

BYTES = 1024
_START = """using namespace AscendC::Reg;
constexpr auto UPDATE = PostLiteral::POST_MODE_UPDATE;
constexpr auto MERGE = MaskMergeMode::MERGING;
template <class T> MaskReg First(uint32_t count) { return UpdateMask<T>(count); }
template <class T, class F> void OnUb(GM_ADDR gx, GM_ADDR gy, GM_ADDR gz, F body) {
  TPipe pipe;
  TBuf<> xs, ys, zs;
  pipe.InitBuffer(xs, 1024);
  pipe.InitBuffer(ys, 1024);
  pipe.InitBuffer(zs, 1024);
  DataCopy(xs.Get<uint8_t>(), Gm<uint8_t>(gx), 1024);
  DataCopy(ys.Get<uint8_t>(), Gm<uint8_t>(gy), 1024);
  DataCopy(zs.Get<uint8_t>(), Gm<uint8_t>(gz), 1024);
  PipeBarrier<PIPE_ALL>();
  body((T*)xs.Get<T>().GetPhyAddr(), (T*)ys.Get<T>().GetPhyAddr(), (T*)zs.Get<T>().GetPhyAddr());
  PipeBarrier<PIPE_ALL>();
  DataCopy(Gm<uint8_t>(gz), zs.Get<uint8_t>(), 1024);
}
"""
# `a` and `b` start as the first registers of `x` and `y`.
_SCOPE = """__VEC_SCOPE__ { RegTensor<T> a, b, c, d; MaskReg all = CreateMask<uint8_t>(), m, n;
  LoadAlign(a, x); LoadAlign(b, y);
  %s
}"""
_KERNEL = """__global__ __vector__ void %s(GM_ADDR gx, GM_ADDR gy, GM_ADDR gz) {
  using T = %s;
  OnUb<T>(gx, gy, gz, [=](T* x, T* y, T* z) { %s });
}
"""


class RegisterKernels:
    """`cases` gives each name a type and its code. Code that opens no scope of its own gets one."""

    def __init__(self, cases, helpers=""):
        def whole(code):
            return code if "__VEC_SCOPE__" in code or "Vf" in code else _SCOPE % code

        text = "".join(_KERNEL % (name, kind, whole(code)) for name, (kind, code, *_) in cases.items())
        self._kernels = Kernels(_START + helpers + text)

    def __call__(self, name, x, y, device="351x", **options):
        """The bytes of `z`, which start as 0x55, and the run."""
        run = self._kernels(name, x, y, np.full(BYTES, 0x55, np.uint8), device=device, **options)
        return run.arrays[2], run
