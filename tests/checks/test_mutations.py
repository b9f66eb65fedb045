"""Takes each wait out of two hand-synchronised kernels, and raises each mutex's depth.

A flag's wait goes together with its signal. Otherwise the flag would be set twice, which is too easy to catch.
"""

import numpy as np
import pytest
from support.faults import diagnose, noise, one_core, run, zeros

from ascendsim import a2
from ascendsim.a2 import DT, CvMutex, DBuff, DEvent, Pipe, Position, SEvent, Tensor, VcMutex

TILES, SIZE = 6, 64


class Mutation:
    """Stands between a kernel and its synchronisation, and leaves out what is named `victim`."""

    def __init__(self, victim=None):
        self.victim = victim
        self.names = []

    def hits(self, name):
        self.names.append(name)
        return name == self.victim

    def event(self, name, kind, source, target, preset=False):
        return Absent() if self.hits(name) else kind(source, target, preset)

    def mutex(self, name, kind, number, **pipes):
        mutex = kind(number, depth=2 + self.hits(f"{name} depth"), **pipes)
        for wait in ("lock", "wait"):
            if self.hits(f"{name} {wait}"):
                setattr(mutex, wait, lambda: None)
        return mutex


class Absent:
    def set(self):
        pass

    wait = set


def hand_over(event):
    event.set()
    event.wait()


class CubeStage:
    """Loads two operands, multiplies them and stores the product, all double-buffered."""

    def __init__(self, sync, name):
        self.l1 = [DBuff(DT.half, [SIZE, SIZE], Position.L1) for _ in "ab"]
        self.l0 = [DBuff(DT.half, [SIZE, SIZE], space) for space in (Position.L0A, Position.L0B)]
        self.l0c = DBuff(DT.float, [SIZE, SIZE], Position.L0C)
        self.l1_full = sync.event(f"{name} l1_full", DEvent, Pipe.MTE2, Pipe.MTE1)
        self.l1_free = sync.event(f"{name} l1_free", DEvent, Pipe.MTE1, Pipe.MTE2, True)
        self.l0_full = sync.event(f"{name} l0_full", DEvent, Pipe.MTE1, Pipe.M)
        self.l0_free = sync.event(f"{name} l0_free", DEvent, Pipe.M, Pipe.MTE1, True)
        self.l0c_full = sync.event(f"{name} l0c_full", DEvent, Pipe.M, Pipe.FIX)
        self.l0c_free = sync.event(f"{name} l0c_free", DEvent, Pipe.FIX, Pipe.M, True)

    def __call__(self, slot, out, a, b, transpose_b=False):
        (l1a, l1b), (l0a, l0b) = ([buffer[slot] for buffer in pair] for pair in (self.l1, self.l0))
        self.l1_free.wait()
        l1a <<= a
        l1b <<= b
        hand_over(self.l1_full)
        self.l0_free.wait()
        l0a <<= l1a
        l0b <<= l1b.T if transpose_b else l1b
        self.l1_free.set()
        hand_over(self.l0_full)
        self.l0c_free.wait()
        a2.mmad(self.l0c[slot], l0a, l0b, M=SIZE, N=SIZE, K=SIZE)
        self.l0_free.set()
        hand_over(self.l0c_full)
        out <<= self.l0c[slot]
        self.l0c_free.set()


def matmul(sync):
    @one_core
    def body(a, b, out):
        multiply = CubeStage(sync, "ab")
        for i in a2.range(TILES):
            multiply(i, out[i, :, :], a[i, :, :], b[:, :])
        return out

    return run(body, Q, K, zeros(TILES, SIZE, SIZE))


