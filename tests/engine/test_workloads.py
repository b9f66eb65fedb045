"""The seam: tapes, flat code, shared instructions and reads of tables."""

import builtins

import numpy as np
import pytest
from support import golden

import ascendsim
from ascendsim import KernelError, Placeholder, UsageError, load_device, simulate
from ascendsim import tile as at
from ascendsim._isa.instr import Source, Use
from ascendsim._isa.machine import Side, Space, Unit
from ascendsim._isa.memory import Buffer, Place
from ascendsim._launch import simulate as launcher
from ascendsim._launch.hooks import launch_hooks
from ascendsim._ops import moves
from ascendsim._workload.protocol import Launchable
from ascendsim._workload.resolver import Resolver
from ascendsim._workload.tape import Tape, Track
from ascendsim.a2 import *
from ascendsim.models import tile_attention


class Taped(Launchable):
    def __init__(self, tape):
        self.tape = tape

    def _defaults(self):
        return "a2", None

    def _record(self, device, cores, args, kwargs):
        return self.tape


@pytest.fixture
def both_ways(monkeypatch):
    """Runs a function that launches a kernel, and then the same launch from a tape."""
    seen, values_of = {}, launcher._values

    def spy(workload, tensors, options):
        values = values_of(workload, tensors, options)
        seen.update(workload=workload, tensors=tensors, reads=values.reads if values else {})
        return values

    monkeypatch.setattr(launcher, "_values", spy)

    def run(launch, **options):
        # A model's host code may lay the outputs out afresh, so take them as the kernel left them.
        with launch_hooks(on_result=lambda result: seen.update(outputs=result.outputs)):
            direct = launch()
        direct.outputs = seen["outputs"]
        tape = Taped(Tape.of(seen["workload"], seen["reads"]))
        return direct, simulate(tape, *seen["tensors"], device=direct.device, **options)

    return run


@pytest.mark.parametrize("device", golden.DEVICES)
@pytest.mark.parametrize("name", ascendsim.models.__all__)
def test_every_model_replays_from_a_tape(both_ways, name, device):
    words = next(words for words in golden.MODELS if words.split()[0] == name)
    direct, taped = both_ways(lambda: golden.evaluate(words, device, "full").result)
    assert taped.trace.equals(direct.trace)
    assert taped.diagnostics == direct.diagnostics
    assert taped.outputs
    assert [y.tobytes() for y in taped.outputs] == [y.tobytes() for y in direct.outputs]


@kernel(mode="vec", block_dim=1)
def doubled(x: GMTensor, y: GMTensor, loop):
    src, dst = DBuff(DT.float, [1, 64], Position.UB), DBuff(DT.float, [1, 64], Position.UB)
    with auto_sync():
        for i in loop(12):
            src[i] <<= x[i : i + 1, :]
            muls(dst[i], src[i], 2.0)
            y[i : i + 1, :] <<= dst[i]
    return y


ROWS = np.arange(12 * 64, dtype=np.float32).reshape(12, 64)


def test_calls_written_out_share_the_instructions_of_the_loop():
    looped, flat = (simulate(doubled, ROWS, 0 * ROWS, loop, strict=True) for loop in (range, builtins.range))
    assert np.array_equal(flat.outputs[0], 2 * ROWS)
    assert len(flat._record.instrs) == len(looped._record.instrs) == 3 * 2
    assert list(flat.trace.op).count("muls") == 12


def test_a_call_written_out_is_still_held_to_its_tensor():
    with pytest.raises(KernelError, match=r"axis 0 of `x` is indexed with 11 .* but its size is 11") as caught:
        simulate(doubled, ROWS[:11], ROWS, builtins.range)
    assert caught.value.diagnostics[0].locations[0].text == "src[i] <<= x[i : i + 1, :]"


def test_a_tape_takes_a_faster_pipe_but_no_extra_slot(both_ways):
    direct, taped = both_ways(lambda: simulate(doubled, ROWS, ROWS, range))
    assert taped.what_if(faster="MTE3").cycles == direct.what_if(faster="MTE3").cycles < direct.cycles
    with pytest.raises(UsageError, match="Add the slot in its source"):
        taped.what_if(extra_slot="src")


def test_an_estimate_of_a_tape_is_exact_and_says_so(both_ways, monkeypatch):
    monkeypatch.setattr("ascendsim._estimate.driver.DETAIL", 10)
    direct, taped = both_ways(lambda: simulate(doubled, ROWS, ROWS, range), mode="estimate")
    assert (taped.cycles, taped.simulated_fraction) == (direct.cycles, 1)
    assert "all of it is simulated" in taped.diagnostics[0].message


