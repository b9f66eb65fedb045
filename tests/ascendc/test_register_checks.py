"""Mistakes in register functions, and their time against the a5 language's."""

import numpy as np
import pytest
from support.ascendc import Kernels
from support.ascendc_registers import RegisterKernels

import ascendsim
from ascendsim import KernelError, a5

X = np.arange(256, dtype=np.float32)
BACKWARDS = "LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();"
FAR = (
    "StoreAlign(y, a, all);"
    + BACKWARDS
    + "for (int i = 0; i < 200; ++i) Abs(d, a, all);\nLoadAlign(c, y); Abs(c, c, all);"
)
# The code, then the diagnostic's code, and words of its message and of its line.
WARNINGS = {
    "no_barrier": (
        "StoreAlign(y, a, all);\nLoadAlign(c, y); StoreAlign(z, c, all);",
        ("race", "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>", "StoreAlign(y, a, all);"),
    ),
    "wrong_barrier": (
        "StoreAlign(y, a, all);\n" + BACKWARDS + "LoadAlign(c, y); StoreAlign(z, c, all);",
        ("race", "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>", "StoreAlign(y, a, all);"),
    ),
    "unset": ("\nAdd(c, a, d, all);\nStoreAlign(z, c, all);", ("undefined-data", "register `d` is read", "Add(")),
    "unset_mask": ("\nStoreAlign(z, a, m);", ("undefined-data", "register `m` is read", "StoreAlign(")),
    "no_post": (
        "UnalignReg u; StoreUnAlign(z, a, u, 3);",
        ("undefined-data", "Call StoreUnAlignPost", "StoreUnAlign("),
    ),
    "no_pre": (
        "UnalignReg u; LoadUnAlign(c, u, x + 1); StoreAlign(z, c, all);",
        ("undefined-data", "Call LoadUnAlignPre", "LoadUnAlign("),
    ),
    "unmasked_tail": (
        "LoadAlign(c, x + 248);\nReduce(d, c, all); StoreAlign(z, d, all);",
        ("out-of-bounds", "covers bytes 992 to 1248 of `xs`", "LoadAlign(c"),
    ),
    "illegal_type": (
        "RegTensor<uint32_t> e; Abs(e, (RegTensor<uint32_t>&)a, all);",
        ("unsupported", "but not uint32", "Abs("),
    ),
}
ERRORS = {
    "misaligned": ("LoadAlign(c, x + 1); StoreAlign(z, c, all);", ("alignment", "LoadUnAlign", "x + 1")),
    "past_the_end": ("StoreAlign(y + 248, a, First<T>(9));", ("out-of-bounds", "992 to 1028 of `ys`", "y + 248")),
    "past_the_end_by_value": (
        "Compares<T, CMPMODE::GT>(m, a, 7, all); StoreAlign(y + 248, a, m);",
        ("out-of-bounds", "element 8 on", "y + 248"),
    ),
    "not_ub": ("LoadAlign(c, (T*)gx);", ("out-of-bounds", "not in UB", "gx")),
    "too_many": ("Store(z, a, 65);", ("operand", "260 bytes", "Store(")),
    "endless": ("for (;;) Add(c, a, b, all);", ("limit", "400,000", "Add(")),
    "pair_reduced": (
        "RegTensor<int64_t, RegTraitNumTwo> e; Duplicate(e, 1); Reduce(e, e, all);",
        ("unsupported", "RegTraitNumTwo", "Reduce("),
    ),
}
KERNELS = RegisterKernels(
    {name: ("float", code) for name, (code, _) in (WARNINGS | ERRORS).items()} | {"far": ("float", FAR)}
)


def check(found, code, words, line):
    assert found.code == code and words in found.message and line in found.locations[0].text


@pytest.mark.parametrize("name", WARNINGS)
def test_warnings(name):
    (found,) = KERNELS(name, X, X)[1].warnings
    check(found, *WARNINGS[name][1])


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    with pytest.raises(KernelError) as caught:
        KERNELS(name, X, X)
    check(caught.value.diagnostics[0], *ERRORS[name][1])


def test_a_wrong_barrier_is_only_noted_where_the_two_are_far_apart():
    (found,) = (each for each in KERNELS("far", X, X)[1].result.diagnostics if each.code == "race")
    assert found.severity == "note" and "of another kind, but they are 202 steps apart" in found.message


ROWS = 96
SOFTMAX = Kernels("""
__simd_vf__ inline void Rows(__ubuf__ float* p, float scale, uint16_t rows) {
  Reg::RegTensor<float> row, one, each;
  Reg::MaskReg all = Reg::CreateMask<float>();
  for (uint16_t r = 0; r < rows; ++r) {
    Reg::LoadAlign(row, p + r * 64);
    Reg::Muls(row, row, scale, all);
    Reg::Exp(row, row, all);
    Reg::Reduce(one, row, all);
    Reg::Duplicate(each, one, all);
    Reg::Div(row, row, each, all);
    Reg::StoreAlign(p + r * 64, row, all);
  }
}
__global__ __vector__ void softmax(GM_ADDR x) {
  LocalTensor<float> tile(TPosition::VECCALC, 0, 96 * 64);
  DataCopy(tile, Gm<float>(x), 96 * 64);
  SetFlag<HardEvent::MTE2_V>(0), WaitFlag<HardEvent::MTE2_V>(0);
  for (int i = 0; i < 3; ++i) asc_vf_call<Rows>((__ubuf__ float*)tile.GetPhyAddr() + i * 32 * 64, 1.f + i, 32);
  SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
  DataCopy(Gm<float>(x), tile, 96 * 64);
}
""")


@a5.vf
def rows(tile, scale, count):
    row, one, each = a5.Reg(a5.DT.float), a5.Reg(a5.DT.float), a5.Reg(a5.DT.float)
    for r in a5.range(count):
        row <<= tile[r * 64]
        a5.muls(row, row, scale)
        a5.exp(row, row)
        a5.cadd(one, row)
        a5.dup(each, one)
        a5.div(row, row, each)
        tile[r * 64] <<= row


@a5.kernel
def softmax(x):
    tile = a5.Tensor(a5.DT.float, [ROWS, 64], a5.Position.UB)
    if a5.GetVecIdx() == 0:
        with a5.auto_sync():
            tile <<= x[:, :]
            for i in a5.unroll(3):
                rows(tile[i * 32 : (i + 1) * 32, :], 1.0 + i, 32)
            x[:, :] <<= tile
    return x


def test_a_function_gives_the_values_and_cycles_that_it_does_in_a5():
    x = np.random.default_rng(0).standard_normal((ROWS, 64), np.float32)
    run, twin = SOFTMAX("softmax", x, device="351x", strict=True), ascendsim.simulate(softmax, x, cores=1, strict=True)
    powers = np.exp(x * np.arange(1.0, 4).repeat(32)[:, None])
    np.testing.assert_allclose(run.arrays[0], powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
    np.testing.assert_array_equal(run.arrays[0], twin.outputs[0])
    assert run.result.cycles == pytest.approx(twin.cycles, rel=0.03)
    busy = [result.utilisation.query("pipe == 'V'").busy_cycles.sum() for result in (run.result, twin)]
    assert busy[0] == pytest.approx(busy[1], rel=0.03)


def test_a2_refuses_registers_with_the_way_round():
    with pytest.raises(KernelError, match=r"(?s)Rows: .* no register vector unit.*LocalTensors.*asc_vf_call<Rows>"):
        SOFTMAX("softmax", np.zeros((ROWS, 64), np.float32))
