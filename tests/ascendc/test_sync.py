"""Kernel types, flags between units, mutexes and polling."""

import numpy as np
import pytest
from support.ascendc import Kernels

from ascendsim import KernelError

run = Kernels("""
using Ints = LocalTensor<int32_t>;
void Mark(GM_ADDR out) {  // a cache line for each unit
  const int row = (get_block_idx() * 3 + (ASCEND_IS_AIC ? 0 : 1 + GetSubBlockIdx())) * 16;
  Gm<int32_t>(out).SetValue(row, 100 * GetTaskRatio() + GetBlockIdx());
}
__global__ __mix__(1, 2) void one_to_two(GM_ADDR out) { Mark(out); }
__global__ __aicore__ void one_to_one(GM_ADDR out) { KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1); Mark(out); }
__cube__ __global__ void cubes(GM_ADDR out) { Mark(out); }
struct OnCube { TQue<TPosition::A1, 1> queue; };
struct OnVec { TQue<TPosition::VECIN, 1> queue; };
void UseUb(GM_ADDR out) { Gm<int32_t>(out).SetValue(0, OnVec().queue.HasIdleBuffer()); }
__global__ __aicore__ void plain_cube(GM_ADDR out) { OnCube op; Gm<int32_t>(out).SetValue(0, 1); }
__global__ __aicore__ void plain_vec(GM_ADDR out) { const int A1 = 0, L1 = 0; UseUb(out + A1 + L1); }
__global__ __aicore__ void plain_mix(GM_ADDR out) { OnCube op; OnVec other; Mark(out); }

// Each unit stores its row, meets the others, and passes on its neighbour's.
template <class Meet> void Rotate(GM_ADDR x, GM_ADDR mid, GM_ADDR z, int neighbour, Meet meet) {
  Ints row(TPosition::VECCALC, 0, 8), other(TPosition::VECCALC, 32, 8);
  DataCopy(row, Gm<int32_t>(x)[8 * GetBlockIdx()], 8);
  PipeBarrier<PIPE_ALL>();
  DataCopy(Gm<int32_t>(mid)[8 * GetBlockIdx()], row, 8);
  meet();
  DataCopy(other, Gm<int32_t>(mid)[8 * neighbour], 8);
  PipeBarrier<PIPE_ALL>();
  DataCopy(Gm<int32_t>(z)[8 * GetBlockIdx()], other, 8);
}
int Next() { return (GetBlockIdx() + 1) % (GetBlockNum() * GetTaskRatio()); }
#define ROTATE(...) Rotate(x, mid, z, Next(), [&] { __VA_ARGS__; })
__global__ __vector__ void no_meeting(GM_ADDR x, GM_ADDR mid, GM_ADDR z) { ROTATE(); }
__global__ __vector__ void sync_all(GM_ADDR x, GM_ADDR mid, GM_ADDR z) { ROTATE(SyncAll()); }
__global__ __mix__(1, 2) void with_cubes(GM_ADDR x, GM_ADDR mid, GM_ADDR z) { ROTATE(SyncAll<false>()); }
__global__ __mix__(1, 1) void mode_0(GM_ADDR x, GM_ADDR mid, GM_ADDR z) {
  if ASCEND_IS_AIV { ROTATE(CrossCoreSetFlag<0, PIPE_MTE3>(3), CrossCoreWaitFlag(3)); }
}
__global__ __mix__(1, 2) void mode_1(GM_ADDR x, GM_ADDR mid, GM_ADDR z) {
  if ASCEND_IS_AIV { ROTATE(CrossCoreSetFlag<1, PIPE_MTE3>(3), CrossCoreWaitFlag(3)); }
}
__global__ __mix__(1, 2) void mode_4(GM_ADDR x, GM_ADDR mid, GM_ADDR z) {
  if ASCEND_IS_AIV {
    ROTATE(CrossCoreSetFlag<4, PIPE_MTE3>(1), CrossCoreWaitFlag<4, PIPE_MTE2>(2));
  } else {
    for (int id : {1, 17}) CrossCoreWaitFlag<4, PIPE_FIX>(id);
    for (int id : {2, 18}) CrossCoreSetFlag<4, PIPE_FIX>(id);
  }
}
__global__ __vector__ void posted(GM_ADDR x, GM_ADDR mid, GM_ADDR z) {
  Ints unused(TPosition::VECCALC, 64, 8);
  ROTATE(IBSet(Gm<int32_t>(x), unused, GetBlockIdx(), 0), IBWait(Gm<int32_t>(x), unused, Next(), 0));
}
template <bool loops> void Poll(GlobalTensor<int32_t> flags) {
  PipeBarrier<PIPE_ALL>();
  flags.SetValue(16 * GetBlockIdx(), -1);
  do DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(flags);
  while (flags.GetValue(16 * Next()) != -1 && loops);
}
__global__ __vector__ void polled(GM_ADDR x, GM_ADDR mid, GM_ADDR z) { ROTATE(Poll<true>(Gm<int32_t>(mid)[64])); }
__global__ __vector__ void peeked(GM_ADDR x, GM_ADDR mid, GM_ADDR z) { ROTATE(Poll<false>(Gm<int32_t>(mid)[64])); }
__global__ __vector__ void all_clear(GM_ADDR x) { TPipe pipe; InitOutput(Gm<int32_t>(x), 8, 0); }
__global__ __cube__ void lonely() { CrossCoreWaitFlag(0); }

template <pipe_t pipe, class Work>
void Locked(int id, Work work) { Mutex::Lock<pipe>(id); work(); Mutex::Unlock<pipe>(id); }
__global__ __vector__ void mutexes(GM_ADDR x) {
  Ints both(TPosition::VECCALC, 0, 16);
  for (int i = 0; i < 120; ++i) {
    Ints t = both[i % 2 * 8];
    Locked<PIPE_MTE2>(i % 2, [&] { DataCopy(t, Gm<int32_t>(x)[8 * i], 8); });
    Locked<PIPE_V>(i % 2, [&] { Add(t, t, t, 8); });
    Locked<PIPE_MTE3>(i % 2, [&] { DataCopy(Gm<int32_t>(x)[8 * i], t, 8); });
  }
}
__global__ __vector__ void tickets(GM_ADDR counter, GM_ADDR seen) {
  WriteGmByPassDCache((int32_t*)seen + AtomicAdd((int32_t*)counter, 1), 1);
}
""")


