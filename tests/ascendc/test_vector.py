"""Ascend C's basic vector calls and its moves between GM and UB, against numpy."""

import numpy as np
import pytest
from support.ascendc_cases import Cases, close, numbers

from ascendsim import KernelError

case = Cases()
BOTH = pytest.mark.parametrize("device", ["a2", "351x"])
X, Y, Z = (numbers(2048, seed=seed) for seed in range(3))
WHOLE = np.arange(1, 2049, dtype="f4")


def relu(x):
    return np.maximum(x, 0)


def several(calls, kind="float"):
    """Each call writes 100 elements to `o`, a part of `c` of its own."""
    run = case.add("\n".join(f"{{ auto o = c[{128 * i}]; {call}; }}" for i, call in enumerate(calls)), kind)

    def check(device, a, b, c, tolerance=1e-5):
        done = run(device, a=a, b=b, c=np.tile(c[:128], len(calls)))
        for i, (call, function) in enumerate(calls.items()):
            expected = np.append(function(*(x[:100].astype(float) for x in (a, b, c))), c[100:128])
            np.testing.assert_allclose(done.c[128 * i :][:128], expected, tolerance, tolerance, err_msg=call)

    return check


ARITHMETIC = several(
    {
        "Sub(o, a, b, 100)": lambda a, b, c: a - b,
        "Mul(o, a, b, 100)": lambda a, b, c: a * b,
        "Div(o, a, b, 100)": lambda a, b, c: a / b,
        "Max(o, a, b, 100)": lambda a, b, c: np.maximum(a, b),
        "Min(o, a, b, 100)": lambda a, b, c: np.minimum(a, b),
        "AddRelu(o, a, b, 100)": lambda a, b, c: relu(a + b),
        "SubRelu(o, a, b, 100)": lambda a, b, c: relu(a - b),
        "MulAddDst(o, a, b, 100)": lambda a, b, c: c + a * b,
        "FusedMulAdd(o, a, b, 100)": lambda a, b, c: c * a + b,
        "MulAddRelu(o, a, b, 100)": lambda a, b, c: relu(c * a + b),
        "Exp(o, a, 100)": lambda a, b, c: np.exp(a),
        "Ln(o, b, 100)": lambda a, b, c: np.log(b),
        "Abs(o, a, 100)": lambda a, b, c: abs(a),
        "Reciprocal(o, b, 100)": lambda a, b, c: 1 / b,
        "Sqrt(o, b, 100)": lambda a, b, c: b**0.5,
        "Rsqrt(o, b, 100)": lambda a, b, c: b**-0.5,
        "Relu(o, a, 100)": lambda a, b, c: relu(a),
        "Adds(o, a, 2.5f, 100)": lambda a, b, c: a + 2.5,
        "Muls<float>(o, a, -3, 100)": lambda a, b, c: a * -3,
        "Muls<T, T>(o, a, 2, 100)": lambda a, b, c: a * 2,
        "Maxs(o, a, 1.f, 100)": lambda a, b, c: np.maximum(a, 1),
        "Mins(o, a, b(0), 100)": lambda a, b, c: np.minimum(a, b[0]),
        "LeakyRelu(o, a, .25f, 100)": lambda a, b, c: np.where(a > 0, a, a / 4),
        "Axpy(o, a, 3.f, 100)": lambda a, b, c: c + 3 * a,
        "Duplicate(o, 7.f, 100)": lambda a, b, c: 0 * a + 7,
        "CreateVecIndex(o, -2.f, 100)": lambda a, b, c: np.arange(-2, 98),
        "Cast(o, a, RoundMode::CAST_FLOOR, 100)": lambda a, b, c: np.floor(a),
        "o.SetSize(100); o = a * b": lambda a, b, c: a * b,
    }
)
NEWER = several(
    {
        "Neg(o, a, 100)": lambda a, b, c: -a,
        "Subs(o, a, 2.f, 100)": lambda a, b, c: a - 2,
        "Subs(o, 2.f, a, 100)": lambda a, b, c: 2 - a,
        "Divs(o, a, 4.f, 100)": lambda a, b, c: a / 4,
        "Divs(o, 4.f, b, 100)": lambda a, b, c: 4 / b,
        "Muls(o, a, b[3], 100)": lambda a, b, c: a * b[3],
        "static constexpr BinaryConfig first{0}; Subs<T, true, first>(o, a[5], b, 100)": lambda a, b, c: a[5] - b,
        "Duplicate(o, a[8], 100)": lambda a, b, c: 0 * a + a[8],
        "Prelu(o, a, b, 100)": lambda a, b, c: np.where(a > 0, a, a * b),
        "AbsSub(o, a, b, 100)": lambda a, b, c: abs(a - b),
        "FusedExpSub(o, a, b, 100)": lambda a, b, c: np.exp(a - b),
        "Truncate<T, RoundMode::CAST_CEIL>(o, a, 100)": lambda a, b, c: np.ceil(a),
        "Copy(o, a, 100)": lambda a, b, c: a,
        "static constexpr LnConfig exact{LnAlgo::PRECISION_1ULP_FTZ_FALSE}; Ln<T, exact>(o, b, 100)": (
            lambda a, b, c: np.log(b)
        ),
    }
)


