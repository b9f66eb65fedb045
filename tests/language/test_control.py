"""Scalars, loops, branches, and the forms that a kernel's definition may take."""

from __future__ import annotations

import linecache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import on_ub, refusal, run, zeros

import ascendsim
import ascendsim.a2 as a2
from ascendsim.a2 import *


def noted(body, dtype=np.int64):
    """The values that `body(note)` notes at run time, in order."""
    body = func(body)

    def keep_notes(notes, length):
        count = Var(0)

        def note(*values):
            for value in values:
                Var(value).SetValueTo(notes[count])
                count.__iadd__(1)

        body(note)
        count.SetValueTo(length)

    notes, length, _ = on_ub(keep_notes, zeros(1, 64, dtype=dtype), zeros(1, 8, dtype=np.int32))
    return notes[0, : length[0, 0]].tolist()


def test_integer_arithmetic():
    def body(note):
        a = Var(-7)
        note(a / 2, a // 2, a % 2, 30 / Var(4), CeilDiv(7, 2), Min(a, 1), Max(a, 1), Align16(17), -a, abs(a))
        note(Var(Var(2.9), DT.int), Var(300, DT.uint8), var_mod(9, 4, name="r"), Var(1, DT.int64) << 40)

    assert noted(body) == [-3, -3, -1, 7, 4, -7, 1, 32, 7, 7, 2, 44, 1, 1 << 40]


def test_assignment_wraps():
    def body(note):
        state = Var(2**31 - 1)
        state <<= state + 1
        note(state)
        for _ in range(3):
            state <<= state * 2001 + 7
        note(state)

    last = -(2**31) * 2001**3 + 7 * (2001**2 + 2001 + 1)
    assert noted(body) == [-(2**31), (last + 2**31) % 2**32 - 2**31]


def test_float_arithmetic():
    assert noted(lambda note: note(Var(7.0) / 2, 1 + Var(0.5), scalar_sqrt(Var(16))), np.float32) == [3.5, 1.5, 4]


def test_only_mutation_carries_to_the_next_pass():
    def body(note):
        mutated, rebound = Var(0), Var(0)
        copied = Var(mutated)
        for i in range(5, 0, -2):
            fresh = Var(1)
            fresh += i
            mutated += i
            rebound = rebound + i
            note(fresh)
        note(mutated, rebound, copied)

    assert noted(body) == [6, 4, 2, 9, 1, 0]


def test_a_difference_follows_an_assignment_in_a_branch():
    def body(note):
        base = GetCubeIdx()
        end = base + 4
        if base == 1:
            end <<= base + 9
        note(end - base)

    assert noted(body) == [4]


def test_branches_and_jumps():
    def body(note):
        for i in range(100):
            if i == 1 or (i > 2 and not i % 2):
                continue
            elif 6 < i <= 7:
                break
            else:
                note(i if i < 3 else -i)

    assert noted(body) == [0, 2, -3, -5]


def test_an_undecorated_function_uses_the_explicit_forms():
    def classify(note):
        for i in range(9):
            with If((i == 0) | (i == 2)):
                note(10)
            with Elif(~(i < 4)):
                break_()
            with Elif(i == 1):
                continue_()
            with Else():
                note(20)
            note(i)

    assert noted(lambda note: classify(note)) == [10, 0, 10, 2, 20, 3]


def test_plain_python_keeps_its_meaning():
    def body(note):
        for i in unroll(5):
            if i == 3:
                break
            note([7, 8, 9][i] or None)

    assert noted(body) == [7, 8, 9]
    assert list(range(2)) == [0, 1] and abs(-2) == 2


def test_nested_functions_take_vars_by_reference():
    def body(note):
        @func()
        def bump(value: Var, limit: NotDefinedAnywhere) -> None:
            if value < limit:
                value += 1

        count = Var(0)
        for _ in range(5):
            bump(count, 3)
        note(count)

    assert noted(body) == [3]


def write_indices(out):
    indices = Tensor(DT.int, [1, 8], Position.UB)
    for i, value in enumerate((GetCubeNum(), GetCubeIdx(), GetVecNum(), GetVecIdx(), GetSubBlockIdx())):
        value >>= indices[i]
    bar_all()
    out[GetVecIdx(), :] <<= indices
    return out


def test_each_unit_knows_its_place():
    (out,) = ascendsim.simulate(kernel(write_indices), zeros(4, 5, dtype=np.int32), cores=2).outputs
    assert out.tolist() == [[2, i // 2, 4, i, i % 2] for i in (0, 1, 2, 3)]


def test_modes_and_block_dim():
    (out,) = ascendsim.simulate(kernel(mode="vec", block_dim=3)(write_indices), zeros(4, 5, dtype=np.int32)).outputs
    assert out[:, 2].tolist() == [3, 3, 3, 0]
    found = refusal(ascendsim.simulate, kernel(mode="cube")(write_indices), zeros(4, 5, dtype=np.int32))
    assert found.code == "unsupported" and 'mode="cube"' in found.message


CELL = """
@{outer}
@{inner}
def scale(x: GMTensor, rows: Var):
    tile = Tensor(DT.float, [rows, 64], Position.UB)
    if GetVecIdx() == 0:
        tile <<= x
        muls(tile, tile, FACTOR)
        x <<= tile
    return x
"""


@pytest.mark.parametrize(("outer", "inner"), [("kernel()", "auto_sync()"), ("auto_sync", "kernel")])
def test_a_notebook_cell_with_decorators_in_either_order(outer, inner, monkeypatch):
    source, names = CELL.format(outer=outer, inner=inner), dict(vars(a2))
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(source), None, source.splitlines(True), "<cell 1>"))
    exec(compile(source, "<cell 1>", "exec"), names)
    for names["FACTOR"] in (2, 3):
        (out,) = ascendsim.simulate(names["scale"], np.ones((2, 64), np.float32), 2, strict=True).outputs
        assert (out == names["FACTOR"]).all()


def steered(counts, x):
    tile, passes = Tensor(DT.float, [1, 64], Position.UB), Var(0)
    passes.GetValueFrom(counts[1:2])
    tile <<= x[GetSubBlockIdx(), :]
    for _ in range(passes):
        adds(tile, tile, 1)
    x[GetSubBlockIdx(), :] <<= tile


def test_data_steers_a_timing_run():
    counts = np.int32([1, 9])
    full = run(steered, counts, zeros(2, 64))
    assert_array_equal(full.outputs[1], np.full((2, 64), 9))
    timing = run(steered, counts, ascendsim.Placeholder((2, 64), "float32"), mode="timing")
    assert timing.cycles == full.cycles > run(steered, counts[::-1], zeros(2, 64), mode="timing").cycles


def test_a_timing_run_says_when_it_needs_values():
    @kernel
    def launch(counts, x):
        steered(counts, x)

    blank = ascendsim.Placeholder((2,), "int32")
    assert refusal(ascendsim.simulate, launch, blank, zeros(2, 64), mode="timing").code == "needs-values"


def test_sim_print_tags_each_unit(capsys):
    def body():
        inline("// for the board")
        with cube_scope():
            sim_print("cores", GetCubeNum())
        sim_print("lane", GetSubBlockIdx(), 0.5, pipe=Pipe.V)

    run(body)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "[core 0 cube] cores 1",
        "[core 0 vec0] lane 0 0.5",
        "[core 0 vec1] lane 1 0.5",
    ]


