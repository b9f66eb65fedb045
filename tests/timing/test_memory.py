"""GM transfers: paths, requests, shared bandwidth and L2, against cycles worked out by hand."""

import pytest
from support.round_chip import round_chip, spans, timed

from ascendsim import Placeholder
from ascendsim.a2 import *

KB, MB = 1 << 10, 1 << 20


@kernel
def load_tiles(x: GMTensor, rows, cols, left, tiles, shared):
    """Each core loads tiles of bytes into L1: its own, or with `shared` the same as all others."""
    tile = Tensor(DT.int8, [rows, cols], Position.L1)
    for i in range(tiles):
        top = Var((i if shared else GetCubeIdx() * tiles + i) * rows)
        tile <<= x[top : top + rows, left : left + cols]


def load(rows, cols, *, pitch=8 * KB, left=0, tiles=1, shared=False, cores=1, l2="warm", **overrides):
    x = Placeholder((rows * tiles * cores, pitch), "int8")
    return timed(load_tiles, x, rows, cols, left, tiles, shared, device=round_chip(**overrides), cores=cores, l2=l2)


@pytest.mark.parametrize(("l2", "latency"), [("warm", 200), ("cold", 600)])
def test_one_transfer(l2, latency):
    assert spans(load(64, 512, l2=l2), "MTE2") == [(0, 256 + latency)]


def test_queued_transfers_overlap_their_latency():
    assert spans(load(64, 512, tiles=3), "MTE2") == [(0, 456), (456, 712), (712, 968)]


def test_a_short_row_takes_a_whole_request():
    assert load(64, 32).cycles == load(64, 128).cycles == 64 + 200
    assert load(64, 32, pitch=32).cycles == 16 + 200


def test_rows_cost_cycles_unless_they_adjoin():
    assert load(64, 512, paths__gm_to_l1__row_cycles=2).cycles == 256 + 63 * 2 + 200
    assert load(64, 512, pitch=512, paths__gm_to_l1__row_cycles=2).cycles == 256 + 200


@pytest.mark.parametrize(("left", "extra"), [(0, 0), (512, 0), (32, 64 * 5)])
def test_rows_that_straddle_lines_cost_their_path(left, extra):
    assert load(64, 512, left=left, paths__gm_to_l1__split_row_cycles=5).cycles == 456 + extra


def test_a_transfer_has_a_least_time():
    assert load(1, 128, tiles=10, gm__min_transfer_cycles=9).cycles == 10 * 9 + 200


@pytest.mark.parametrize(("l2", "latency"), [("warm", 200), ("cold", 600)])
def test_requests_in_flight_limit_one_core(l2, latency):
    # 64 requests go in four windows, each a round trip. The last window's 16 then take 4 cycles each.
    assert load(64, 512, l2=l2, gm__requests_in_flight=16).cycles == 4 * latency + 16 * 4


@pytest.mark.parametrize(("l2", "key", "latency"), [("warm", "gm__l2_tbps", 200), ("cold", "gm__hbm_read_tbps", 600)])
def test_twenty_cores_share_the_bandwidth(l2, key, latency):
    limit = {key: 1.024}
    assert load(64, 512, tiles=8, l2=l2, **limit).cycles == 8 * 32 * KB // 128 + latency
    assert load(64, 512, tiles=8, cores=20, l2=l2, **limit).cycles == 20 * 8 * 32 * KB // 1024 + latency


def test_short_and_straddling_rows_waste_hbm_time():
    hbm = {"l2": "cold", "gm__hbm_read_tbps": 0.064, "gm__hbm_row_bytes": 64, "gm__hbm_split_row_bytes": 128}
    assert load(64, 512, **hbm).cycles == 64 * (512 + 64) // 64 + 600
    assert load(64, 512, left=32, **hbm).cycles == 64 * (2 * 512 + 64 + 128) // 64 + 600


def test_cores_that_share_a_tile_fetch_it_once_and_all_wait_for_it():
    result = load(64, 512, shared=True, cores=4, l2="cold")
    assert result.traffic()["hbm_read_bytes"] == 32 * KB
    assert result.trace.end.tolist() == [256 + 600] * 4


