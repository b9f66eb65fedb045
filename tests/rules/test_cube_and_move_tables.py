"""The simulator is silent exactly on the legal types and field values of the cube, FIX and the moves.

What is legal is typed in here from the vendor's reference, and is not read from configs/rules.
"""

import random

import pytest
from support.kernels import run

import ascendsim
from ascendsim import Placeholder
from ascendsim.a2 import *

TYPES = {
    "i8": DT.int8, "u8": DT.uint8, "i16": DT.int16, "u16": DT.uint16, "i32": DT.int, "u32": DT.uint32, "i64": DT.int64,
    "u64": DT.uint64, "f16": DT.half, "bf16": DT.bfloat16, "f32": DT.float, "e4m3": DT.e4m3, "e5m2": DT.e5m2,
}  # fmt: skip
CHIPS = "a2", "351x"
L1, L0A, L0B, L0C, UB = Position.L1, Position.L0A, Position.L0B, Position.L0C, Position.UB
# For each source type: the results with no scale, and with one.
FIX_351X = {"f32": ("f32 f16 bf16", "i8 u8 e4m3 f16 bf16 f32"), "i32": ("i32", "i8 u8 f16 bf16")}
FIX = {
    ("a2", "GM"): {"f32": ("f32 f16 bf16", "i8 u8"), "i32": ("i32", "i8 u8 f16")},
    ("a2", "L1"): {"f32": ("f16 bf16", "i8 u8"), "i32": ("", "i8 u8 f16")},
    ("a2", "UB"): {"f32": ("", ""), "i32": ("", "")},
    **{("351x", to): FIX_351X for to in ("GM", "L1", "UB")},
}
ATOMIC = "i8 i16 i32 f16 bf16 f32"
BIAS = {"a2": "i32 f16 f32", "351x": "i32 f16 bf16 f32"}
MMAD = {"a2": "i8 f16 bf16 f32", "351x": "i8 f16 bf16 f32 e4m3 e5m2"}


def complaints(body, device, *tensors):
    try:
        found = run(body, *(tensors or [Placeholder((1,), DT.half)]), device=device, mode="timing").diagnostics
    except ascendsim.KernelError as error:
        found = error.diagnostics
    assert all(where.file == __file__ for diagnostic in found for where in diagnostic.locations)
    return [diagnostic for diagnostic in found if diagnostic.severity != "note"]


def fix_is_silent(chip, to, source, result, scale):
    def body(out):
        sums = Tensor(TYPES[source], [32, 32], L0C).requant(Var(scale))
        target = out if to == "GM" else Tensor(TYPES[result], [32, 32], Position(to))
        target <<= sums

    return not complaints(body, chip, Placeholder((32, 32), TYPES[result]))


@pytest.mark.parametrize(("chip", "to"), FIX)
def test_fix_types(chip, to):
    rng = random.Random(f"{chip} {to}")
    for source, (plain, scaled) in FIX[chip, to].items():
        for result in TYPES:
            assert fix_is_silent(chip, to, source, result, 1.0) == (result in f"{plain} {scaled}".split()), result
            scale = rng.choice([0.25, -1.0, 3.0])
            assert fix_is_silent(chip, to, source, result, scale) == (result in scaled.split()), result


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", TYPES)
def test_atomic_bias_and_operand_types(chip, name):
    rng, dtype = random.Random(f"{chip} {name}"), TYPES[name]
    atomic = rng.choice([atomic_add, atomic_max, atomic_min])
    total = DT.float if dtype.is_float else DT.int

    def store(out):
        with atomic():
            out <<= Tensor(dtype, [16, 32], UB)

    def with_bias(_):
        a = Tensor(DT.half if dtype.is_float else DT.int8, [32, 32])
        matmul(Tensor(total, [32, 32], L0C), a, a, bias=Tensor(dtype, [1, 32]))

    def multiply(_):
        matmul(Tensor(total, [32, 32], L0C), Tensor(dtype, [32, 32]), Tensor(dtype, [32, 32]))

    for body, legal in (store, ATOMIC), (with_bias, BIAS[chip]):
        found = complaints(body, chip, Placeholder((16, 32), dtype))
        assert [d.severity for d in found] == ([] if name in legal.split() else ["warning"]), body
    assert (not complaints(multiply, chip)) == (name in MMAD[chip].split())


def test_an_atomic_store_from_the_cube_is_checked_too():
    def body(out):
        with atomic_add():
            out <<= Tensor(DT.float, [32, 32], L0C)

    assert not complaints(body, "a2", Placeholder((32, 32), DT.int8))
    assert "atomic" in complaints(body, "a2", Placeholder((32, 32), DT.uint8))[0].message


def tile(rows, cols, position=L1):
    return Tensor(DT.int8, [rows, cols], position)


def multiply(m, n, k):
    mmad(Tensor(DT.int, [m, n], L0C), tile(m, k, L0A), tile(n, k, L0B))


def sums(rows, cols):
    return Tensor(DT.int, [rows, cols], L0C)