def attention(sync):
    """softmax(q k^T) v for each tile of q. The second product trails the first by two tiles."""

    @one_core
    def body(q, k, v, out):
        s_ws, p_ws = (a2.split_workspace(dtype, [2, SIZE, SIZE]) for dtype in (DT.float, DT.half))
        qk, pv = CubeStage(sync, "qk"), CubeStage(sync, "pv")
        scores = sync.mutex("scores", CvMutex, 0, dst_end_pipe=Pipe.MTE2)
        probs = sync.mutex("probs", VcMutex, 1, dst_end_pipe=Pipe.MTE2)
        s, p = Tensor(DT.float, [32, SIZE], Position.UB), Tensor(DT.half, [32, SIZE], Position.UB)
        sums, blocks = Tensor(DT.float, [32, 1], Position.UB), Tensor(DT.float, [32, 8], Position.UB)
        s_full = sync.event("s_full", SEvent, Pipe.MTE2, Pipe.V)
        s_free = sync.event("s_free", SEvent, Pipe.V, Pipe.MTE2, True)
        p_full = sync.event("p_full", SEvent, Pipe.V, Pipe.MTE3)
        p_free = sync.event("p_free", SEvent, Pipe.MTE3, Pipe.V, True)
        row = a2.GetSubBlockIdx() * 32
        for i in a2.range(TILES + 2):
            if i < TILES:
                scores.lock()
                qk(i, s_ws[i % 2, :, :], q[i, :, :], k[:, :])
                scores.ready()

                scores.wait()
                s_free.wait()
                s <<= s_ws[i % 2, row : row + 32, :]
                scores.free()
                hand_over(s_full)
                a2.exp(s, s)
                a2.cadd(sums, s)
                a2.brcb(blocks, sums, dst_blk_stride=1, dst_rep_stride=8)
                a2.div(s, s, blocks)
                p_free.wait()
                a2.cast(p, s)
                s_free.set()
                hand_over(p_full)
                probs.lock()
                p_ws[i % 2, row : row + 32, :] <<= p
                probs.ready()
                p_free.set()
            if i >= 2:
                probs.wait()
                pv(i, out[i - 2, :, :], p_ws[i % 2, :, :], v[:, :], transpose_b=True)
                probs.free()
        return out

    return run(body, Q, K, K, zeros(TILES, SIZE, SIZE))


Q, K = noise(TILES, SIZE, SIZE, dtype=np.float16) / 8, noise(SIZE, SIZE, dtype=np.float16)
SCORES = Q.astype(float) @ K.astype(float).T
EXPECTED = {matmul: SCORES, attention: np.exp(SCORES) / np.exp(SCORES).sum(-1, keepdims=True) @ K.astype(float)}
STAGE = [f"{memory}_{state}" for memory in ("l1", "l0", "l0c") for state in ("full", "free")]
MUTANTS = {
    matmul: [f"ab {event}" for event in STAGE],
    attention: [
        *(f"{stage} {event}" for stage in ("qk", "pv") for event in STAGE),
        *(f"{mutex} {change}" for mutex in ("scores", "probs") for change in ("depth", "lock", "wait")),
        *("s_full", "s_free", "p_full", "p_free"),
    ],
}
# scores.lock() for tile i follows vec's load of tile i - 2, and so the product of that tile. With two slots at
# each level, that frees the whole first stage as well.
SAFE = {"qk l1_free", "qk l0_free", "qk l0c_free"}


@pytest.mark.parametrize("launch", MUTANTS)
def test_the_original_is_right_and_clean(launch):
    sync = Mutation()
    result = launch(sync)
    np.testing.assert_allclose(result.outputs[0], EXPECTED[launch], atol=2e-3)
    assert result.diagnostics == []
    assert sync.names == MUTANTS[launch]


@pytest.mark.parametrize(("launch", "victim"), [(launch, name) for launch in MUTANTS for name in MUTANTS[launch]])
def test_exactly_the_unsafe_mutants_race(launch, victim):
    found = diagnose(launch, Mutation(victim))
    races = [diagnostic.message for diagnostic in found if diagnostic.code == "race"]
    if victim in SAFE:
        assert found == []
    elif victim.endswith("depth"):
        assert any("has depth 3, but these bytes are reused after 2 hand-offs. Give it depth=2" in m for m in races)
    else:
        assert races


@pytest.mark.parametrize("launch", MUTANTS)
def test_a_wait_dropped_without_its_signal_is_caught_too(launch):
    class Lopsided(Mutation):
        def event(self, name, kind, source, target, preset=False):
            event = kind(source, target, preset)
            if name == self.victim:
                event.wait = lambda: None
            return event

    for victim in (name for name in MUTANTS[launch] if "_" in name):
        assert diagnose(launch, Lopsided(victim))[0].code == "double-set"
