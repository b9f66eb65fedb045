"""Small kernels with the faults that people report from real chips. Each has a mended twin.

A fault is a function of `mended` that launches its kernel. Where a report gives a symptom, it asserts that too.
"""

import numpy as np

import ascendsim
from ascendsim.a2 import (
    DT,
    CvMutex,
    DEvent,
    GetCubeIdx,
    GetSubBlockIdx,
    GetVecIdx,
    Min,
    Pipe,
    Position,
    SEvent,
    Tensor,
    Var,
    VcMutex,
    add,
    adds,
    allvec_ready,
    allvec_wait,
    auto_sync,
    bar_all,
    bar_mte2,
    bar_v,
    brcb,
    cadd,
    cast,
    clean_dcache,
    cmax,
    cube_ready,
    dup,
    exp,
    gm_to_ub_pad,
    kernel,
    l0c_to_gm_nz2nd,
    load_2d,
    matmul,
    mergesort4,
    mmad,
    muls,
    range,
    reset_mask,
    rsqrt,
    set_mask,
    split_workspace,
    sub,
    ub_to_ub,
    unwatch_ub,
    vec_ready,
    vmax,
    wait_cube,
    wait_vec,
    watch_ub,
)

FAULTS = {}
UB, L1, L0C = Position.UB, Position.L1, Position.L0C
one_vec = kernel(mode="vec", block_dim=1)
one_core = kernel(block_dim=1)


def fault(*codes):
    """Registers a fault with the codes that it must get, and no others."""

    def register(launch):
        FAULTS[launch.__name__] = launch, set(codes)
        return launch

    return register


def diagnose(launch, *args):
    try:
        return launch(*args).diagnostics
    except ascendsim.KernelError as error:
        return error.diagnostics


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def run(body, *args, **options):
    return ascendsim.simulate(body, *args, **{"device": "a2", **options})


@fault("race")
def store_waits_for_the_wrong_pipe(mended):
    @one_vec
    def body(out):
        tile = Tensor(DT.float, [1, 64], UB)
        filled = SEvent(Pipe.V if mended else Pipe.S, Pipe.MTE3)
        dup(tile, 1.0)
        filled.set()
        filled.wait()
        out[:, :] <<= tile
        return out

    return run(body, zeros(1, 64))


@fault("race")
def scalar_writes_behind_a_v_barrier(mended):
    @one_vec
    def body(out):
        ramp = Tensor(DT.int, [1, 64], UB)
        floats = Tensor(DT.float, [1, 64], UB)
        written = SEvent(Pipe.S, Pipe.V)
        for i in range(64):
            Var(i).SetValueTo(ramp[i])
        bar_v()
        if mended:
            written.set()
            written.wait()
        cast(floats, ramp)
        bar_all()
        out[:, :] <<= floats
        return out

    return run(body, zeros(1, 64))


@fault("race")
def v_barrier_in_a_skipped_branch(mended):
    @one_vec
    def body(out, rare):
        a = Tensor(DT.float, [1, 64], UB)
        dup(a, 1.0)
        if rare > 0:
            bar_v()
        if mended:
            bar_v()
        add(a, a, a)
        bar_all()
        out[:, :] <<= a
        return out

    return run(body, zeros(1, 64), 0, check_v_barriers=True)


@fault("race")
def two_loads_into_one_tile(mended):
    @one_vec
    def body(x, out):
        tile = Tensor(DT.float, [1, 64], UB)
        tile <<= x[0:1, :]
        if mended:
            bar_mte2()
        tile[:, 32:] <<= x[1:2, :32]
        bar_all()
        out[:, :] <<= tile
        return out

    return run(body, noise(2, 64), zeros(1, 64))