@BOTH
def test_the_count_forms(device):
    ARITHMETIC(device, X, abs(Y) + 0.5, Z)


def test_what_351x_adds():
    NEWER("351x", X, abs(Y) + 0.5, Z)


def test_a2_lists_all_that_it_lacks_with_ways_round():
    with pytest.raises(KernelError, match=r"(?s)Neg.*Multiply by -1.*Divs.*Fill a tensor.*Prelu"):
        NEWER("a2", X, Y, Z)


@case(
    """And(c, a, b, 16); Or(c[16], a, b, 16); Not(c[32], a, 16); ShiftLeft(c[48], a, (i16)2, 16);
    ShiftRight(c[64], a, (i16)2, 16, 1, {}, true); Ands(c[80], a, (i16)12, 16); ShiftLeft(c[96], a, d, 16)""",
    "i16",
)
def test_bits(run):
    a, b, by = np.arange(-40, 40, 5), np.arange(16) * 7, np.arange(16) % 5 - 2
    expected = [a & b, a | b, ~a, a * 4, np.floor(a / 4 + 0.5), a & 12, np.floor(a * 2.0**by)]
    close(run("351x", a=list(a), b=list(b), d=list(by)).c, expected)


@BOTH
@case(
    """SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(70);
    Adds<T, false>(c, a, 1.f, MASK_PLACEHOLDER, 1, {1, 2, 8, 16});
    WholeReduceSum<T, false>(d, a, MASK_PLACEHOLDER, 1, 1, 1, 8);
    Copy<T, false>(e, a, MASK_PLACEHOLDER, 2, {1, 2, 9, 1});
    SetMaskNorm(); SetVectorMask<T>(0, 0b1010); Duplicate<T, false>(f, 5.f, MASK_PLACEHOLDER, 2, 1, 1);
    Duplicate(b, 1.f, 3); Duplicate<T, false>(f[64], 6.f, MASK_PLACEHOLDER, 1, 1, 8)"""
)
def test_counter_mode_keeps_strides_and_a_count_form_resets_the_mask(run, device):
    done, every_other = run(device, a=WHOLE), WHOLE.reshape(-1, 16)
    close(done.c, [*every_other[:, :8].ravel()[:70] + 1, 0])
    close(done.d, [WHOLE[:64].sum(), WHOLE[64:70].sum(), 0])
    close(done.e, [*every_other[:, :8].ravel()[:70], 0, 0, *every_other[:, 8:].ravel()[:70], 0])
    assert list(np.flatnonzero(done.f)) == [1, 3, 9, 11, *range(64, 128)]


@case("SetMaskCount(); Add<T, false>(c, a, b, MASK_PLACEHOLDER, 1, {})")
def test_counter_mode_without_a_count_is_explained(run):
    with pytest.raises(KernelError, match=r"counter mode.*SetVectorMask"):
        run()


