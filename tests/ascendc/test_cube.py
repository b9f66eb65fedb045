"""The cube's basic calls, against numpy."""

import numpy as np
import pytest
from support.ascendc import Kernels

import ascendsim

KERNELS = Kernels("""
using P = TPosition;
void Sync() { PipeBarrier<PIPE_ALL>(); }
template <class T>
LocalTensor<T> At(P position, int kb = 0) {
  return LocalTensor<T>(position, kb << 10, 16384 / sizeof(T));
}
template <class T>
LocalTensor<T> InL1(GM_ADDR from, int rows, int cols, int kb, int unit = 16) {
  DataCopy(At<T>(P::A1, kb), Gm<T>(from), Nd2NzParams(1, rows, cols, 0, cols, AlignUp(rows, unit), 1, 0));
  return Sync(), At<T>(P::A1, kb);
}
// An NZ matrix of so many fractals each way, as it lies into L0B, and as the chip wants it into L0A.
template <class T>
void Plain(LocalTensor<T> to, LocalTensor<T> from, int down, int across) {
  const bool zz = __NPU_ARCH__ == 2201 && to.GetPosition() == int(P::A2);
  const int size = 512 / sizeof(T);
  for (int i = 0; i < (zz ? down : 1); ++i) {
    LoadData(to[i * across * size], from,
             LoadData2DParams(i, zz ? across : down * across, zz ? down : 1, 0, 0, false, 0));
  }
}
template <class U, class T>
void Product(GM_ADDR c, MmadParams p) {
  Sync(), Mmad(At<U>(P::CO1), At<T>(P::A2), At<T>(P::B2), p), Sync();
  if (c) Fixpipe(Gm<U>(c), At<U>(P::CO1), FixpipeParamsV220(p.n, p.m, AlignUp(p.m, 16), p.n, false));
}
MmadParams Sizes(int m, int n, int k) { return MmadParams(m, n, k, 0, false, true); }
// A is 32 x 64 and B, as stored, 48 x 64.
template <class T>
void Operands(GM_ADDR a, GM_ADDR b) {
  Plain(At<T>(P::A2), InL1<T>(a, 32, 64, 0), 2, 2 * sizeof(T)),
      Plain(At<T>(P::B2), InL1<T>(b, 48, 64, 16), 3, 2 * sizeof(T));
}

__global__ __cube__ void hif8(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  Operands<hifloat8_t>(a, b), Product<float, hifloat8_t>(c, Sizes(32, 48, 64));
}

// B is stored as 64 x 64, with K down.
template <class U, class T>
void Transposed(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  constexpr int c0 = 32 / sizeof(T), blocks = 64 / c0;
  Plain(At<T>(P::A2), InL1<T>(a, 32, 64, 0), 2, blocks);
#if __NPU_ARCH__ == 3510
  LoadData(At<T>(P::B2), InL1<T>(b, 64, 64, 16), LoadData2DParamsV2(0, 0, 4, blocks, 4, 4, true, 0));
#else
  // Squares need their fractals adjacent, which for float takes bands of 16 rows as matrices of their own.
  const auto l1 = At<T>(P::A1, 16);
  if (c0 == 8)
    DataCopy(l1, Gm<T>(b), Nd2NzParams(4, 16, 64, 1024, 64, 16, 1, 1024)), Sync();
  else
    InL1<T>(b, 64, 64, 16);
  const int side = c0 == 32 ? 32 : 16, count = 64 / side;
  for (int k = 0; k < count; ++k) {
    const LoadData2dTransposeParams p(c0 == 8 ? k * count : k, count, c0 == 8 ? 1 : count, c0 == 32, c0 == 8 ? 3 : 0);
    LoadDataWithTranspose(At<T>(P::B2)[k * side * 64], l1, p);
  }
#endif
  Product<U, T>(c, Sizes(32, 64, 64));
}
__global__ __cube__ void turn_int8(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Transposed<int32_t, int8_t>(a, b, c); }
__global__ __cube__ void turn_float16(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Transposed<float, half>(a, b, c); }
__global__ __cube__ void turn_float32(GM_ADDR a, GM_ADDR b, GM_ADDR c) { Transposed<float, float>(a, b, c); }

// A 3 x 2 filter on a 7 x 6 image of 32 channels, padded with 2.
__global__ __cube__ void convolve(GM_ADDR image, GM_ADDR filters, GM_ADDR c) {
  const uint8_t pads[4] = {1, 0, 2, 1};
  DataCopy(At<half>(P::A1), Gm<half>(image), 7 * 6 * 32);
  Plain(At<half>(P::B2), InL1<half>(filters, 16, 192, 16), 1, 12);
  SetLoadDataRepeat({0, 1, 0, 2});
  LoadData(At<half>(P::A2), At<half>(P::A1),
           LoadData3DParamsV2<half>(pads, 7, 6, 32, 192, 20, 0, 0, 1, 2, 2, 3, 2, 1, false, false, 2));
  Product<float, half>(c, Sizes(20, 16, 192));
}

__global__ __cube__ void row_with_bias(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c) {
  Fill(At<half>(P::A1), {1, 16, 0, half(0)}), Sync();
  DataCopy(At<half>(P::A1), Gm<half>(a), 64), DataCopy(At<half>(P::C1, 32), Gm<half>(bias), 32);
  Plain(At<half>(P::B2), InL1<half>(b, 32, 64, 16), 2, 4), Plain(At<half>(P::A2), At<half>(P::A1), 1, 1);
  const LocalTensor<float> table(P::C2, 64, 32);
  DataCopy(table, At<half>(P::C1, 32), DataCopyParams(1, __NPU_ARCH__ == 2201 ? 1 : 2, 0, 0)), Sync();
  Mmad(At<float>(P::CO1), At<half>(P::A2), At<half>(P::B2), table, MmadParams(1, 32, 64, 3, false, false));
  Fixpipe(Gm<float>(c), At<float>(P::CO1), FixpipeParamsV220(32, 1, 16, 32, false, NoQuant, 0, 1, 0, 0, 3));
}

__global__ __cube__ void rounded(GM_ADDR a, GM_ADDR b, GM_ADDR even, GM_ADDR zero) {
  Operands<float>(a, b), SetHF32Mode(HF32Mode::ENABLE), Product<float, float>(even, Sizes(32, 48, 64));
  SetHF32TransMode(HF32TransMode::NEAREST_ZERO), Product<float, float>(zero, Sizes(32, 48, 64));
}

__global__ __cube__ void layouts(GM_ADDR a, GM_ADDR b, GM_ADDR nz, GM_ADDR split, GM_ADDR two) {
  Operands<half>(a, b), Product<float, half>(nullptr, Sizes(32, 48, 64));
  const auto sums = At<float>(P::CO1);
  Fixpipe<half, float, CFG_NZ>(Gm<half>(nz), sums, FixpipeParamsV220(48, 32, 32, 32, true, F322F16, 0, 1, 0, 0, 0));
  Fixpipe<float, float, CFG_NZ>(Gm<float>(split), sums,
                                FixpipeParamsV220(48, 32, 32, 32, false, NoQuant, 0, 1, 0, 0, 0, true));
  SetFixpipeNz2ndFlag(2, __NPU_ARCH__ == 2201 ? 1 : 16, 16 * 50);
  DataCopy(Gm<float>(two), sums, DataCopyCO12DstParams(48, 16, 50, 32, NoQuant, 0, false, true));
}

__global__ __cube__ void quantise(GM_ADDR a, GM_ADDR b, GM_ADDR words, GM_ADDR rows, GM_ADDR nz) {
  DataCopy(At<uint64_t>(P::C1, 32), Gm<uint64_t>(words), 48);
  Operands<int8_t>(a, b), Product<int32_t, int8_t>(nullptr, Sizes(32, 48, 64));
  Fixpipe(Gm<int8_t>(rows), At<int32_t>(P::CO1), At<uint64_t>(P::C1, 32),
          FixpipeParamsV220(48, 32, 32, 48, false, VREQ8, 0, 1, 0, 0, 0));
  const LocalTensor<uint64_t> table(P::C2PIPE2GM, 0, 48);
  DataCopy(table, At<uint64_t>(P::C1, 32), 48), SetFixPipeConfig(table);
  DataCopy(Gm<int8_t>(nz), At<int32_t>(P::CO1), DataCopyCO12DstParams(48, 32, 32, 32, VREQ8, 0, false, false));
}

__global__ __cube__ void wrong_pitch(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  Operands<half>(a, b), Product<float, half>(nullptr, Sizes(30, 48, 64));
  Fixpipe(Gm<float>(c), At<float>(P::CO1), FixpipeParamsV220(48, 30, 30, 48, false));
}
// Right for the other chip. The last load is made twice, which needs no barrier.
__global__ __cube__ void not_ported(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
  Operands<half>(a, b), Sync();
  const bool zz = __NPU_ARCH__ != 2201;
  for (int i : {0, 1, 1}) {
    LoadData(At<half>(P::A2)[i * 1024], At<half>(P::A1), LoadData2DParams(zz ? i : 4 * i, 4, 1 + zz, 0, 0, false, 0));
  }
  Product<float, half>(c, Sizes(32, 48, 64));
}
__global__ __cube__ void no_mode(GM_ADDR c) {
  Fixpipe(Gm<half>(c), At<float>(P::CO1), FixpipeParamsV220(16, 16, 16, 16, false));
}
__global__ __cube__ void swapped(GM_ADDR) {
  Mmad(At<float>(P::CO1), At<half>(P::B2), At<half>(P::A2), Sizes(16, 16, 16));
}
__global__ __cube__ void two_strides(GM_ADDR) { LoadData(At<half>(P::A2), At<half>(P::A1), LoadData2DParamsV2()); }

// Each vec unit puts 16 rows of A into L1, and gets half of C's columns back.
__global__ __mix__(1, 2) void through_ub(GM_ADDR a, GM_ADDR b, GM_ADDR halves, GM_ADDR turned) {
#if __NPU_ARCH__ == 3510
  static constexpr FixpipeConfig to_ub{CO2Layout::ROW_MAJOR, true};
  if ASCEND_IS_AIV {
    DataCopy(At<half>(P::VECIN), Gm<half>(a)[GetSubBlockIdx() * 1024], 1024), Sync();
    DataCopy(At<half>(P::A1)[GetSubBlockIdx() * 256], At<half>(P::VECIN), Nd2NzParams(1, 16, 64, 0, 64, 32, 1, 0));
    CrossCoreSetFlag<2, PIPE_MTE3>(0), CrossCoreWaitFlag(1);
    DataCopy(Gm<float>(halves)[GetSubBlockIdx() * 512], At<float>(P::VECIN, 16), 512);
    return;
  }
  DataCopy(At<half>(P::B1, 16), Gm<half>(b), Dn2NzParams(1, 32, 64, 0, 32, 32, 1, 0));
  CrossCoreWaitFlag(0), Sync();
  Plain(At<half>(P::A2), At<half>(P::A1), 2, 4), Plain(At<half>(P::B2), At<half>(P::B1, 16), 2, 4);
  Product<float, half>(nullptr, Sizes(32, 32, 64));
  FixpipeParamsArch3510<> rows(32, 32, 32, 16);
  rows.dualDstCtl = 2;
  Fixpipe<float, float, to_ub>(At<float>(P::VECIN, 16), At<float>(P::CO1), rows), CrossCoreSetFlag<2, PIPE_FIX>(1);
  FixpipeParamsArch3510<CO2Layout::COLUMN_MAJOR> columns(32, 32, 32, 32);
  columns.params.srcNzC0Stride = 1;
  Fixpipe<float, float, CFG_COLUMN_MAJOR>(Gm<float>(turned), At<float>(P::CO1), columns);
#endif
}

__global__ __cube__ void spread_and_fill(GM_ADDR x, GM_ADDR y) {
  const auto l1 = At<half>(P::A1);
  Fill(l1, {1, 32, 0, half(7)}), Sync(), Fill(l1, {2, 1, 30, half(9)}), Sync();
  DataCopy(l1[16], Gm<half>(x), Nd2NzParams(2, 3, 20, 72, 24, 7, 2, 15 * 16)), Sync();
  DataCopy(Gm<half>(y), l1, 512);
}
""")
CHIPS = pytest.mark.parametrize("device", ["a2", "351x"])