def _hand_over(tiles, slots, make_protocol):
    """The cube sends `tiles` products through a workspace, and each vec sub-block stores half of each."""

    @one_core
    def body(x, out):
        ws = split_workspace(DT.float, [slots, 16, 16], name="ws")
        a = Tensor(DT.half, [16, 16], L1)
        product = Tensor(DT.float, [16, 16], L0C)
        rows = Tensor(DT.float, [8, 16], UB)
        lock, ready, wait, free, finish = make_protocol()
        row = Var(GetSubBlockIdx() * 8)
        with auto_sync():
            a <<= x[:, :]
            for i in range(tiles):
                matmul(product, a, a)
                lock(i)
                ws[i % slots, :, :] <<= product
                ready()
                wait()
                rows <<= ws[i % slots, row : row + 8, :]
                free()
                out[i, row : row + 8, :] <<= rows
        finish()
        return out

    return run(body, noise(16, 16, dtype=np.float16), zeros(tiles, 16, 16))


def _mutex(**options):
    def protocol():
        scores = CvMutex(0, **options)
        return lambda _: scores.lock(), scores.ready, scores.wait, scores.free, lambda: None

    return protocol


@fault("race")
def more_credits_than_slots(mended):
    return _hand_over(2, 1, _mutex(depth=1 if mended else 2))


@fault("race")
def slot_freed_by_the_wrong_pipe(mended):
    return _hand_over(3, 2, _mutex(dst_end_pipe=Pipe.MTE2 if mended else Pipe.V))


@fault("race", "counter-overflow")
def one_way_flag(mended):
    def one_way():
        return lambda _: None, cube_ready, wait_cube, lambda: None, lambda: None

    return _hand_over(18, 2, _mutex() if mended else one_way)


@fault("flag-id-shared")
def barrier_on_the_id_of_a_hand_off(mended):
    @one_core
    def body(other):
        cube_ready(3)
        allvec_ready(other)
        allvec_wait(other)
        wait_cube(3)

    return ascendsim.simulate(body, 4 if mended else 3)


def _stored_product(flagged_store, scale):
    @one_core
    def body(x, out):
        a, product = Tensor(DT.half, [32, 32], L1), Tensor(DT.float, [32, 32], L0C)
        with auto_sync():
            a <<= x
            matmul(product, a, a)
            l0c_to_gm_nz2nd(out, product, scale=scale, unit_flag=flagged_store)
        return out

    return ascendsim.simulate(body, np.ones((32, 32), np.float16), np.zeros((32, 32), np.int8))


@fault("unit-flag")
def unit_flag_on_the_store_alone(mended):
    return _stored_product(not mended, 1.0)


@fault("fix-scale")
def scale_finer_than_fix(mended):
    return _stored_product(False, 0.125 if mended else 0.1)


@fault("flag-left-raised")
def surplus_frees(mended):
    @one_core
    def body():
        for i in range(4):
            if i >= 2:
                wait_vec(1)
            cube_ready(0)
            wait_cube(0)
            vec_ready(1)
        if mended:
            wait_vec(1)
            wait_vec(1)

    return run(body)


@fault("deadlock")
def double_buffer_without_priming(mended):
    @one_vec
    def body(x, out):
        tile = Tensor(DT.float, [2, 64], UB)
        loaded = DEvent(Pipe.MTE2, Pipe.MTE3)
        stored = DEvent(Pipe.MTE3, Pipe.MTE2, preset=mended)
        for i in range(4):
            stored.wait()
            tile[i % 2 : i % 2 + 1, :] <<= x[i : i + 1, :]
            loaded.set()
            loaded.wait()
            out[i : i + 1, :] <<= tile[i % 2 : i % 2 + 1, :]
            stored.set()
        return out

    return run(body, noise(4, 64), zeros(4, 64))


@fault("deadlock")
def cube_and_vec_wait_for_each_other(mended):
    @one_core
    def body():
        down = CvMutex(0, depth=1)
        up = VcMutex(1, depth=1)
        down.lock()
        if mended:
            down.ready()
        up.wait()
        up.free()
        if not mended:
            down.ready()
        down.wait()
        down.free()
        up.lock()
        up.ready()

    return run(body)


