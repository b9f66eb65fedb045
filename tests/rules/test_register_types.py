"""Register instructions are silent exactly on the types that the chip has, and compute the right values there.

The expected tables are typed in from the vendor's reference, and not read from configs/rules.
"""

import itertools
import random

import ml_dtypes
import numpy as np
import pytest
from support.registers import launch

import ascendsim
from ascendsim import a5
from ascendsim.a5 import DT, CastConfig, CompareMode, MaskReg, MaskType, Reg, RoundMode, vf

TYPES = {
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
WIDE = "i16 u16 i32 u32 i64 u64"
INTEGERS = f"i8 u8 {WIDE}"
LEGAL = {
    name: types.split()
    for names, types in {
        "add sub vmax vmin adds vmaxs vmins compare select interleave": f"{INTEGERS} f16 bf16 f32",
        "mul muladddst": f"{WIDE} f16 bf16 f32",
        "muls div cmax cmin": f"{WIDE} f16 f32",
        "abs neg arange": "i8 i16 i32 i64 f16 f32",
        "relu": "i32 i64 f16 f32",
        "exp ln log2 log10 sqrt lrelu prelu cpadd": "f16 f32",
        "expsub": "f32",
        "abssub": "i64 f16 f32",
        "axpy": "i64 u64 f16 f32",
        "muldstadd": "f16 bf16 f32",
        "vand vor vxor shiftls shiftrs": INTEGERS,
        "vnot": f"{INTEGERS} f16 f32",
        "cgmax cgmin": "i16 u16 i32 u32 f16 f32",
        "cadd": "i32 u32 i64 u64 f16 f32",
        "cgadd": "i32 u32 f16 f32",
        "gather_mask": "i8 u8 i16 u16 i32 u32 f16 f32",
        "dup": " ".join(TYPES),
    }.items()
    for name in names.split()
}
R = "TO_EVEN AWAY_FROM_ZERO FLOOR CEIL TRUNC"
EVERY_MODE = " ".join(mode.name for mode in RoundMode)
CASTS = {
    (source, target): modes.split()
    for source, targets, modes in (
        ("i8", "i16 i32 f16", EVERY_MODE),
        ("u8", "u16 u32 f16", EVERY_MODE),
        ("i16", "u8 i32 u32 f32", EVERY_MODE),
        ("i16", "f16", R),
        ("u16", "u8 u32", EVERY_MODE),
        ("i32", "u8 i16 u16 i64", EVERY_MODE),
        ("i32", "f32", R),
        ("u32", "u8 i16 u16", EVERY_MODE),
        ("i64", "i32", EVERY_MODE),
        ("i64", "f32", R),
        ("f16", "i8 u8 i16 i32 bf16", R),
        ("f16", "f32", EVERY_MODE),
        ("bf16", "i32 f16", R),
        ("bf16", "f32", EVERY_MODE),
        ("f32", "i16 i32 i64 bf16", R),
        ("f32", "f16", f"{R} ODD"),
        ("f32", "e4m3 e5m2", "TO_EVEN"),
        ("e4m3", "f32", EVERY_MODE),
        ("e5m2", "f32", EVERY_MODE),
    )
    for target in targets.split()
}


def loaded(view):
    register = Reg(view.dtype)
    register <<= view
    return register


def outcome(function, *arrays):
    """The first array after the call, or None if it was refused; and what the chip has against it."""
    try:
        result = launch(vf(function), *arrays)
    except ascendsim.KernelError as error:
        return None, error.diagnostics
    return result.outputs[0][0], [d for d in result.diagnostics if d.code == "unsupported"]


def on_registers(body, *arrays):
    def function(*views):
        registers = [loaded(view) for view in views]
        body(*registers)
        a5.reg_to_ub(views[0], registers[0])

    return outcome(function, *arrays)


def register_of(name, rng=None, low=1, high=9):
    dtype = TYPES[name]
    lanes = 256 // dtype.itemsize
    return (rng.integers(low, high, lanes) if rng else np.zeros(lanes)).astype(dtype)


def lowest(results, like):
    return np.append(results, np.zeros(len(like) - np.size(results), np.asarray(results).dtype))


def thirds(register):
    return MaskReg(register.dtype, MaskType.MULTI3)


def compared(d, a, b):
    hits = MaskReg(a.dtype)
    a5.compare(hits, a, b, CompareMode.GT)
    a5.dup(d, 1, hits)


def named(names, call, formulas):
    return {
        name: (lambda d, a, b, name=name: call(getattr(a5, name), d, a, b), formula)
        for name, formula in zip(names.split(), formulas, strict=True)
    }


# Each instruction's use on the registers (d, a, b), and its result from exact numbers.
USES = {
    **named(
        "add sub mul vmax vmin vand vor vxor prelu expsub abssub muladddst muldstadd",
        lambda f, d, a, b: f(d, a, b),
        [
            lambda d, a, b: a + b,
            lambda d, a, b: a - b,
            lambda d, a, b: a * b,
            lambda d, a, b: np.maximum(a, b),
            lambda d, a, b: np.minimum(a, b),
            lambda d, a, b: a & b,
            lambda d, a, b: a | b,
            lambda d, a, b: a ^ b,
            lambda d, a, b: np.where(a > 0, a, a * b),
            lambda d, a, b: np.exp(a - b),
            lambda d, a, b: abs(a - b),
            lambda d, a, b: a * b + d,
            lambda d, a, b: d * a + b,
        ],
    ),
    **named(
        "adds muls vmaxs vmins lrelu axpy shiftls shiftrs",
        lambda f, d, a, b: f(d, a, 3),
        [
            lambda d, a, b: a + 3,
            lambda d, a, b: a * 3,
            lambda d, a, b: np.maximum(a, 3),
            lambda d, a, b: np.minimum(a, 3),
            lambda d, a, b: np.where(a > 0, a, a * 3),
            lambda d, a, b: d + a * 3,
            lambda d, a, b: a * 8,
            lambda d, a, b: a // 8,
        ],
    ),
    **named(
        "exp ln log2 log10 sqrt",
        lambda f, d, a, b: f(d, b),
        [lambda d, a, b, f=f: f(b) for f in (np.exp, np.log, np.log2, np.log10, np.sqrt)],
    ),
    **named(
        "abs neg relu dup cadd cmax cmin cgadd cgmax cgmin cpadd",
        lambda f, d, a, b: f(d, a),
        [
            lambda d, a, b: abs(a),
            lambda d, a, b: -a,
            lambda d, a, b: np.maximum(a, 0),
            lambda d, a, b: a[[0] * len(a)],
            lambda d, a, b: lowest([a.sum()], a),
            lambda d, a, b: a.max(keepdims=True),
            lambda d, a, b: a.min(keepdims=True),
            lambda d, a, b: lowest(a.reshape(8, -1).sum(axis=1), a),
            lambda d, a, b: lowest(a.reshape(8, -1).max(axis=1), a),
            lambda d, a, b: lowest(a.reshape(8, -1).min(axis=1), a),
            lambda d, a, b: lowest(a[::2] + a[1::2], a),
        ],
    ),
    "div": (a5.div, lambda d, a, b: a / b if a.dtype == float else np.sign(a) * (abs(a) // b)),
    "vnot": (lambda d, a, b: a5.vnot(d, a), None),
    "arange": (lambda d, a, b: a5.arange(d, -128), lambda d, a, b: np.arange(len(a)) - 128),
    "compare": (compared, lambda d, a, b: (a > b) * 1),
    "select": (lambda d, a, b: a5.select(d, a, b, thirds(a)), lambda d, a, b: np.where(np.arange(len(a)) % 3, b, a)),
    "interleave": (lambda d, a, b: a5.interleave(d, b, a, b), lambda d, a, b: np.c_[a, b].ravel()[: len(a)]),
    "gather_mask": (lambda d, a, b: a5.gather_mask(d, a, thirds(a)), lambda d, a, b: lowest(a[::3], a)),
}


@pytest.mark.parametrize("name", LEGAL)
def test_an_instruction_is_silent_and_right_exactly_on_its_types(name):
    rng, (use, formula) = np.random.default_rng(list(name.encode())), USES[name]
    for kind, dtype in TYPES.items():
        # Integers fill enough of their width to show a detour through a float, and too little to overflow a sum.
        top = 1 << max(dtype.itemsize * 8 - 8, 6) if dtype.kind in "iu" else 9
        low = 0 if dtype.kind == "u" else -top
        arrays = register_of(kind, rng, low, top), register_of(kind, rng, low, top), register_of(kind, rng, 1, top)
        got, objections = on_registers(use, *arrays)
        assert (not objections) == (kind in LEGAL[name]), (kind, objections)
        assert all(d.code == "unsupported" and d.locations[0].file == __file__ for d in objections)
        if objections:
            continue
        if name == "vnot":
            assert (got.view(np.uint8) == 255 - arrays[1].view(np.uint8)).all(), kind
        elif dtype.kind in "iu":
            expected = formula(*(array.astype(object) for array in arrays))
            assert not any((int(x) - int(y)) % 256**dtype.itemsize for x, y in zip(got, expected, strict=False)), kind
        else:
            expected = formula(*(array.astype(float) for array in arrays))
            np.testing.assert_allclose(got[: len(expected)].astype(float), expected, 2 * ml_dtypes.finfo(dtype).eps)


@pytest.mark.parametrize("source", TYPES)
def test_a_cast_is_silent_and_right_exactly_on_its_pairs_and_modes(source):
    rng = random.Random(source)
    for target in TYPES:
        modes = CASTS.get((source, target), [])
        for mode in ["TO_EVEN", *rng.sample(EVERY_MODE.split(), 1 if len(modes) in (0, len(RoundMode)) else 8)]:
            x = register_of(source, np.random.default_rng(rng.getrandbits(32)))
            config = CastConfig(RoundMode[mode])

            def function(out, view, config=config):
                out <<= loaded(view).astype(out.dtype, config)

            got, objections = outcome(function, register_of(target), x)
            assert [d.severity for d in objections] == ["warning"] * (mode not in modes), (target, mode)
            count = min(len(x), len(got))
            assert (got[:: len(got) // count].astype(float) == x[:: len(x) // count].astype(float)).all()


def test_a_converting_assignment_is_a_cast_and_gets_the_chain_that_exists():
    def function(out, x):
        register = Reg(DT.float)
        register <<= x
        out <<= register

    assert outcome(function, register_of("f16"), register_of("bf16"))[1] == []
    load, store = outcome(function, register_of("u8"), register_of("i8"))[1]
    assert (load.locations[0].text, store.locations[0].text) == ("register <<= x", "out <<= register")
    assert "int8 to half to float" in load.message and "float to half to uint8" in store.message


def test_advice_on_a_type_uses_the_casts_that_registers_have():
    (warning,) = on_registers(lambda d: a5.cmax(d, d), register_of("bf16"))[1]
    assert warning.severity == "warning" and warning.message.endswith("Cast it first: bfloat16 to float")


@pytest.mark.parametrize(("narrow", "wide", "value"), [("i16", "i32", -30000), ("u16", "u32", 60000)])
@pytest.mark.parametrize(("name", "totals"), [("cadd", [64]), ("cgadd", [16] * 4)])
def test_16_bit_integers_sum_into_32_bits(name, totals, narrow, wide, value):
    def body(d, a):
        getattr(a5, name)(d, a, MaskReg(a.dtype, MaskType.LOWHALF))

    got, objections = on_registers(body, register_of(wide), np.full(128, value, TYPES[narrow]))
    assert not objections and got.tolist() == lowest(np.array(totals) * value, got).tolist()


def test_a_list_of_16_bit_integers_sums_into_32_bits():
    def function(out, x):
        row, total = a5.RegList(DT.int16, 3), Reg(DT.int)
        row <<= x
        total <<= row.cadd()
        out <<= total

    got, objections = outcome(function, register_of("i32"), np.full(384, 30000, np.int16))
    assert not objections and got[0] == 384 * 30000


def test_expsub_of_half_gives_float_from_the_even_lanes():
    a, b = (register_of("f16", np.random.default_rng(seed), -20, 20) for seed in (0, 1))

    def body(d, a, b):
        a5.expsub(d, a, b, MaskReg(DT.half, MaskType.LOWHALF))

    got, objections = on_registers(body, register_of("f32"), a, b)
    assert not objections
    np.testing.assert_allclose(got, lowest(np.exp(a.astype(float) - b)[:64:2], got), rtol=1e-6)


INDEXED = [("i8", "u16"), ("u8", "u16"), ("f16", "u16"), ("f32", "u32"), ("i64", "u32"), ("u64", "u64")]


@pytest.mark.parametrize(("data", "index"), INDEXED)
def test_gather_and_scatter_with_each_legal_index(data, index):
    rng = np.random.default_rng(0)
    table = register_of(data, rng, 0 if data[0] == "u" else -100, 100)
    count = min(len(table), 128)
    picks = np.resize(rng.permutation(len(table))[:count], len(register_of(index))).astype(TYPES[index])
    wide = {"i8": "i16", "u8": "u16"}.get(data, data)

    def gather(out, table, picks):
        register = Reg(out.dtype)
        register.ub_gather(table, loaded(picks), thirds(register))
        out <<= register

    got, objections = outcome(gather, register_of(wide), table, picks)
    expected = (table if wide == data else table.view(np.uint8))[picks[:count]]
    assert not objections and got.tolist() == np.where(np.arange(count) % 3, 0, expected).tolist()

    def scatter(out, table, picks):
        a5.reg_to_ub_scatter(out, loaded(table), loaded(picks))

    got, objections = outcome(scatter, register_of(data), table, picks)
    expected = register_of(data)
    expected[picks[:count]] = table[:: len(table) // count]
    assert not objections and got.tolist() == expected.tolist()


def test_no_other_index_is_taken_in_silence():
    legal = {1: ["u16"], 2: ["u16"], 4: ["u32"], 8: ["u32", "u64"]}
    for data, index in itertools.product(["i8", "bf16", "i32", "u64"], INTEGERS.split()):

        def function(out, table, picks):
            a5.reg_to_ub_scatter(out, loaded(table), loaded(picks))

        got, objections = outcome(function, register_of(data), register_of(data), register_of(index))
        assert (not objections) == (index in legal[TYPES[data].itemsize]), (data, index)
        assert got is not None or TYPES[data].itemsize != TYPES[index].itemsize
