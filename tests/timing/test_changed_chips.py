"""Factors on a chip's rates, the labels of variants, and the notes on values that disagree."""

import numpy as np
import pytest
from support.round_chip import round_chip, spans, timed

import ascendsim
from ascendsim import Placeholder, UsageError, load_device
from ascendsim.a2 import *
from ascendsim.models import attention_backward, flash_attention, matmul, softmax

ROWS = Placeholder((64, 512), "fp32")


@kernel
def exponentials():
    src, dst = Tensor(DT.float, [100, 64], Position.UB), Tensor(DT.float, [100, 64], Position.UB)
    exp(dst, src)


@kernel
def product():
    a, b = Tensor(DT.half, [128, 128], Position.L0A), Tensor(DT.half, [128, 128], Position.L0B)
    mmad(Tensor(DT.float, [128, 128], Position.L0C), a, b, 128, 128, 128, True)


def notes(result, code="device"):
    return " ".join(found.message for found in result.diagnostics if found.code == code)


def test_a_factor_moves_the_values_that_belong_together(tmp_path):
    (tmp_path / "fast.toml").write_text('extends = "a2"\nHBM_speed = 2\ncube_speed = { value = 1.5, source = "plan" }')
    old = load_device("a2").gm
    for chip in (
        load_device(tmp_path / "fast.toml"),
        load_device("a2", hbm_speed=2, cube_speed=1.5),
        load_device("a2:hbm_speed=2,cube_speed=1.5"),
    ):
        rates = chip.gm.hbm_read_tbps, chip.gm.hbm_write_tbps, chip.gm.hbm_mixed_tbps, chip.gm.l2_tbps
        assert rates == (2 * old.hbm_read_tbps, 2 * old.hbm_write_tbps, 2 * old.hbm_mixed_tbps, old.l2_tbps)
        assert [chip.macs_per_cycle(name) for name in ("half", "int8", "e4m3")] == [6144, 12288, 0]


def test_factors_compound_and_a_value_beside_one_stands():
    chip = load_device(round_chip(l2_speed=7), l2_speed=2)
    assert load_device(chip, l2_speed=3, gm__l2_tbps=5).gm.l2_tbps == 5 and chip.gm.l2_tbps == 2048
    assert load_device(load_device("a2", vector_speed=2), vector_speed=1.5).label == "910B3 vector_speed=3"


@pytest.mark.parametrize("factor", [0, -1, True, "fast", float("nan"), 1e9, [2]])
def test_a_bad_factor(factor):
    with pytest.raises(UsageError, match=r"hbm_speed = .*a factor"):
        load_device("a2", hbm_speed=factor)


@pytest.mark.parametrize(
    ("kernel", "pipe", "key", "cycles"),
    [(exponentials, "V", "vector_speed", 100 * 2 / 4 + 22), (product, "M", "cube_speed", 128**3 / 4096 / 4 + 8 + 20)],
)
def test_a_unit_at_four_times_the_rate(kernel, pipe, key, cycles):
    chip = round_chip(vector__startup_cycles=22, vector__count_mode_cycles=0)
    for result in (timed(kernel, device=load_device(chip, **{key: 4})), timed(kernel, device=chip).what_if(**{key: 4})):
        ((start, end),) = spans(result, pipe)
        assert end - start == cycles


def test_the_register_unit_follows_vector_speed_and_its_own_keys():
    def run(**keys):
        return softmax.run(ROWS, device="351x", mode="timing", cores=1, vector="registers", **keys)

    def busy(result):
        return result.utilisation.busy_cycles["vec0", "V"]

    base = run()
    assert busy(run(vector_speed=2)) == pytest.approx(busy(base) / 2, rel=0.05)
    slow = {"registers.slow_elements_per_cycle": 2}
    assert busy(base.what_if(**slow)) == busy(run(**slow)) > 1.5 * busy(base)
    assert "never uses vector.repeat_cycles.exp" in notes(base.what_if(vector__repeat_cycles__exp=1))
    assert not base.diagnostics and not base.what_if(vector_speed=2).diagnostics


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gm.hbm_read_tbps": 3.06, "gm.hbm_write_tbps": 3}, "HBM's rates disagree"),
        ({"gm.hbm_read_tbps": 3.06}, "HBM's rates disagree"),
        ({"gm.hbm_mixed_tbps": 2.52}, "HBM's rates disagree"),
        ({"hbm_speed": 8}, "passes through L2"),
        ({"cube.macs_per_cycle.bfloat16": 8192}, "never uses cube.macs_per_cycle.bfloat16: it multiplies half"),
        ({"hbm_speed": 2, "cube_speed": 2, "cube_cores": 80}, ""),
    ],
)
def test_notes_on_values_that_disagree(keys, message):
    a = Placeholder((64, 64), "fp16")
    found = notes(matmul.run(a, a, mode="timing", **keys))
    assert message in found and bool(found) == bool(message)


