"""What register instructions compute on the chip, and which of their accesses it keeps in order."""

import numpy as np
import pytest
from support.kernels import zeros
from support.registers import launch, source_lines, values

import ascendsim
from ascendsim import a5
from ascendsim.a5 import DT, MaskReg, MaskType, Position, Reg, Tensor, VfPipe, auto_sync, kernel, vf, vf_barrier

LANES = np.arange(64, dtype=np.float32)


def loaded(view):
    register = Reg(view.dtype)
    register <<= view
    return register


def reduced(name, x):
    return values(vf(lambda view: view.__ilshift__(getattr(loaded(view), name)())), x)[0]


def warnings(function, *arrays):
    return [d for d in launch(vf(function), *arrays).diagnostics if d.severity == "warning"]


@pytest.mark.parametrize("name", ["cadd", "cgadd"])
@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2**11), (np.float32, 2**24)])
def test_a_sum_rounds_at_each_level_of_a_tree(name, dtype, big):
    x = zeros(256 // np.dtype(dtype).itemsize, dtype=dtype)
    x[[0, 1, 2, 4]] = big, 0.75, 0.75, 0.75  # each meets the big one alone, and is lost
    assert reduced(name, x)[0] == big
    x[[1, 3, 4]] = 0, 0.75, 0  # two meet each other first
    assert reduced(name, x)[0] == big + 2


def test_a_sum_of_64_bit_integers_clamps_as_others_do():
    result = launch(vf(lambda view: view.__ilshift__(loaded(view).cadd())), np.full(32, 2**60, np.int64))
    assert result.outputs[0][0, 0] == 2**63 - 1 and result.diagnostics[0].code == "overflow"


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16, np.int32])
@pytest.mark.parametrize(("name", "sign"), [("max", 1), ("min", -1)])
def test_an_extreme_comes_with_its_first_index_but_not_for_blocks(name, sign, dtype):
    x = np.full(256 // np.dtype(dtype).itemsize, sign, dtype)
    x[[21, 30]] = 5 * sign
    got = reduced(f"c{name}", x)
    assert (got[0], got.view(f"u{x.itemsize}")[1], got[2:].any()) == (5 * sign, 21, False)
    assert set(reduced(f"cg{name}", x).tolist()) == {0, sign, 5 * sign}


@pytest.mark.parametrize("name", ["cmax", "cmin"])
def test_the_first_nan_wins(name):
    got = reduced(name, np.where(np.isin(LANES, (9, 40)), np.nan, LANES))
    assert np.isnan(got[0]) and got.view(np.uint32)[1] == 9


@pytest.mark.parametrize(("name", "zero"), [("cmax", 0.0), ("cmin", -0.0)])
def test_the_zeros_are_ordered(name, zero):
    got = reduced(name, np.where(LANES == 3, zero, -zero).astype(np.float32))
    assert np.signbit(got[0]) == np.signbit(zero)


def test_a_masked_compare_clears_the_other_bits_but_an_operation_on_masks_keeps_them():
    @vf
    def function(compared, negated):
        x, low = loaded(compared), MaskReg(DT.float, MaskType.LOWEST4)
        hits, flipped = MaskReg(DT.float), MaskReg(DT.float)
        a5.compare(hits, x, 1.5, a5.CompareMode.GT, mask=low)
        a5.mask_not(flipped, flipped, mask=low)
        compared <<= hits.select(x, 0.0)
        negated <<= flipped.select(x, 0.0)

    compared, negated = values(function, LANES, LANES)
    assert (compared.nonzero()[0].tolist(), negated.nonzero()[0].tolist()) == ([2, 3], list(range(4, 64)))


@pytest.mark.parametrize(("lanes", "clash"), [(MaskType.ALL, True), (MaskType.LOWEST8, False)])
def test_the_indices_of_a_scatter_must_differ_where_the_mask_is_on(lanes, clash):
    def function(out, index):
        a5.reg_to_ub_scatter(out, loaded(out), loaded(index), MaskReg(DT.float, lanes))

    found = warnings(function, LANES, np.where(LANES == 50, 7, LANES).astype(np.uint32))
    assert ["lanes 7 and 50" in d.message and "reg_to_ub_scatter" in source_lines(d)[0] for d in found] == [
        True
    ] * clash


def fenced(*kinds):
    return lambda out, a, b: (vf_barrier(*kinds), b)[1]


def reloaded(out, a, b):
    vf_barrier(VfPipe.STORE, VfPipe.LOAD)
    return loaded(out) + b


@pytest.mark.parametrize(
    ("second", "races"),
    [
        (lambda out, a, b: b, True),
        (lambda out, a, b: b * 2.0, True),
        (fenced(VfPipe.STORE, VfPipe.LOAD), True),
        (fenced(VfPipe.STORE, VfPipe.STORE), False),
        (lambda out, a, b: a, False),
        (lambda out, a, b: a.__ilshift__(b), False),  # another value in the same register
        (lambda out, a, b: (a + b).exp(), False),
        (reloaded, False),
    ],
)
def test_two_stores_to_one_address(second, races):
    def function(out, x):
        a, b = loaded(x), loaded(x[64])
        out <<= a
        out <<= second(out, a, b)

    found = warnings(function, zeros(64), zeros(128))
    assert ["vf_barrier(VfPipe.STORE, VfPipe.STORE)" in d.message for d in found] == [True] * races


def test_the_first_value_may_come_of_the_second():
    def function(out, x):
        a = loaded(x)
        out <<= a + 1.0
        out <<= a

    assert warnings(function, zeros(64), zeros(64)) == []


@pytest.mark.parametrize(("start", "races"), [(0, True), (64, False)])
def test_a_store_and_a_scatter_race_only_where_they_meet(start, races):
    def function(out, x, index):
        out[0] <<= loaded(x)
        a5.reg_to_ub_scatter(out, loaded(x), loaded(index))

    found = warnings(function, zeros(128), LANES, (LANES + start).astype(np.uint32))
    assert [d.code for d in found] == ["race"] * races


def test_a_reload_into_the_register_that_was_stored_is_in_order_and_waits():
    def reload(same):
        def function(out, x):
            a, b = loaded(x), Reg(DT.float)
            out[0] <<= a
            target = a if same else b
            target <<= out[0]
            out[64] <<= target

        return launch(vf(function), zeros(128), LANES)

    same, other = reload(True), reload(False)
    assert ([d.code for d in same.diagnostics], [d.code for d in other.diagnostics]) == ([], ["race"])
    assert same.cycles > other.cycles


def short_rows(function, stored):
    """`function` gets a full [2, 64] tile, of which `stored` columns go out."""

    @kernel(mode="vec", block_dim=1)
    def host(x, out):
        tile = Tensor(DT.float, [2, 64], Position.UB)
        with auto_sync():
            tile <<= x[:, :]
            vf(function)(tile)
            out[:, :] <<= tile[:, :stored]
        return out

    result = ascendsim.simulate(host, np.stack([LANES, LANES]), zeros(2, stored))
    return [(d.code, source_lines(d)[0].partition("# ")[2]) for d in result.diagnostics]


def doubles(tile):
    for row in a5.range(2):
        x = loaded(tile[row : row + 1, :])
        tile[row : row + 1, :24] <<= x * 2.0  # store


def sums(tile):
    x = Reg(DT.float)
    x <<= tile[0:1, :24]  # load
    tile[0:1, :] <<= x.cadd()


def sums_what_is_valid(tile):
    x, valid = Reg(DT.float), MaskReg(DT.float)
    valid <<= 24
    x <<= tile[0:1, :24]
    tile[0:1, :] <<= valid * x.cadd()


def reads_what_it_overwrote(tile):
    x = Reg(DT.float)
    x <<= 1.0
    tile[0:1, :24] <<= x  # store
    x <<= tile[0:1, 32:33].single()
    tile[1:2, :] <<= x


@pytest.mark.filterwarnings("ignore", category=ascendsim.KernelWarning)
@pytest.mark.parametrize(
    ("function", "stored", "line"),
    [
        (doubles, 24, None),
        (doubles, 32, "store"),
        (sums, 24, "load"),
        (sums_what_is_valid, 24, None),
        (reads_what_it_overwrote, 24, "store"),
    ],
)
def test_lanes_past_a_view_are_a_fault_only_if_they_reach_an_output(function, stored, line):
    assert short_rows(function, stored) == ([("out-of-bounds", line)] if line else [])
