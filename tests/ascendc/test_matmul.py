"""`Matmul` and its host tiling, against numpy."""

import numpy as np
import pytest
from support.ascendc import Kernels

import ascendsim

KERNELS = Kernels("""
#include "lib/matmul_intf.h"
#include "tiling/tiling_api.h"

template <class T, CubeFormat format = CubeFormat::ND, TPosition position = TPosition::GM>
using In = MatmulType<position, format, T>;
template <class T> using InUb = In<T, CubeFormat::ND, TPosition::VECIN>;

// M, N, K, baseM, baseN, baseK, depth, step, stepK, order, and whether A and B are transposed.
TCubeTiling Tiling(GM_ADDR words) {
  auto* w = (int32_t*)words;
  TCubeTiling t;
  t.M = w[0], t.N = w[1], t.Ka = t.Kb = w[2], t.baseM = w[3], t.baseN = w[4], t.baseK = w[5];
  t.depthA1 = t.depthB1 = w[6], t.stepM = t.stepN = w[7], t.stepKa = t.stepKb = w[8], t.iterateOrder = w[9];
  return t;
}

template <class T, class U, class V, const auto& config, CubeFormat format = CubeFormat::ND>
void Whole(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, GM_ADDR words, GM_ADDR scales = nullptr) {
  TPipe pipe;
  const TCubeTiling t = Tiling(words);
  MatmulImpl<In<T, format>, In<T, format>, In<U, format>, In<V>, config> mm;
  mm.Init(&t, &pipe);
  mm.SetTensorA(Gm<T>(a), ((int32_t*)words)[10]), mm.SetTensorB(Gm<T>(b), ((int32_t*)words)[11]);
  if (*(V*)bias != V(99)) mm.SetBias(Gm<V>(bias));  // 99 stands for none
  if (scales) mm.SetQuantVector(Gm<uint64_t>(scales));
  mm.IterateAll(Gm<U>(c));
  mm.End();
}
// Each vec unit has its own 32 rows of A in TSCM, by way of UB or not, and then the other's.
template <TPosition from> void Lent(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  TPipe pipe;
  TSCM<from, 1> tscm;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> ub;
  TCubeTiling t;
  t.M = 32, t.N = 48, t.Ka = 64;
  Matmul<In<half, CubeFormat::NZ, TPosition::TSCM>, In<half>, In<float>> mm;
  REGIST_MATMUL_OBJ(&pipe, nullptr, mm, &t);
  pipe.InitBuffer(tscm, 1, 4096), pipe.InitBuffer(ub, 1, 4096);
  for (int i = 0; i < 2; ++i) {
    const auto rows = Gm<half>(a)[(GetBlockIdx() ^ i) * 2048];
    auto l1 = tscm.template AllocTensor<half>(), near = ub.AllocTensor<half>();
    const Nd2NzParams params(1, 32, 64, 0, 64, 32, 1, 0);
    if (from == TPosition::GM) DataCopy(l1, rows, params);
    else DataCopy(near, rows, 2048), ub.EnQue(near), DataCopy(l1, ub.DeQue<half>(), params);
    tscm.EnQue(l1);
    mm.SetTensorA(tscm.template DeQue<half>()), mm.SetTensorB(Gm<half>(b));
    mm.IterateAll(Gm<float>(c)[(2 * i + GetBlockIdx()) * 32 * 48]);
    tscm.FreeTensor(l1), ub.FreeTensor(near);
  }
}
__global__ __mix__(1, 2) void tscm_from_gm(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Lent<TPosition::GM>(a, b, c); }
__global__ __mix__(1, 2) void tscm_from_ub(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Lent<TPosition::VECOUT>(a, b, c); }

// Two sequences of four heads, which share two heads of keys.
template <LayoutMode layout> void Heads(GM_ADDR q, GM_ADDR k, GM_ADDR bias, GM_ADDR c) {
  TPipe pipe;
  matmul_tiling::BatchMatmulTiling host;
  host.SetShape(20, 40, 32), host.SetFixSplit(16, 32);
  host.SetALayout(2, 20, 2, 2, 32), host.SetBLayout(2, 40, 2, 1, 32), host.SetCLayout(2, 20, 2, 2, 40);
  TCubeTiling t;
  host.GetTiling(t);
  using Operand = MatmulType<TPosition::GM, CubeFormat::ND, half, false, layout>;
  Matmul<Operand, Operand, MatmulType<TPosition::GM, CubeFormat::ND, float, false, LayoutMode::BNGS1S2>> mm;
  REGIST_MATMUL_OBJ(&pipe, nullptr, mm, &t);
  mm.SetTensorA(Gm<half>(q)), mm.SetTensorB(Gm<half>(k), true), mm.SetBias(Gm<float>(bias));
  mm.SetWorkspace(Gm<float>(c));
  if (layout == LayoutMode::BSNGD) mm.template IterateNBatch<false, true>(2, 4, 2, false), mm.WaitIterateBatch();
  else mm.IterateBatch(Gm<float>(c), 8, 4, false);
}
__global__ __mix__(1, 1) void bsnd(GM_ADDR q, GM_ADDR k, GM_ADDR b, GM_ADDR c) {
  Heads<LayoutMode::BSNGD>(q, k, b, c);
}
__global__ __mix__(1, 1) void sbnd(GM_ADDR q, GM_ADDR k, GM_ADDR b, GM_ADDR c) {
  Heads<LayoutMode::SBNGD>(q, k, b, c);
}
__global__ __mix__(1, 1) void bnsd(GM_ADDR q, GM_ADDR k, GM_ADDR b, GM_ADDR c) {
  Heads<LayoutMode::NORMAL>(q, k, b, c);
}

__global__ __cube__ void norm(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, GM_ADDR t) {
  Whole<half, float, half, CFG_NORM>(a, b, bias, c, t);
}
__global__ __cube__ void mdl(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, GM_ADDR t) {
  Whole<float, float, float, CFG_MDL>(a, b, bias, c, t);
}
__global__ __cube__ void nz(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, GM_ADDR t) {
  Whole<half, float, half, CFG_NORM, CubeFormat::NZ>(a, b, bias, c, t);
}
__global__ __cube__ void scaled(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c, GM_ADDR t, GM_ADDR scales) {
  Whole<int8_t, half, int32_t, CFG_MDL>(a, b, bias, c, t, scales);
}

// Each vec unit takes 64 rows of a 128 x 64 x 48 product, a tile of 32 x 32 at a time.
template <bool sync> void Tiles(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  TPipe pipe;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
  TCubeTiling t;
  t.M = 128, t.singleCoreM = t.N = 64, t.Ka = 48, t.baseM = t.baseN = 32;
  Matmul<In<half>, In<half>, InUb<float>> mm;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &t);
  pipe.InitBuffer(queue, 2, 32 * 32 * 4);
  mm.SetTensorA(Gm<half>(a)[GetBlockIdx() * 64 * 48]), mm.SetTensorB(Gm<half>(b));
  for (int i = 0; mm.template Iterate<sync>(); ++i) {
    auto tile = queue.AllocTensor<float>();
    mm.template GetTensorC<sync>(tile, 0, true);
    queue.EnQue(tile), tile = queue.DeQue<float>();
    DataCopy(Gm<float>(c)[(GetBlockIdx() * 64 + i % 2 * 32) * 64 + i / 2 * 32], tile, DataCopyParams(32, 4, 0, 4));
    queue.FreeTensor(tile);
  }
}
__global__ __aicore__ void tiles(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Tiles<true>(a, b, c); }
__global__ __aicore__ void tiles_ahead(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Tiles<false>(a, b, c); }

// Vec unit i multiplies its 16 x 16 matrix by B until the first element passes its limit, all in UB.
__global__ __mix__(1, 2) void steered(GM_ADDR x, GM_ADDR b, GM_ADDR limits) {
  TPipe pipe;
  TBuf<> buffer;
  TCubeTiling t;
  t.M = t.N = t.Ka = 16;
  Matmul<InUb<float>, In<float>, InUb<float>> mm;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &t);
  pipe.InitBuffer(buffer, 1024);
  const auto own = buffer.Get<float>();
  DataCopy(own, Gm<float>(x)[GetBlockIdx() * 256], 256);
  for (PipeBarrier<PIPE_ALL>(); own.GetValue(0) < Gm<float>(limits).GetValue(GetBlockIdx()); PipeBarrier<PIPE_ALL>()) {
    mm.SetTensorA(own), mm.SetTensorB(Gm<float>(b));
    mm.IterateAll(own);
  }
  SyncAll();
  DataCopy(Gm<float>(x)[GetBlockIdx() * 256], own, 256);
}

// Two objects. Each vec unit sums two halves of its own half of K in L0C, and adds that to C.
__global__ __mix__(1, 2) void parts(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR d) {
  TPipe pipe;
  TCubeTiling t;
  t.M = t.N = 32, t.Ka = 128, t.singleCoreK = 32;
  Matmul<In<half>, In<half>, In<float>> first, second;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), first, &t, second, &t);
  for (int i = 0; i < 2; ++i) {
    const int k = GetBlockIdx() * 64 + i * 32;
    first.SetTensorA(Gm<half>(a)[k]), first.SetTensorB(Gm<half>(b)[k * 32]);
    first.Iterate(i > 0);
  }
  second.SetTensorA(Gm<half>(a)), second.SetTensorB(Gm<half>(b)), second.SetTail(-1, -1, 128);
  second.IterateAll<false>(Gm<float>(d)[GetBlockIdx() * 1024], 0, false, true);
  first.GetTensorC(Gm<float>(c), 1);
  second.WaitIterateAll();
}

__global__ __cube__ void no_operand(GM_ADDR c) {
  TCubeTiling t;
  t.M = t.N = t.Ka = 16;
  MatmulImpl<In<half>, In<half>, In<float>> mm;
  mm.Init(&t);
  mm.IterateAll(Gm<float>(c));
}

// Each row has M, N, K, the cores and baseN, and gets the tiling. `GetTiling` needs no kernel, but runs in one too.
__global__ __cube__ void tilings(GM_ADDR rows) {
  for (auto* w = (int32_t*)rows; w[0]; w += 50) {
    matmul_tiling::MultiCoreMatmulTiling api;
    api.SetAType(TPosition::GM, matmul_tiling::CubeFormat::ND, matmul_tiling::DataType::DT_FLOAT16);
    api.SetDim(w[3]), api.SetShape(w[0], w[1], w[2]), api.SetFixSplit(-1, w[4], -1);
    if (api.GetTiling(*(TCubeTiling*)w)) w[0] = -1;
  }
}
""")
CHIPS = pytest.mark.parametrize("device", ["a2", "351x"])