def test_a_note_on_many_cores_and_on_an_idle_register_unit():
    assert "80 cores" in notes(timed(exponentials, device=load_device("a2", cube_cores=80), cores=80))
    assert not notes(timed(exponentials, device=load_device("a2", cube_cores=80, launch_per_core_us=0), cores=80))
    assert "no register function" in notes(timed(exponentials, device=load_device("351x", registers__issue_width=4)))


def test_a_label_names_the_changes_and_is_kept_with_a_run(tmp_path):
    chip = load_device("a2", clock_mhz=900.0, vector={"repeat_cycles": {"exp": [1, 2]}})
    assert (chip.name, chip.label) == ("910B3", "910B3 clock_mhz=900 vector.repeat_cycles.exp=1:2")
    assert load_device(chip.label) == chip and load_device(chip, name="slow").label == "slow"
    assert load_device("a2", ub_bytes=384 << 10, cube__sparse=False).label == "910B3 ub_bytes=384K cube.sparse=false"
    timed(exponentials, device=chip).save(tmp_path / "run.ascendsim")
    loaded = ascendsim.load(tmp_path / "run.ascendsim")
    assert chip.label in repr(loaded) and chip.label in loaded.plot_memory().axes[0].get_title("left")


def test_a_route_that_gives_way_to_gm_says_so():
    def run(**keys):
        q, k = Placeholder((1, 1, 128, 128), "fp16"), Placeholder((1, 1, 512, 128), "fp16")
        return flash_attention.run(q, k, k, mode="timing", vector="ub", tile_q=128, tile_kv=512, **keys)

    result = run(device="351x")
    assert result.schedule["s_via"] == "gm" and "give s_via=ub" in notes(result, "gm-route")
    assert not run(device="a2").diagnostics
    assert not run(device="351x", s_via="gm", p_via="gm", o_via="gm").diagnostics
    backward = attention_backward.MODEL.evaluate({"H": 1, "Sq": 64, "Skv": 64}, "351x:ub_bytes=128K", "timing").result
    assert backward.schedule["route"] == "gm" and "route=direct" in notes(backward, "gm-route")


def test_sensitivity_by_hand():
    chip = round_chip(launch_us=1, launch_cold_us=0)
    result = timed(product, device=chip)
    table = result.sensitivity(progress=False).set_index("key")
    assert result.time_us == pytest.approx(1 + (512 + 8 + 20) / 1000)
    times = {"launch_us": 0.8 + 0.54, "clock_mhz": 1 + 0.54 / 1.2, "cube_speed": 1 + (435 + 20) / 1000}
    assert table.time_us[:3].to_dict() == pytest.approx(times) and list(table.index[:3]) == list(times)
    assert table.gain["launch_us"] == pytest.approx(0.2 / 1.54)
    assert list(table.index[3:]) == ["sync.flag_cycles"]  # nothing of GM, V or the paths
    assert [bar.get_width() for bar in result.plot_sensitivity().axes[0].patches] == list(table.gain[:3])


def test_sensitivity_needs_a_live_run_and_a_share(tmp_path):
    result = timed(product)
    with pytest.raises(UsageError, match=r"0\.2 for 20%"):
        result.sensitivity(change=20)
    result.save(tmp_path / "run.ascendsim")
    with pytest.raises(UsageError, match="saved run"):
        ascendsim.load(tmp_path / "run.ascendsim").sensitivity()


@pytest.mark.slow
@pytest.mark.parametrize("device", ["a2", "351x"])
def test_what_sensitivity_leaves_out_changes_nothing(device, monkeypatch):
    q = Placeholder((1, 2, 128, 64), "fp16")
    result = flash_attention.run(q, q, q, device=device, mode="timing")
    table = result.sensitivity(progress=False).set_index("key")
    others = {f"paths.{name}.bytes_per_cycle": 1 for name in result.device.paths}
    others |= {"gm.l2_bytes": 1 << 32, "scalar.ub_access_cycles": 999, "scalar.gm_access_cycles": 999}
    left_out = {key: value for key, value in others.items() if key not in table.index}
    assert len(left_out) > 4 and result.what_if(**left_out).time_us == result.time_us

    monkeypatch.setattr("ascendsim._result.sensitivity._LONG_RUN", 0)
    grouped = flash_attention.run(q, q, q, device=device, mode="timing").sensitivity(progress=False).set_index("key")
    timed_alone = grouped.gain.notna()
    np.testing.assert_array_equal(grouped.gain[timed_alone], table.gain[grouped.index[timed_alone]])
    assert (table.gain[grouped.index[~timed_alone]].abs() < 0.005).all()
