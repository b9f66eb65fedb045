"""The vector unit: documented rates, start-up, and bank conflicts against the vendor's measurements."""

import pytest
from support.round_chip import spans, timed

from ascendsim.a2 import *


def duration(body, dtype=DT.float, device="a2"):
    """From the first V instruction's start to the last one's end. `body` gets a view of UB at any byte address."""

    @kernel
    def run():
        ub = Tensor(dtype, [1, 196608 // dtype.size], Position.UB)
        body(lambda address: ub[:, address // dtype.size :])

    rows = spans(timed(run, device=device), "V")
    return rows[-1][1] - rows[0][0]


def add_64(at, dst, x, y, x_strides=(1, 8)):
    add(at(dst), at(x), at(y), 64, 1, x_strides[0], 1, 8, x_strides[1], 8)


# From the bank_conflict_ub sample of asc-devkit: 50 MHz ticks for 1,000 adds, at 1,800 MHz.
@pytest.mark.parametrize(
    ("layout", "ticks"),
    [
        pytest.param((0x20000, 0, 0x10100), 2390, id="no conflict: 86"),
        pytest.param((0x10000, 0, 0x4000), 4167, id="sources in the same groups: 150"),
        pytest.param((0x4000, 0, 0x10100), 2389, id="destination in step: 86"),
        pytest.param((0x4020, 0, 0x10100), 3751, id="destination out of step: 135"),
        pytest.param((0x10100, 0, 0x10100, (0, 1)), 3584, id="row broadcast: 129"),
    ],
)
def test_measured_adds(layout, ticks):
    assert duration(lambda at: add_64(at, *layout)) == round(ticks * 36 / 1000)


@pytest.mark.parametrize("dst", [0, 0x4100], ids=["in place", "a repeat ahead"])
def test_a_write_in_step_with_the_reads_is_free(dst):
    assert duration(lambda at: add_64(at, dst, 0, 0x10100)) == 22 + 64


@pytest.mark.parametrize(("device", "measured_us", "mhz"), [("a2", 761.65, 1850), ("351x", 943.362, 1650)])
def test_the_add_sample_on_one_core(device, measured_us, mhz):
    """Its 16,384 adds have three 8 KB tiles side by side."""
    cycles = duration(lambda at: add(at(0x4000), at(0), at(0x2000), 32, 1, 1, 1, 8, 8, 8), DT.half, device)
    assert cycles == pytest.approx(measured_us * mhz / 16384, abs=1.5)


@pytest.mark.parametrize(("stride", "cycles"), [(16, 8), (8, 4), (17, 1)])
def test_block_strides_that_stay_in_few_groups(stride, cycles):
    assert duration(lambda at: relu(at(0x10000), at(0), 16, 1, stride, 8, 1)) == 22 + 16 * cycles


@pytest.mark.parametrize(
    ("op", "dtype", "cycles"),
    [
        (relu, DT.half, 1),
        (rec, DT.float, 1),
        (exp, DT.float, 2),
        (exp, DT.half, 4),
        (ln, DT.float, 2),
        (sqrt, DT.half, 4),
        (cmax, DT.float, 7),
        (cadd, DT.half, 7),
        (cgmax, DT.float, 1),
        (cgadd, DT.half, 7),
    ],
)
def test_documented_cycles_per_repeat(op, dtype, cycles):
    assert (
        duration(lambda at: op(at(0x10000), at(0), 16, src_blk_stride=1, src_rep_stride=8), dtype) == 22 + 16 * cycles
    )


@pytest.mark.parametrize(("second_source", "cycles"), [(0, 2 * 16 + 22), (0x10000, 2 * (16 + 22))])
def test_only_a_dependence_exposes_the_start_up(second_source, cycles):
    def body(at):
        relu(at(0x10000), at(0), 16, 1, 1, 8, 8)
        relu(at(0x20000), at(second_source), 16, 1, 1, 8, 8)

    assert duration(body) == cycles