def whole_numbers(dtype, *shapes):
    """So small that every sum is exact."""
    rng = np.random.default_rng(1)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def tiling(m, n, k, base=(0, 0, 0), depth=0, step=0, step_k=0, order=0, transposes=(0, 0)):
    return np.array([m, n, k, *base, depth, step, step_k, order, *transposes], np.int32)


def run_whole(kernel, words, device="a2"):
    m, n, k = words[:3]
    a, b, bias = whole_numbers(np.float16 if kernel == "norm" else np.float32, (m, k), (k, n), n)
    stored = [np.ascontiguousarray(x.T) if turned else x for x, turned in zip((a, b), words[10:], strict=True)]
    run = KERNELS(kernel, *stored, bias, np.zeros((m, n), np.float32), words, device=device)
    np.testing.assert_array_equal(run.arrays[3], product(a, b) + bias)
    assert not run.warnings
    return run.result


@CHIPS
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("norm", tiling(1, 300, 70)),
        ("norm", tiling(70, 50, 100, (32, 16, 32), depth=2, transposes=(1, 0))),
        ("norm", tiling(70, 50, 100, (32, 32, 48), depth=9, order=1, transposes=(0, 1))),
        ("mdl", tiling(90, 75, 60, (16, 32, 16), depth=8, step=2, step_k=2, transposes=(1, 1))),
        ("mdl", tiling(90, 75, 60, (32, 16, 8), depth=6, step=2, step_k=3, order=1)),
    ],
)
def test_any_tiling_gives_the_product(kernel, words, device):
    run_whole(kernel, words, device)


