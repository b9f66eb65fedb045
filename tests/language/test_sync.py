"""Events, flags, barriers and mutexes, as far as the language defines them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import codes, product, refusal, run, staged, whole_numbers, zeros

import ascendsim
from ascendsim.a2 import *


def test_a_hand_synchronised_double_buffer():
    @kernel(mode="vec", block_dim=1)
    def double(x: GMTensor, out: GMTensor):
        tiles = DBuff(DT.float, [1, 64], Position.UB)
        free, filled = DEvent(Pipe.MTE3, Pipe.MTE2, preset=True), DEvent(Pipe.MTE2, Pipe.V)
        for i in range(x.shape[0]):
            free.wait()
            tiles[i] <<= x[i, :]
            filled.set()
            filled.wait()
            muls(tiles[i], tiles[i], 2)
            setflag(Pipe.V, Pipe.MTE3, i % 2)
            waitflag(Pipe.V, Pipe.MTE3, i % 2)
            out[i, :] <<= tiles[i]
            free.set()
        free.release()
        return out

    x = whole_numbers(5, 64)
    assert_array_equal(ascendsim.simulate(double, x, zeros(5, 64), strict=True).outputs[0], 2 * x)


def test_raw_flags_and_events_share_the_ids_of_a_pair():
    def body(last_id):
        QEvent(Pipe.MTE2, Pipe.V)
        TEvent(Pipe.MTE2, Pipe.V)
        for event_id in (0, 0, last_id):
            setflag(Pipe.MTE2, Pipe.V, event_id)
            waitflag(Pipe.MTE2, Pipe.V, event_id)

    assert not run(lambda: body(0)).diagnostics
    found = refusal(run, lambda: body(1))
    assert found.code == "limit" and "need 9 ids" in found.message


@pytest.mark.parametrize(
    ("ready", "wait", "partner"),
    [
        (allvec_ready, allvec_wait, lambda i: (i + 3) % 6),
        (intracore_allvec_ready, intracore_allvec_wait, lambda i: i ^ 1),
    ],
)
def test_vec_barriers(ready, wait, partner):
    def body(x, out):
        shared, tile = split_workspace(DT.float, [GetVecNum(), 64]), Tensor(DT.float, [1, 64], Position.UB)
        tile <<= x[GetVecIdx(), :]
        shared[GetVecIdx(), :] <<= tile
        ready(3)
        wait(3)
        tile <<= shared[partner(GetVecIdx()), :]
        out[GetVecIdx(), :] <<= tile

    x = whole_numbers(6, 64)
    assert_array_equal(run(body, x, zeros(6, 64), cores=3, strict=True).outputs[1], x[partner(np.arange(6))])


def test_the_cube_barrier():
    def body(x, out):
        shared, core = split_workspace(DT.float, [2, 16, 16]), GetCubeIdx()
        tile, sums = Tensor(DT.float, [16, 16]), Tensor(DT.float, [16, 16], Position.L0C)
        for source, target in ((x[core, :, :], shared), (shared[1 - core, :, :], out)):
            tile <<= source
            matmul(sums, tile, tile)
            target[core, :, :] <<= sums
            bar_all()
            allcube_ready(0)
            allcube_wait(0)

    x = whole_numbers(2, 16, 16)
    squares = [product(tile, tile) for tile in x[::-1]]
    assert_array_equal(
        run(body, x, np.zeros_like(x), cores=2, strict=True).outputs[1], [product(s, s) for s in squares]
    )


def test_a_workspace_bridge_with_its_mutex_bound():
    def body(a, b, out):
        bridge = split_workspace(DT.float, [GetCubeNum(), 2, 32, 16], name="bridge")
        bridge.bind_cv_mutex(0, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE2)
        l1b, sums = DBuff(DT.half, [16, 32], Position.L1), DBuff(DT.float, [32, 16], Position.L0C)
        share, l1a = Tensor(DT.float, [16, 16], Position.UB), staged(a)
        core, row, count = GetCubeIdx(), Var(GetSubBlockIdx() * 16), Var(0)
        for col in range(core * 16, out.shape[1], GetCubeNum() * 16):
            l1b[count] <<= b[col : col + 16, :]
            matmul(sums[count], l1a, l1b[count])
            bridge.lock()
            bridge[core, var_mod(count, 2), 0:32, 0:16] <<= sums[count]
            bridge.ready()
            bridge.wait()
            share <<= bridge[core, var_mod(count, 2), row : row + 16, 0:16]
            bridge.free()
            relu(share, share)
            out[row : row + 16, col : col + 16] <<= share
            count += 1

    a, b = whole_numbers(32, 32, dtype=np.float16), whole_numbers(112, 32, dtype=np.float16)
    assert_array_equal(run(body, a, b, zeros(32, 112), cores=2, strict=True).outputs[2], np.maximum(product(a, b), 0))


@pytest.mark.parametrize(("with_event", "found"), [(False, {"race"}), (True, set())])
def test_manual_fix_leaves_the_store_to_the_author(with_event, found):
    @kernel
    def square(x, out):
        sums, done = Tensor(DT.float, [16, 16], Position.L0C), SEvent(Pipe.M, Pipe.FIX)
        with auto_sync("manual_fix"):
            matmul(sums, staged(x), staged(x))
            if with_event:
                done.set()
                done.wait()
            out <<= sums
        return out

    assert codes(ascendsim.simulate(square, zeros(16, 16), zeros(16, 16), cores=1)) == found


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: SEvent(Pipe.FIX, Pipe.V), "different units"),
        (lambda: (CvMutex(1), VcMutex(1)), "share id 1"),
        (lambda: CvMutex(0, src_end_pipe=Pipe.V).ready(), "no pipe V"),
        (lambda: setflag(Pipe.MTE2, Pipe.V, 8), "ids 0 to 7"),
        (lambda: barrier(Pipe.S), "hardware error"),
        (lambda: auto_sync("eager"), "choose from"),
    ],
)
def test_mistakes(mistake, words):
    assert words in refusal(run, mistake).message