def whole_numbers(dtype, *shapes):
    rng = np.random.default_rng(2)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def groups(x, width):
    return x.reshape(len(x), -1, width).swapaxes(0, 1)


def results(name, inputs, *outputs, **options):
    """Each output is (shape, dtype)."""
    run = KERNELS(name, *inputs, *(np.zeros(*output) for output in outputs), **options)
    assert not run.warnings
    return run.arrays[len(inputs) :]


@CHIPS
@pytest.mark.parametrize(("dtype", "sums"), [("int8", np.int32), ("float16", np.float32), ("float32", np.float32)])
def test_b_is_transposed_in_squares(dtype, sums, device):
    a, b = whole_numbers(dtype, (32, 64), (64, 64))
    (c,) = results(f"turn_{dtype}", [a, b], ((32, 64), sums), device=device)
    np.testing.assert_array_equal(c, product(a, b))


@CHIPS
def test_the_3d_load_makes_a_convolution(device):
    image, filters = whole_numbers(np.float16, (2, 7, 6, 16), (16, 2, 3, 2, 16))
    padded = np.pad(image.astype(np.float64), [(0, 0), (2, 1), (1, 0), (0, 0)], constant_values=2)
    expected = [np.tensordot(filters, padded[:, y : y + 3, x : x + 3 : 2], 4) for y in range(0, 8, 2) for x in range(5)]
    (c,) = results("convolve", [image, filters], ((20, 16), np.float32), device=device)
    np.testing.assert_array_equal(c, expected)


