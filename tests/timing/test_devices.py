"""Device files: the shipped chips, users' files, and mistakes in them."""

import re
from pathlib import Path

import numpy as np
import pytest

import ascendsim
from ascendsim import KernelError, UsageError, load_device
from ascendsim._device import device_names, schema
from ascendsim.a2 import *

MINE = 'extends = "a2"\ncube_cores = 8\n\n[gm]\nl2_tbps = { value = 3.5, grade = "silicon", source = "my board" }\n'


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mine.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "cores", "mhz", "l2_mib"),
    [
        ("910b1", 24, 1850, 192),
        ("B2", 24, 1800, 192),
        ("A2", 20, 1800, 192),
        ("Ascend910B4", 20, 1500, 96),
        ("351X", 32, 1650, 128),
        ("950pr", 28, 1650, 128),
        ("950DT", 32, 1650, 128),
        ("950dt_9572", 28, 1650, 128),
    ],
)
def test_shipped_chips_by_any_of_their_names(name, cores, mhz, l2_mib):
    chip = load_device(name)
    assert (chip.cube_cores, chip.clock_mhz, chip.gm.l2_bytes) == (cores, mhz, l2_mib << 20)


@pytest.mark.parametrize("name", device_names())
def test_every_shipped_value_has_a_source_and_a_grade(name):
    def keys(table, prefix=""):
        for key, value in table.items():
            yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]

    chip = load_device(name)
    for key in keys(chip.model_dump(exclude={"name", "arch", "provenance"}, exclude_defaults=True)):
        assert chip.provenance[key].source, key
        assert chip.provenance[key].grade != "user", key


@pytest.mark.parametrize(
    "content",
    [MINE, b"\xef\xbb\xbf" + MINE.replace("\n", "\r\n").encode(), MINE.replace("a2", "A2").replace("[gm]", "[GM]")],
    ids=["plain", "saved on Windows", "letter case"],
)
def test_a_file_extends_a_chip(saved, content):
    chip = load_device(saved(content))
    assert (chip.name, chip.cube_cores, chip.gm.l2_tbps, chip.ub_bytes) == ("mine", 8, 3.5, 192 << 10)
    grades = [chip.provenance[key].grade for key in ("cube_cores", "gm.l2_tbps", "ub_bytes")]
    assert grades == ["user", "silicon", "documented"]


def test_a_file_extends_the_file_beside_it(saved):
    saved(MINE, "base.toml")
    chip = load_device(saved('extends = "base.toml"\nclock_mhz = 1000'))
    assert (chip.cube_cores, chip.clock_mhz) == (8, 1000)


def test_overrides_leave_the_original_alone():
    for variant in (load_device("a2", gm={"l2_tbps": 4}), load_device("a2", gm__l2_tbps=4)):
        assert variant.gm.l2_tbps == 4 != load_device("a2").gm.l2_tbps


def test_an_unknown_device():
    with pytest.raises(UsageError, match="unknown device '910B9'"):
        load_device("910B9")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cube_core = 8", "unknown key 'cube_core'. Did you mean 'cube_cores'"),
        ("l2_tbps = 4", "Did you mean 'gm.l2_tbps'"),
        ("cube_cores = ", "not valid TOML"),
        ("cube_cores = -1", "cube_cores = -1: .* greater than 0"),
        ("cube_cores = 2.5", "cube_cores = 2.5: .* integer"),
        ('clock_mhz = "fast"', "clock_mhz = 'fast': .* number"),
        ("clock_mhz = 1.8", "clock_mhz = 1.8: .* 10"),
        ("cube.macs_per_cycle.half = 1e-30", "0 or at least 1"),
        ("clock_mhz = nan", "clock_mhz = nan"),
        ("gm.l2_tbps = 0", "gm.l2_tbps = 0"),
        ("gm.l2_line_bytes = 1", "gm.l2_line_bytes = 1"),
        ("gm.l2_knee_end = 0.1", "l2_knee_end must be above"),
        ("scalar.queue_depth = 1_000_000_000_000", "scalar.queue_depth"),
        ("vector.bank_groups = 100000", "vector.bank_groups"),
        ("vector.repeat_cycles.expo = [2, 4]", "vector.repeat_cycles.expo"),
        ("paths.l0c_to_ub.latency_cycles = 5", "missing paths.l0c_to_ub.bytes_per_cycle"),
        ("format = 2", "reads format 1"),
    ],
)
def test_a_mistake_is_named(saved, line, message):
    with pytest.raises(UsageError, match=f"mine.toml.*{message}"):
        load_device(saved(f'extends = "a2"\n{line}\n'))


@pytest.mark.parametrize(
    ("content", "message"),
    [("cube_cores = 8", 'extends = "a2"'), ('extends = "mine.toml"', "leads back"), ('extends = "a3"', "'a3'")],
)
def test_a_file_without_a_base_that_works(saved, content, message):
    with pytest.raises(UsageError, match=message):
        load_device(saved(content))


def test_a_made_up_chip_gains_a_path(saved):
    @kernel
    def direct(a: GMTensor, out: GMTensor):
        l1, l0c = Tensor(DT.half, [32, 32], Position.L1), Tensor(DT.float, [32, 32], Position.L0C)
        ub, row = Tensor(DT.float, [16, 32], Position.UB), Var(GetSubBlockIdx() * 16)
        mutex = CvMutex(0, src_end_pipe=Pipe.FIX, dst_end_pipe=Pipe.MTE3)
        with auto_sync():
            l1 <<= a[:, :]
            matmul(l0c, l1, l1)
            mutex.lock()
            ub <<= l0c
            mutex.ready()
            mutex.wait()
            out[row : row + 16, :] <<= ub
            mutex.free()
        return out

    a = np.random.default_rng(0).integers(-4, 4, (32, 32)).astype(np.float16)
    arguments = direct, a, np.zeros((32, 32), np.float32)
    with pytest.raises(KernelError, match="no path from L0C to UB"):
        ascendsim.simulate(*arguments, device="a2", cores=1)
    chip = saved('extends = "a2"\npaths.l0c_to_ub = { bytes_per_cycle = 64, latency_cycles = 5 }')
    result = ascendsim.simulate(*arguments, device=chip, cores=1)
    np.testing.assert_array_equal(result.outputs[0], a.astype(float) @ a.astype(float).T)
    assert result.utilisation.busy_cycles["cube", "FIX"] == 16 * 32 * 4 / 64 + 5


def test_the_docs_name_every_key():
    page = (Path(__file__).parents[2] / "docs" / "devices.md").read_text(encoding="utf-8")
    named = {name.rpartition(".")[2].strip("[]") for name in re.findall(r"`([\w.\[\]]+)`", page)}
    keys = {key for section in schema.Section.__subclasses__() for key in section.model_fields}
    assert keys - named == {"paths", "provenance"}


def test_a_file_that_fitted_the_launch_as_one_line_keeps_it(tmp_path):
    (tmp_path / "old.toml").write_text('extends = "a2"\nlaunch_us = 1.0\nlaunch_per_core_us = 0.3')
    assert load_device(tmp_path / "old.toml").launch_overhead_us(11) == pytest.approx(4)
