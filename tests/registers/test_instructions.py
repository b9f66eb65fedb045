"""Each instruction and pattern against numpy."""

import ml_dtypes
import numpy as np
import pytest
from support.registers import values

from ascendsim import a5
from ascendsim.a5 import (
    DT,
    CastConfig,
    CompareMode,
    LoadDist,
    MaskReg,
    MaskType,
    Reg,
    RegLayout,
    RegList,
    RoundMode,
    StoreDist,
    Var,
    micro,
    vf,
)

RNG = np.random.default_rng(0)
A, B, C = RNG.uniform(0.5, 2, (3, 64)).astype(np.float32) * np.float32([[1], [-1], [1]])
MIXED = RNG.standard_normal(64).astype(np.float32)
INTS = RNG.integers(-1000, 1000, (2, 64)).astype(np.int32)
LANE = np.arange(64)


def loaded(view):
    reg = Reg(view.dtype)
    reg <<= view
    return reg


def on_registers(body, *arrays):
    """The first register after `body(*registers)`."""

    @vf
    def function(*views):
        registers = [loaded(view) for view in views]
        body(*registers)
        a5.vf_barrier(a5.VfPipe.LOAD, a5.VfPipe.STORE)
        a5.reg_to_ub(views[0], registers[0])

    return values(function, *arrays)[0]


def bits(make):
    """The lanes that are on in the float mask that `make()` returns."""
    return on_registers(lambda r: a5.dup(r, 1.0, make()), A) == 1


def low(results):
    return np.pad(np.ravel(results), (0, 64 - np.size(results)))


a, b, c, mixed = (x.astype(np.float64) for x in (A, B, C, MIXED))
FLOAT_CASES = {
    "add": ((A, B), a + b),
    "sub": ((A, B), a - b),
    "mul": ((A, B), a * b),
    "div": ((A, B), a / b),
    "vmax": ((A, MIXED), np.maximum(a, mixed)),
    "vmin": ((A, MIXED), np.minimum(a, mixed)),
    "prelu": ((MIXED, A), np.where(mixed > 0, mixed, mixed * a)),
    "expsub": ((A, B), np.exp(a - b)),
    "abssub": ((MIXED, A), np.abs(mixed - a)),
    "muladddst": ((A, B), a * b + c),
    "muldstadd": ((A, B), c * a + b),
    "exp": ((B,), np.exp(b)),
    "sqrt": ((A,), np.sqrt(a)),
    "neg": ((A,), -a),
    "abs": ((MIXED,), np.abs(mixed)),
    "relu": ((MIXED,), np.maximum(mixed, 0)),
    "ln": ((A,), np.log(a)),
    "log": ((A,), np.log(a)),
    "log2": ((A,), np.log2(a)),
    "log10": ((A,), np.log10(a)),
    "vcopy": ((A,), a),
    "dup": ((A,), np.full(64, a[0])),
    "adds": ((A, 3), a + 3),
    "muls": ((A, 0.3), a * 0.3),
    "vmaxs": ((A, 1), np.maximum(a, 1)),
    "vmins": ((A, 1), np.minimum(a, 1)),
    "lrelu": ((MIXED, 0.1), np.where(mixed > 0, mixed, mixed * 0.1)),
    "axpy": ((A, 0.5), c + a * 0.5),
}


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_arithmetic_zeroes_the_lanes_that_are_off(name):
    operands, expected = FLOAT_CASES[name]
    scalars = [x for x in operands if np.isscalar(x)]

    def body(dst, *sources):
        getattr(a5, name)(dst, *sources, *scalars, mask=MaskReg(DT.float, MaskType.LOWHALF))

    got = on_registers(body, C, *(x for x in operands if not np.isscalar(x)))
    np.testing.assert_allclose(got, np.where(LANE < 32, expected, 0), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda x, y: a5.vand(x, x, y), INTS[0] & INTS[1]),
        (lambda x, y: a5.vor(x, x, y), INTS[0] | INTS[1]),
        (lambda x, y: a5.vxor(x, x, y), INTS[0] ^ INTS[1]),
        (lambda x, y: a5.vnot(x, y), ~INTS[1]),
        (lambda x, y: a5.shiftls(x, y, 3), INTS[1] * 8),
        (lambda x, y: a5.shiftrs(x, y, 3), INTS[1] // 8),
        (lambda x, y: a5.div(x, y, 7), np.trunc(INTS[1] / 7)),
        (lambda x, y: a5.arange(x, 5), 5 + LANE),
        (lambda x, y: a5.arange(x, 5, increase=False), 5 - LANE),
        (lambda x, y: a5.gather(x, x, y & 63), INTS[0][INTS[1] & 63]),
        (lambda x, y: a5.gather_mask(x, x, y > 0), low(INTS[0][INTS[1] > 0])),
        (lambda x, y: a5.interleave(x, y, x, y), INTS.T.ravel()[:64]),
        (lambda x, y: a5.interleave(y, x, x, y), INTS.T.ravel()[64:]),
        (lambda x, y: a5.deinterleave(x, y, x, y), INTS.ravel()[::2]),
        (lambda x, y: a5.deinterleave(y, x, x, y), INTS.ravel()[1::2]),
        (lambda x, y: micro.select(x, x, y, x > y), INTS.max(axis=0)),
    ],
)
def test_integers_and_permutations(body, expected):
    np.testing.assert_array_equal(on_registers(body, *INTS), expected)