@CHIPS
def test_one_row_with_a_widened_bias_and_the_unit_flag(device):
    a, b, bias = whole_numbers(np.float16, 64, (32, 64), 32)
    (c,) = results("row_with_bias", [a, b, bias], (32, np.float32), device=device)
    np.testing.assert_array_equal(c, product(a, b.T) + bias)


def test_hf32_sends_ties_where_it_is_told():
    step, a, b = 2.0**-11, np.zeros((32, 64), np.float32), np.eye(48, 64, dtype=np.float32)
    a[0, :3] = 1 + np.array([0.5, 1.5, 1.75]) * step
    even, zero = results("rounded", [a, b], *[((32, 48), np.float32)] * 2)
    assert ((even[0, :3] - 1) / step).tolist() == [0, 2, 2]
    assert ((zero[0, :3] - 1) / step).tolist() == [0, 1, 2]


@CHIPS
def test_stores_as_nz_as_split_channels_and_as_two_matrices(device):
    a, b = whole_numbers(np.float16, (32, 64), (48, 64))
    outputs = ((3, 32, 16), np.float16), ((6, 32, 8), np.float32), ((32, 50), np.float32)
    nz, split, two = results("layouts", [a, b], *outputs, device=device)
    c = product(a, b.T)
    np.testing.assert_array_equal(nz, groups(np.maximum(c, 0), 16))
    np.testing.assert_array_equal(split, groups(c, 8))
    np.testing.assert_array_equal(two, np.pad(c, [(0, 0), (0, 2)]))


