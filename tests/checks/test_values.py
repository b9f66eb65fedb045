"""The checks that look at values: what they let pass, and whom they blame."""

import numpy as np
import pytest
from support.faults import noise, on_tile, one_core, one_vec, run, zeros

import ascendsim
from ascendsim import a2
from ascendsim.a2 import DT, CompareMode, Position, Tensor


def ub(rows, cols, dtype=DT.float, name=""):
    return Tensor(dtype, [rows, cols], Position.UB, name)


def blamed(result):
    """Each diagnostic's code, with the function called on its first line."""
    return [(found.code, found.locations[0].text.partition("(")[0]) for found in result.diagnostics]


def test_junk_that_is_computed_on_but_never_stored_is_fine():
    def work(tile):
        wide = ub(1, 64)
        a2.adds(wide, tile, 0.0, count=40)
        a2.exp(wide, wide)
        return wide

    assert on_tile(noise(1, 40), work).diagnostics == []


def test_only_the_harmful_one_of_two_junk_buffers_is_blamed():
    def work(tile):
        harmless, harmful = ub(1, 64, name="harmless"), ub(1, 64, name="harmful")
        a2.exp(harmless, harmless)
        a2.add(tile, tile, harmful)

    (found,) = on_tile(noise(1, 64), work).diagnostics
    assert found.message.startswith("add reads bytes 0 to 256 of `harmful` in UB, which nothing has written.")
    assert [where.text for where in found.locations] == ["a2.add(tile, tile, harmful)", "out[:, :] <<= result"]


@pytest.mark.parametrize("poison", [False, True])
def test_junk_is_found_behind_a_comparison_that_treats_nan_as_zero(poison):
    def work(tile):
        bits = ub(1, 32, DT.uint8)
        a2.compare_scalar(bits, ub(1, 64), 1.0, CompareMode.GT)
        a2.select(tile, bits, tile, 0.0)

    assert blamed(on_tile(noise(1, 64), work, poison=poison)) == [("undefined-data", "a2.compare_scalar")]


def test_junk_that_steers_a_loop_is_reported():
    @one_vec
    def body():
        for _ in a2.range(a2.Var(0).GetValueFrom(ub(1, 8, DT.int))):
            a2.dup(ub(1, 64), 0.0)

    (found,) = run(body).diagnostics
    assert "They steer a loop, a branch or an address" in found.message


def test_zeros_do_not_mask_unloaded_rows_of_a_matmul():
    @one_core
    def body(p, v, out):
        l1p, l1v = (Tensor(DT.half, [16, 16], Position.L1, name) for name in ("l1p", "l1v"))
        product = Tensor(DT.float, [16, 16], Position.L0C)
        with a2.auto_sync():
            l1p <<= p[:, :]
            l1v <<= v[:, :]
            a2.matmul(product, l1p, l1v.T)
            out[:, :] <<= product
        return out

    (found,) = run(body, zeros(16, 16, dtype="f2"), noise(10, 16, dtype="f2"), zeros(16, 16)).diagnostics
    assert "bytes 320 to 512 of `l1v` in L1" in found.message


@pytest.mark.parametrize("guard", [None, "fill", "clear in place", "multiply by zero"])
def test_an_old_tail_counts_unless_it_is_replaced_or_masked(guard):
    @one_vec
    def body(x, keep, out):
        tile, weights, total = ub(1, 64), ub(1, 64), ub(1, 8)
        with a2.auto_sync():
            for i in a2.range(2):
                if guard == "fill":
                    a2.dup(tile, 1.0)
                tile <<= x[i * 64 : a2.Min(104, i * 64 + 64)]
                a2.muls(tile, tile, 2.0)
                if guard == "multiply by zero":
                    weights <<= keep[i * 64 : i * 64 + 64]
                    a2.mul(tile, tile, weights)
                a2.cadd(total, tile)
                out[i : i + 1] <<= total
                if guard == "clear in place":
                    a2.muls(tile, tile, 0.0)
        return out

    found = run(body, noise(104), (np.arange(128) < 104).astype("f4"), zeros(2)).diagnostics
    assert [d.code for d in found if d.severity == "warning"] == ["undefined-data"] * (guard is None)


@pytest.mark.parametrize("into_workspace", [False, True])
def test_an_atomic_add_needs_defined_contents(into_workspace):
    @one_vec
    def body(out):
        tile, target = ub(1, 64), a2.split_workspace(DT.float, [128]) if into_workspace else out
        a2.dup(tile, 1.0)
        a2.bar_all()
        with a2.atomic_add():
            target[:64] <<= tile
        return target

    warnings = [found.code for found in run(body, zeros(128)).diagnostics if found.severity == "warning"]
    assert warnings == ["undefined-data"] * into_workspace


def test_a_partly_written_output_does_not_break_strict():
    @one_vec
    def body(out):
        a2.Var(1.0).SetValueTo(out[0:1])
        return out

    assert [found.severity for found in run(body, zeros(8), strict=True).diagnostics] == ["note"]


def test_a_replay_prints_nothing_again(capsys):
    def work(tile):
        a2.sim_print("once")
        a2.div(tile, tile, ub(1, 64))

    assert {code for code, _ in blamed(on_tile(noise(1, 64), work))} == {"undefined-data", "non-finite"}
    assert capsys.readouterr().out.count("once") == 1


