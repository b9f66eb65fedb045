"""The dtypes of scalars and arguments, `DataType`, and names that hold a `ConstExpr`."""

import pickle
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from support.tiles import store

from ascendsim import KernelWarning, Placeholder, UsageError, a2
from ascendsim import tile as at

WIDTH = at.ConstExpr(8)


def evaluate(function, *numbers):
    """The value and the dtype of a function of run-time scalars, and the launch's notes."""
    out, dtypes = np.zeros(1, np.float32), []

    @at.jit
    def kernel(out, *scalars):
        dtypes.append((result := function(*scalars)).dtype)
        store(result.to(at.float32), out, [1])

    notes = kernel[1](out, *numbers, strict=True).diagnostics
    return out[0], dtypes[0].name, len(notes)


@pytest.mark.parametrize(
    ("function", "numbers", "expected"),
    [
        (lambda n: n * 2.5, [7], (14, "int32", 1)),
        (lambda n: 9.9 / n, [2], (4, "int32", 1)),
        (lambda n: n < 7.5, [7], (0, "bool", 1)),
        (lambda n, x: n * x, [7, 2.5], (14, "int32", 1)),
        (lambda n, x: x * n, [7, 2.5], (17.5, "float32", 0)),
        (lambda n: (n > 0) * 2.5, [7], (2.5, "float32", 0)),
        (lambda x: x + 1, [np.float16(2048)], (2048, "float16", 0)),
        (lambda x: x == 0.1, [np.float16(0.1)], (1, "bool", 0)),
        (lambda x: x == 0.1, [0.1], (1, "bool", 0)),
        (lambda x: x * 2, [ml_dtypes.bfloat16(1.5)], (3, "bfloat16", 0)),
        (lambda n: n + 100, [np.int8(100)], (-56, "int8", 0)),
        (lambda n: n - 2, [np.uint8(1)], (255, "uint8", 0)),
        (lambda n: n >> 38, [np.int64(2**40)], (4, "int64", 0)),
        (lambda x: x, [np.float64(0.5)], (0.5, "float32", 0)),
    ],
)
def test_the_first_run_time_scalar_decides_the_dtype(function, numbers, expected):
    assert evaluate(function, *numbers) == expected


def test_a_sum_of_floats_that_starts_at_an_integer_is_refused():
    @at.jit
    def kernel(out, x):
        total = 0
        for _ in range(3):
            total += x
        store(total, out, [1])

    with pytest.raises(TypeError, match=r"start a sum of floats at 0\.0"):
        kernel[1](np.zeros(1, np.float32), 0.5)


def test_a_torch_tensor_of_rank_0_is_a_scalar_and_a_numpy_one_an_address(monkeypatch):
    class Tensor:
        """As much of torch's as reading one takes."""

        shape, dtype = (), "torch.int16"

        def numpy(self):
            return np.array([21], np.int16).view(np.uint8)

        detach = cpu = contiguous = reshape = view = lambda self, *_: self

    def read(address):
        return at.copy_in(at.global_tensor(address, [1]), [0])

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, uint8=None))
    assert evaluate(lambda n: n + read(n), Tensor()) == (42, "int16", 0)
    assert evaluate(read, np.array(5, np.int16)) == (5, "int16", 0)


@pytest.mark.parametrize(
    ("name", "size", "answers"),
    [("int8", 1, "int signed numeric"), ("uint32", 4, "int unsigned numeric"), ("bfloat16", 2, "float numeric")],
)
def test_data_types(name, size, answers):
    dtype = getattr(at, name)
    assert dtype is at.DataType(name) is pickle.loads(pickle.dumps(dtype))
    assert (dtype.name, dtype.sizeof(), dtype.bitwidth) == (name, size, 8 * size)
    questions = "int", "float", "signed", "unsigned", "numeric"
    assert [word for word in questions if getattr(dtype, f"is_{word}")()] == answers.split()
    assert bool(dtype.is_float) == ("float" in answers)


def test_a_data_type_serves_where_the_chips_types_do():
    assert at.float16 == a2.DT.half != at.float32 and {a2.DT.int: 1}[at.int32]
    assert Placeholder([1], at.float16).dtype == np.float16
    with pytest.raises(UsageError, match="Did you mean 'float32'"):
        at.DataType("float23")


def test_any_name_that_holds_a_constexpr_reads_as_its_value():
    fill = at.ConstExpr(3.0)

    @at.jit
    def kernel(out):
        twice = at.ConstExpr(2)
        for i in at.static_range(twice):
            at.copy_out(at.full([WIDTH], fill + i), at.global_tensor(out, [twice * WIDTH]), [i * WIDTH.value])

    out = np.zeros(16, np.float32)
    kernel[1](out, strict=True)
    assert out.tolist() == [3] * 8 + [4] * 8


def test_a_divisor_that_would_be_cut_to_zero_warns_and_is_kept():
    @at.jit
    def kernel(out, n):
        store(n / 0.25, out, [1])

    out = np.zeros(1, np.float32)
    with pytest.warns(KernelWarning, match="the chip divides by zero"):
        kernel[1](out, 7)
    assert out[0] == 28