@CHIPS
def test_each_column_is_quantised_by_its_own_word(device):
    a, b = whole_numbers(np.int8, (32, 64), (48, 64))
    scales, offsets = (0.75 * (1 + np.arange(48) % 4)).astype(np.float32), np.arange(48) - 20
    words = scales.view(np.uint32) + ((offsets % 512) << 37) + (1 << 46)
    rows, nz = results("quantise", [a, b, words], ((32, 48), np.int8), (32 * 48, np.int8), device=device)
    expected = np.clip(np.rint(product(a, b.T) * scales) + offsets, -128, 127)
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal(nz, np.concatenate([expected[:, :32].ravel(), expected[:, 32:].ravel()]))


def test_through_ub_both_ways_and_out_by_columns():
    a, b = whole_numbers(np.float16, (32, 64), (64, 32))
    halves, turned = results("through_ub", [a, b], ((2, 32, 16), np.float32), ((32, 32), np.float32), device="351x")
    np.testing.assert_array_equal(halves, groups(product(a, b), 16))
    np.testing.assert_array_equal(turned, product(a, b).T)


def test_nd_to_nz_and_fill_follow_every_stride():
    x = np.arange(144, dtype=np.float16).reshape(2, 3, 24)
    expected = np.full((32, 16), 7.0)
    expected[[0, 31]] = 9
    for i, row, block in np.ndindex(2, 3, 2):
        expected[1 + 15 * i + 2 * row + 7 * block] = np.pad(x[i, row, :20], (0, 12))[16 * block :][:16]
    np.testing.assert_array_equal(results("spread_and_fill", [x], ((32, 16), np.float16))[0], expected)


