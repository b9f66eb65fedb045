"""Ascend C's vector library, against numpy in float64."""

import math

import numpy as np
import pytest
from support.ascendc_cases import Cases, close, numbers

from ascendsim import KernelError

case = Cases()
BOTH = pytest.mark.parametrize("device", ["a2", "351x"])
X, Y = numbers(4096), numbers(4096, seed=1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * sigmoid(1.59576912 * (x + 0.044715 * x**3))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def normalised(x, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.01)


def matrix(values, rows, pitch, cols=None):
    return values[: rows * pitch].reshape(rows, pitch)[:, :cols].astype(float)


# `a` lies within 1 of zero, and `b` above 1.
FUNCTIONS = {
    **{f"{name}(o, a": getattr(np, name.lower()) for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Sign"]},
    **{f"A{name}(o, a": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "tanh"]},
    "Erf(o, a, Ub<u8>(5)": np.vectorize(math.erf),
    "Erfc(o, a": np.vectorize(math.erfc),
    "Sigmoid(o, a": sigmoid,
    "Silu(o, a": lambda a: a * sigmoid(a),
    "Gelu<T, true>(o, a, Ub<u8>(5)": gelu,
    "FasterGelu(o, a": lambda a: a * sigmoid(1.702 * a),
    "FasterGeluV2(o, a": lambda a: a * (0.5 + np.sign(a) * (0.5 - 0.1444 * (abs(0.7071 * a) - 1.769) ** 2)),
    "ClampMax(o, a, .5f": lambda a: np.minimum(a, 0.5),
    "Power(o, 2.f, a": np.exp2,
    "Exp<T, 15>(o, a": np.exp,
}
OF_B = {
    **{
        f"{name}(o, b": getattr(np, name.lower())
        for name in ["Log", "Log2", "Log10", "Floor", "Ceil", "Round", "Trunc"]
    },
    "Acosh(o, b": np.arccosh,
    "Frac(o, b": lambda b: b % 1,
    "Lgamma(o, b": np.vectorize(math.lgamma),
    "Digamma(o, b": np.vectorize(lambda b: (math.lgamma(b + 1e-5) - math.lgamma(b - 1e-5)) / 2e-5),
}
OF_BOTH = {
    "Power(o, b, a": lambda a, b: b**a,
    "Fmod(o, b, a": lambda a, b: np.fmod(b, a),
    "SwiGLU(o, a, b, .5f": lambda a, b: a * b * sigmoid(b / 2),
    "GeGLU(o, a, b": lambda a, b: a * gelu(b),
    "ReGlu(o, b, a": lambda a, b: b * np.maximum(a, 0),
}
CALLS = [*FUNCTIONS, *OF_B, *OF_BOTH]
MAPPED = {
    kind: case.add("\n".join(f"{{ auto o = c[{96 * i}]; {call}, 80); }}" for i, call in enumerate(CALLS)), kind)
    for kind in ("float", "half")
}


@BOTH
@pytest.mark.parametrize(("kind", "dtype", "tolerance"), [("float", "f4", 1e-5), ("half", "f2", 1e-3)])
def test_element_wise_functions(device, kind, dtype, tolerance):
    a, b = (X[:80] / 4.1).astype(dtype), (Y[:80] + 5.1).astype(dtype)
    done, a, b = MAPPED[kind](device, a=a, b=b), a.astype(float), b.astype(float)
    expected = [
        *(f(a) for f in FUNCTIONS.values()),
        *(f(b) for f in OF_B.values()),
        *(f(a, b) for f in OF_BOTH.values()),
    ]
    for i, call in enumerate(CALLS):
        np.testing.assert_allclose(done.c[96 * i :][:96], [*expected[i], *[0] * 16], tolerance, tolerance, err_msg=call)
    notes = [found for found in done.result.diagnostics if "estimate" in found.message]
    assert [found.severity for found in notes] == ["note"]


@case(
    """auto flags = Ub<bool>(5); IsNan(flags, a, 4); IsInf(flags[32], a, 4); IsFinite(flags[64], a, 4);
    LogicalOr(flags[96], flags, flags[32], 4); LogicalAnds(flags[128], b, 2.f, 4); LogicalNot(flags[160], b, 4);
    Where(c, 7.f, a, flags[96], 4); Clamp(c[8], b, -1.f, c, 4); Fma(c[16], b, b, c, 4); Hypot(c[24], b, b, 4);
    SinCos(d, e, b, 4); BitwiseXor(Ub<u32>(3)[8], Ub<u32>(1), Ub<u32>(1), 4); Rint(c[32], b, 4)"""
)
def test_the_newer_functions_are_for_351x(run):
    a, b = [np.nan, -np.inf, 0, 2], np.array([-2.5, 0, 0.5, 3.5], "f4")
    done = run("351x", a=a, b=b, d=[1] * 16)
    flags = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 1, 1], [0, 1, 0, 0]]
    close(matrix(done.f.view("u1"), 6, 32, 4), flags)
    close(matrix(done.c, 5, 8, 4), [[7, 7, 0, 2], [-1, 0, 0, 2], b * b + [7, 7, 0, 2], abs(b) * 2**0.5, [-2, 0, 0, 4]])
    close(np.r_[done.d[:4], done.e[:4], done.d[8:12]], [np.sin(b), np.cos(b), [0] * 4])
    assert "basic calls" in run("a2", warns=True, a=a, b=b).warnings[0].message


