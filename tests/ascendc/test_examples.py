"""The examples: right on both chips, equal to their twins in Python, and in need of every flag."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ascendc_twins as twins
from support.ascendc import launches, saved

import ascendsim

FOLDER = Path(__file__).parents[2] / "examples" / "ascendc"
NAMES = "add", "matmul", "cube_to_vec"


def pattern(rows, cols, step, dtype=np.float32):
    return (np.arange(rows * cols) * step % 17 - 8).reshape(rows, cols).astype(dtype)


def twin(name):
    """Its kernel, cores and arguments, and the answer."""
    if name == "add":
        x, y = pattern(64, 4096, 3), pattern(64, 4096, 5)
        return twins.add_queued, 4, (x, y, np.zeros_like(x)), x + y
    rows, k = (256, 512) if name == "matmul" else (768, 64)
    a, b = pattern(rows, k, 3, np.float16), pattern(128, k, 5, np.float16)
    product, y = a.astype(np.float64) @ b.astype(np.float64).T, pattern(rows, 128, 7)
    if name == "matmul":
        return twins.matmul_rows, 2, (a, b, np.zeros_like(y)), product
    return twins.cube_to_vec, 2, (a, b, y, np.zeros((256, 128), np.float32)), product + y


@pytest.mark.parametrize("name", NAMES)
def test_an_example_matches_its_twin(name):
    status, (ours,) = launches(FOLDER / f"{name}.asc")
    kernel, cores, args, answer = twin(name)
    theirs = ascendsim.simulate(kernel, *args, device="a2", cores=cores)
    assert status == 0 and not ours.diagnostics
    np.testing.assert_array_equal(ours.outputs[0], answer.ravel())
    np.testing.assert_array_equal(theirs.outputs[0], answer)
    assert ours.cycles == pytest.approx(theirs.cycles, rel=0.03)


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_right_on_351x(name):
    status, (result,) = launches(FOLDER / f"{name}.asc", device="351x")
    assert status == 0 and not result.diagnostics


def flag_lines(name):
    """For each flag of an example, the lines that set it and those that wait for it."""
    flags = {}
    for number, line in enumerate((FOLDER / f"{name}.asc").read_text().splitlines(), 1):
        if found := re.search(r"(Set|Wait)Flag<(?:HardEvent::(\w+)|.*\((\w+)\))|(\w+)\.(En|De)Que", line):
            sets, waits = flags.setdefault(found[2] or found[3] or found[4], ([], []))
            (sets if (found[1] or found[5]) in ("Set", "En") else waits).append(number)
    return flags


def without(name, lines, monkeypatch):
    """One build serves every case: the environment says which lines to skip."""
    text = (FOLDER / f"{name}.asc").read_text()
    text = re.sub(r"(?m)(\w*(Set|Wait)Flag<|\w+\.EnQue|\w+ = \w+\.DeQue).*;$", r"{ if (KEPT) \g<0> }", text)
    monkeypatch.setenv("SKIPPED", "".join(f"[{line}]" for line in lines))
    kept = 'KEPT=!strstr(getenv("SKIPPED"), ("[" + std::to_string(__LINE__) + "]").c_str())'
    try:
        _, (result,) = launches(saved(text), defines=[kept], include=[FOLDER])
    except ascendsim.KernelError as error:
        return error.diagnostics
    return result.diagnostics


CASES = [pytest.param(name, *ends, id=f"{name}-{flag}") for name in NAMES for flag, ends in flag_lines(name).items()]


@pytest.mark.parametrize(("name", "sets", "waits"), CASES)
def test_a_missing_flag_is_a_race_between_two_lines(name, sets, waits, monkeypatch):
    races = [found for found in without(name, sets + waits, monkeypatch) if found.code == "race"]
    assert any(len(race.locations) == 2 and "SetFlag<" in race.message for race in races)


@pytest.mark.parametrize(("name", "sets", "waits"), [case for case in CASES if case.values[0] != "add"])
def test_a_missing_set_is_a_deadlock_at_its_wait(name, sets, waits, monkeypatch):
    for line in sets:
        (deadlock,) = (found for found in without(name, [line], monkeypatch) if found.code == "deadlock")
        lines = {where.line for where in deadlock.locations}
        assert lines & set(waits)


def test_advice_and_names_are_the_sources_own(monkeypatch):
    sets, waits = flag_lines("add")["outQueue"]
    (race,) = without("add", sets + waits, monkeypatch)
    assert race.message.startswith(
        "read after write on bytes 0 to 16384 of `outQueue[0]` in UB: Add writes on V of core 0 vec0 (line 32), and "
        "nothing orders that before DataCopy reads on MTE3 of core 0 vec0 (line 37). Put "
        "SetFlag<HardEvent::V_MTE3>(id) after line 32, and WaitFlag<HardEvent::V_MTE3>(id) before line 37."
    )


def test_one_buffer_is_named_as_the_bound():
    _, (result,) = launches(FOLDER / "add.asc", defines=["BUFFERS=1"])
    assert (result.verdict().bound, result.verdict().subject) == ("slot", "inQueue")
    assert result.what_if(faster="MTE2").cycles < result.cycles


@pytest.mark.slow
@pytest.mark.parametrize("device", ["a2", "351x"])
def test_flash_attention_is_right_from_python(device):
    run = runpy.run_path(FOLDER / "attention.py")["run"]
    for heads, queries, keys, dim, plan in [(1, 128, 256, 128, {}), (3, 37, 203, 80, {"tile_q": 16, "cores": 2})]:
        rng = np.random.default_rng(keys)
        q, k, v = (rng.normal(0, 1.5, (heads, n, dim)).astype(np.float16) for n in (queries, keys, keys))
        weights = np.exp(np.einsum("hqd,hkd->hqk", q, k, dtype=np.float64) / dim**0.5)
        result = run(q, k, v, device=device, strict=True, **plan)
        np.testing.assert_allclose(result.outputs[0], weights / weights.sum(-1, keepdims=True) @ v, 1e-3, 2e-3)
    (tiling,) = (found.message for found in result.diagnostics if found.code == "tiling")
    assert "object 0 runs with singleCoreM=16, singleCoreN=128" in tiling and "Object 1 runs with" in tiling
    shapes = (ascendsim.Placeholder(x.shape, "half") for x in (q, k, v))
    assert run(*shapes, device=device, mode="timing", **plan).cycles == result.cycles