@fault("double-set")
def flag_set_twice(mended):
    @one_vec
    def body():
        done = (DEvent if mended else SEvent)(Pipe.V, Pipe.MTE3)
        done.set()
        done.set()
        done.wait()
        done.wait()

    return run(body)


@fault("limit")
def too_many_event_ids(mended):
    @one_vec
    def body():
        for _ in [0] * (4 if mended else 5):
            DEvent(Pipe.MTE2, Pipe.V)

    return run(body)


@fault("mask-left-set")
def mask_not_restored(mended):
    @one_vec
    def body():
        tile = Tensor(DT.float, [1, 64], UB)
        set_mask(0, 0xFF)
        dup(tile, 0.0)
        if mended:
            reset_mask()

    return run(body)


@fault("capacity")
def tiles_exceed_ub(mended):
    rows = 255 if mended else 256

    @one_vec
    def body():
        scores = Tensor(DT.float, [256, 128], UB)
        probs = Tensor(DT.half, [rows, 128], UB)
        scratch = Tensor(DT.float, [1, 64], UB)
        for tile in (scores, probs, scratch):
            dup(tile, 0.0, repeat=1)

    return run(body)


def on_tile(x, work, out=None, **options):
    """Loads `x` into one tile, lets `work` give a result, and stores that."""

    @one_vec
    def body(x, out):
        tile = Tensor(x.dtype, list(x.shape), UB)
        with auto_sync():
            tile <<= x[:, :]
            result = work(tile) or tile
            out[:, :] <<= result
        return out

    return run(body, x, np.zeros_like(x) if out is None else out, **options)


@fault("alignment")
def half_slice_off_a_block(mended):
    def work(tile):
        part = tile[:, 16:48] if mended else tile[:, 8:40]
        muls(part, part, 2.0, count=32)

    return on_tile(noise(1, 64, dtype=np.float16), work)


@fault("skipped-elements")
def column_slice_treated_as_flat(mended):
    def work(tile):
        part = tile[:, 8:40]
        if mended:
            muls(part, part, 2.0, repeat=4, dst_rep_stride=8, src_rep_stride=8, count_per_rep=32)
        else:
            muls(part, part, 2.0)

    x = noise(4, 64)
    result = on_tile(x, work)
    expected = x.copy()
    (expected[:, 8:40] if mended else expected.reshape(-1)[8:136])[...] *= 2
    assert np.array_equal(result.outputs[0], expected)
    return result


@fault("overlap")
def running_sum_as_the_first_source(mended):
    def work(tile):
        total, rest = tile[:1, :], tile[1:, :]
        if mended:
            add(total, rest, total, repeat=3)
        else:
            add(total, total, rest, repeat=3)

    return on_tile(noise(4, 64), work)


@fault("unsorted")
def merge_of_lists_that_rise(mended):
    def work(tile):
        mergesort4(tile[1:, :], tile[:1, :], 8)

    return on_tile(np.arange(128, dtype=np.float32).reshape(2, 64) * (-1 if mended else 1), work)


@fault("approximate")
def inverse_square_root(mended):
    def work(tile):
        rsqrt(tile, tile)

    return on_tile(noise(1, 64) ** 2, work, device="351x" if mended else "a2")


@fault("limit")
def repeat_of_256(mended):
    def work(tile):
        for part in (tile[:128, :], tile[128:, :]) if mended else (tile,):
            sub(part, part, part)

    return on_tile(noise(256, 64), work)


@fault("limit")
def burst_count_of_4096(mended):
    @one_vec
    def body(x):
        tile = Tensor(DT.float, [4096, 8], UB)
        tile <<= x[: 4095 if mended else 4096, :8]

    return run(body, zeros(4096, 16))