def load(cols):
    where = ascendsim._diagnostics.Location(__file__, 1)
    gm = Buffer("x", Space.GM, DT.float, (64,), 256, where, argument=0)
    ub = Buffer("tile", Space.UB, DT.float, (1, 64), 256, where)
    sizes = {"rows": 1, "cols": cols, "dst_pitch": 256, "src_pitch": 256}
    args = {"dst": Place(ub, DT.float, 0), "src": Place(gm, DT.float, 0), **sizes}
    return Use(Source(moves.gm_to_ub, Side.VEC, where), args), [gm, ub]


def test_equal_uses_resolve_to_one_instruction():
    resolver, ((source, args), _) = Resolver(load_device()), load(8)
    first = resolver.instr(source, args)
    assert resolver.instr(source, dict(args)) is first
    assert resolver.instr(source, args | {"cols": 16}) is not first


def test_a_tape_is_held_to_its_tensors():
    (use, buffers), track = load(8), Track()
    track.append(0, 256 - 32)
    tape = Tape("by hand", 1, buffers, [], uses=[use], tracks={Unit(0, 1): track})
    assert list(simulate(Taped(tape), ROWS[0]).trace.bytes) == [32]
    track.append(0, 256 - 28)
    with pytest.raises(KernelError, match="touches bytes 228 to 260 of `x`"):
        simulate(Taped(tape), ROWS[0])


@kernel(mode="vec", block_dim=1)
def picked(x: GMTensor, table: GMTensor, y: GMTensor):
    tile, row = Tensor(DT.float, [1, 64], Position.UB), Var(0)
    with auto_sync():
        for i in range(table.shape[0]):
            row.GetValueFrom(table[i : i + 1])
            tile <<= x[row : row + 1, :]
            y[i : i + 1, :] <<= tile
    return y


def test_a_table_steers_the_timing_without_a_value_pass():
    table = np.array([7, 7, 0, 11], np.int32)
    full = simulate(picked, ROWS, table, ROWS[:4])
    assert np.array_equal(full.outputs[0], ROWS[table])
    # A value pass would be refused, as the tensors take more than one byte.
    blanks = Placeholder(ROWS.shape, "fp32"), table, Placeholder((4, 64), "fp32")
    timed = simulate(picked, *blanks, mode="timing", max_memory_bytes=1)
    assert timed.trace.equals(full.trace)
    assert timed.what_if(faster="S").cycles == full.what_if(faster="S").cycles


@pytest.mark.parametrize("mode", ["timing", "estimate"])
def test_a_bad_entry_of_a_table_is_named(mode):
    with pytest.raises(KernelError, match="indexed with 12"):
        simulate(picked, ROWS, np.array([7, 12], np.int32), ROWS[:2], mode=mode)


@pytest.mark.parametrize("device", golden.DEVICES)
def test_a_tile_kernel_takes_an_extra_slot(device):
    q, kv = Placeholder((1, 1, 128, 128), "fp16"), Placeholder((1, 1, 1024, 128), "fp16")
    result = tile_attention.run(q, kv, kv, device=device, mode="timing")
    hand_offs = {instr.mutex for instr in result._record.instrs} - {""}
    assert hand_offs
    with pytest.raises(UsageError, match="unknown buffer or mutex") as caught:
        result.what_if(extra_slot="nothing")
    assert all(name in str(caught.value) for name in hand_offs)
    cycles = [result.what_if(extra_slot=name).cycles for name in sorted(hand_offs)[:3]]
    assert max(cycles) <= 1.02 * result.cycles


@at.jit
def tile_exp(x, y, unroll: at.ConstExpr[int]):
    x, y = (at.global_tensor(address, [512, 512]) for address in (x, y))
    for row in at.range(0, 512, 16, unroll_factor=unroll):
        loaded = at.copy_in(x, [row, 0], [16, 512])
        powers = at.exp(at.exp(at.exp(loaded)))
        at.copy_out(powers, y, [row, 0])


def test_extra_slots_in_a_tile_kernel_gain_what_unrolling_does():
    x = Placeholder((512, 512), "fp32")
    serial, unrolled = (tile_exp[1](x, x, unroll, mode="timing") for unroll in (1, 2))
    answer = serial.what_if(extra_slot="loaded").what_if(extra_slot="powers")
    assert unrolled.cycles < 0.9 * serial.cycles
    assert answer.cycles == pytest.approx(unrolled.cycles, rel=0.05)