SHAPES = [(5, 136, 131), (300, 8, 8), (1, 4096, 4000)]
SOFTMAX = {s: case.add(f"SoftMax(a, c, d, a, Ub<u8>(5), {{}}, {{{s[0]}, {s[1]}, {s[0]}, {s[2]}}})") for s in SHAPES}


@BOTH
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax_in_place_with_each_rows_sum_and_maximum(shape, device):
    done, x = SOFTMAX[shape](device, a=X), matrix(X, *shape)
    close(matrix(done.a, *shape), softmax(x))
    close(done.c, np.exp(x - x.max(1, keepdims=True)).sum(1).repeat(8))
    close(done.d, x.max(1).repeat(8))


@BOTH
@case(
    """auto sum = Ub<float>(3), top = Ub<float>(4); SoftMaxTiling t; SoftMaxShapeInfo shape{6, 80, 6, 80};
    SoftmaxFlashV2<T, false>(a, sum, top, a, LocalTensor<T>(), sum, top, t, shape);
    SoftmaxFlashV2<T, true>(b, sum, top, b, c, sum, top, Ub<u8>(5), t, shape)""",
    "half",
)
def test_two_flash_steps_make_one_softmax(run, device):
    a, b = (matrix(x.astype("f2"), 6, 80) for x in (X, Y))
    done = run(device, a=a.astype("f2"), b=b.astype("f2"))
    factor, total = matrix(done.c, 6, 16), matrix(done.d.view("f4"), 6, 8)
    both = np.hstack([matrix(done.a, 6, 80) * factor[:, 15:], matrix(done.b, 6, 80)]) / total[:, 7:]
    close(both * 100, softmax(np.hstack([a, b])) * 100, 2e-3)
    close(done.e.view("f4"), np.maximum(a, b).max(1).repeat(8))


@case(
    """static constexpr SoftmaxConfig packed{false, 0, 0, SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC};
    SoftmaxFlashV2<T, true, false, false, false, packed>(c, d, e, a, f, d, e, SoftMaxTiling(), {8, 32, 8, 32});
    SoftMax<T, false, false, true>(c[512], d[64], e[64], a, SoftMaxTiling(), {16, 32, 16, 32});
    uint32_t sizes[] = {8, 32}; a.SetShapeInfo(ShapeInfo(2, sizes)); SoftmaxGrad(c[1024], b, a, {});
    LogSoftMax(c[1280], d[256], e[256], a, Ub<u8>(5)[512], {}); SimpleSoftMax(c[1536], d[256], e[256], a, {})"""
)
def test_the_other_forms_of_softmax(run):
    done, x, dy = run(a=X, b=Y, d=[2] * 8, e=[3.9] * 8), matrix(X, 8, 32), matrix(Y, 8, 32)
    top = np.maximum(x.max(1), 3.9)
    close(done.f, np.exp(3.9 - top))
    close(done.d, 2 * np.exp(3.9 - top) + np.exp(x.T - top).sum(0))
    fractals = softmax(X[:512].reshape(2, 16, 16).transpose(1, 0, 2).reshape(16, 32).astype(float))
    close(done.c[512:], fractals.reshape(16, 2, 16).transpose(1, 0, 2))
    close(done.c[1024:], [(dy - (dy * x).sum(1, keepdims=True)) * x, np.log10(softmax(x)), softmax(x)], 1e-4)