def test_a_pitch_that_is_not_rounded_up_gives_wrong_values_and_a_warning():
    a, b = whole_numbers(np.float16, (32, 64), (48, 64))
    run = KERNELS("wrong_pitch", a, b, np.zeros((30, 48), np.float32))
    np.testing.assert_array_equal(run.arrays[2][2:, 16:32], product(a, b.T)[:28, 16:32])
    assert any(found.code == "layout" and "srcStride" in found.message for found in run.warnings)


@pytest.mark.parametrize(("device", "text"), [("a2", "out as NZ"), ("351x", "out as ZZ")])
def test_the_other_chips_order_in_l0a_is_named(device, text):
    a, b = whole_numbers(np.float16, (32, 64), (48, 64))
    run = KERNELS("not_ported", a, b, np.zeros((32, 48), np.float32), device=device)
    assert [text in found.message for found in run.warnings] == [True]
    assert (run.arrays[2] != product(a, b.T)).any()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("no_mode", "does not turn float into half. Set it to F322F16"),
        ("swapped", r"A must be in L0A \(A2\)"),
        ("two_strides", "lacks the 2D load with two strides. Use LoadData2DParams"),
    ],
)
def test_mistakes_come_with_their_mends(name, text):
    with pytest.raises(ascendsim.KernelError, match=text):
        KERNELS(name, np.zeros(256, np.float16))


def test_351x_multiplies_hif8():
    """Each width of exponent and both ends of the range, decoded by hand."""
    known = {0: 0, 1: 2**-22, 7: 2**-16, 0x08: 1, 0x0F: 1.875, 0x10: 2, 0x98: -0.5, 0x29: 9, 0x30: 0.25, 0x41: 20}
    known |= {0x6E: 2**15, 0x7F: 1.5 * 2**-15}
    a, b = np.resize(np.array(list(known), np.uint8), (32, 64)), 0x10 * np.eye(48, 64, dtype=np.uint8)
    run = KERNELS("hif8", a, b, np.zeros((32, 48), np.float32), device="351x")
    np.testing.assert_array_equal(run.arrays[2], 2 * np.resize(list(known.values()), (32, 64))[:, :48])