def test_cores_in_step_take_turns_at_a_line():
    # The second tile pays for the three others that read the first.
    assert load(64, 512, tiles=2, shared=True, cores=4, gm__same_line_cycles=10).cycles == 2 * 256 + 200 + 3 * 10
    assert load(64, 512, tiles=2, cores=4, gm__same_line_cycles=10).cycles == 2 * 256 + 200


def test_a_busy_hbm_answers_later():
    # The core draws half of HBM's rate. Each transfer counts at once, which adds a few cycles.
    busy = {"tiles": 200, "l2": "cold", "gm__hbm_read_tbps": 0.256, "gm__hbm_loaded_cycles": 800}
    assert load(64, 512, **busy).cycles == pytest.approx(200 * 256 + 600 + 800 * 0.5**2, abs=15)


def test_a_bypassing_load_fetches_only_its_requests():
    @kernel
    def narrow(x: GMTensor, bypass):
        if GetSubBlockIdx() == 0:
            gm_to_ub_pad(Tensor(DT.int8, [8, 128], Position.UB), x[:, 0:128], l2_bypass=bypass)

    runs = (timed(narrow, Placeholder((8, KB), "int8"), bypass, l2="cold") for bypass in (False, True))
    assert [run.traffic()["hbm_read_bytes"] for run in runs] == [8 * 512, 8 * 128]


@kernel
def sweep(x: GMTensor, out: GMTensor, passes, store, bypass):
    """One vec unit reads all of x so many times, and may store each tile."""
    tile = Tensor(DT.int8, [1, 16 * KB], Position.UB)
    if GetSubBlockIdx() == 0:
        for _ in range(passes):
            for row in range(x.shape[0]):
                gm_to_ub_pad(tile, x[row : row + 1, :], l2_bypass=bypass)
                if store:
                    out[row : row + 1, :] <<= tile


def swept(size_bytes, passes=1, store=False, bypass=False, **overrides):
    chip = round_chip(gm__l2_bytes=MB, gm__l2_knee_start=1.0, gm__l2_knee_end=1.5, **overrides)
    x = Placeholder((size_bytes // (16 * KB), 16 * KB), "int8")
    return timed(sweep, x, x, passes, store, bypass, device=chip, l2="cold")


@pytest.mark.parametrize(("size_kb", "miss_rate"), [(256, 0), (1024, 0), (1296, 0.5), (2048, 1)])
def test_a_second_pass_misses_beyond_the_knee(size_kb, miss_rate):
    # A tile's reuse distance is the size of all the other tiles.
    assert swept(size_kb * KB, passes=2).traffic()["hbm_read_bytes"] == size_kb * KB * (1 + miss_rate)


def test_bypassing_loads_leave_nothing_in_l2():
    assert swept(256 * KB, passes=2, bypass=True).traffic()["hbm_read_bytes"] == 512 * KB


def test_stores_reach_hbm_only_when_pushed_out():
    assert swept(256 * KB, store=True).traffic()["hbm_write_bytes"] == 0
    assert swept(768 * KB, store=True, bypass=True).traffic()["hbm_write_bytes"] == 0
    # At the end, half of L2 holds the last tiles stored.
    assert swept(4 * MB, store=True).traffic()["hbm_write_bytes"] == pytest.approx(4 * MB - MB // 2, abs=32 * KB)


def test_hits_push_no_stores_out():
    # 1,056 KB in all, so later passes renew every line and miss only a few.
    traffic = swept(528 * KB, passes=6, store=True).traffic()
    assert traffic["hbm_write_bytes"] < traffic["hbm_read_bytes"] - 400 * KB


def test_reads_and_write_backs_share_hbm_at_the_mixed_rate():
    rates = {"gm__hbm_read_tbps": 0.064, "gm__hbm_write_tbps": 0.064, "gm__hbm_mixed_tbps": 0.032}
    short, long = (swept(size, store=True, **rates).cycles for size in (2 * MB, 4 * MB))
    assert long - short == pytest.approx(2 * 2 * MB / 32, rel=0.01)


def test_stores_have_their_own_l2_bandwidth():
    assert spans(swept(16 * KB, store=True, gm__l2_write_tbps=0.016), "MTE3") == [(0, 1024 + 200)]
    assert spans(swept(16 * KB, store=True, gm__l2_write_tbps=0.016), "MTE2") == [(0, 128 + 600)]