@case(
    """SoftMaxTiling t; SoftMaxShapeInfo shape{8, 16, 8, 16};
    SoftmaxFlash(c, d, e, a, f, d, e, t, false, shape); SoftmaxFlash(c[128], d, e, b, f, d, e, t, true, shape);
    a.SetValue(0, AdjustSoftMaxRes(b, e, 0x41100000, -1.f, shape))"""
)
def test_the_old_flash_form_divides_and_a_row_can_be_replaced_by_its_maximum(run):
    a, b = matrix(X, 8, 16), matrix(Y, 8, 16)
    b[2, 5] = 9  # whose bits those are
    done = run(a=X, b=b.astype("f4"))
    close(
        np.hstack([matrix(done.c, 8, 16) * matrix(done.f, 8, 8, 1), matrix(done.c[128:], 8, 16)]),
        softmax(np.hstack([a, b])),
    )
    b[2] = -1
    close(np.append(done.a[0], done.b), [1, *b.ravel()])


@case("SoftMax(b, a, {})")
def test_a_softmax_with_no_shape_says_so(run):
    with pytest.raises(KernelError, match=r"SoftMax: .*Pass a SoftMaxShapeInfo"):
        run()


@case("DataCopy(f, g, 8); Gelu(b, a, Ub<u8>(5), 64)")
def test_on_a2_the_scratch_tensor_is_written(run):
    assert {found.code for found in run(warns=True).warnings} == {"race"}
    assert not run("351x").warnings


@case("Gelu(b, a, Ub<u8>(5), 1024)")
def test_data_further_into_a_scratch_tensor_is_safe(run):
    close(run(a=X, f=Y).f[64:], Y[64:])


@case("uint32_t wanted[] = {~0u, 16}, given[] = {1, 16}; Broadcast<T, 2, 0>(b, a, wanted, given)")
def test_a_wild_shape_is_refused_at_once(run):
    with pytest.raises(KernelError, match="more than UB holds"):
        run()


@BOTH
@case(
    """ge::Shape shape({2, 3, 72, 70}); LayerNormTiling t; RmsNormTiling rms; LayerNormGradTiling back;
    LayerNormGradBetaTiling weights; GetLayerNormNDTilingInfo(shape, 0, 4, false, t);
    GetRmsNormTilingInfo(shape, ge::Shape({2, 3, 70}), 0, 4, rms);
    GetLayerNormGradNDTilingInfo(shape, 0, 4, false, back);
    GetLayerNormGradBetaNDTilingInfo(shape, 0, 4, false, weights);
    LayerNorm(c, d, d[8], a, b, b[72], .01f, t); RmsNorm(c[432], a, b, .01f, rms);
    LayerNormGrad(e, f, b[144], a, d[8], d, b, .01f, back); LayerNormGradBeta(d[16], d[88], f, b[144], weights)"""
)
def test_layer_and_rms_norms_and_the_gradients(run, device):
    done, x, dy = run(device, a=X, b=Y), matrix(X, 6, 72, 70), matrix(Y[144:], 6, 72, 70)
    gamma, beta = matrix(Y, 2, 72, 70)
    rms = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.01)
    close(matrix(done.c, 12, 72, 70), [normalised(x) * gamma + beta, rms * gamma])
    close(matrix(done.d, 2, 8, 6), [x.mean(1), x.var(1)])
    slopes = [((normalised(x + h) - normalised(x - h)) * gamma * dy).sum(1) / 2e-5 for h in np.eye(70) * 1e-5]
    close(matrix(done.e, 6, 72, 70), np.transpose(slopes), 1e-4)
    close(matrix(done.d[16:], 2, 72, 70), [(dy * normalised(x)).sum(0), dy.sum(0)], 1e-4)