def test_the_example_in_the_reference_runs():
    page = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert_array_equal(names["result"].outputs[0], names["x"].max(axis=1))


def early_return():
    if GetCubeIdx() > 0:
        return


def stray_else():
    with If(GetCubeIdx() > 0):
        pass
    Var(1)
    with Else():
        pass


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (early_return, "`return` inside"),
        (stray_else, "directly follow"),
        (lambda: min(Var(1), 2), "Min and Max"),
        (lambda: [1, 2][Var(0)], "plain number"),
        (lambda: range(Var(2.0)), "whole number"),
        (lambda: sim_print(1 // GetCubeIdx()), "divided by zero"),
        (lambda: break_(), "inside a `range` loop"),
    ],
)
def test_mistakes(mistake, words):
    assert words in refusal(run, mistake).message


@pytest.mark.parametrize(
    "name",
    "simt simt_thread_id matmul_mx mmad_mx gm_to_l1_mx_scale conv2d img2col gm_to_l1 gm_to_l1_pad l1_to_bt "  # noqa: SIM905
    "gather_block transdata5hd set_cmpmask move_mask_spr DivConfig GMTensorList VarList".split(),
)
def test_names_that_are_not_simulated(name):
    found = refusal(run, lambda: getattr(a2, name)(1, size=2))
    assert found.code == "unsupported" and found.message.startswith(name)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.reshape([4]),
        lambda x: Var(0).GetValueFrom(x.reinterpret(DT.hif8)),
        lambda x: cast(Tensor(DT.half, [1, 128], Position.UB), Tensor(DT.fp4_e2m1, [1, 128], Position.UB)),
        lambda x: l0c_to_gm_nz2nd(x.reinterpret(DT.hif8), Tensor(DT.float, [16, 16], Position.L0C)),
    ],
)
def test_codecs_and_reshape_are_not_simulated(use):
    assert refusal(run, use, zeros(2, 2)).code == "unsupported"
