"""Outside a kernel, GMTensor and Var describe arguments."""

import numpy as np
from support.kernels import refusal, run, staged, zeros

from ascendsim.a2 import DT, CeilDiv, GMTensor, Position, Var


def test_they_hold_what_they_were_given():
    rows, scale = Var(100, name="rows"), Var(0.5)
    weights = GMTensor(DT.bfloat16, [rows, CeilDiv(rows, 16) * 16])
    assert (weights.name, weights.dtype, weights.shape) == ("weights", DT.bfloat16, [100, 112])
    assert (rows.name, rows.dtype, rows.value, scale.dtype, scale.value) == ("rows", DT.int, 100, DT.float, 0.5)
    assert (rows + 3 - rows).value == 3


def test_a_kernel_reads_such_a_var_as_a_constant_and_cannot_change_it():
    rows = Var(21)
    assert run(lambda out: (rows * 2).SetValueTo(out[0:1]), zeros(1, dtype=np.int32)).outputs[0] == 42
    assert "made outside the kernel" in refusal(run, lambda: rows.__iadd__(1)).message


def test_a_kernel_cannot_load_from_a_description():
    weights = GMTensor(DT.float, [1, 64])
    assert "has no data" in refusal(run, lambda: staged(weights, Position.UB)).message
