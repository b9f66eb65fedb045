"""Queues, the static style, the forms of a vector call, and scalar reads."""

import numpy as np
import pytest
from support.ascendc import Kernels

run = Kernels("""
__global__ __vector__ void queued(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, 2, 256);
  pipe.InitBuffer(out, 2, 256);
  for (int i = GetBlockIdx() * 256; i < (GetBlockIdx() + 1) * 256; i += 64) {
    auto a = in.AllocTensor<float>();
    DataCopy(a, Gm<float>(x)[i], 64);
    in.EnQue(a);
    a = in.DeQue<float>();
    auto b = out.AllocTensor<float>();
    Add(b, a, a, 64);
    in.FreeTensor(a);
    out.EnQue(b);
    b = out.DeQue<float>();
    DataCopy(Gm<float>(z)[i], b, 64);
    out.FreeTensor(b);
  }
}

__global__ __vector__ void masked(GM_ADDR x) {
  LocalTensor<half> a(TPosition::VECCALC, 0, 384);
  DataCopy(a, Gm<half>(x), 384);
  SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
  WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
  uint64_t bits[2] = {0b101, 1};
  Add(a, a, a, 5, 1, {1, 1, 1, 8, 8, 8});
  Add(a[128], a[128], a[128], bits, 1, {});
  Add<half, false>(a[256], a[256], a[256], MASK_PLACEHOLDER, 1, {});
  PipeBarrier<PIPE_ALL>();
  DataCopy(Gm<half>(x), a, 384);
}

__global__ __vector__ void chase(GM_ADDR next, GM_ADDR path) {
  LocalTensor<int32_t> links(TPosition::VECCALC, 0, 8), seen(TPosition::VECCALC, 32, 8);
  DataCopy(links, Gm<int32_t>(next), 8);
  DataCopy(seen, Gm<int32_t>(path), 8);
  for (int at = 0, count = 0; (at = links.GetValue(at)) >= 0;) seen(count++) = at;
  DataCopy(Gm<int32_t>(path), seen, 8);
}
""")


@pytest.mark.parametrize(("device", "blocks"), [("a2", 3), ("a2", 45), ("351x", 2)])
def test_queues_order_every_block(device, blocks):
    x = np.arange(blocks * 256, dtype=np.float32)
    done = run("queued", x, np.zeros_like(x), blocks=blocks, device=device)
    np.testing.assert_array_equal(done.arrays[1], 2 * x)
    assert not done.result.diagnostics


def test_a_mask_is_a_count_or_bits_and_stays_set():
    done = run("masked", np.ones(384, np.float16))
    assert list(np.flatnonzero(done.arrays[0] == 2)) == [0, 1, 2, 3, 4, 128, 130, 192, 256, 258, 320]
    assert not done.warnings


@pytest.mark.parametrize("mode", ["full", "timing"])
def test_scalar_reads_steer_a_kernel_with_no_flags_of_its_own(mode):
    done = run("chase", np.array([3, -1, 1, 7, 0, 0, 0, 2], np.int32), np.zeros(8, np.int32), mode=mode)
    assert list(done.arrays[1]) == [3, 7, 2, 1, 0, 0, 0, 0]
    assert not done.warnings
