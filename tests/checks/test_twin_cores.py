"""Cores with equal instructions share their on-chip checks. No finding may be lost by that."""

import numpy as np
import pytest

import ascendsim
from ascendsim.a2 import *

CORES = 4


@kernel
def rows(x: GMTensor, y: GMTensor, targets: GMTensor, unsynced_from: Var, reads_back):
    tile, back, target = Tensor(DT.int, [1, 64], Position.UB), Tensor(DT.int, [1, 64], Position.UB), Var(0)
    unit, loaded, added = GetVecIdx(), SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE3)
    target.GetValueFrom(targets[unit : unit + 1])
    tile <<= x[unit : unit + 1, :]
    if unit < unsynced_from:
        loaded.set()
        loaded.wait()
    adds(tile, tile, 1)
    added.set()
    added.wait()
    y[target : target + 1, :] <<= tile
    if reads_back == "ordered":
        stored = SEvent(Pipe.MTE3, Pipe.MTE2)
        stored.set()
        stored.wait()
    if reads_back:
        back <<= y[2 * CORES + unit : 2 * CORES + unit + 1, :]
    return y


def found(targets=range(8), unsynced_from=8, reads_back=None, largest_in=None):
    x, y = np.zeros((8, 64), np.int32), np.zeros((16, 64), np.int32)
    if largest_in is not None:
        x[largest_in] = 2**31 - 1
    result = ascendsim.simulate(rows, x, y, np.array(targets, np.int32), unsynced_from, reads_back, cores=CORES)
    return [d for d in result.diagnostics if d.severity == "warning" or d.code == "overflow"]


def test_a_sound_kernel_is_silent():
    assert found() == []


def test_a_race_on_every_core_is_counted_on_every_core():
    assert max(d.count for d in found(unsynced_from=0) if d.code == "race") == 2 * CORES


def test_a_race_on_the_last_unit_alone():
    races = found(unsynced_from=7)
    assert races and all(d.code == "race" and "core 3 vec1" in d.message for d in races)


def test_two_later_cores_that_meet_in_gm():
    (race,) = found(targets=[0, 1, 2, 3, 4, 5, 6, 4])
    assert race.code == "race" and "core 2 vec0" in race.message and "core 3 vec1" in race.message


@pytest.mark.parametrize(("reads_back", "races"), [("at once", 1), ("ordered", 0)])
def test_a_later_core_whose_own_pipes_meet_in_gm(reads_back, races):
    assert [d.code for d in found(targets=[*range(7), 15], reads_back=reads_back)] == ["race"] * races


def test_a_fault_in_the_values_of_a_later_core():
    assert [d.code for d in found(largest_in=7)] == ["overflow"]
