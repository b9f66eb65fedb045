"""Draws operations on UB with their types and forms: silent exactly on the legal ones, and then right.

The expected types are typed in here from the vendor's reference, and never read from the simulator's tables.
"""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import on_ub

from ascendsim import KernelError, a2
from ascendsim.a2 import DT, CompareMode, Position, RoundMode, Tensor

CHIPS = "a2", "351x"
TYPES = {
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
WIDE, REST = "i16 u16 i32 u32 f16 bf16 f32", "i8 u8 i64 u64"
# On a2; on 351x; on 351x with a count. "a>b" has sources of type a and a result of type b.
LEGAL = {
    name: [column.split() for column in columns]
    for names, *columns in (
        ("add sub vmax vmin", "i16 i32 f16 f32", WIDE, REST),
        ("mul", "i16 i32 f16 f32", WIDE, "i64 u64"),
        ("div", "f16 f32", "i16 u16 i32 u32 f16 f32", "i64 u64"),
        ("adds vmaxs vmins", "i16 i32 f16 f32", "i16 i32 f16 bf16 f32", REST),
        ("muls", "i16 i32 f16 f32", "i16 i32 f16 bf16 f32", "i64 u64"),
        ("exp ln sqrt rsqrt lrelu", "f16 f32", "f16 f32", ""),
        ("rec", "f16 f32", "f16 f32", "i64 u64"),
        ("abs", "f16 f32", "i16 i32 f16 f32", "i8 i64"),
        ("relu", "i32 f16 f32", "i32 f16 f32", "i64"),
        ("muladddst", "f16 f32 f16>f32", "f16 f32 f16>f32", "i64 u64"),
        ("axpy", "f16 f32 f16>f32", "f16 f32 f16>f32 bf16", "i64 u64"),
        ("vand vor", "i16 u16 i8 u8", "i16 u16 i32 u32", REST),  # 8 bits on a2 were seen to work on a board
        ("vnot", "i16 u16", "i16 u16 i32 u32 f16 f32", REST),
        ("shiftls shiftrs", "i16 u16 i32 u32", "i16 u16 i32 u32", REST),
        ("dup", WIDE, WIDE, f"{REST} e4m3 e5m2"),
        ("brcb", WIDE, f"{WIDE} {REST}", ""),
        ("gather", WIDE, f"{WIDE} i64 u64", "i8 u8"),
        ("scatter", "", f"{WIDE} i64 u64", "i8 u8"),
        ("compare compare_scalar", "f16 f32", WIDE, REST),
        ("select", "f16 f32", WIDE, REST),
        ("cmax cmin", "f16 f32", "i16 u16 i32 u32 f16 f32", ""),
        ("cadd", "f16 f32", "i32 u32 f16 f32 i16>i32 u16>u32", ""),
        ("cgadd cgmax cgmin cpadd sort32 mergesort4 mergesort_2seq", "f16 f32", "f16 f32", ""),
    )
    for name in names.split()
}
S = 3  # the scalar operand
# The sources, and the result from the old destination and those, in Python's own numbers.
FORMULAS = {
    "add": ("ab", lambda d, a, b: a + b),
    "sub": ("ab", lambda d, a, b: a - b),
    "mul": ("ab", lambda d, a, b: a * b),
    "div": ("ab", lambda d, a, b: int(Fraction(a, b)) if isinstance(a, int) else a / b),
    "vmax": ("ab", lambda d, a, b: max(a, b)),
    "vmin": ("ab", lambda d, a, b: min(a, b)),
    "vand": ("ab", lambda d, a, b: a & b),
    "vor": ("ab", lambda d, a, b: a | b),
    "muladddst": ("ab", lambda d, a, b: d + a * b),
    "exp": ("a", lambda d, a, b: math.exp(a)),
    "ln": ("a", lambda d, a, b: math.log(a)),
    "sqrt": ("a", lambda d, a, b: math.sqrt(a)),
    "rsqrt": ("a", lambda d, a, b: a**-0.5),
    "rec": ("a", lambda d, a, b: int(1 / a) if isinstance(a, int) else 1 / a),
    "abs": ("a", lambda d, a, b: abs(a)),
    "relu": ("a", lambda d, a, b: max(a, 0)),
    "adds": ("as", lambda d, a, b: a + S),
    "muls": ("as", lambda d, a, b: a * S),
    "vmaxs": ("as", lambda d, a, b: max(a, S)),
    "vmins": ("as", lambda d, a, b: min(a, S)),
    "lrelu": ("as", lambda d, a, b: a if a > 0 else a * S),
    "axpy": ("as", lambda d, a, b: d + a * S),
    "shiftls": ("as", lambda d, a, b: a << S),
    "shiftrs": ("as", lambda d, a, b: a >> S),
    "dup": ("s", lambda d, a, b: S),
}
N = 512


def noise(rng, dtype, positive=False):
    """Never zero. Integers span their whole type, and floats are quarters whose sums are exact."""
    if dtype.kind in "iu":
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, N, dtype) >> rng.integers(0, 7, N, dtype)
        values[::16] = 1
        return np.where(values, values, 1)[None]
    return (rng.integers(1, 16, N) / 4 * (1 if positive else rng.choice([-1, 1], N))).astype(dtype)[None]


