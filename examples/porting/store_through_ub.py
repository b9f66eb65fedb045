"""351x has no path from L1 to GM. A kernel that may use the vec side goes through UB."""

import numpy as np
from _check import check_port
from store_by_identity import M, N, original

from ascendsim.a2 import *


@kernel
@auto_sync()
def ported(x: GMTensor, out: GMTensor):
    tile = Tensor(DT.half, [M, N], Position.L1)
    share = Tensor(DT.half, [M // 2, N], Position.UB)
    handoff = CvMutex(0, depth=1, src_end_pipe=Pipe.MTE1, dst_end_pipe=Pipe.MTE3)
    tile <<= x

    handoff.lock()
    l1_to_ub(share, tile[: M // 2, :], sub_block_id=0)
    l1_to_ub(share, tile[M // 2 :, :], sub_block_id=1)
    handoff.ready()

    row = GetSubBlockIdx() * (M // 2)
    handoff.wait()
    out[row : row + M // 2, :] <<= share
    handoff.free()
    return out


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((M, N)).astype(np.float16)
    args = x, np.zeros_like(x)
    check_port(original, args, ported, args, expected=x)