def rotated(name, units, blocks, **options):
    x = np.arange(units * 8, dtype=np.int32).reshape(units, 8)
    done = run(name, x, np.zeros(256, np.int32), np.zeros_like(x), blocks=blocks, **options)
    return done, np.roll(x, -1, axis=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("one_to_two", [[100, 200, 201], [101, 202, 203]]),
        ("plain_mix", [[100, 200, 201], [101, 202, 203]]),
        ("one_to_one", [[100, 100, -1], [101, 101, -1]]),
        ("cubes", [[100, -1, -1], [101, -1, -1]]),
    ],
)
def test_a_kernels_type_decides_its_units_and_their_indices(name, expected):
    assert run(name, np.full((2, 3, 16), -1, np.int32), blocks=2).arrays[0][..., 0].tolist() == expected


@pytest.mark.parametrize(("name", "unit"), [("plain_cube", 0), ("plain_vec", 1)])
def test_a_plain_kernel_is_typed_by_what_it_leads_to(name, unit):
    assert list(run(name, np.zeros(8, np.int32)).result._record.unit_cycles) == [unit]


def test_blocks_beyond_the_chip_run_in_waves():
    done = run("cubes", np.full((45, 3, 16), -1, np.int32), blocks=45)
    assert done.arrays[0][:, 0, 0].tolist() == list(range(100, 145))
    assert done.result.cycles > 2.9 * run("cubes", np.zeros((20, 3, 16), np.int32), blocks=20).result.cycles


@pytest.mark.parametrize(
    ("name", "units", "blocks", "device"),
    [
        ("sync_all", 5, 5, "a2"),
        ("sync_all", 5, 5, "351x"),
        ("with_cubes", 4, 2, "a2"),
        ("mode_0", 3, 3, "a2"),
        ("mode_1", 2, 1, "a2"),
        ("mode_4", 2, 1, "351x"),
        ("posted", 3, 3, "a2"),
        ("polled", 5, 5, "a2"),
    ],
)
def test_units_that_meet_see_each_others_stores(name, units, blocks, device):
    done, expected = rotated(name, units, blocks, device=device)
    np.testing.assert_array_equal(done.arrays[2], expected)
    assert not done.warnings


@pytest.mark.parametrize(("name", "units", "blocks"), [("no_meeting", 3, 3), ("peeked", 3, 3), ("mode_1", 4, 2)])
def test_units_that_do_not_meet_race(name, units, blocks):
    assert {found.code for found in rotated(name, units, blocks)[0].warnings} == {"race"}


def test_a_barrier_of_more_blocks_than_fit_is_a_deadlock():
    with pytest.raises(KernelError, match="SyncAll waits for all 41 blocks, but 910B3 runs only 40 at a time"):
        rotated("sync_all", 41, 41)


def test_a_wait_for_a_side_that_is_not_launched_is_a_deadlock():
    with pytest.raises(KernelError, match="this type of kernel has no vec unit to set it"):
        run("lonely")


def test_mutexes_take_turns_in_program_order():
    x = np.arange(960, dtype=np.int32)
    done = run("mutexes", x, device="351x")
    np.testing.assert_array_equal(done.arrays[0], 2 * x)
    assert not done.warnings


def test_a_scalar_atomic_gives_each_block_its_own_number():
    done = run("tickets", np.zeros(1, np.int32), np.zeros(8, np.int32), blocks=5, device="351x")
    assert done.arrays[0].tolist() == [5] and done.arrays[1].tolist() == [1] * 5 + [0] * 3
    assert not done.warnings


@pytest.mark.parametrize(("name", "arrays"), [("mutexes", 1), ("tickets", 2), ("mode_4", 3)])
def test_a2_refuses_what_only_351x_has(name, arrays):
    with pytest.raises(KernelError, match=r"error\[unsupported\].* 910B3 has no"):
        run(name, *[np.zeros(960, np.int32)] * arrays)


def test_every_block_may_clear_the_same_output():
    done = run("all_clear", np.ones(8, np.int32), blocks=3)
    assert not done.arrays[0].any() and not done.warnings