@case(
    """Cast(b.ReinterpretCast<float>(), a, RoundMode::CAST_NONE, 64, 2, {1, 1, 8, 4});
    Cast(c.ReinterpretCast<i32>(), a, RoundMode::CAST_ROUND, 128);
    SetDeqScale(half(.5)); Cast(d, Ub<i32>(2), RoundMode::CAST_NONE, 128);
    AddDeqRelu(d[128], Ub<i32>(2), Ub<i32>(2), 128);
    AddReluCast(e.ReinterpretCast<i8>(), a, a, 128); MulCast(f.ReinterpretCast<u8>(), a, a, 128)""",
    "half",
)
def test_casts_and_the_forms_that_end_in_one(run):
    a = np.arange(-64, 64) / 2
    done, away = run(a=list(a)), np.sign(a) * np.ceil(abs(a))
    close(done.b.view("f4"), a)
    close(done.c.view("i4"), away)
    close(done.d, [away / 2, relu(away)])
    close(done.e.view("i1"), relu(2 * a))
    close(done.f.view("u1"), np.minimum(np.rint(a * a), 255))


@case(
    """ResetCtrlSpr<48, 48>(); Mul(b, a, a, 2); SetSaturationFlag<SaturationMode::FLOAT>(false); Mul(c, a, a, 2);
    auto n = Ub<i16>(3); SetCtrlSpr<53, 53>(1); Adds(n[16], n, (i16)GetCtrlSpr<53, 53>(), 2);
    SetCtrlSpr<59, 59>(1); Cast(Ub<i8>(4), a, RoundMode::CAST_RINT, 2)""",
    "half",
)
def test_the_control_word_chooses_what_overflow_does(run):
    done = run("351x", a=[300, 2], d=np.array([32767, 5], "i2"))
    assert [*done.b[:2], *done.c[:2]] == [65504, 4, np.inf, 4]
    assert [*done.d.view("i2")[16:18], *done.e.view("i1")[:2]] == [32767, 6, 300 - 256, 2]


@BOTH
@case(
    """WholeReduceMax(b, a, 50, 3, 1, 1, 8); WholeReduceMin(b[8], a, 64, 3, 1, 1, 8, ReduceOrder::ORDER_ONLY_INDEX);
    BlockReduceSum(c, a, 2, 64, 1, 1, 8); PairReduceSum(c[16], a, 1, 64, 1, 1, 8);
    ReduceRepeat<ReduceType::MIN>(c[48], a, 64, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
    ReduceMax(d, a, f, 1000, true); ReduceMin(d[8], a, f, 10, 4, 2); ReduceSum(d[16], a, f, 64, 32, 8);
    ReduceSum(d[24], a, f, 1000); d.SetValue(25, GetAccVal<T>())"""
)
def test_reductions(run, device):
    done, rows = run(device, a=X), X.reshape(-1, 64).astype(float)
    close(done.b[:6:2], rows[:3, :50].max(1))
    close(done.b.view("u4")[1:6:2], rows[:3, :50].argmax(1))
    close(done.b.view("u4")[8:], rows[:3].argmin(1))
    close(done.c, [*rows[:2].reshape(16, 8).sum(1), *rows[0].reshape(32, 2).sum(1), *rows[:2].min(1)])
    assert done.d.view("u4")[1] == X[:1000].argmax()
    expected = [X[:1000].max(), X.reshape(-1, 16)[:4, :10].min(), rows.sum(), *[X[:1000].sum(dtype=float)] * 2]
    close(done.d[[0, 8, 16, 24, 25]], expected, 1e-4)


@case("SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0); ReduceSum(b, a, c, 64); DataCopy(g, b, 8)")
def test_only_on_a2_a_counted_sum_holds_back_what_follows(run):
    close(run(a=WHOLE, g=np.zeros(8, "f4")).g, [64 * 65 / 2])
    assert [found.code for found in run("351x", warns=True).warnings] == ["race"]