def test_a_nan_passed_in_or_an_infinity_spelled_out_is_no_fault():
    def work(tile):
        a2.dup(tile[1:2, :], -np.inf)
        a2.adds(tile[2:3, :], tile[2:3, :], np.inf)
        a2.muls(tile, tile, 2.0)

    x = noise(3, 64)
    x[0, 5] = np.nan
    result = on_tile(x, work)
    assert np.count_nonzero(~np.isfinite(result.outputs[0])) == 129
    assert result.diagnostics == []


def test_the_nan_that_reaches_the_output_is_blamed_and_not_the_first():
    def work(tile):
        a2.ln(tile[0:1, :], tile[0:1, :])
        a2.sqrt(tile[1:2, :], tile[1:2, :])
        a2.muls(tile, tile, 2.0)
        return tile[1:2, :]

    assert blamed(on_tile(-np.ones((2, 64), np.float32), work, zeros(1, 64))) == [("non-finite", "a2.sqrt")]


def test_a_nan_names_the_overflow_behind_it():
    def work(tile):
        a2.exp(tile, tile)
        a2.div(tile, tile, tile)

    x = noise(1, 64)
    x[0, 9] = 100
    (found,) = on_tile(x, work).diagnostics
    assert found.message.startswith("div makes a NaN, from an infinity that exp made at line ")
    assert "reaches 1 element of `out`, the first at [0, 9]" in found.message


def test_an_inverted_comparison_turns_nan_into_the_fallback():
    def work(tile):
        bits = ub(1, 32, DT.uint8)
        a2.compare_scalar(bits, tile, 9.0, CompareMode.LE)
        a2.select(tile, bits, tile, 9.0)

    x = noise(1, 64)
    x[0, 5] = np.nan
    result = on_tile(x, work)
    assert np.array_equal(result.outputs[0], np.nan_to_num(x, nan=9.0))
    assert result.diagnostics == []


def test_zero_padding_joins_a_row_maximum_as_on_the_chip():
    def work(tile):
        padded, largest = ub(1, 64), ub(1, 8)
        a2.dup(padded, 0.0)
        a2.adds(padded, tile, 0.0, count=33)
        a2.cmax(largest, padded)
        return largest

    assert on_tile(-np.ones((1, 40), np.float32), work, zeros(1, 1)).outputs[0].item() == 0


def fold_rows(tile):
    a2.add(tile[:1, :], tile[1:, :], tile[:1, :], repeat=7)


def one_block(tile):
    a2.muls(tile[:1, :8], tile[:1, :8], 2.0)


def a_block_for_each_row(tile):
    a2.muls(tile[:, :8], tile[:, :8], 2.0, repeat=8)


def a_pattern_of_eight_columns(tile):
    a2.add(tile[1:, :], tile[1:, :], tile[:1, :8])


def one_buffer_for_scalars_then_blocks(tile):
    blocks, scalars = ub(8, 8), ub(1, 8)
    a2.cmax(blocks, tile)
    a2.adds(scalars, blocks, 0.0, count=8)
    a2.brcb(blocks, scalars, dst_blk_stride=1, dst_rep_stride=8)
    a2.sub(tile, tile, blocks)


@pytest.mark.parametrize(
    "work", [fold_rows, one_block, a_block_for_each_row, a_pattern_of_eight_columns, one_buffer_for_scalars_then_blocks]
)
def test_deliberate_zero_strides_raise_no_alarm(work):
    assert on_tile(noise(8, 64), work).diagnostics == []


def maxima_in_a_block_buffer(tile):
    blocks = ub(64, 8)
    a2.cmax(blocks, tile)
    a2.sub(tile, tile, blocks)


def maxima_as_a_full_operand(tile):
    maxima = ub(64, 1)
    a2.cmax(maxima, tile)
    a2.sub(tile, tile, maxima)


def running_maxima_in_a_row(tile):
    maxima, running = ub(1, 64), ub(1, 64)
    a2.cmax(maxima, tile)
    a2.vmaxs(running, maxima, 0.0)
    a2.sub(tile, tile, running, src2_blk_stride=0)


def results_on_top_of_each_other(tile):
    a2.exp(ub(64, 64), tile, dst_blk_stride=0)


def cast_of_a_column_slice(tile):
    a2.cast(ub(64, 32, DT.half), tile[:, :32])


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (maxima_in_a_block_buffer, ("bad-broadcast", "a2.sub")),
        (maxima_as_a_full_operand, ("bad-broadcast", "a2.sub")),
        (running_maxima_in_a_row, ("bad-broadcast", "a2.sub")),
        (results_on_top_of_each_other, ("skipped-elements", "a2.exp")),
        (cast_of_a_column_slice, ("skipped-elements", "a2.cast")),
    ],
)
def test_other_forms_of_the_stride_mistakes(work, expected):
    assert expected in blamed(on_tile(noise(64, 64), work))


def test_a_fault_is_reported_once_with_its_count():
    @a2.kernel
    def body():
        blocks = ub(64, 8)
        for _ in a2.range(5):
            a2.dup(blocks, 0.0)

    (found,) = run(body, cores=3).diagnostics
    assert (found.code, found.count) == ("skipped-elements", 5 * 6)
    assert run(body, checks=False).diagnostics == []
    with pytest.raises(ascendsim.KernelError, match="skipped-elements"):
        run(body, strict=True)
