"""examples/flash_attention.py is right, and needs every flag that it has."""

import re
import runpy
from pathlib import Path

import pytest

import ascendsim

EXAMPLE = Path(__file__).parents[2] / "examples" / "flash_attention.py"
LINES = EXAMPLE.read_text("utf-8").splitlines()
CALL = re.compile(r"^ +(?:(\w+)\.(?:set|wait)\(\)|(?:cube_ready|vec_ready|wait_cube|wait_vec)\((\w+),)")
FLAG_OF_LINE = {number: found[1] or found[2] for number, line in enumerate(LINES) if (found := CALL.match(line))}
FLAGS = sorted(set(FLAG_OF_LINE.values()))
DEVICES = "a2", "351x"


def faults_without(numbers, device, folder):
    path = folder / EXAMPLE.name
    path.write_text("\n".join("" if n in numbers else line for n, line in enumerate(LINES)), "utf-8")
    with pytest.raises(ascendsim.KernelError) as caught:
        runpy.run_path(str(path))["check"](device, queries=128, keys=256)
    return {diagnostic.code for diagnostic in caught.value.diagnostics}


def test_it_runs_as_a_script(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert re.findall(r"^(\w+): matches numpy", capsys.readouterr().out, re.MULTILINE) == list(DEVICES)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keys", [64, 320])
def test_it_is_clean_with_one_tile_and_with_an_odd_number(device, keys):
    assert runpy.run_path(str(EXAMPLE))["check"](device, queries=128, keys=keys).diagnostics == []


def test_all_its_flags_are_found():
    assert len(FLAGS) == "".join(LINES).count("Event(") + 3 and len(FLAG_OF_LINE) == 2 * len(FLAGS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("flag", FLAGS)
def test_without_a_flag_it_races(flag, device, tmp_path):
    assert "race" in faults_without({n for n, name in FLAG_OF_LINE.items() if name == flag}, device, tmp_path)


@pytest.mark.parametrize("number", FLAG_OF_LINE, ids=lambda number: LINES[number].split()[0])
def test_without_a_signal_it_deadlocks_and_without_a_wait_it_races(number, tmp_path):
    assert ("race" if "wait" in LINES[number] else "deadlock") in faults_without({number}, "a2", tmp_path)