@pytest.mark.parametrize("name", ["cadd", "cmax", "cmin", "cgadd", "cgmax", "cgmin", "cpadd"])
def test_reductions_leave_out_the_lanes_that_are_off(name):
    groups = 32 if name == "cpadd" else 8 if name.startswith("cg") else 1
    kept = np.ma.array(b, mask=LANE % 3 != 0).reshape(groups, -1)
    expected = getattr(kept, name[-3:].replace("add", "sum"))(axis=1).filled(0)
    got = on_registers(lambda r: getattr(a5, name)(r, r, MaskReg(DT.float, MaskType.MULTI3)), B)
    if name in ("cmax", "cmin"):
        expected = [*expected, np.uint32(getattr(kept, f"arg{name[1:]}")()).view(np.float32)]
    np.testing.assert_allclose(got, low(expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda x, y: (x + y) * x - y / x, (a + b) * a - b / a),
        (lambda x, y: 1 - 2 * x + 3 / y - x / 4 - Var(2.0) * -y, 1 - 2 * a + 3 / b - a / 4 + 2 * b),
        (lambda x, y: (x - x.cmax().dup()).exp().vmaxs(0.5), np.maximum(np.exp(a - a.max()), 0.5)),
        (lambda x, y: ((x > 1) & ~(y < -1)).select(x, 7), np.where((a > 1) & (b >= -1), a, 7)),
        (lambda x, y: (x > 1) * (x + y) + abs(y) * (x <= 1), np.where(a > 1, a + b, -b)),
        (lambda x, y: a5.maximum(x, 1.0) + a5.minimum(x, y), np.maximum(a, 1) + b),
        (lambda x, y: (x * 10).astype(DT.int, CastConfig(RoundMode.FLOOR)).cast(), np.floor(a * 10)),
        (lambda x, y: 2.5, np.full(64, 2.5)),
        (lambda x, y: y, b),
    ],
)
def test_expressions(formula, expected):
    got = on_registers(lambda x, y: x.__ilshift__(formula(x, y)), A, B)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def test_a_scalar_is_rounded_to_half_first():
    got = on_registers(lambda r: a5.adds(r, r, 2049.0), np.ones(128, np.float16))
    assert set(got) == {2048}  # 2049 rounds to 2048, and so does 1 + 2048; unrounded it would be 2050


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (MaskType.ALL, LANE >= 0),
        (MaskType.NONE, LANE < 0),
        (MaskType.LOWEST3, LANE < 3),
        (MaskType.LOWEST128, LANE >= 0),
        (MaskType.LOWQUAT, LANE < 16),
        (MaskType.MULTI4, LANE % 4 == 0),
    ],
)
def test_new_masks(kind, expected):
    np.testing.assert_array_equal(bits(lambda: MaskReg(DT.float, kind)), expected)