STORED = "%s; PipeBarrier<PIPE_ALL>(); DataCopy(g, fresh, %d)"
JUNK = [
    (case.add("auto fresh = Ub<T>(7); " + STORED % (call, count)), severity)
    for call, count, severity in (
        ("ReduceMax(fresh, a, b, 64)", 8, "note"),
        ("ReduceSum(fresh, a, b, 64); fresh.SetValue(1, GetAccVal<T>())", 8, "note"),
        ("ReduceMax(fresh, a, b, 64)", 16, "warning"),
        ("Abs(fresh, a, 1)", 8, "warning"),
    )
]


@pytest.mark.parametrize(("run", "severity"), JUNK)
def test_the_rest_of_a_reductions_block_is_only_a_note(run, severity):
    found = run(warns=True, g=np.zeros(16, "f4")).result.diagnostics
    assert [each.severity for each in found if "nothing has written" in each.message] == [severity]


@BOTH
@case(
    """auto bits = Ub<u8>(5); Compare(bits, a, b, CMPMODE::LT, 128); CompareScalar(bits[32], a, 1.f, CMPMODE::GE, 128);
    Select(c, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128);
    Select(c[128], bits[32], a, 9.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 128);
    Select(c[256], bits, a, b, SELMODE::VSEL_CMPMASK_SPR, 64, 2, {});
    Compare(a, b, CMPMODE::GT, 64, {}); GetCmpMask(bits[64]); Select<T, SELMODE::VSEL_CMPMASK_SPR>(d, a, b, 1, {});
    SetCmpMask(b); Select(d[64], bits, a, 1, {});
    Duplicate(Ub<u32>(4), (u32)bits[32].GetPhyAddr(), 8); SetCmpMask(e);
    Select<T, SELMODE::VSEL_TENSOR_TENSOR_MODE>(d[128], a, b, 2, {})"""
)
def test_compare_and_select(run, device):
    done, a, b = run(device, a=X, b=Y), X[:128], Y[:128]
    close(done.c, [np.minimum(a, b), np.where(a >= 1, a, 9), np.where(np.tile((a < b)[:64], 2), a, b)])
    close(done.d, [np.maximum(a, b)[:64], np.where(a < b, a, b[0])[:64]])
    close(done.d[128:], np.where(a >= 1, a, b))
    close(done.f.view("u1")[64:], np.packbits((a > b)[:64], bitorder="little"))


@case(
    """auto bits = Ub<u8>(5); Compares(bits, 1.f, a, CMPMODE::LT, 64);
    Select(c, bits, 9.f, a, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);
    Select(c[64], bits, a, b[2], SELMODE::VSEL_TENSOR_SCALAR_MODE, 64)"""
)
def test_a_scalar_may_come_first_or_lie_in_ub(run):
    close(run("351x", a=X, b=Y).c, [np.where(X > 1, 9, X)[:64], np.where(X > 1, X, Y[2])[:64]])


@BOTH
@case(
    """auto at = Ub<u32>(1); Gather(c, a, at, 8, 40); Gather(c[64], a, at, 0, 5, 1, 8);
    Gatherb(Ub<u32>(3), Ub<u32>(0), at[64], 1, {});
    Brcb(d[64], a, 1, {1, 8}); uint64_t kept, odd;
    GatherMask(e, a, at[72], true, 40, {1, 2, 8, 0}, kept); GatherMask(f[8], a, 2, false, 0, {1, 2, 8, 0}, odd);
    f.SetValue(0, kept); f.SetValue(1, odd)"""
)
def test_gathers(run, device):
    order, blocks = np.arange(64)[::-1], np.array([3, 0, 7, 7, 1, 2, 9, 4])
    done = run(device, a=WHOLE, b=np.array([*order * 4, *blocks * 32, 0b1011, 1 << 7 | 1 << 8], "u4"))
    close(done.c, [*WHOLE[order[:40] + 2], *[0] * 24, *WHOLE[order[:5]], 0])
    close(done.d, [WHOLE.reshape(-1, 8)[blocks].ravel(), WHOLE[:8].repeat(8)])
    close(done.e, [1, 2, 4, 40, 65, 66, 68, 104, 0])
    close(done.f, [8, 64, *[0] * 6, *WHOLE[1:128:2], 0])


