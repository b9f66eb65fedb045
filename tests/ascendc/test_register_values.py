"""Each register instruction against numpy. `a` and `b` are the first registers of `x` and `y`."""

import numpy as np
import pytest
from support.ascendc_registers import BYTES, RegisterKernels

TYPES = {"float": "f4", "half": "f2", "int8_t": "i1", "uint8_t": "u1", "int16_t": "i2", "uint16_t": "u2"}
TYPES |= {"int32_t": "i4", "uint32_t": "u4", "int64_t": "i8"}
OUT = "StoreAlign(z, c, all);"
BOTH = OUT + "StoreAlign(z + 256 / sizeof(T), d, all);"
I64 = np.arange(64)


def blank(dtype, count=None):
    return np.full(BYTES, 0x55, np.uint8).view(dtype)[:count]


def placed(dtype, at, values):
    result = blank(dtype)
    result[at] = values
    return result


def bits(mask):
    return np.packbits(mask, bitorder="little")


def unpacked(values):
    return np.unpackbits(values.view(np.uint8), bitorder="little")


def weave(*arrays):
    return np.stack(arrays, axis=1).ravel()


def lowest(values, lanes):
    return np.pad(values, (0, lanes - len(values)))


def f8(values):
    return values.astype(np.float64)


def cast(name, layout="ZERO", saturation="NO_SAT", rounding="CAST_RINT"):
    fields = f"RegLayout::{layout}, SatMode::{saturation}, MaskMergeMode::ZEROING, RoundMode::{rounding}"
    return f"static constexpr CastTrait {name} = {{{fields}}};"