HALF, THIRD, FOURTH = LANE < 32, LANE % 3 == 0, LANE % 4 == 0


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda d, h, t: a5.mask_not(d, t, mask=h), np.where(HALF, ~THIRD, FOURTH)),
        (lambda d, h, t: a5.mask_mov(d, t, mask=h), np.where(HALF, THIRD, FOURTH)),
        (lambda d, h, t: a5.mask_and(d, h, t), HALF & THIRD),
        (lambda d, h, t: a5.mask_or(d, h, t), HALF | THIRD),
        (lambda d, h, t: a5.mask_xor(d, d, t, mask=h), FOURTH ^ (HALF & THIRD)),
        (lambda d, h, t: a5.mask_sel(d, t, ~t, mask=h), np.where(HALF, THIRD, ~THIRD)),
        (lambda d, h, t: a5.mask_pack(d, t), low(THIRD[::2])),
        (lambda d, h, t: a5.mask_pack(d, t, low_part=False), np.roll(low(THIRD[::2]), 32)),
        (lambda d, h, t: a5.mask_unpack(d, t), LANE % 6 == 0),
        (lambda d, h, t: a5.mask_unpack(d, t, low_part=False), LANE % 6 == 2),
        (lambda d, h, t: a5.mask_interleave(d, h, h, t), np.stack((HALF, THIRD), 1).ravel()[:64]),
        (lambda d, h, t: a5.mask_deinterleave(h, d, h, t), np.append(HALF, THIRD)[1::2]),
        (lambda d, h, t: d.__ilshift__(h ^ t | d), HALF ^ THIRD | FOURTH),
        (lambda d, h, t: d.__ilshift__(Var(5)), LANE < 5),
    ],
)
def test_mask_logic(body, expected):
    def make():
        masks = [MaskReg(DT.float, kind) for kind in (MaskType.MULTI4, MaskType.LOWHALF, MaskType.MULTI3)]
        body(*masks)
        return masks[0]

    np.testing.assert_array_equal(bits(make), expected)


@pytest.mark.parametrize("mode", CompareMode)
def test_compare_is_false_for_nan_and_clears_bits_that_are_off(mode):
    x = np.resize(np.float32([0, 1, 2, np.nan]), 64)

    def body(r):
        result = MaskReg(DT.float)
        a5.compare(result, r, 1.0, mode, mask=MaskReg(DT.float, MaskType.LOWHALF))
        a5.dup(r, 1.0, result)

    truth = {"LT": "1000", "LE": "1100", "GT": "0010", "GE": "0110", "EQ": "0100", "NE": "1010"}[mode.name]
    assert on_registers(body, x).tolist() == [int(bit) for bit in truth * 8 + "0" * 32]


def test_update_mask_counts_down_a_copy_of_the_callers_var():
    @vf
    def fill(x, count):
        mask, r = MaskReg(DT.float), Reg(DT.float)
        for i in a5.range(3):
            a5.update_mask(mask, count)
            a5.dup(r, 1.0, mask)
            x[i * 64] <<= r

    def twice(x, y):
        count = Var(70, DT.uint32)
        fill(x, count)
        fill(y, count)

    for got in values(twice, np.ones(192, np.float32), np.ones(192, np.float32)):
        np.testing.assert_array_equal(got, np.arange(192) < 70)


U = np.arange(1, 513, dtype=np.int16)
I16 = np.arange(128)


