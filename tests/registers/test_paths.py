"""The routes between cube and vec that only 351x has, written in the a5 language."""

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import a5
from ascendsim.a5 import (
    DT,
    CvMutex,
    DualMode,
    GetSubBlockIdx,
    Pipe,
    Position,
    Reg,
    Tensor,
    VcMutex,
    auto_sync,
    kernel,
    matmul,
    vf,
)

A, B = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
PRODUCT = A.astype(np.float64) @ B.astype(np.float64).T


def run(function, *tensors):
    return ascendsim.simulate(function, *tensors, cores=1, strict=True)


def in_l1(source):
    tile = Tensor(source.dtype, source.shape, Position.L1)
    tile <<= source[:, :]
    return tile


def product_in_l0c(a, b):
    c = Tensor(DT.float, [64, 64], Position.L0C)
    matmul(c, a, b)
    return c


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (DualMode.SINGLE, np.stack((np.zeros((64, 64)), PRODUCT))),
        (DualMode.SPLITM, np.stack(np.vsplit(PRODUCT, 2))),
        (DualMode.SPLITN, np.stack(np.hsplit(PRODUCT, 2))),
    ],
)
def test_l0c_to_ub(mode, expected):
    @kernel
    def function(a, b, out):
        share, mutex = Tensor(DT.float, out.shape[1:], Position.UB), CvMutex(0, depth=1, dst_end_pipe=Pipe.MTE3)
        with auto_sync():
            c = product_in_l0c(in_l1(a), in_l1(b))
            mutex.lock()
            a5.l0c_to_ub(share, c, dual_mode=mode, sub_block_id=int(mode is DualMode.SINGLE))
            mutex.ready()
            mutex.wait()
            if mode is not DualMode.SINGLE or GetSubBlockIdx() == 1:
                out[GetSubBlockIdx(), :, :] <<= share
            mutex.free()
        return out

    np.testing.assert_array_equal(run(function, A, B, np.zeros(expected.shape, np.float32)).outputs[0], expected)


@vf
def to_fractals(dst, src):
    r, row = Reg(DT.half), a5.MaskReg(DT.half, a5.MaskType.LOWHALF)
    for i in a5.range(32):
        a5.ub_to_reg(r, src[i * 64], mask=row)
        a5.reg_to_ub(dst[i * 16], r, blk_stride=32, mask=row)


@pytest.mark.parametrize("form", ["nd2nz", "nz", "raw"])
def test_ub_to_l1(form):
    @kernel
    def function(a, b, out):
        rows, fractals = Tensor(DT.half, [32, 64], Position.UB), Tensor(DT.half, [32, 64], Position.UB)
        l1, mutex, first = Tensor(DT.half, [64, 64], Position.L1), VcMutex(0, depth=1), GetSubBlockIdx() * 32
        with auto_sync():
            rows <<= a[first : first + 32, :]
            to_fractals(fractals, rows)
            mutex.lock()
            if form == "raw":
                a5.ub_to_l1(l1[first : first + 32, :], fractals, n_burst=4, burst_len=32, src_stride=0, dst_stride=32)
            else:
                l1[first : first + 32, :] <<= rows if form == "nd2nz" else fractals.nz()
            mutex.ready()
            mutex.wait()
            out[:, :] <<= product_in_l0c(l1, in_l1(b))
            mutex.free()
        return out

    np.testing.assert_array_equal(run(function, A, B, np.zeros((64, 64), np.float32)).outputs[0], PRODUCT)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_matmul(dtype):
    @kernel
    def function(a, b, out):
        with auto_sync():
            out[:, :] <<= product_in_l0c(in_l1(a), in_l1(b))
        return out

    tensors = A.astype(dtype), B.astype(dtype), np.zeros((64, 64), np.float32)
    np.testing.assert_array_equal(run(function, *tensors).outputs[0], PRODUCT)
    with pytest.raises(ascendsim.KernelError, match="unsupported"):
        ascendsim.simulate(function, *tensors, device="a2")


@pytest.mark.parametrize(("device", "load_goes_ahead"), [("351x", True), ("a2", False)])
def test_a_cross_core_wait_blocks_only_its_pipe(device, load_goes_ahead):
    @kernel
    def function(a):
        x, y = Tensor(DT.half, [64, 64], Position.UB), Tensor(DT.half, [64, 64], Position.UB)
        in_l1(a)
        a5.cube_ready(0, Pipe.MTE2)
        a5.wait_cube(0, Pipe.V)
        a5.dup(x, 0)
        y <<= a[:, :]

    trace = ascendsim.simulate(function, A, cores=1, device=device).trace
    signalled = trace[trace.unit == "cube"].end.max()
    starts = trace[trace.unit == "vec0"].set_index("pipe").start
    assert starts["V"] >= signalled
    assert (starts["MTE2"] < signalled) == load_goes_ahead