def test_a_deeper_l1_saves_loads_and_the_note_shows_it():
    shallow, deep = (run_whole("norm", tiling(128, 128, 128, (32, 32, 32), depth=depth)) for depth in (2, 16))
    assert deep.cycles < 0.8 * shallow.cycles
    (note,) = (found for found in deep.diagnostics if found.code == "tiling")
    assert "baseK=32, depthA1=16" in note.message


def test_tiles_may_fill_l1_unless_there_is_a_bias():
    a, b = whole_numbers(np.float16, (128, 128), (128, 128))
    c, words = np.zeros((128, 128), np.float32), tiling(128, 128, 128, (128, 128, 128), depth=8)  # 16 tiles of 32 KB
    run = KERNELS("norm", a, b, np.full(128, 99, np.float16), c, words)
    np.testing.assert_array_equal(run.arrays[3], product(a, b))
    assert "depthA1=8, depthB1=8" in run.result.diagnostics[0].message
    with pytest.raises(ascendsim.KernelError, match="no room for a bias"):
        KERNELS("norm", a, b, a[0], c, words)


def as_nz(x):
    return np.ascontiguousarray(x.reshape(len(x), -1, 16).swapaxes(0, 1))


def test_all_three_matrices_may_be_nz():
    a, b, bias = whole_numbers(np.float16, (48, 64), (64, 32), 32)
    run = KERNELS("nz", as_nz(a), as_nz(b), bias, np.zeros((2, 48, 16), np.float32), tiling(48, 32, 64, (32, 16, 32)))
    np.testing.assert_array_equal(run.arrays[3], as_nz(product(a, b) + bias))
    assert not run.warnings