def exact(array):
    return (array if array.dtype.kind in "iu" else array.astype(np.float64)).ravel().tolist()


def assert_values(got, numbers):
    """Integers wrap, and floats are right to their last place."""
    got = got.ravel()[: len(numbers)]
    if got.dtype.kind in "iu":
        assert_array_equal(got, np.array([n % 2**64 for n in numbers], np.uint64).astype(got.dtype))
    else:
        assert_allclose(got.astype(np.float64), numbers, rtol=2 * float(ml_dtypes.finfo(got.dtype).eps))


def plan(name, rng, d, a, b, count, mode):
    """The call, the tensors that it takes beyond those three, and a function that gives the destination's numbers."""
    op, size, width = getattr(a2, name), a.itemsize, 256 // a.itemsize
    how, done = ({"count": count}, count) if count else ({}, N)
    old, x, y = map(exact, (d, a, b))
    if name in FORMULAS:
        sources, formula = FORMULAS[name]

        def call(d, a, b):
            op(d, *({"a": a, "b": b, "s": S}[source] for source in sources), **how)

        return call, [], lambda: [*map(formula, old[:done], x, y), *old[done:]]
    if name == "vnot":
        inverted = (~a.view(np.uint8)).view(a.dtype)
        return lambda d, a, _: op(d, a, **how), [], lambda: [*exact(inverted)[:done], *old[done:]]
    if name == "brcb":
        return lambda d, a, _: op(d, a, 1, 8, repeat=2), [], lambda: [v for v in x[:16] for _ in range(32 // size)]
    if name in ("gather", "scatter"):
        order = rng.permutation(N)
        moved = dict(zip(*(range(done), order[:done])[:: 1 if name == "gather" else -1], strict=True))
        expected = [x[moved[i]] if i in moved else old[i] for i in range(N)]
        return lambda d, a, _, at: op(d, a, at, **how), [(order * size).astype(np.uint32)[None]], lambda: expected
    if name == "select":
        picks = rng.integers(0, 2, N)
        expected = [(x if picks[i] else y)[i] if i < done else old[i] for i in range(N)]
        bits = np.packbits(picks, bitorder="little")[None]
        return lambda d, a, b, bits: op(d, bits, a, b, **how), [bits], lambda: expected
    if name.startswith("compare"):
        others, how = [S] * N if "scalar" in name else y, {"count": N} if count else {}
        truths = [getattr(p, f"__{mode.name.lower()}__")(q) for p, q in zip(x, others, strict=True)]
        expected = np.packbits(truths, bitorder="little").tolist()
        return lambda d, a, b: op(d, a, S if "scalar" in name else b, mode, **how), [], lambda: expected
    group = 2 if name == "cpadd" else width // 8 if name.startswith("cg") else width
    combine = {"add": sum, "max": max, "min": min}[name[-3:]]
    return lambda d, a, _: op(d, a), [], lambda: [combine(x[i : i + group]) for i in range(0, N, group)]


def outcome(call, *arrays, device):
    """The first tensor afterwards, or None if the kernel is refused; and what was held against the call."""
    try:
        out, *_, result = on_ub(call, *arrays, device=device)
        found = result.diagnostics
    except KernelError as error:
        out, found = None, error.diagnostics
    faults = [diagnostic for diagnostic in found if diagnostic.severity != "note"]
    assert all(fault.locations[0].file == __file__ for fault in faults)
    return out, {fault.code for fault in faults}


def check(name, device, form, counted, seed):
    rng = np.random.default_rng(seed)
    source, _, result = form.partition(">")
    mode = list(CompareMode)[seed % len(CompareMode)]
    on_a2, on_351x, with_count = LEGAL[name]
    counted = counted and not (name[0] == "c" and "compare" not in name) and name != "brcb"
    legal = form in (on_a2 if device == "a2" else on_351x + with_count * counted)
    legal |= "compare" in name and form == "i32" and mode is CompareMode.EQ
    a, b = (noise(rng, TYPES[source], name in ("ln", "sqrt", "rsqrt")) for _ in range(2))
    b[0, ::3] = a[0, ::3]
    d = noise(rng, TYPES["u8" if "compare" in name else result or source])
    call, more, expected = plan(name, rng, d, a, b, int(rng.integers(1, N)) if counted else None, mode)
    out, faults = outcome(call, d, a, b, *more, device=device)
    case = f"{name} {device} {form} {counted=} {mode}"
    assert faults == set() if legal else "unsupported" in faults, case
    if legal:
        assert_values(out, expected())


def cases(name):
    forms = [*TYPES, *["f16>f32", "i16>i32", "u16>u32", "bf16>f32"] * (name in ("muladddst", "axpy", "cadd"))]
    return [(device, form, counted) for device in CHIPS for form in forms for counted in (False, True)]


DRAWN = [name for name in LEGAL if "sort" not in name]


@pytest.mark.parametrize("name", DRAWN)
def test_drawn_types(name):
    for seed, case in random.Random(name).sample(list(enumerate(cases(name))), 10):
        check(name, *case, seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", DRAWN)
def test_every_type(name):
    for seed, case in enumerate(cases(name)):
        check(name, *case, seed)


@pytest.mark.parametrize("device", CHIPS)
@pytest.mark.parametrize("form", ["f16", "f32", "bf16", "i32"])
def test_sorts(device, form):
    dtype = TYPES[form]
    values, room = noise(np.random.default_rng(0), dtype)[:, :256], 256 * 8 // dtype.itemsize

    def call(pairs, values, indices, merged):
        a2.sort32(pairs, values, indices)
        a2.mergesort4(merged, pairs, 32, 2)
        a2.mergesort_2seq(pairs, merged[:, : room // 2], merged[:, room // 2 :], 128, 128)

    empty = np.zeros((1, room), dtype)
    out, faults = outcome(call, empty, values, np.arange(256, dtype=np.uint32)[None], empty, device=device)
    assert faults == (set() if form in LEGAL["sort32"][0] else {"unsupported"})
    if not faults:
        order = np.argsort(-values[0].astype(np.float64), kind="stable")
        assert_array_equal(out.reshape(256, -1)[:, 0], values[0, order])
        assert_array_equal(out.view(np.uint32)[0, 1::2], order)


R, ANY = "TO_EVEN AWAY_FROM_ZERO FLOOR CEIL TRUNC", " ".join(mode.name for mode in RoundMode)
FROM_FLOAT = [("f32", "i16 i32 i64 bf16 f32", R), ("f32", "f16", f"{R} NONE ODD"), ("i64", "f32", R)]
# Source, results and modes. Where the chip has no choice of mode, the language ignores it.
CASTS = {
    "a2": [
        *FROM_FLOAT,
        *((source, "f16", ANY) for source in ("i4", "i8", "u8")),
        *((source, "f32", ANY) for source in ("i16", "f16", "bf16")),
        ("i16", "f16", f"{R} NONE"),
        ("i32", "i16 i64 f16", ANY),
        ("i32", "f32", f"{R} NONE"),
        ("i64", "i32", ANY),
        ("f16", "i4 i8 u8", f"{R} NONE"),
        ("f16", "i16 i32", R),
        ("bf16", "i32", R),
    ],
    "351x": [
        *FROM_FLOAT,
        *((source, "f32", ANY) for source in ("i16", "f16", "bf16", "e4m3", "e5m2")),
        ("f32", "e4m3 e5m2", "TO_EVEN"),
        ("i4", "i16 f16 bf16", ANY),
        ("i8", "i16 i32 f16", ANY),
        ("u8", "u16 u32 f16", ANY),
        ("i16", "i4 u8 i32 u32", ANY),
        ("i16", "f16", R),
        ("u16", "u8 u32", ANY),
        ("i32", "u8 i16 u16 i64 f16", ANY),
        ("i32", "f32", R),
        ("u32", "u8 i16 u16", ANY),
        ("i64", "i32", ANY),
        ("f16", "i4 i8 u8 i16 i32 bf16", R),
        ("f16", "i8", "NONE"),
        ("bf16", "i32 f16", R),
    ],
}
TO_WHOLE = {
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "AWAY_FROM_ZERO": lambda x: np.trunc(x + np.sign(x) / 2),
}


def check_cast(device, source, result, mode):
    """The values are ones that every float type holds, so only a rounding to whole numbers shows."""
    legal = any(source == s and result in to.split() and mode in modes.split() for s, to, modes in CASTS[device])
    values = np.resize([0, 1, 2, 3, 7, 2.5, 3.5, 0.75, -1, -6, -2.5, -1.25, 12, -10], 256)
    values = (
        np.clip(np.trunc(values), -8 * (source[0] == "i"), 7 if source == "i4" else 99) if source[0] in "iu" else values
    )
    nibbles = values.astype(np.int8).view(np.uint8) & 15
    given = nibbles[::2] | nibbles[1::2] << 4 if source == "i4" else values.astype(TYPES[source])

    def call(d, a):
        views = (x.reinterpret(DT.int4) if form == "i4" else x for x, form in ((d, result), (a, source)))
        a2.cast(*views, round_mode=RoundMode[mode], count=256)

    out, faults = outcome(call, np.zeros((1, 256), TYPES.get(result, np.uint8)), given[None], device=device)
    assert faults == (set() if legal else {"unsupported"}), (device, source, result, mode)
    assert out is not None or "i4" in (source, result), "a cast that can be computed is only warned about"
    if not legal:
        return
    if result[0] in "iu" or source == result:
        values = TO_WHOLE.get(mode, np.rint)(values)
    if result == "i4":
        out = (np.stack((out[0, :128] & 15, out[0, :128] >> 4), axis=1).astype(int) ^ 8) - 8
        values = np.clip(values, -8, 7)
    assert_array_equal(out.astype(np.float64).ravel(), np.maximum(values, 0) if result[0] == "u" else values)


@pytest.mark.parametrize("device", CHIPS)
def test_every_legal_cast_in_a_drawn_mode(device):
    rng = random.Random(device)
    for source, results, modes in CASTS[device]:
        for result in results.split():
            for choice in (modes, ANY):
                check_cast(device, source, result, rng.choice(choice.split()))


@pytest.mark.parametrize("device", CHIPS)
def test_drawn_casts(device):
    rng = random.Random(device)
    for _ in range(40):
        check_cast(device, *rng.choices([*TYPES, "i4"], k=2), rng.choice(ANY.split()))


@pytest.mark.slow
@pytest.mark.parametrize("device", CHIPS)
@pytest.mark.parametrize("source", [*TYPES, "i4"])
def test_every_cast(device, source):
    for result in (*TYPES, "i4"):
        exists = any(source == s and result in to.split() for s, to, _ in CASTS[device])
        for mode in ANY.split() if exists else ["TO_EVEN"]:
            check_cast(device, source, result, mode)


@pytest.mark.parametrize("dtype", [DT.hif8, DT.fp4_e2m1])
def test_types_that_are_only_moved_are_refused_as_that(dtype):
    with pytest.raises(KernelError, match="not simulated"):
        on_ub(lambda x: a2.cast(Tensor(dtype, [1, 256], Position.UB), x), np.ones((1, 256), "f2"), device="351x")