@pytest.mark.parametrize("form", ["method", "function", "continuous"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("single", np.full(128, U[16])),
        ("unpack", np.where(I16 % 2, 0, U[16 + I16 // 2])),
        ("unpack4", np.where(I16 % 4, 0, U[16 + I16 // 4])),
        ("upsample", U[16 + I16 // 2]),
        ("downsample", U[16 + I16 * 2]),
        ("brcb", U[16 + I16 // 16]),
    ],
)
def test_load_patterns(name, expected, form):
    @vf
    def function(out, u):
        r = Reg(DT.int16)
        if form == "method":
            r <<= getattr(u[16], name)()
        elif form == "function":
            getattr(a5, f"ub_to_reg_{name}")(r, u[16])
        else:
            a5.ub_to_reg_continuous(r, u[16], LoadDist(name))
        out <<= r

    np.testing.assert_array_equal(values(function, U[:128], U)[0], expected)


@pytest.mark.parametrize(
    ("store", "positions", "lanes"),
    [
        (lambda t, r: t[3].__ilshift__(r.single_value()), [3], [0]),
        (lambda t, r: t.__ilshift__(r.downsample()), I16[:64], I16[::2]),
        (lambda t, r: a5.reg_to_ub_pack4(t, r), I16[:32], I16[::4]),
        (lambda t, r: a5.reg_to_ub(t, r, 3), I16 // 16 * 48 + I16 % 16, I16),
        (lambda t, r: t.__ilshift__(MaskReg(DT.half, MaskType.LOWEST3) * r), I16[:16], I16[:16]),
        (
            lambda t, r: a5.reg_to_ub_continuous(t, r, MaskReg(DT.half, MaskType.LOWHALF), StoreDist.DOWNSAMPLE),
            I16[:32],
            I16[:64:2],
        ),
        (lambda t, r: a5.reg_to_ub(t, r, mask=r > 100), I16[96:], I16[96:]),
        (lambda t, r: a5.reg_to_ub_scatter(t[1], r, (r * 2).reinterpret(DT.uint16), r < 4), [3, 5, 7], [0, 1, 2]),
    ],
)
def test_stores_touch_nothing_else(store, positions, lanes):
    expected = np.full(512, -1, np.int16)
    expected[positions] = U[lanes]
    got = values(vf(lambda t, u: store(t, loaded(u))), np.full(512, -1, np.int16), U)[0]
    np.testing.assert_array_equal(got, expected)


def test_strided_masked_and_indexed_loads():
    @vf
    def function(out, u):
        r, index = Reg(DT.int16), Reg(DT.int16)
        a5.ub_to_reg(r, u, 2, MaskReg(DT.int16, MaskType.LOWEST32))
        out[0] <<= r
        index.arange(127, increase=False)
        r.ub_gather(u[1], (index * 3).reinterpret(DT.uint16), MaskReg(DT.int16, MaskType.LOWEST3))
        out[128] <<= r

    expected = np.zeros(256)
    expected[:32], expected[128:131] = np.append(U[:16], U[32:48]), U[[382, 379, 376]]
    np.testing.assert_array_equal(values(function, U[:256], U)[0], expected)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int16])
def test_assignment_widens_loads_and_narrows_stores(narrow):
    @vf
    def function(x, y):
        r = Reg(DT.float)
        r <<= x
        y <<= r * 1.5

    x = (MIXED * 10).astype(narrow)
    exact = x.astype(np.float64) * 1.5
    expected = (np.rint(exact) if narrow is np.int16 else exact).astype(narrow)
    np.testing.assert_array_equal(values(function, x, x)[1], expected)


def test_cast_layouts_rounding_and_saturation():
    @vf
    def function(narrow, wide):
        h, f = Reg(DT.half), loaded(wide)
        a5.cast(h, f, CastConfig(RoundMode.AWAY_FROM_ZERO, RegLayout.ONE, saturate=True))
        narrow <<= h
        wide <<= h.astype(DT.float, CastConfig(reg_layout=RegLayout.ONE))

    narrow, wide = values(function, np.ones(128, np.float16), np.resize(np.float32([2049, 1e6]), 64))
    assert narrow.tolist() == [0, 2050, 0, 65504] * 32
    assert wide.tolist() == [2050, 65504] * 32


def test_reglist_softmax():
    @vf
    def softmax(x):
        row, total = RegList(DT.float, 3), Reg(DT.float)
        for r in a5.range(4):
            row <<= x[r : r + 1, :]
            row <<= (row - row.cmax().dup()).exp()
            total <<= row.cadd()
            row[1] <<= row[1] * 1.0
            x[r : r + 1, :] <<= row / total.dup()

    x = RNG.standard_normal((4, 192)).astype(np.float32)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(values(softmax, x)[0], weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)


def test_a_reglist_reads_its_sources_before_it_is_written():
    @vf
    def function(x):
        pair = RegList(DT.float, 2)
        pair <<= x
        pair <<= pair - pair[0]
        a5.axpy(pair, pair[1], 2.0)
        x <<= pair

    np.testing.assert_allclose(values(function, np.append(A, B))[0], np.append(2 * (b - a), 3 * (b - a)), rtol=1e-6)


def test_control_flow_nested_functions_and_closures():
    @vf()
    def add_to(total, view, weight):
        total += loaded(view) * weight

    def outer(out, x):
        skipped = a5.GetSubBlockIdx() + 1

        @vf
        def function(count):
            total = Reg(DT.float)
            total.fill(0)
            for i in a5.range(100):
                if i == count:
                    break
                if i != skipped:
                    add_to(total, x[i : i + 1, :], i + 0.5)
            a5.reg_to_ub(out, total)

        function(3)

    np.testing.assert_allclose(values(outer, A, np.stack((A, B, C)))[0], a * 0.5 + c * 2.5, rtol=1e-6)


def test_names_mean_the_ub_forms_outside_a_register_function():
    def on_ub(x, y):
        a5.exp(x, x)
        a5.add(x, x, y)
        x <<= a5.maximum(x, 2.0)

    np.testing.assert_allclose(values(on_ub, A, B)[0], np.maximum(np.exp(a) + b, 2), rtol=1e-6)