@case("Scatter(c, a, Ub<u32>(1), 4, 8); Interleave(d, e, a, a[16], 16); DeInterleave(f, f[16], a, 32)")
def test_scatter_and_interleave(run):
    done = run("351x", a=WHOLE, b=np.arange(8, dtype="u4")[::-1] * 4)
    close(done.c, [0, *WHOLE[7::-1]])
    close(np.append(done.d[:16], done.e[:16]), WHOLE[:32].reshape(2, 16).T)
    close(done.f, WHOLE[:32].reshape(16, 2).T)


@case(
    """Transpose(b, a, Ub<u8>(5), {2, 3, 4, 4, TransposeType::TRANSPOSE_NCHW2NHWC});
    uint64_t to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = c[16 * i].GetPhyAddr(), from[i] = a[32 * i].GetPhyAddr();
    TransDataTo5HD<T>(to, from, {false, false, 2, 16, 1});
    LocalTensor<float> wide[16], rows[16]; LocalTensor<u8> halves[16], bytes[16];
    for (int i = 0; i < 16; ++i) wide[i] = Ub<float>(3)[8 * i], rows[i] = Ub<float>(0)[8 * i];
    for (int i = 0; i < 16; ++i) halves[i] = Ub<u8>(4)[32 * i], bytes[i] = Ub<u8>(0)[32 * i];
    TransDataTo5HD(wide, rows, {}); TransDataTo5HD(halves, bytes, {false, true, 1, 0, 0}); Transpose(a, a)""",
    "half",
)
def test_transposes(run):
    a = WHOLE.astype("f2")
    done = run(a=a)
    close(done.a, a[:256].reshape(16, 16).T)
    close(done.b, a[:96].reshape(2, 3, 16).transpose(0, 2, 1))
    close(done.c, a[:512].reshape(16, 32).T)
    close(done.d.view("u4"), a.view("u4")[:128].reshape(16, 8).T, 0)
    close(done.e.view("u1").reshape(-1, 32)[:, :16], a.view("u1")[:512].reshape(16, 32)[:, 16:].T)


SORTS = {
    kind: case.add("Sort<T, true>(c, a, Ub<u32>(1), d, 21); Extract(e, Ub<u32>(5), c, 21)", kind)
    for kind in ("float", "half")
}


@pytest.mark.parametrize(("kind", "dtype"), [("float", "f4"), ("half", "f2")])
def test_a_full_sort_of_a_ragged_number_of_groups(kind, dtype):
    a = X[: 21 * 32].astype(dtype)
    done = SORTS[kind](a=a, b=np.arange(a.size, dtype="u4"))
    close(done.e, np.sort(a)[::-1])
    close(done.f.view("u4"), np.argsort(-a, kind="stable"))


@case(
    """uint16_t lengths[4] = {3, 2, 0, 0}; uint32_t taken[4];
    MrgSort<T, true>(c, {a, b[2], a, a}, lengths, taken, 3, 1); d.SetValue(0, taken[0]); d.SetValue(1, taken[1])"""
)
def test_a_merge_can_stop_when_a_list_runs_out(run):
    done = run(a=[9, 0, 5, 0, 1, 0], b=[0, 0, 7, 0, 6, 0])
    close(done.c[::2], [9, 7, 6, 0])
    close(done.d, [1, 2])


