"""A repeated launch reuses its instructions, and must give what a fresh one gives."""

import re
from pathlib import Path

import numpy as np
import pytest

import ascendsim
from ascendsim import Placeholder, load_device
from ascendsim._device.keys import RATE_KEYS
from ascendsim._launch.hooks import in_series
from ascendsim._launch.repeats import Series
from ascendsim._workload.resolver import Resolver
from ascendsim.a2 import *

BLANK = Placeholder((8, 512), np.float32)
recorded = []


@kernel
def ragged(x: GMTensor, y: GMTensor, lengths: GMTensor):
    recorded.append(1)
    tile, length = DBuff(DT.float, [1, 512], Position.UB), Var(0)
    with auto_sync():
        for i in range(8):
            length.GetValueFrom(lengths[i : i + 1])
            tile[i][:, :length] <<= x[i : i + 1, :length]
            exp(tile[i], tile[i])
            y[i : i + 1, :length] <<= tile[i][:, :length]
    return y


def run(length=512, **keys):
    return ascendsim.simulate(ragged, BLANK, BLANK, np.full(8, length, np.int32), cores=2, mode="timing", **keys)


@pytest.fixture
def resolved(monkeypatch):
    calls, costed = [], Resolver.costed
    monkeypatch.setattr(Resolver, "costed", lambda *args: calls.append(1) or costed(*args))
    return calls


@pytest.mark.parametrize(
    ("keys", "reuses"),
    [
        ({"clock_mhz": 900}, True),
        ({"gm__hbm_read_tbps": 0.01}, True),
        ({"scalar__issue_cycles": 300}, True),
        ({"vector_speed": 0.01}, True),
        ({"vector__startup_cycles": 900}, False),
        ({"paths__gm_to_ub__bytes_per_cycle": 1}, False),
    ],
)
def test_a_what_if_equals_a_fresh_launch(keys, reuses, resolved):
    first = run()
    resolved.clear()
    again = first.what_if(**keys)
    assert bool(resolved) != reuses
    fresh = run(device=load_device("a2", **keys))
    assert again.trace.equals(fresh.trace) and again.time_us == fresh.time_us != first.time_us
    assert again.diagnostics == fresh.diagnostics


def test_a_faster_pipe_does_not_outlast_its_what_if():
    first = run()
    assert first.what_if(faster="MTE2", factor=0.01).cycles > first.cycles
    assert first.what_if(clock_mhz=1800).trace.equals(first.trace)


def test_tables_survive_a_chain_of_what_ifs():
    chained = run(64).what_if(clock_mhz=900).what_if(vector__startup_cycles=900)
    assert chained.trace.equals(run(64, clock_mhz=900, vector__startup_cycles=900).trace)


def test_a_series_records_again_only_for_other_arguments_or_costs():
    recorded.clear()
    with in_series(Series()):
        cycles = [run(512).cycles, run(512, gm__hbm_read_tbps=0.01).cycles, run(8).cycles, run(8, ub_bytes=8192).cycles]
    assert len(recorded) == 3
    assert cycles == [run(512).cycles, run(512, gm__hbm_read_tbps=0.01).cycles, run(8).cycles, run(8).cycles]


def test_a_sweep_over_a_rate_resolves_once(resolved):
    keys = {"Sq": 256, "Skv": 256, "mode": "timing", "checks": False, "jobs": 1}
    one = ascendsim.sweep("flash_attention", clock_mhz=[1700], **keys)
    alone = len(resolved)
    three = ascendsim.sweep("flash_attention", clock_mhz=[1900, 1800, 1700], **keys)
    assert len(resolved) == 2 * alone > 0
    assert three.set_index("clock_mhz").time_us[1700] == one.time_us[0]


def test_no_instruction_depends_on_a_rate():
    root, read = Path(ascendsim.__file__).parent, re.compile(rf"\.({RATE_KEYS.pattern})\b")
    files = [
        file for stage in ("_isa", "_ops", "_workload", "_streams", "_front") for file in (root / stage).rglob("*.py")
    ]
    found = [(file.name, key) for file in files for key in read.findall(file.read_text("utf-8"))]
    assert len(files) > 100 and found == [("resolver.py", "rate_factor")]  # which it applies afresh for each run
