"""One core's pipes, against cycles worked out by hand."""

import pytest
from support.round_chip import round_chip, spans, timed

from ascendsim import Placeholder, load_device
from ascendsim.a2 import *

X = Placeholder((64, 4096), "float32")


@kernel
def mmads(dtype, m, n, k, count):
    a, b = Tensor(dtype, [128, 128], Position.L0A), Tensor(dtype, [128, 128], Position.L0B)
    c = Tensor(DT.float if dtype.is_float else DT.int, [128, 128], Position.L0C)
    for _ in range(count):
        mmad(c, a, b, m, n, k)


def test_one_mmad():
    assert spans(timed(mmads, DT.half, 128, 128, 128, 1), "M") == [(0, 128**3 // 4096 + 8 + 20)]


def test_an_mmad_pads_to_whole_fractals():
    assert timed(mmads, DT.half, 1, 17, 40, 1).cycles == 1 * 2 * 3 + 8 + 20


def test_the_next_mmad_hides_the_latency():
    assert timed(mmads, DT.half, 128, 128, 128, 3).cycles == 3 * (512 + 8) + 20


@pytest.mark.parametrize(
    ("device", "dtype", "macs_per_cycle"),
    [
        ("a2", DT.half, 4096),
        ("a2", DT.bfloat16, 4096),
        ("a2", DT.int8, 8192),
        ("a2", DT.float, 1024),
        ("351x", DT.half, 4096),
        ("351x", DT.int8, 8192),
        ("351x", DT.e4m3, 8192),
        ("351x", DT.float, 256),
    ],
)
def test_documented_cube_rates(device, dtype, macs_per_cycle):
    (half,), (whole,) = (spans(timed(mmads, dtype, 128, 128, k, 1, device=device), "M") for k in (64, 128))
    assert (whole[1] - whole[0]) - (half[1] - half[0]) == 128 * 128 * 64 / macs_per_cycle


@pytest.mark.parametrize(
    ("device", "target", "bytes_per_cycle"),
    [("a2", "L0A", 256), ("a2", "L0B", 128), ("351x", "L0A", 256), ("351x", "L0B", 256)],
)
def test_documented_l1_rates(device, target, bytes_per_cycle):
    @kernel
    def load():
        l0 = Tensor(DT.half, [128, 128], Position[target])
        l0 <<= Tensor(DT.half, [128, 128], Position.L1)

    ((start, end),) = spans(timed(load, device=device), "MTE1")
    assert end - start == 32768 / bytes_per_cycle + load_device(device).path(f"l1_to_{target.lower()}").latency_cycles


@kernel
def stream(x: GMTensor, out: GMTensor, slots: int, tiles: int):
    """For each tile a load of 128 + 200 cycles, and an exp of 128 + 22."""
    loaded = SlotBuffer(slots, DT.float, [1, 4096], Position.UB)
    result = Tensor(DT.float, [1, 4096], Position.UB)
    with auto_sync():
        for i in range(tiles):
            loaded[i] <<= x[i : i + 1, :]
            exp(result, loaded[i])
        out[0:1, :] <<= result
    return out


def test_a_dependent_chain_adds_its_latencies_and_flags():
    result = timed(stream, X, X, 1, 1)
    assert [spans(result, pipe) for pipe in ("MTE2", "V", "MTE3")] == [[(0, 328)], [(338, 488)], [(498, 826)]]


def test_two_slots_beat_one():
    round_trip = 328 + 10 + 150 + 10
    assert timed(stream, X, X, 1, 8).cycles == 8 * round_trip + 328
    # Each slot makes four round trips, the second one a whole exp behind the first.
    assert timed(stream, X, X, 2, 8).cycles == 4 * round_trip + 150 + 328


@pytest.mark.parametrize("depth", [4, 32])
def test_a_full_queue_limits_small_copies(depth):
    @kernel
    def copies(x: GMTensor):
        tile = Tensor(DT.float, [1, 32], Position.UB)
        for _ in range(10 * depth):
            tile <<= x[0:1, 0:32]

    # A queue slot is free again once its copy is complete, 1 + 200 cycles after it starts.
    assert timed(copies, X, device=round_chip(scalar__queue_depth=depth)).cycles == 10 * 201 + depth - 1


def test_scalar_issue_limits_short_instructions():
    assert timed(mmads, DT.half, 16, 16, 16, 10, device=round_chip(scalar__issue_cycles=50)).cycles == 500 + 1 + 8 + 20


@pytest.mark.parametrize(("unit_flag", "start"), [(False, 540 + 10), (True, 16)])
def test_the_unit_flag_lets_fix_follow_the_mmad(unit_flag, start):
    @kernel
    def product(out: GMTensor):
        a, b = Tensor(DT.half, [128, 128], Position.L0A), Tensor(DT.half, [128, 128], Position.L0B)
        c = Tensor(DT.float, [128, 128], Position.L0C)
        with auto_sync():
            mmad(c, a, b, 128, 128, 128, unit_flag=unit_flag)
            l0c_to_gm_nz2nd(out[:, :], c, unit_flag=unit_flag)
        return out

    assert spans(timed(product, Placeholder((128, 128), "float32")), "FIX") == [(start, start + 512 + 200)]


def test_a_signal_between_cube_and_vec_takes_the_cross_core_latency():
    @kernel
    def handover(x: GMTensor):
        mutex = CvMutex(0, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE2)
        c, tile = Tensor(DT.float, [16, 16], Position.L0C), Tensor(DT.float, [16, 16], Position.UB)
        x[:, :] <<= c
        mutex.ready()
        mutex.wait()
        tile <<= x[:, :]

    result = timed(handover, Placeholder((16, 16), "float32"))
    assert (spans(result, "FIX"), spans(result, "MTE2")) == ([(0, 208)], [(308, 516)])


def test_launch_overhead_grows_with_the_cores():
    chip = round_chip(launch_us=1.0, launch_per_core_us=0.25)
    times = [timed(mmads, DT.half, 128, 128, 128, 1, device=chip, cores=cores).time_us for cores in (1, 5)]
    assert times == pytest.approx([0.54 + 1, 0.54 + 2])


@pytest.mark.parametrize(("cores", "launch_us"), [(1, 1), (4, 1 + 0.75 + 3)])
def test_a_cold_start_costs_every_core_but_the_first(cores, launch_us):
    chip = round_chip(launch_us=1.0, launch_per_core_us=0.25, launch_cold_us=4.0)
    result = timed(mmads, DT.half, 128, 128, 128, 1, device=chip, cores=cores, l2="cold")
    assert result.time_us == pytest.approx(0.54 + launch_us)