@case(
    """GroupNormTiling t; GetGroupNormNDTilingInfo(ge::Shape({2, 6, 2, 4}), 0, 4, false, 3, t);
    GroupNorm(c, d, e, a, b, b[8], .01f, t);
    BatchNormTiling batch; ge::Shape shape({5, 2, 8}); GetBatchNormNDTilingInfo(shape, shape, 0, 4, false, batch);
    BatchNorm(f, d[8], e[8], a, b, b[8], .01f, batch)"""
)
def test_group_and_batch_norms(run):
    done, (gamma, beta) = run(a=X, b=Y), matrix(Y, 2, 8)[:, :, None]
    close(done.c, normalised(matrix(X, 6, 16)).reshape(2, 6, 8) * gamma[:6] + beta[:6])
    close(done.f, normalised(matrix(X, 5, 16), 0) * gamma[:5] + beta[:5])


@case(
    """for (int i = 0; i < 3; ++i) WelfordUpdate(b, c, b, c, a[16 * i], {1, 16, i < 2 ? 16u : 8u, 1.f / (i + 1)});
    WelfordFinalize(d, e, b, c, {3, 16, 3, 8, 2, 8, 1.f / 16, 1.f / 40})"""
)
def test_welford_gives_the_moments_of_a_ragged_row(run):
    done = run(a=X)
    close(np.array([done.d[0], done.e[0]]), [X[:40].mean(dtype=float), X[:40].var(dtype=float)])


@BOTH
@case(
    """uint32_t shape[] = {7, 70}; using namespace Pattern::Reduce;
    ReduceSum<T, AR>(b, a, shape, true); ReduceMax<T, RA>(b[8], a, Ub<u8>(5), shape, true);
    ReduceMean<T, AR, true>(c, a, shape, false); ReduceMin<T, RA>(c[8], a, shape, false);
    Sum(d, a, {3, 16, 11}); Mean(d[8], a, {3, 16, 11}); uint32_t few[] = {3, 5}; ReduceProd<T, AR>(d[16], a, few, true);
    CumSum(e, e[512], a, {4, 16})"""
)
def test_reductions_over_an_axis(run, device):
    done, padded, packed = run(device, a=X), matrix(X, 7, 72, 70), matrix(X, 7, 70)
    close(done.b, [*padded.sum(1), 0, *padded.max(0), 0])
    close(done.c, [*packed.mean(1), 0, *packed.min(0), 0])
    close(
        matrix(done.d, 3, 8, 3), [matrix(X, 3, 16, 11).sum(1), matrix(X, 3, 16, 11).mean(1), matrix(X, 3, 8, 5).prod(1)]
    )
    close(done.e, matrix(X, 4, 16).cumsum(1))
    close(done.e[512:], X[48:64].cumsum(dtype=float))


@case(
    """uint32_t full[] = {8, 16}, column[] = {8, 1}, row[] = {1, 16}, ragged[] = {3, 5}, three[] = {3, 1};
    Broadcast<T, 2, 1>(b, a, full, column); BroadCast<T, 2, 0>(b[128], a, full, row);
    Broadcast<T, 2, 1>(b[256], a, ragged, three);
    PadTiling pad; PadTilingFunc(ge::Shape({3, 5}), ge::Shape({3, 5}), 0, 4, pad); Pad(c, a, {1, 2, 9}, pad);
    UnPadTiling unpad; UnPadTilingFunc(ge::Shape({3, 8}), 0, 4, unpad); UnPad(d, a, {0, 3}, unpad);
    ConfusionTransposeTiling t; GetTransposeTilingInfo(ge::Shape({16, 32}), 0, 4, 7, t);
    Transpose(e, a, TransposeType::TRANSPOSE_ND2ND_ONLY, t); Arange(f, 3.f, -.5f, 20);
    InitOutput(g[1], 21, 4.f); Fill(g[22], 2, 5.f)"""
)
def test_shapes_and_fills(run):
    done = run(a=X, g=np.zeros(32, "f4"))
    close(done.b, [*X[:8].repeat(16), *np.tile(X[:16], 8), *X[:3].repeat(5), 0])
    close(done.c, np.pad(matrix(X, 3, 5), [(0, 0), (1, 2)], constant_values=9))
    close(done.d, [*matrix(X, 3, 8, 5).ravel(), 0])
    close(done.e, matrix(X, 16, 32).T)
    close(done.f, [*3 - np.arange(20) / 2, 0])
    close(done.g, [0, *[4] * 21, 5, 5, 0])


