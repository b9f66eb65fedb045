"""The shipped chips against published streaming rates. The keys are those of docs/devices.md."""

import pytest
from support.round_chip import timed

from ascendsim import Placeholder, load_device, tile
from ascendsim.a2 import *

KB, MB = 1 << 10, 1 << 20


@kernel
def read(x: GMTensor, units, passes):
    """Each of the first vec units reads its own rows, one to a copy."""
    tile, share = Tensor(DT.int8, [1, x.shape[1]], Position.UB), x.shape[0] // units
    if GetVecIdx() < units:
        for _ in range(passes):
            for row in range(GetVecIdx() * share, (GetVecIdx() + 1) * share):
                tile <<= x[row : row + 1, :]


def run(device, copy_bytes, copies, units, l2, passes=1):
    x = Placeholder((copies * units, copy_bytes), "int8")
    return timed(read, x, units, passes, device=load_device(device), cores=(units + 1) // 2, l2=l2)


@pytest.mark.parametrize(
    ("device", "copy_bytes", "copies", "units", "l2", "measured_gbps"),
    [
        pytest.param("910B2", 128, 2000, 1, "warm", 25.5, id="N0025: 128 B copies"),
        pytest.param("910B2", KB, 2000, 1, "warm", 202.3, id="N0025: 1 KB copies"),
        pytest.param("910B2", 64 * KB, 50, 1, "warm", 227.8, id="N0025: 64 KB copies"),
        pytest.param("910B2", 128 * KB, 20, 8, "cold", 771, id="N0064: 8 cores from HBM"),
        pytest.param("910B2", 64 * KB, 40, 1, "cold", 129, id="N0077: one core from HBM"),
        pytest.param("910B2", 128 * KB, 20, 24, "cold", 1385, id="N0064: 24 cores from HBM"),
        pytest.param("910B2", 128 * KB, 10, 48, "cold", 1533, id="N0064: all cores from HBM"),
        pytest.param("950PR_9579", 128 * KB, 10, 56, "cold", 1600, id="N0270: all cores from HBM"),
        pytest.param("950DT", 128 * KB, 10, 64, "cold", 3463, id="DG: all cores from HBM"),
    ],
)
def test_read_rates(device, copy_bytes, copies, units, l2, measured_gbps):
    assert run(device, copy_bytes, copies, units, l2).traffic()["gm_tbps"] * 1000 == pytest.approx(
        measured_gbps, rel=0.1
    )


@pytest.mark.parametrize(("stagger", "measured_us"), [(0, 474.7), (1, 307.4)])
def test_all_cores_read_one_matrix_as_in_copy(stagger, measured_us):
    @kernel
    def read_all(x: GMTensor):
        tile = Tensor(DT.half, [128, 64], Position.UB)
        for band in range(6):  # of the 48
            top = Var((band + stagger * GetVecIdx()) % 48 * 128)
            for left in range(0, 512, 64):
                gm_to_ub_pad(tile, x[top : top + 128, left : left + 64], l2_bypass=True)

    result = timed(read_all, Placeholder((6144, 512), "float16"), device=load_device("910B1"), cores=24, l2="cold")
    assert 8 * result.cycles / 1850 == pytest.approx(measured_us, rel=0.05)


@pytest.mark.parametrize(
    ("span_bytes", "stride_bytes", "ticks"),
    [(4 * KB, 64, 0.285), (64 * KB, 64, 4.62), (64 * KB, 8, 0.804), (64 * KB, 32, 2.47)],
)
def test_the_scalar_loads_of_n0018(span_bytes, stride_bytes, ticks):
    @kernel
    def loads(x: GMTensor, count):
        value = Var(0)
        if GetSubBlockIdx() == 0:
            for i in range(count):
                value.GetValueFrom(x[i * stride_bytes % span_bytes // 4])

    x, chip = Placeholder((span_bytes // 4,), "int32"), load_device("910B2", scalar={"issue_cycles": 0, "op_cycles": 0})
    first, both = (timed(loads, x, count, device=chip).cycles for count in (1024, 2048))
    assert (both - first) / 1024 * 50 / 1800 == pytest.approx(ticks, rel=0.05)


@pytest.mark.parametrize(("working_set_mb", "hit_rate"), [(160, 1), (192, 0.69), (224, 0.21), (256, 0)])
def test_the_l2_knee_of_n0077(working_set_mb, hit_rate):
    fetched = run("910B2", 128 * KB, working_set_mb * 8, 1, "cold", passes=2).traffic()["hbm_read_bytes"]
    assert 2 - fetched / (working_set_mb * MB) == pytest.approx(hit_rate, abs=0.03)


@pytest.mark.parametrize(
    ("device", "blocks", "least_us", "most_us"),
    [
        pytest.param("910B3", 40, 1.82, 2.9, id="PROFILES: between the time outside the cores and the shortest task"),
        pytest.param("910B1", 48, 1.96, 3.6, id="PROFILES: the same on 24 cores"),
        pytest.param("351x", 1, 1.15, 1.46, id="GRID: one block"),
        pytest.param("351x", 64, 2.05, 2.25, id="GRID: all cores"),
    ],
)
def test_an_empty_kernel(device, blocks, least_us, most_us):
    assert least_us < load_device(device).launch_overhead_us((blocks + 1) // 2, warm=True) < most_us


def test_more_cores_pay_little_more_than_their_dispatch():
    small, large = (load_device("a2", cube_cores=cores).launch_overhead_us(cores) for cores in (20, 80))
    assert large - small == pytest.approx(120 * (1.96 - 0.51) / 47, rel=0.15)


@pytest.mark.parametrize(("device", "blocks", "measured_us"), [("351x", 1024, 16.2), ("a2", 8192, 262)])
def test_many_short_blocks_take_as_long_as_their_dispatch(device, blocks, measured_us):
    @tile.jit
    def fill(out):
        tile.copy_out(
            tile.full([64], 1.0, tile.float32), tile.global_tensor(out, [blocks * 64]), [tile.block_idx() * 64]
        )

    result = fill[blocks](Placeholder((blocks * 64,), "float32"), device=device, mode="timing", l2="warm", trace=False)
    assert result.time_us == pytest.approx(measured_us, rel=0.05)