# The type, the code, and what `z` starts with, from the first registers `a` and `b` and all of `x` and `y`.
CASES = {
    "chain": (
        "float",
        "Sub(c, a, b, all); Abs(c, c, all); Adds(c, c, 1, all); Sqrt(c, c, all); Log(d, c, all); Exp(c, d, all);"
        "Div(d, a, c, all); Maxs(d, d, -1.5f, all);" + BOTH,
        lambda a, b, **_: np.r_[(r := np.sqrt(abs(f8(a) - b) + 1)), np.maximum(a / r, -1.5)].astype("f4"),
    ),
    "fused": (
        "float",
        "c = a; MulAddDst(c, a, b, all); Axpy(c, b, 2, all); Move(d, b); MulDstAdd(d, a, a, all);" + BOTH,
        lambda a, b, **_: np.r_[a + a * b + 2 * b, b * a + a],
    ),
    "zeroing_and_merging": (
        "half",
        "m = First<T>(70); Add(c, a, b, m); d = a; Min<T, MERGE>(d, a, b, m);" + BOTH,
        lambda a, b, **_: np.r_[lowest((a + b)[:70], 128), np.minimum(a, b)[:70], a[70:]],
    ),
    "tail": (
        "float",
        "uint32_t left = 139; for (uint16_t i = 0; i < 3; ++i) { m = UpdateMask<T>(left);"
        "LoadAlign<T, UPDATE>(a, x, 64); Muls(a, a, i + 1.f, m); StoreAlign<T, UPDATE>(z, a, 64, m); }",
        lambda x, **_: x[:139] * (np.arange(139) // 64 + 1).astype("f4"),
    ),
    "tail_past_the_tensor": (
        "float",
        "LoadAlign(a, x + 248); Neg(c, a, all); m = First<T>(8); StoreAlign(z + 248, c, m);",
        lambda x, **_: placed("f4", slice(248, None), -x[248:]),
    ),
    "rows_in_place": (
        "float",
        "m = First<T>(40); for (int i = 0; i < 4; ++i) { LoadAlign(a, x + 40 * i); Adds(c, a, 1, m);"
        "StoreAlign(x + 40 * i, c, m); } LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>(); LoadAlign(c, x + 32);"
        + OUT,
        lambda x, **_: x[32:96] + 1,
    ),
    "one_mask_for_two_widths": (
        "int16_t",
        "m = CreateMask<int32_t, MaskPattern::M3>(); StoreAlign(z, a, m);",
        lambda a, **_: placed("i2", slice(0, 128, 6), a[::6]),
    ),
    "compared_store": (
        "float",
        "Compare<T, CMPMODE::GT>(m, a, b, all); Compares<T, CMPMODE::LT>(n, a, 2, all); And(m, m, n, all);"
        "StoreAlign(z, a, m);",
        lambda a, b, **_: np.where((a > b) & (a < 2), a, blank("f4", 64)),
    ),
    "select": (
        "half",
        "CompareScalar<T, CMPMODE::GE>(m, a, 0, all); MaskNot(n, m, all); Select(c, a, b, n); d = b; Move(d, a, m);"
        + BOTH,
        lambda a, b, **_: np.r_[np.where(a < 0, a, b), np.where(a >= 0, a, b)],
    ),
    "address_registers": (
        "int32_t",
        "for (uint16_t i = 0; i < 2; ++i) for (uint16_t j = 0; j < 2; ++j) {"
        "DataCopy(a, x, CreateAddrReg<T>(i, 64, j, 128)); DataCopy(z, a, CreateAddrReg<T>(i, 128, j, 64), all); }",
        lambda x, **_: x.reshape(2, 2, 64).transpose(1, 0, 2).ravel(),
    ),
    "broadcast_loads": (
        "uint16_t",
        "LoadAlign<T, LoadDist::DIST_BRC_B16>(c, x + 3); LoadAlign<T, LoadDist::DIST_BLK>(d, x + 16);"
        + BOTH
        + "LoadAlign<T, "
        "LoadDist::DIST_E2B_B16>(c, x + 8); LoadAlign<T, LoadDist::DIST_US_B16>(d, x); z += 256;" + BOTH,
        lambda x, **_: np.r_[x[[3] * 128], np.tile(x[16:32], 8), x[8:16].repeat(16), x[:64].repeat(2)],
    ),
    "pairs": (
        "float",
        "LoadAlign<T, LoadDist::DIST_DINTLV_B32>(c, d, x); StoreAlign<T, StoreDist::DIST_INTLV_B32>(z, d, c, all);",
        lambda x, **_: weave(x[1:128:2], x[:128:2]),
    ),
    "blocks": (
        "float",
        "m = First<T>(17); LoadAlign<T, DataCopyMode::DATA_BLOCK_COPY>(c, x, 3, m);"
        "StoreAlign<T, DataCopyMode::DATA_BLOCK_COPY, PostLiteral::POST_MODE_NORMAL>(z, c, 2, 1, m);",
        lambda x, **_: placed("f4", np.r_[8:16, 24:32, 40:48], x[np.r_[:8, 24:32, 48:56]]),
    ),
    "unaligned": (
        "half",
        "UnalignRegForLoad in; UnalignRegForStore out; x += 3, z += 5; LoadUnAlignPre(in, x);"
        "for (int i = 0; i < 3; ++i) { LoadUnAlign(c, in, x, 101); StoreUnAlign(z, c, out, 101); }"
        "StoreUnAlignPost(z, out, 0); Load(d, y + 1); Store(z + 7, d, 3);",
        lambda x, y, **_: placed("f2", np.r_[5:308, 315:318], np.r_[x[3:306], y[1:4]]),
    ),
    "first_element": (
        "float",
        "Reduce<ReduceType::MAX>(c, a, all); ReduceSum(d, a, First<T>(10));"
        "StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>(z + 1, c, all);"
        "StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>(z, d, all);",
        lambda a, **_: np.array([f8(a[:10]).sum(), a.max()], "f4"),
    ),
    "group_reductions": (
        "float",
        "ReduceDataBlock<ReduceType::MIN>(c, a, all); PairReduceElem(d, a, all);" + BOTH,
        lambda a, **_: np.r_[lowest(a.reshape(8, 8).min(axis=1), 64), lowest(a[::2] + a[1::2], 64)],
    ),
    "widen": (
        "half",
        cast("even") + cast("odd", "ONE") + "RegTensor<float> e, f; LoadAlign<T, LoadDist::DIST_UNPACK_B16>(c, x);"
        "Cast<float, T, even>(e, c, all); Cast<float, T, odd>(f, b, all);"
        "StoreAlign((float*)z, e, all); StoreAlign((float*)z + 64, f, all);",
        lambda a, b, **_: np.r_[a[:64], b[1::2]].astype("f4"),
    ),
    "narrow": (
        "float",
        cast("down", rounding="CAST_FLOOR") + "RegTensor<int16_t> e; m = First<T>(21); Cast<int16_t, T, down>(e, a, m);"
        "StoreAlign<int16_t, StoreDist::DIST_PACK_B32>((int16_t*)z, e, m);",
        lambda a, **_: np.floor(a[:21]).astype("i2"),
    ),
    "saturation": (
        "int32_t",
        cast("wrap") + "for (int own = 0; own < 2; ++own) { SetCtrlSpr<60, 60>(!own); __VEC_SCOPE__ { RegTensor<T> a;"
        "RegTensor<uint8_t> e; MaskReg all = CreateMask<T>(); LoadAlign(a, x); Cast<uint8_t, T, wrap>(e, a, all);"
        "StoreAlign<uint8_t, StoreDist::DIST_PACK4_B32>((uint8_t*)z + 64 * own, e, all); } }",
        lambda a, **_: np.r_[a.clip(0, 255), a].astype("u1"),
    ),
    "truncate_and_scale": (
        "float",
        "Truncate<T, RoundMode::CAST_CEIL>(c, a, all);"
        "MulsCast<half, T, T, RegLayout::ONE>((RegTensor<half>&)d, a, 4, all);" + BOTH,
        lambda a, **_: np.r_[np.ceil(a).view("f2"), weave(np.zeros(64), 4 * a).astype("f2")],
    ),
    "exp_sub": (
        "half",
        "RegTensor<float> e; ExpSub<float, T, RegLayout::ONE>(e, a, b, all); StoreAlign((float*)z, e, all);",
        lambda a, b, **_: np.exp(f8(a) - b)[1::2].astype("f4"),
    ),
    "shifts": (
        "int32_t",
        "Arange(d, 0); ShiftRight(c, a, d, all); ShiftLefts(d, a, int16_t(3), all);" + BOTH,
        lambda a, **_: np.r_[a.astype("i8") >> I64, a << 3].astype("i4"),
    ),
    "carries": (
        "uint32_t",
        "Add(m, c, a, b, all); SubC(n, d, a, b, m, all);" + BOTH + "StoreAlign(z + 128, n);",
        lambda a, b, **_: np.r_[
            a + b,
            (total := a.astype("u8") + ~b + (a.astype("u8") + b >> 32)).astype("u4"),
            bits(weave(total >> 32, *np.zeros((3, 64), "u8"))).view("u4"),
        ],
    ),
    "wide_product": (
        "int32_t",
        "Mull(c, d, a, b, all);" + BOTH,
        lambda a, b, **_: np.r_[a * b, a.astype("i8") * b >> 32].astype("i4"),
    ),
    "shuffles": (
        "int16_t",
        "c = a, d = b; Interleave(c, d, c, d);" + BOTH + "DeInterleave(c, d, a, b); z += 256;" + BOTH,
        lambda a, b, **_: np.r_[weave(a, b), a[::2], b[::2], a[1::2], b[1::2]],
    ),
    "pack": (
        "int32_t",
        "Pack<uint16_t, T, HighLowPart::HIGHEST>((RegTensor<uint16_t>&)c, a); UnPack(d, (RegTensor<int16_t>&)b);"
        + BOTH,
        lambda a, b, **_: np.r_[np.zeros(32, "i4"), a.astype("u2").view("i4"), b.view("i2")[:64]],
    ),
    "fills": (
        "int16_t",
        "Arange<T, IndexOrder::DECREASE_ORDER>(c, 5); Duplicate<T, HighLowPart::HIGHEST>(d, a, all);"
        "Duplicate<T, MERGE>(d, 7, CreateMask<T, MaskPattern::Q>());" + BOTH,
        lambda a, **_: np.r_[132:4:-1, [7] * 32, [a[-1]] * 96].astype("i2"),
    ),
    "gather_and_scatter": (
        "uint32_t",
        "Arange((RegTensor<int32_t>&)d, 0); Muls(d, d, 3, all); Gather(c, x, d, all); Gather(a, c, d);"
        "Scatter(z, a, d, First<T>(50));",
        lambda x, **_: placed("u4", 3 * I64[:50], x[3 * (3 * I64[:50] % 64)]),
    ),
    "gather_blocks": (
        "half",
        "RegTensor<int32_t> at; Arange(at, 1); Muls(at, at, 96, all);"
        "GatherB(c, x, (RegTensor<uint32_t>&)at, First<float>(7));" + OUT,
        lambda x, **_: lowest(x.reshape(-1, 16)[3:22:3].ravel(), 128),
    ),
    "histograms": (
        "uint8_t",
        "RegTensor<uint16_t> e, f; Duplicate(e, 1); Duplicate(f, 0); m = First<T>(200);"
        "Histograms<T, uint16_t, HistogramsBinType::BIN0, HistogramsType::FREQUENCY>(e, a, m);"
        "Histograms<T, uint16_t, HistogramsBinType::BIN1, HistogramsType::ACCUMULATE>(f, a, m);"
        "StoreAlign((uint16_t*)z, e, all); StoreAlign((uint16_t*)z + 128, f, all);",
        lambda a, **_: np.r_[(n := np.bincount(a[:200], minlength=256))[:128] + 1, n.cumsum()[128:]].astype("u2"),
    ),
    "unsqueeze": (
        "int32_t",
        "Compares<T, CMPMODE::GT>(m, a, 0, all); Unsqueeze(c, m); Squeeze(d, a, m);" + BOTH,
        lambda a, **_: np.r_[0, (a > 0).cumsum()[:-1], lowest(a[a > 0], 64)].astype("i4"),
    ),
    "squeeze_and_count": (
        "float",
        "ClearSpr<SpecialPurposeReg::AR>(); KeepPositiveVf(x, z, 2); KeepPositiveVf(x + 128, z, 1);"
        "asc_vf_call<PutVf>(z + 255, GetSpr<SpecialPurposeReg::AR>());",
        lambda x, **_: placed("f4", np.r_[: (kept := x[:192][x[:192] > 0]).size, 255], np.r_[kept, kept.nbytes]),
    ),
    "masks_in_ub": (
        "uint8_t",
        "LoadAlign(m, x); LoadAlign<T, MaskDist::DIST_US>(n, y); Xor(m, m, n, all); StoreAlign(z, m);"
        "LoadAlign<T, MaskDist::DIST_DS>(n, y); StoreAlign<T, MaskDist::DIST_PACK>(z + 32, n);",
        lambda x, y, **_: np.r_[bits(unpacked(x[:32]) ^ unpacked(y[:16]).repeat(2)), bits(unpacked(y[:64])[::4])],
    ),
    "mask_shapes": (
        "uint16_t",
        "MaskGenWithRegTensor<T, 2>(m, a); StoreAlign(z, m); UnPack<HighLowPart::HIGHEST>(n, m); StoreAlign(z + 16, n);"
        "Interleave<float>(m, n, m, all); StoreAlign(z + 32, m);",
        lambda a, **_: bits(
            np.r_[
                (m := unpacked(a[16:24]).repeat(2)),
                weave(m[128:], 0 * m[128:]),
                np.c_[m[:128].reshape(-1, 4), np.ones((32, 4), "u1")].ravel(),
            ]
        ),
    ),
    "vector_mask": (
        "float",
        "SetVectorMask<T>(0, 0b1101);"
        "__VEC_SCOPE__ { RegTensor<T> a; LoadAlign(a, x); StoreAlign(z, a, MoveMask<T>()); }",
        lambda a, **_: placed("f4", [0, 2, 3], a[[0, 2, 3]]),
    ),
    "register_pairs": (
        "int64_t",
        "RegTensor<T, RegTraitNumTwo> e, f; uint32_t count = 45; m = UpdateMask<T, RegTraitNumTwo>(count);"
        "LoadAlign(e, x); LoadAlign(f, y); Sub(e, e, f, m); StoreAlign(z, f, m); StoreAlign(z + 32, f, First<T>(4));"
        "LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>(); StoreAlign(z, e, m);",
        lambda x, y, **_: x[:45] - y[:45],
    ),
    "plain_calls_are_apart": (
        "float",
        "PutVf(x, 3); KeepPositiveVf(x, z, 0); VF_CALL<CopyVf>(x, z);",
        lambda a, **_: np.r_[3, a[1:]].astype("f4"),
    ),
}
HELPERS = """
__simd_vf__ inline void KeepPositiveVf(__ubuf__ float* from, __ubuf__ float* to, uint16_t passes) {
  RegTensor<float> values, kept;
  MaskReg positive, all = CreateMask<float>();
  UnalignRegForStore rest;
  for (uint16_t i = 0; i < passes; ++i) {
    LoadAlign(values, from + 64 * i);
    Compares<float, CMPMODE::GT>(positive, values, 0, all);
    Squeeze<float, GatherMaskMode::STORE_REG>(kept, values, positive);
    StoreUnAlign(to, kept, rest);
  }
  StoreUnAlignPost(to, rest);
}
__simd_vf__ inline void PutVf(__ubuf__ float* to, float value) {
  MicroAPI::RegTensor<float> r;
  MicroAPI::Duplicate(r, value);
  MicroAPI::Store(to, r, 1);
}
__simd_vf__ inline void CopyVf(__ubuf__ float* from, __ubuf__ float* to) {
  RegTensor<float> r;
  LoadAlign(r, from);
  StoreAlign(to, r, CreateMask<float>());
}
"""
KERNELS = RegisterKernels(CASES, HELPERS)


@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name):
    kind, _, reference = CASES[name]
    dtype, random = np.dtype(TYPES[kind]), np.random.default_rng(1)
    if dtype.kind == "f":  # in sixteenths, so that sums and products are exact
        x, y = (random.integers(-64, 64, (2, BYTES // dtype.itemsize)) / 16).astype(dtype)
    else:
        x, y = random.integers(0, 256, (2, BYTES), np.uint8).view(dtype)
    lanes = 256 // dtype.itemsize
    expected = reference(a=x[:lanes], b=y[:lanes], x=x, y=y)
    z, run = KERNELS(name, x, y)
    found = z[: expected.nbytes].view(expected.dtype)
    if name in ("chain", "exp_sub"):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    else:
        np.testing.assert_array_equal(found, expected)
    assert (z[expected.nbytes :] == 0x55).all()
    assert not run.warnings
