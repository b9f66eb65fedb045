"""What an estimate reports, when it gives way to the exact run, and what it refuses."""

import numpy as np
import pytest
from support import looping_kernels as kernels
from support.looping_kernels import WIDTH, launch, row_buffers, scale_row

from ascendsim import KernelError, Placeholder, load_device, simulate
from ascendsim.a2 import DT, GetVecIdx, GMTensor, Pipe, Position, SEvent, Tensor, Var, auto_sync, kernel, muls
from ascendsim.a2 import range as loop


def notes(result):
    return [diagnostic for diagnostic in result.diagnostics if diagnostic.code == "estimate"]


def failure(*args, **options):
    with pytest.raises(KernelError) as caught:
        launch(*args, cores=1, mode="estimate", **options)
    return caught.value.diagnostics[0]


def test_a_short_run_is_exact_and_silent():
    estimated, exact = (launch(kernels.triangle, 20, cores=2, mode=mode) for mode in ("estimate", "timing"))
    assert estimated.cycles == exact.cycles
    assert estimated.trace.equals(exact.trace)
    assert estimated.simulated_fraction == 1
    assert not notes(estimated)


def test_a_loop_with_break_is_simulated_exactly(detail):
    estimated, exact = (launch(kernels.until_limit, 64, 800, cores=1, mode=mode) for mode in ("estimate", "timing"))
    assert estimated.cycles == exact.cycles
    [note] = notes(estimated)
    assert note.severity == "note"
    assert note.message == "the run cannot be extrapolated, so all of it is simulated: this loop can end with `break`"
    assert note.locations[0].text == "for i in range(1 << 40):"


def test_control_by_a_tensor_that_the_kernel_writes_is_simulated_exactly(detail):
    x = np.full((8, WIDTH), 700, np.float32)
    estimated, exact = (simulate(kernels.steered, x, x, "y", cores=1, mode=mode) for mode in ("estimate", "timing"))
    assert estimated.cycles == exact.cycles
    assert "GetValueFrom" in notes(estimated)[0].locations[0].text


def test_control_by_an_input_is_extrapolated(detail):
    x = np.full((8, WIDTH), 700, np.float32)
    estimated, exact = (simulate(kernels.steered, x, x, "x", cores=1, mode=mode) for mode in ("estimate", "timing"))
    assert estimated.simulated_fraction < 0.5
    assert estimated.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert not notes(estimated)


def test_the_trace_is_what_was_simulated(detail):
    result = launch(kernels.running_offset, 4000, 1000, cores=2, mode="estimate")
    record = result._record
    assert record.instructions == 4 * 1000 * 2
    assert len(result.trace) == round(record.simulated_fraction * record.instructions)
    assert {0, 1000} <= set(record.rows["iteration"])


def test_trace_options_choose_rows_and_change_nothing_else(detail):
    whole, one, none = (
        launch(kernels.separate_sides, 4096, 400, cores=2, mode="estimate", **options)
        for options in ({}, {"trace_cores": 1}, {"trace": False})
    )
    assert whole.cycles == one.cycles == none.cycles
    assert none.trace.empty
    rows, kept = whole._record.rows, one._record.rows
    own = rows[rows["unit"] >= 3]
    assert np.array_equal(kept["end"], own["end"])
    follows = own["pred"] >= 0
    assert np.array_equal(kept["end"][kept["pred"][follows]], rows["end"][own["pred"][follows]])


@kernel
def repeated(x: GMTensor, y: GMTensor, passes: Var):
    tiles = row_buffers()
    with auto_sync():
        for i in loop(passes):
            scale_row(x, y, i % 4, tiles[i])
    return y


def test_max_iterations_does_not_refuse_what_repeats(detail):
    short, longer = (launch(repeated, 4, passes, cores=1, mode="timing").cycles for passes in (100, 200))
    result = launch(repeated, 4, 10**9, cores=1, mode="estimate", max_iterations=1000)
    assert result.cycles == pytest.approx((longer - short) * 10**7, rel=0.001)
    assert result._record.instructions == 2 * 3 * 10**9


def test_a_runaway_is_refused():
    error = failure(kernels.until_limit, 64, 10**12)
    assert error.code == "limit"
    assert error.locations[0].text == "for i in range(1 << 40):"
    assert 'mode="estimate"' not in error.message


def test_out_of_bounds_in_the_last_pass_is_found(detail):
    error = failure(kernels.running_offset, 100_000, 50_001)
    assert error.code == "out-of-bounds"
    assert "indexed with 100000" in error.message


@kernel
def waits_once_too_often(x: GMTensor, y: GMTensor, passes: Var):
    tiles, done = row_buffers(), SEvent(Pipe.V, Pipe.MTE3)
    for i in loop(passes):
        scale_row(x, y, 0, tiles[i])
        done.set()
        done.wait()
    done.wait()
    return y


@pytest.mark.parametrize("passes", [1000, 10**9])
def test_a_deadlock_at_the_end_is_found(detail, passes):
    assert failure(waits_once_too_often, 4, passes).code == "deadlock"


@kernel
def divides_in_a_branch(x: GMTensor, y: GMTensor):
    tiles = row_buffers()
    for i in loop(2000):
        if 100 // (i - 1000) > 1000:
            scale_row(x, y, 0, tiles[i])
        scale_row(x, y, 0, tiles[i])
    return y


@kernel
def divides_in_an_address(x: GMTensor, y: GMTensor):
    tiles = row_buffers()
    for i in loop(2000):
        scale_row(x, y, 100 + 100 // (i - 1000), tiles[i])
    return y


@pytest.mark.parametrize("body", [divides_in_a_branch, divides_in_an_address])
def test_a_division_by_zero_in_the_middle_names_its_line(detail, body):
    assert "100 // (i - 1000)" in failure(body, 400).locations[0].text


@kernel
def on_chip_only(x: GMTensor, y: GMTensor):
    tiles = row_buffers()
    if GetVecIdx() == 1:
        for i in loop(10_000):
            muls(tiles[i], tiles[i], 2.0)
    return y


def test_idle_units_and_no_transfers(detail):
    estimated, exact = (launch(on_chip_only, 4, cores=2, mode=mode) for mode in ("estimate", "timing"))
    assert estimated.simulated_fraction < 0.5
    assert estimated.cycles == pytest.approx(exact.cycles, rel=0.001)


def test_uneven_cores_that_overflow_l2_are_simulated_exactly(detail):
    @kernel
    def sweeps(x: GMTensor):
        tile = Tensor(DT.float, [1, 1024], Position.UB)
        with auto_sync():
            for _ in loop(4):
                for strip in loop(GetVecIdx(), 5, 4):  # the first unit has two strips
                    for row in loop(400):
                        tile <<= x[row, strip * 1024 : strip * 1024 + 1024]

    device = load_device("a2", gm__l2_bytes=2 << 20)
    estimated, exact = (
        simulate(sweeps, Placeholder((400, 5120), "fp32"), device=device, cores=2, mode=mode)
        for mode in ("estimate", "timing")
    )
    (note,) = estimated.diagnostics
    assert estimated.cycles == exact.cycles and "overflows L2" in note.message
