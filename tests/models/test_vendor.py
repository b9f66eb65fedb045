"""`implementation=vendor`: its tiling gives the right values, and its fitted costs apply only when asked for."""

import tomllib

import pytest

import ascendsim
from ascendsim import Placeholder, models
from ascendsim._device.vendor import fitted_folder
from ascendsim.models import flash_attention, rms_norm

FITTED = tomllib.loads((fitted_folder() / "vendor.toml").read_text())
slow = pytest.mark.slow


def evaluate(name, keys, device="a2", mode="full"):
    params = dict(pair.split("=") for pair in keys.split()) | {"implementation": "vendor"}
    return getattr(models, name).MODEL.evaluate(params, device, mode, strict=True)


@pytest.mark.parametrize(
    ("name", "keys", "device"),
    [
        ("flash_attention", "H=2 Hkv=1 Sq=40 Skv=530 causal=1", "a2"),
        pytest.param("flash_attention", "H=3 Hkv=1 Sq=300 Skv=70 D=64 causal=1 layout=BSND", "a2", marks=slow),
        pytest.param("flash_attention", "H=4 Hkv=1 Sq=3 kv_lens=5:1100 causal=1 window=600 page=64", "a2", marks=slow),
        pytest.param("flash_attention", "H=2 Sq=40 Skv=300 causal=1", "351x", marks=slow),
        pytest.param("mla", "H=16 Sq=2 Skv=300 causal=1", "a2", marks=slow),
        pytest.param("mla", "H=16 Sq=2 Skv=300 causal=1", "351x", marks=slow),
        pytest.param("attention_backward", "H=1 Sq=70 Skv=130 causal=1", "351x", marks=slow),
        ("matmul", "M=150 N=300 K=600", "a2"),
        ("rms_norm", "rows=3 cols=2049", "a2"),
        pytest.param("rms_norm", "rows=2 cols=30001 dtype=fp32", "a2", marks=slow),
        ("softmax", "rows=90 cols=67", "a2"),
        pytest.param("softmax", "rows=3 cols=4161 dtype=bf16", "a2", marks=slow),
        pytest.param("softmax", "rows=2 cols=40001", "a2", marks=slow),
        ("swiglu", "rows=130 cols=100", "a2"),
        pytest.param("swiglu", "rows=3 cols=30002", "351x", marks=slow),
    ],
)
def test_values_match_float64(name, keys, device):
    assert evaluate(name, keys, device).correct


@pytest.mark.parametrize(
    ("keys", "device", "expected"),
    [
        ("Sq=128 Skv=512 H=1", "a2", {"tile_q": 128, "tile_kv": 512}),
        ("Sq=128 Skv=512 H=1 tile_kv=128", "a2", {"tile_q": 128, "tile_kv": 128}),
        ("Sq=64 Skv=512 H=1", "351x", {"tile_q": 64, "tile_kv": 256}),
        ("Sq=1 Skv=2048 H=7", "a2", {"kv_splits": 2}),  # 7 tasks are under 0.4 for each of 20 cores
        ("Sq=1 Skv=2048 H=8", "a2", {"kv_splits": 1}),
    ],
)
def test_attention_takes_the_vendors_tiles(keys, device, expected):
    assert expected.items() <= evaluate("flash_attention", keys, device, "timing").result.schedule.items()


def test_the_mask_is_read_from_gm():
    q = Placeholder((1, 1, 128, 128), "fp16")
    runs = (flash_attention.run(q, q, q, causal, mode="timing", implementation="vendor") for causal in (False, True))
    plain, masked = (run.traffic()["read_bytes"] for run in runs)
    assert masked - plain == pytest.approx(128 * 512, rel=0.02)


def test_costs_apply_only_when_asked_for_and_are_saved(tmp_path):
    x, gamma = Placeholder((40, 256), "fp16"), Placeholder((256,), "fp16")
    vendor = rms_norm.run(x, gamma, mode="timing", implementation="vendor")
    own = rms_norm.run(x, gamma, mode="timing", **vendor.schedule | {"implementation": "default"})
    cost = {"fixed_us": 0, "factor": 1} | {key: entry["value"] for key, entry in FITTED["rms_norm"]["a2"].items()}
    assert own.cycles == vendor.cycles
    assert own.time_us == pytest.approx(own.cycles / 1800 + own.device.launch_overhead_us(20))
    assert vendor.time_us - own.time_us == pytest.approx(cost["fixed_us"] + (cost["factor"] - 1) * own.cycles / 1800)
    vendor.save(tmp_path / "run.ascendsim")
    assert ascendsim.load(tmp_path / "run.ascendsim").time_range_us == vendor.time_range_us


def test_each_operator_has_at_most_two_fitted_numbers():
    for operator in FITTED.values():
        for numbers in operator.values():
            assert set(numbers) <= {"fixed_us", "factor"}
            assert all(entry["grade"] == "fitted" for entry in numbers.values())
            assert all(entry["value"] > (key == "factor") for key, entry in numbers.items())