@BOTH
@case(
    """DropOut(c, a, Ub<u8>(1), .5f, {2, 16, 32}); DropOut(d, a, Ub<u8>(1), .5f, {2, 64, 32});
    Select(e, a, 9.f, Ub<u8>(1), Ub<u8>(5), {2, 16, 32})"""
)
def test_masks_of_bytes_and_bits(run, device):
    mask = (numbers(2, 32) > 0).astype("u1") * 37
    done, bits = run(device, a=X, b=mask), np.unpackbits(mask[:, :8], axis=1, bitorder="little")
    close(done.c, 2 * matrix(X, 2, 16) * (mask[:, :16] > 0))
    close(done.d, 2 * matrix(X, 2, 64) * bits)
    close(done.e, np.where(mask[:, :16], 9, matrix(X, 2, 16)))


@BOTH
@case(
    """AscendQuant(Ub<i8>(2), a, 40.f, .25f, 64); AscendQuant(Ub<i8>(2)[64], a, b, b[32], 32, 32, 64);
    AscendDequant(Ub<half>(3), Ub<i32>(5), b, {2, 24, 20});
    auto src = Ub<i8>(2); src.SetSize(128); Cast(Ub<half>(3)[256], b, RoundMode::CAST_RINT, 128);
    AscendAntiQuant<i8, half, false>(Ub<half>(4), src, Ub<half>(3)[256], Ub<half>(3)[320], 4, {2, 32, 2, 32})"""
)
def test_quantisation(run, device):
    done, (scale, offset) = run(device, a=X, b=Y, f=np.arange(48, dtype="i4")), matrix(Y, 2, 32)
    x = matrix(X, 2, 32).astype("f2")
    small = np.clip(np.rint([x * 40 + 0.25, x * scale.astype("f2") + offset.astype("f2")]), -128, 127).astype(float)
    close(done.c.view("i1"), small)
    close(matrix(done.d.view("f2"), 2, 32, 20), matrix(np.arange(48), 2, 24, 20) * scale[:20], 1e-3)
    offsets, scales = Y[:128].astype("f2").astype(float).reshape(2, 2, 1, 32)
    close(done.e.view("f2"), ((small + offsets).astype("f2") * scales).astype("f2"))


@case(
    """static constexpr QuantizeConfig by_row{QuantizePolicy::PER_TOKEN, false, RoundMode::CAST_FLOOR};
    static constexpr DequantizeConfig by_group{DequantizePolicy::PER_GROUP};
    Quantize<by_row>(Ub<i8>(2), a, b, 0.f, {8, 32}); Dequantize<by_group>(d, Ub<i32>(5), b, 0.f, {2, 64, 32});
    static constexpr SortConfig rising{}; Sort<T, false, rising>(e, Ub<u32>(4)[64], a, 50)"""
)
def test_quantisation_by_policy_and_the_plain_sort(run):
    done = run("351x", a=X, b=Y, f=np.arange(128, dtype="i4"))
    close(done.c.view("i1"), np.floor(matrix(X, 8, 32) * Y[:8, None]))
    close(done.d, np.arange(128) * Y[:4].repeat(32))
    close(done.e, np.sort(X[:50]))
    close(done.e.view("u4")[64:], np.argsort(X[:50]))


@BOTH
@case(
    "TopK(b, Ub<i32>(2), a, {}, {}, 5, {}, {3, 160, 150}); TopK(d, Ub<i32>(4), a, {}, {}, 40, {}, {1, 64, 64}, false)"
)
def test_top_k(run, device):
    done, x = run(device, a=X), matrix(X, 3, 160, 150)
    close(matrix(done.b, 3, 8, 5), np.sort(x)[:, :-6:-1])
    close(matrix(done.c.view("i4"), 3, 8, 5), np.argsort(-x)[:, :5])
    close(done.d, np.sort(X[:64])[:40])


@case("""auto tiled = MakeLayout(MakeShape(MakeShape(2, 4), 8), MakeStride(MakeStride(1, 16), 2));
    a.SetValue(0, tiled(MakeCoord(MakeCoord(1, 3), 5)))""")
def test_a_nested_layout_gives_an_offset(run):
    assert run().a[0] == 1 * 1 + 3 * 16 + 5 * 2