# Each field: its largest value on a2 and on 351x, and a use of it with a flat GM tensor.
FIELDS = {
    "bursts in": (4095, 4095, lambda gm, v: gm_to_ub_pad(tile(v, 32, UB), gm, v, 8, 8, 0)),
    "bursts out": (4095, 4095, lambda gm, v: ub_to_gm_pad(gm, tile(v, 32, UB), v, 8, 0, 8)),
    "burst in": (2097151, 2097151, lambda gm, v: gm_to_ub_pad(tile(1, v + 32, UB), gm, 1, v)),
    "burst out": (2097151, 2097151, lambda gm, v: ub_to_gm_pad(gm, tile(1, v + 32, UB), 1, v)),
    "gap in": (2**32 - 1, None, lambda gm, v: gm_to_ub_pad(tile(2, 32, UB), gm, 2, 32, v, 0)),
    "gap out": (2**32 - 1, None, lambda gm, v: ub_to_gm_pad(gm, tile(2, 32, UB), 2, 32, 0, v)),
    "UB bursts": (4095, 4095, lambda gm, v: ub_to_ub(tile(v, 32, UB), tile(v, 32, UB), v, 1, 0, 0)),
    "UB burst": (65535, 65535, lambda gm, v: ub_to_ub(tile(v, 32, UB), tile(v, 32, UB), 1, v, 0, 0)),
    "UB source gap": (65535, 65535, lambda gm, v: ub_to_ub(tile(2, 32, UB), tile(v + 2, 32, UB), 2, 1, v, 0)),
    "UB target gap": (65535, 65535, lambda gm, v: ub_to_ub(tile(v + 2, 32, UB), tile(2, 32, UB), 2, 1, 0, v)),
    "ND rows": (16384, 16384, lambda gm, v: gm_to_l1_nd2nz(tile(v, 32), gm, v, 32, 32)),
    "ND columns": (65535, 65535, lambda gm, v: gm_to_l1_nd2nz(tile(1, v), gm, 1, v)),
    "ND tile": (16384, 16384, lambda gm, v: gm_to_l1_nd2nz(tile(v, 32), gm, 2, 32, 32)),
    "ND pitch": (65535, None, lambda gm, v: gm_to_l1_nd2nz(tile(2, 32), gm, 2, 32, v)),
    "2D repeat": (255, 255, lambda gm, v: load_2d(tile(16 * v, 32, L0B), tile(16 * v, 32), v)),
    "2D start": (65535, 65535, lambda gm, v: load_2d(tile(16, 32, L0B), tile(16 * v + 16, 32), 1, start_index=v)),
    "2D stride": (65535, 65535, lambda gm, v: load_2d(tile(32, 32, L0B), tile(16 * v + 16, 32), 2, v)),
    "2D gap": (65535, 65535, lambda gm, v: load_2d(tile(16 * v + 32, 32, L0B), tile(32, 32), 2, dst_gap=v)),
    "mmad M": (4095, 4095, lambda gm, v: multiply(v, 16, 32)),
    "mmad N": (4095, 4095, lambda gm, v: multiply(16, v, 32)),
    "mmad K": (4095, 4095, lambda gm, v: multiply(16, 16, v)),
    "FIX M": (8192, 65535, lambda gm, v: l0c_to_gm_nz2nd(gm, sums(v, 16), v, 16, 16)),
    "FIX N": (4095, 4095, lambda gm, v: l0c_to_l1(tile(16, v), sums(16, v))),
    "FIX pitch": (65535, 65535, lambda gm, v: l0c_to_gm_nz2nd(gm, sums(16, 16), 16, 16, 16, v)),
}


def roomy(chip):
    """With memories so large that only a field's width can be in the way."""
    return ascendsim.load_device(chip, **{f"{name}_bytes": 1 << 26 for name in ("l1", "l0a", "l0b", "l0c", "ub")})


def around(largest, seed):
    rng = random.Random(seed)
    return largest - rng.randrange(1, 100), largest, largest + 1, largest + rng.randrange(2, 100)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", FIELDS)
def test_field_widths(chip, name):
    *widths, use = FIELDS[name]
    largest = widths[CHIPS.index(chip)]
    for value in around(largest or widths[0], f"{chip} {name}"):
        found = complaints(lambda gm, v=value: use(gm, v), roomy(chip), Placeholder((2**32 + 4096,), DT.int8))
        assert {d.code for d in found} == ({"limit"} if largest and value > largest else set()), value


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("field", "largest"), [("bursts", 4095), ("blocks", 65535), ("gap", 65535)])
def test_field_widths_of_a_load_of_blocks(chip, field, largest):
    for value in around(largest, f"{chip} {field}"):
        bursts, blocks, gap = ({"bursts": 2, "blocks": 16, "gap": 0} | {field: value}).values()

        def body(gm, bursts=bursts, blocks=blocks):
            gm_to_l1_nz(tile(blocks, 32 * bursts), gm[:, 0 : 32 * blocks])

        found = complaints(body, roomy(chip), Placeholder((bursts, 32 * (blocks + gap)), DT.int8))
        assert [(d.code, d.severity) for d in found] == [("limit", "warning")] * (value > largest), value


def test_the_pitch_of_a_single_row_does_not_count():
    assert not complaints(lambda gm: gm_to_l1_nd2nz(tile(1, 32), gm[0:1, 0:32]), "a2", Placeholder((2, 70000), DT.int8))