def test_each_column_has_its_scale():
    (a, b), (bias,) = whole_numbers(np.int8, (20, 70), (70, 80)), whole_numbers(np.int32, 80)
    scales = (2.0 ** (np.arange(80) % 3 - 2)).astype(np.float32)
    words = scales.view(np.uint32).astype(np.uint64)
    run = KERNELS("scaled", a, b, bias, np.zeros((20, 80), np.float16), tiling(20, 80, 70, (16, 32, 32)), words)
    np.testing.assert_array_equal(run.arrays[3], (product(a, b) + bias) * scales)
    assert not run.warnings


@CHIPS
@pytest.mark.parametrize("kernel", ["tiles", "tiles_ahead"])
def test_the_cube_serves_tiles_to_both_vec_units(kernel, device):
    a, b = whole_numbers(np.float16, (128, 48), (48, 64))
    run = KERNELS(kernel, a, b, np.zeros((128, 64), np.float32), device=device)
    np.testing.assert_array_equal(run.arrays[2], product(a, b))
    assert not run.warnings


@CHIPS
def test_requests_may_depend_on_earlier_results(device):
    x = np.ones((4, 16, 16), np.float32)
    limits = np.array([8, 0, 2, 30], np.float32)
    run = KERNELS("steered", x, 2 * np.eye(16, dtype=np.float32), limits, blocks=2, device=device)
    np.testing.assert_array_equal(run.arrays[0], x * np.array([8, 1, 2, 32])[:, None, None])
    assert not run.warnings


def test_partial_sums_atomic_stores_and_a_second_object():
    a, b = whole_numbers(np.float16, (32, 128), (128, 32))
    run = KERNELS("parts", a, b, np.ones((32, 32), np.float32), np.zeros((2, 32, 32), np.float32))
    np.testing.assert_array_equal(run.arrays[2], product(a, b) + 1)
    np.testing.assert_array_equal(run.arrays[3], [product(a, b)] * 2)
    assert not run.warnings


@CHIPS
@pytest.mark.parametrize("kernel", ["tscm_from_gm", "tscm_from_ub"])
def test_each_vec_unit_has_its_own_operand_in_tscm(kernel, device):
    a, b = whole_numbers(np.float16, (64, 64), (64, 48))
    run = KERNELS(kernel, a, b, np.zeros((4, 32, 48), np.float32), device=device)
    np.testing.assert_array_equal(run.arrays[2], product(a, b).reshape(2, 32, 48)[[0, 1, 1, 0]])
    assert not run.warnings


