"""Past a few lengths, hazards and races group a line's footprints. That must change no time and no finding."""

import numpy as np
import pytest

from ascendsim import simulate
from ascendsim._observers import gm_races
from ascendsim._workload import hazards
from ascendsim.a2 import *


@kernel(mode="vec", block_dim=1)
def ragged(x: GMTensor, lengths: GMTensor, y: GMTensor):
    src, dst, n, start = DBuff(DT.float, [1, 512], Position.UB), Tensor(DT.float, [1, 512], Position.UB), Var(0), Var(0)
    with auto_sync():
        for i in range(lengths.shape[0]):
            n.GetValueFrom(lengths[i, 0:1])
            start.GetValueFrom(lengths[i, 1:2])
            src[i][:, :n] <<= x[:, :n]
            dup(src[i][:, n:], 0.0, count=512 - n)
            exp(dst[:, start:], src[i][:, start:], count=8)
            y[i : i + 1, :n] <<= dst[:, :n]
    return y


@pytest.mark.parametrize("order", ["random", "rising", "falling"])
def test_crowds_keep_the_trace(monkeypatch, order):
    lengths = 8 * np.random.default_rng(1).integers(1, 63, (150, 2), np.int32)
    lengths[:, 0] = lengths[:, 0] if order == "random" else np.sort(lengths[:, 0])[:: 1 if order == "rising" else -1]
    tensors = np.ones((1, 512), np.float32), lengths, np.zeros((150, 512), np.float32)
    traces = []
    for most in (1, 10**9):
        monkeypatch.setattr(hazards, "_MOST_ALIKE", most)
        traces.append(simulate(ragged, *tensors, mode="timing").trace)
    assert traces[0].equals(traces[1])


@kernel(mode="vec", block_dim=2)
def side_by_side(lengths: GMTensor, y: GMTensor, pitch: Var):
    tile, n = Tensor(DT.float, [1, 512], Position.UB), Var(0)
    with auto_sync():
        dup(tile, 1.0)
        for i in range(lengths.shape[0]):
            n.GetValueFrom(lengths[i : i + 1])
            y[GetVecIdx() * pitch : GetVecIdx() * pitch + n] <<= tile[:, :n]
            bar_mte3()
    return y


@pytest.mark.parametrize("exact_lengths", [0, 16, 10**9])
@pytest.mark.parametrize(("pitch", "races"), [(300, False), (299, True)])
def test_stores_of_many_lengths_race_only_where_they_meet(monkeypatch, exact_lengths, pitch, races):
    monkeypatch.setattr(gm_races, "_EXACT_LENGTHS", exact_lengths)
    lengths = np.r_[np.arange(260, 300), 300, np.arange(250, 290)].astype(np.int32)
    found = simulate(side_by_side, lengths, np.zeros(600, np.float32), pitch).diagnostics
    assert [d.message.split(" of `y`")[0] for d in found if d.code == "race"] == (
        ["write after write on bytes 1196 to 1200"] * races
    )