@BOTH
@case(
    """DataCopyPad(a, g, {2, 12, 8, 1, 0}, {true, 2, 1, -1.f});
    SetPadValue(7.f); DataCopyPad(b, g, DataCopyParams(1, 8, 0, 0), DataCopyPadParams(false, 0, 6, 0));
    PipeBarrier<PIPE_ALL>(); DataCopyPad(g[40], a, {2, 20, 1, 4, 0})"""
)
def test_padded_moves(run, device):
    done = run(device, g=WHOLE[:64])
    close(done.a, [-1, -1, 1, 2, 3, -1, -1, -1, *[0] * 8, -1, -1, 6, 7, 8, -1, -1, -1])
    close(done.b, [1, 2, *[7] * 6, 0])
    close(done.g[40:], [-1, -1, 1, 2, 3, 46, -1, -1, 6, 7, 8, 52])


@case("DataCopyPad(a, g, {1, 12, 0, 0, 0}, {true, 0, 0, -1.f})")
def test_with_no_padding_asked_for_a2_ignores_the_value_and_the_junk_is_reported(run):
    done = run(warns=True, g=WHOLE[:8])
    close(done.a, [1, 2, 3, 1, 1, 1, 1, 1])
    assert [found.code for found in done.warnings] == ["undefined-data"]
    close(run("351x", g=WHOLE[:8]).a, [1, 2, 3, -1, -1, -1, -1, -1])


@case(
    """DataCopyPad<T, PaddingMode::Compact>(a, g, {2, 12, 4, 0, 0}, {true, 0, 0, -1.f});
    SetLoopModePara({2, 2, 4, 32, 400, 96}, DataCopyMVType::OUT_TO_UB); DataCopy(b, g, 8);
    ResetLoopModePara(DataCopyMVType::OUT_TO_UB);
    static constexpr NdDmaConfig nearest{true};
    DataCopy<T, 2, nearest>(c, g, NdDmaParams<T, 2>{{{4, 1}, {1, 5}, {3, 2}, {1, 0}, {1, 1}}, 0});
    PipeBarrier<PIPE_ALL>(); DataCopyPad<T, PaddingMode::Compact>(g[120], a, {3, 8, 0, 4, 0})"""
)
def test_351x_packs_loops_and_walks_any_axes(run):
    done = run("351x", g=WHOLE[:128])
    close(done.a, [1, 2, 3, 5, 6, 7, -1, -1])
    close(done.b, [WHOLE[:8], WHOLE[1:9], np.zeros(8), WHOLE[100:108], WHOLE[101:109]])
    close(done.c, np.pad(WHOLE[:12].reshape(3, 4).T[:2], [(0, 1), (1, 1)], "edge"))
    close(done.g[120:], [1, 2, 123, 3, 5, 126, 6, 7])
    with pytest.raises(KernelError, match="no loop mode"):
        run(g=WHOLE[:128])


@case(
    """SliceInfo from[] = {{2, 20, 3, 1, 30}, {0, 2, 1, 1, 3}}, to[] = {{0, 15, 0, 1, 16}, {0, 1, 0, 1, 2}};
    DataCopy(a, g, to, from, 2); DataCopy(g[128], b, Nz2NdParamsFull(1, 2, 32, 1, 3, 40, 1));
    SetAtomicAdd<T>(); DataCopy(g[256], b, 8); SetAtomicMax<T>(); DataCopy(g[264], c, 8);
    SetAtomicNone(); DataCopy(g[272], b, 8)"""
)
def test_slices_fractals_and_atomic_stores(run):
    done = run(g=WHOLE[:280], b=-WHOLE, c=[0, 1000])
    close(done.a, WHOLE[:90].reshape(3, 30)[::2, np.r_[2:10, 13:21]])
    close(done.g[128:208].reshape(2, 40)[:, :32], -WHOLE[:96].reshape(2, 3, 16)[:, :2].transpose(1, 0, 2))
    close(done.g[256:], [*[256] * 8, 265, 1000, *WHOLE[266:272], *-WHOLE[:8]])


@case("Exp(LocalTensor<T>(TPosition::A1, 0, 64), a, 64)")
def test_a_vector_call_outside_ub_is_refused(run):
    with pytest.raises(KernelError, match="Exp: vector calls work on UB"):
        run()