@pytest.mark.parametrize("axes", ["bsnd", "sbnd", "bnsd"])
def test_batches_follow_their_layout_and_share_keys(axes):
    (q, k), (bias,) = (
        whole_numbers(np.float16, (2, 4, 20, 32), (2, 2, 40, 32)),
        whole_numbers(np.float32, (2, 4, 1, 40)),
    )
    stored = (np.einsum(f"bnsd->{axes}", x).copy() for x in (q, k))
    run = KERNELS(axes, *stored, bias, np.zeros((2, 4, 20, 40), np.float32))
    np.testing.assert_array_equal(run.arrays[3], product(q, k.repeat(2, 1).swapaxes(2, 3)) + bias)
    assert not run.warnings


def test_one_tile_of_each_in_l1_keeps_mte2_and_mte1_apart():
    trace = run_whole("norm", tiling(64, 64, 256, (64, 64, 64), depth=1)).trace
    loads, moves = (trace[(trace["pipe"] == pipe) & (trace.bytes > 0)] for pipe in ("MTE2", "MTE1"))
    assert len(loads) > 8 and loads.start.iloc[-2] >= moves.end.iloc[-3]


def test_a_missing_operand_is_named():
    with pytest.raises(ascendsim.KernelError, match=r"has no A\. Call SetTensorA"):
        KERNELS("no_operand", np.zeros(256, np.float32))


def test_the_hosts_tilings_cover_the_product_and_fit_the_chip():
    asked = [(512, 512, 128, 2, -1), (512, 128, 128, 2, 64), (1, 7000, 9000, 20, -1), (1001, 77, 5, 40, -1)]
    rows = np.zeros((6, 50), np.int32)
    rows[:5, :5] = [*asked, (64, 4096, 64, 1, 4096)]
    found = KERNELS("tilings", rows).arrays[0]
    for (m, n, k, cores, _), (used, *_, single_m, single_n, single_k, base_m, base_n, base_k, depth_a, depth_b) in zip(
        asked, found[:, :13], strict=False
    ):
        assert -(-m // single_m) * -(-n // single_n) == used <= cores
        assert single_k == k
        assert max(base_m, base_n) * base_k * 2 <= 64 << 10
        assert base_m * base_n * 4 <= 128 << 10
        assert (depth_a * base_m + depth_b * base_n) * base_k * 2 <= 512 << 10
    assert found[:2, 5:7].tolist() == [[256, 512], [512, 64]]
    assert found[4, 0] == -1


OVERRIDDEN = """
#define ASCENDC_CUBE_ONLY
#define MATMUL_TILING singleCoreN=32,baseK=16,depthA1=3
#include "lib/matmul_intf.h"
#include "tiling/tiling_api.h"

const TCubeTiling t = [] {
  TCubeTiling made;
  matmul_tiling::MultiCoreMatmulTiling api;
  api.SetDim(2), api.SetShape(64, 64, 64), api.GetTiling(made);
  return made;
}();
__global__ __aicore__ void columns(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  using In = MatmulType<TPosition::GM, CubeFormat::ND, half>;
  TPipe pipe;
  Matmul<In, In, In, In, CFG_NORM, MatmulCallBackFunc<nullptr, nullptr, nullptr>> mm;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &t);
  mm.SetTensorA(Gm<half>(a)), mm.SetTensorB(Gm<half>(b)[GetBlockIdx() * 32]);
  mm.IterateAll(Gm<half>(c)[GetBlockIdx() * 32]);
}
"""


def test_the_user_can_override_the_tiling():
    a, b = whole_numbers(np.float16, (64, 64), (64, 64))
    run = Kernels(OVERRIDDEN)("columns", a, b, np.zeros((64, 64), np.float16), blocks=2)
    np.testing.assert_array_equal(run.arrays[2], product(a, b))
    (note,) = run.result.diagnostics
    assert "singleCoreM=64, singleCoreN=32, singleCoreK=64, baseM=64, baseN=32, baseK=16, depthA1=3" in note.message
