"""A warning about padding names the load that left it and the operation through which it does harm."""

import numpy as np
from support.kernels import zeros

import ascendsim
from ascendsim.a2 import DT, Min, Position, Tensor, adds, auto_sync, cadd, cmax, dup, func, kernel, range


def launch(body):
    body = func(body)

    @kernel(mode="vec", block_dim=1)
    def host(x, out):
        row, spare, total = (Tensor(DT.float, [1, 64], Position.UB) for _ in "abc")
        with auto_sync():
            body(x, out, row, spare, total)
        return out

    return ascendsim.simulate(host, np.ones(189, np.float32), zeros(4))


def blamed(result):
    warnings = [d for d in result.diagnostics if d.severity == "warning"]
    return [[where.text.partition("# ")[2] for where in d.locations[:2]] for d in warnings]


def test_the_reader_is_the_one_in_the_loop_and_not_one_after_a_fresh_load():
    def body(x, out, row, spare, total):
        for i in range(3):
            row <<= x[i * 64 : Min(i * 64 + 64, 189)]  # short
            cadd(total, row)  # sums it
            out[i : i + 1] <<= total[:, :1]
        row <<= x[:64]
        cmax(total, row)
        out[3:4] <<= total[:, :1]

    assert blamed(launch(body)) == [["sums it", "short"]]


def test_a_harmless_load_and_a_harmless_reader_are_passed_over():
    def body(x, out, row, spare, total):
        row <<= x[:60]
        adds(spare, row, 1.0)
        row <<= x[:61]  # second
        adds(spare, row, 2.0)
        cadd(total, row)  # sums it
        out[:1] <<= total[:, :1]

    assert blamed(launch(body)) == [["sums it", "second"]]


def test_a_fill_before_the_load_is_said_not_to_help_but_a_count_does():
    def body(x, out, row, spare, total, count):
        dup(row, 0.0)
        row <<= x[:21]
        cadd(total, row, count_per_rep=count)
        out[:1] <<= total[:, :1]

    assert "A fill before the load does not help" in launch(lambda *args: body(*args, 64)).diagnostics[0].message
    assert blamed(launch(lambda *args: body(*args, 21))) == []