@fault("undefined-data")
def column_loaded_as_bursts(mended):
    bursts = 1 if mended else 8

    @one_vec
    def body(x, out):
        column = Tensor(DT.float, [8, 8], UB)
        blocks = Tensor(DT.float, [8, 8], UB)
        with auto_sync():
            gm_to_ub_pad(column, x[:], bursts, 8 // bursts, 0, 0)
            brcb(blocks, column, dst_blk_stride=1, dst_rep_stride=8, repeat=1)
            out[:, :] <<= blocks
        return out

    x = noise(8)
    result = run(body, x, zeros(8, 8))
    assert (result.outputs[0][:, 0] == x).tolist() == [True] + [mended] * 7
    return result


@fault("undefined-data")
def unloaded_tail_joins_a_sum(mended):
    @one_vec
    def body(x, out):
        tile = Tensor(DT.float, [1, 64], UB)
        total = Tensor(DT.float, [1, 8], UB)
        with auto_sync():
            tile <<= x[:, :]
            exp(tile, tile)
            cadd(total, tile, count_per_rep=40 if mended else 64)
            out[:, :] <<= total
        return out

    return run(body, noise(1, 40), zeros(1, 1))


@fault("undefined-data")
def old_tail_joins_a_sum(mended):
    @one_vec
    def body(x, out):
        tile = Tensor(DT.float, [1, 64], UB)
        total = Tensor(DT.float, [1, 8], UB)
        with auto_sync():
            for i in range(2):
                valid = Min(64, 104 - i * 64)
                tile <<= x[i * 64 : i * 64 + valid]
                cadd(total, tile, count_per_rep=valid if mended else 64)
                out[i : i + 1] <<= total
        return out

    return run(body, noise(104), zeros(2))


@fault("undefined-data")
def cast_covers_half_the_row(mended):
    def work(tile):
        halves = Tensor(DT.half, [1, 128], UB)
        cast(halves, tile, repeat=2 if mended else 1)
        return halves

    return on_tile(noise(1, 128), work, zeros(1, 128, dtype=np.float16))


@fault("undefined-data")
def output_rows_never_written(mended):
    @one_vec
    def body(out):
        tile = Tensor(DT.float, [1, 64], UB)
        with auto_sync():
            dup(tile, 1.0)
            for row in range(4 if mended else 3):
                out[row : row + 1, :] <<= tile
        return out

    return run(body, zeros(4, 64))


def _row_maxima(tile):
    maxima = Tensor(DT.float, [64, 1], UB)
    blocks = Tensor(DT.float, [64, 8], UB)
    cmax(maxima, tile)
    brcb(blocks, maxima, dst_blk_stride=1, dst_rep_stride=8)
    return maxima, blocks


@fault("non-finite")
def row_masked_with_minus_infinity(mended):
    def work(tile):
        dup(tile[3:4, :], -1e30 if mended else -np.inf)
        sub(tile, tile, _row_maxima(tile)[1])
        exp(tile, tile)

    result = on_tile(noise(64, 64), work)
    assert np.isnan(result.outputs[0]).sum() == (0 if mended else 64)
    return result


@fault("race")
def cores_share_a_cache_line(mended):
    @kernel(mode="vec", block_dim=16)
    def body(out):
        Var(GetVecIdx()).SetValueTo(out[GetVecIdx(), 0:1])
        return []

    return run(body, zeros(16, 16 if mended else 1, dtype=np.int32))


@fault("race")
def scalar_store_never_flushed(mended):
    @kernel(mode="vec", block_dim=4)
    def body(out):
        ws = split_workspace(DT.int, [16], name="ws")
        if GetVecIdx() == 0:
            Var(7).SetValueTo(ws[0:1])
            if mended:
                clean_dcache(ws[0:1])
        bar_all()
        allvec_ready()
        allvec_wait()
        if GetCubeIdx() == 1 and GetSubBlockIdx() == 0:
            Var(0).GetValueFrom(ws[0:1]).SetValueTo(out[0:1])
        return out

    return run(body, zeros(1, dtype=np.int32))


@fault("race")
def scalar_and_mte3_stores_on_one_line(mended):
    @one_vec
    def body(out):
        tile = Tensor(DT.int, [1, 8], UB)
        dup(tile, 1, count=8)
        Var(7).SetValueTo(out[0:1])
        if mended:
            clean_dcache(out[0:1])
        bar_all()
        out[1:9] <<= tile
        return out

    return run(body, zeros(9, dtype=np.int32))


@fault("layout")
def a2_load_loop_on_351x(mended):
    @kernel(mode="cube", block_dim=1)
    def body(x, out):
        l1 = Tensor(DT.half, [32, 32], L1)
        a = Tensor(DT.half, [32, 32], Position.L0A)
        b = Tensor(DT.half, [32, 32], Position.L0B)
        product = Tensor(DT.float, [32, 32], L0C)
        with auto_sync():
            l1 <<= x[:, :]
            if mended:
                load_2d(a, l1, 4)
            else:
                load_2d(a, l1, 2, src_stride=2)
                load_2d(a[512], l1, 2, src_stride=2, start_index=1)
            b <<= l1
            mmad(product, a, b, M=32, N=32, K=32)
            out[:, :] <<= product
        return out

    x = noise(32, 32, dtype=np.float16)
    result = run(body, x, zeros(32, 32), device="351x")
    assert np.allclose(result.outputs[0], x.astype(float) @ x.astype(float).T, atol=1e-4) == mended
    return result


@fault("overflow", "non-finite")
def half_row_sum_overflows(mended):
    def work(tile):
        wide = Tensor(DT.float, [1, 64], UB)
        total = Tensor(DT.float if mended else DT.half, [1, 16], UB)
        cast(wide, tile)
        row = wide if mended else tile
        cadd(total, row, count_per_rep=64)
        return total

    result = on_tile(np.full((1, 64), 2000, np.float16), work, zeros(1, 1, dtype="f4" if mended else "f2"))
    assert result.outputs[0].item() == (128000 if mended else np.inf)
    return result


@fault("overflow")
def int16_sum_wraps(mended):
    def work(tile):
        add(tile, tile, tile)

    result = on_tile(np.full((1, 128), 20000, np.int32 if mended else np.int16), work)
    assert (result.outputs[0] == (40000 if mended else 40000 - 65536)).all()
    return result


@fault("unsupported")
def matmul_into_a_row_offset(mended):
    @kernel(mode="cube", block_dim=1)
    def body(x):
        a = Tensor(DT.half, [16, 16], L1)
        product = Tensor(DT.float, [32, 32], L0C)
        with auto_sync():
            a <<= x[:, :]
            if mended:
                matmul(product[:16, 16:], a, a)
            else:
                matmul(product[16:, :16], a, a)

    return run(body, zeros(16, 16, dtype=np.float16))


@fault("bad-broadcast")
def dense_maxima_used_as_blocks(mended):
    def work(tile):
        maxima, blocks = _row_maxima(tile)
        if mended:
            sub(tile, tile, blocks)
        else:
            sub(tile, tile, maxima, src2_blk_stride=0, src2_rep_stride=0)

    result = on_tile(noise(64, 64), work)
    assert (result.outputs[0].max() > 0) != mended
    return result


@fault("skipped-elements")
def arithmetic_between_broadcast_blocks(mended):
    def work(tile):
        running = Tensor(DT.float, [64, 8], UB)
        dup(running, -9.0, count=512)
        if mended:
            vmax(running, running, tile, count=512)
        else:
            vmax(running, running, tile)
        return running

    x = noise(64, 8)
    result = on_tile(x, work)
    assert (result.outputs[0] == x).all(axis=1).tolist() == [True] * 8 + [mended] * 56
    return result


@fault("bad-broadcast")
def brcb_with_default_strides(mended):
    def work(tile):
        blocks = Tensor(DT.float, [64, 8], UB)
        dup(blocks, 0.0, count=512)
        if mended:
            brcb(blocks, tile, dst_blk_stride=1, dst_rep_stride=8)
        else:
            brcb(blocks, tile)
        return blocks

    x = noise(1, 64)
    result = on_tile(x, work, zeros(64, 8))
    assert (result.outputs[0] == x.T).all() == mended
    return result


@fault("bad-broadcast", "out-of-bounds")
def scalars_copied_with_ub_to_ub(mended):
    def work(tile):
        maxima, _ = _row_maxima(tile)
        previous = Tensor(DT.float, [64, 1], UB)
        if mended:
            adds(previous, maxima, 0.0)
        else:
            ub_to_ub(previous, maxima)

    return on_tile(noise(64, 64), work)


@fault("out-of-bounds")
def tail_past_the_tensor(mended):
    @one_vec
    def body(x):
        tile = Tensor(DT.float, [1, 64], UB)
        with auto_sync():
            for start in range(0, 100, 64):
                tile <<= x[start : start + 64]

    return run(body, zeros(128 if mended else 100))


@fault("auto-sync-gap")
def fill_then_partial_load(mended):
    @one_vec
    def body(x, out):
        tile = Tensor(DT.float, [1, 64], UB)
        filled = SEvent(Pipe.V, Pipe.MTE2)
        with auto_sync():
            dup(tile, 0.0)
            if mended:
                filled.set()
                filled.wait()
            tile <<= x[:, :]
            exp(tile, tile)
            out[:, :] <<= tile
        return out

    return run(body, noise(1, 40), zeros(1, 64))


@fault("ub-watch")
def write_to_watched_bytes(mended):
    def work(tile):
        watch_ub(tile[1:, :], read=False)
        muls(tile, tile, 2.0, repeat=1 if mended else 2)
        unwatch_ub()
        muls(tile, tile, 2.0)

    return on_tile(noise(2, 64), work)


@fault("limit")
def runaway_loop(mended):
    @one_vec
    def body(n):
        tile = Tensor(DT.float, [1, 64], UB)
        for _ in range(n):
            dup(tile, 0.0)

    return run(body, 10 if mended else 10**12)


@fault("operand")
def scalar_divided_by_zero(mended):
    @one_vec
    def body(rows, tiles):
        tile = Tensor(DT.float, [1, 64], UB)
        dup(tile, 0.0, count=rows // tiles)

    return run(body, 64, int(mended))


@fault("rebound-name")
def sum_carried_in_a_python_name(mended):
    @one_vec
    def body(rows):
        total = Var(0)
        for row in range(rows):
            if mended:
                total += row
            else:
                total = total + row

    return run(body, 4)


@fault("needs-values")
def timing_of_a_loop_that_data_steers(mended):
    @one_vec
    def body(lengths):
        tile = Tensor(DT.float, [1, 64], UB)
        length = Var(0).GetValueFrom(lengths[0:1])
        for _ in range(length):
            dup(tile, 0.0)

    return run(body, np.array([3], np.int32) if mended else ascendsim.Placeholder([1], np.int32), mode="timing")


@fault("no-effect")
def ub_watch_on_351x(mended):
    def work(tile):
        watch_ub(tile, read=False)

    return on_tile(noise(1, 64), work, device="a2" if mended else "351x")


@fault("operand")
def numpy_on_a_tile(mended):
    return on_tile(noise(1, 64), lambda tile: exp(tile, tile) if mended else np.exp(tile))


@fault("no-output")
def result_is_not_returned(mended):
    @kernel(mode="vec", block_dim=1)
    def copy(x, y):
        tile = Tensor(DT.float, [1, 64], UB)
        with auto_sync():
            tile <<= x
            y <<= tile
        return y if mended else None

    return ascendsim.simulate(copy, noise(1, 64), noise(1, 64))
