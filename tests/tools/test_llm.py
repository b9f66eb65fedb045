"""`llm` from end to end."""

import csv
import json

import pytest
from support.llm_configs import DENSE, LATENT, of_type

import ascendsim
from ascendsim._llm import step as stepping
from ascendsim._words import words_of


@pytest.fixture
def folder(tmp_path):
    (model := tmp_path / "$tiny$").mkdir()
    (model / "config.json").write_text(json.dumps(DENSE))
    return model


def test_the_step_is_the_sum_of_launches_that_run_repeats(cli, folder):
    ran = cli("llm", folder, "batch=4", "context=1k", "--json")
    step = json.loads(ran.out)
    assert ran.status == 0 and step["keys"]["context"] == 1024
    assert step["step_us"] == pytest.approx(sum(x["count"] * x["time_us"] for x in step["operators"]))
    assert step["tokens_per_s"] == pytest.approx(4e6 / step["step_us"])
    assert step["hbm_floor_us"] < step["low_us"] < step["step_us"] < step["high_us"]
    assert "max_position_embeddings of 512" in step["notes"][0]
    for name in ("attention", "norm"):
        (own,) = (x for x in step["operators"] if x["name"] == name)
        again = cli("run", own["model"], *words_of(own["keys"]).split(), "--mode=timing", "--tries=0", "--json")
        assert json.loads(again.out)["time_us"] == own["time_us"]


def test_each_distinct_launch_is_simulated_once(monkeypatch):
    simulated, simulate = [], stepping._simulate
    monkeypatch.setattr(stepping, "_simulate", lambda x, *rest: simulated.append(x.name) or simulate(x, *rest))
    step = ascendsim.llm(LATENT, batch=3, context=100)
    operators = {each.name: each for each in step.operators}
    assert len(simulated) == len({(x.model, str(x.keys)) for x in step.operators}) < len(operators)
    assert operators["shared add"].result is operators["residual add"].result
    # 8 (1 - 0.75^3) = 4.6 experts share 6 tokens.
    assert step.to_dict()["experts"] == {"held": 8, "touched": 5, "tokens_each": 2}
    assert operators["experts down"].flops == 5 * 2 * 2 * 64 * 256
    assert step.table["share"].sum() == pytest.approx(1)


def test_two_devices_side_by_side_with_files(cli, folder, tmp_path):
    ran = cli("llm", folder, "context=64", "tp=2", "gm.hbm_bytes=2M", "-d", "a2", "-d", "351x", "--out", tmp_path)
    text = " ".join(ran.out.split())
    assert ran.status == 0 and text.startswith("$tiny$ (llama, 2.28M parameters)")
    for words in ("910B3", "950PR_9589", "bound by", "range", "do not fit", "would with tp=4", "all-reduces", "host"):
        assert words in text
    rows = list(csv.DictReader((tmp_path / "llm.csv").read_text().splitlines()))
    assert len({row["device"] for row in rows}) == 2 and len(rows) == 24
    assert "speed-up 1.00x" in text
    assert (tmp_path / "llm.png").read_bytes().startswith(b"\x89PNG")


def test_doubts_are_those_of_the_large_operators():
    step = ascendsim.llm(DENSE | {"num_hidden_layers": 1, "vocab_size": 64000}, context=64, clock_mhz=1500)
    assert any("its own clock_mhz" in doubt for doubt in step.doubts)
    assert {doubt.partition(":")[0] for doubt in step.doubts} == {"LM head"}


def test_a_device_that_refuses_gets_its_reason(cli, folder):
    ran = cli("llm", folder, "context=64", "weight_dtype=fp8", "kv_dtype=fp8", "-d", "a2,351x:hbm_speed=2", "--json")
    refused, step = json.loads(ran.out)
    assert (refused["device"], step["device"]) == ("910B3", "950PR_9589 hbm_speed=2")
    assert ran.status == 0 and refused["step_us"] is None and "no fp8" in refused["reason"]
    assert {x["keys"]["dtype"] for x in step["operators"] if x["name"] in ("MLP down", "attention")} == {"e4m3"}


def test_an_unknown_architecture_is_one_line(cli, folder):
    (folder / "config.json").write_text('{"model_type": "mamba"}')
    ran = cli("llm", folder, "-d", "a2", "-d", "351x")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1) and "'mamba' is not known" in ran.err
    assert "one value of batch" in cli("llm", folder, "batch=1,2").err


@pytest.mark.slow
def test_an_operator_that_no_model_can_run_is_named():
    with pytest.raises(ascendsim.UsageError, match="attention cannot run as `flash_attention B=1"):
        ascendsim.llm(DENSE | {"head_dim": 100}, context=64)
    with pytest.raises(ascendsim.UsageError, match=r"QKV projection cannot run as `matmul .*capacity"):
        ascendsim.llm(DENSE, context=64, l0c_bytes=512)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize(
    ("config", "keys"),
    [
        (LATENT, {"phase": "prefill", "weight_dtype": "int8", "kv_dtype": "int8", "implementation": "vendor"}),
        (LATENT, {"new_tokens": 2, "tp": 2, "ep": 2, "kv_dtype": "int8", "page": 64, "mode": "auto"}),
        (of_type("gemma2", sliding_window=50), {"phase": "prefill", "new_tokens": 40, "dtype": "fp16"}),
    ],
)
def test_each_kind_of_layer_runs_on_each_chip(config, keys, device):
    step = ascendsim.llm(config, device=device, batch=2, context=150, **keys)
    assert step.step_us > step.hbm_floor_us > 0 and not step.notes
    vendor = {x.model for x in step.operators if x.result.schedule.get("implementation") == "vendor"}
    assert vendor == ({x.model for x in step.operators} - {"copy"} if "implementation" in keys else set())


@pytest.mark.slow
def test_llama_decode_takes_at_least_what_hbm_needs():
    step = ascendsim.llm("llama-3-8b", batch=32, context=4096, phase="decode")
    held_bytes = 2 * 8.03e9 + 16 * 2**30
    floor_us = held_bytes / step.device.gm.hbm_read_tbps / 1e6
    assert floor_us < step.step_us < 1.5 * floor_us
    # For each token a layer reads 10 rows of the hidden size, Q and K, K and V, and 3 of the MLP's width.
    activation_bytes = 32 * 32 * 2 * (10 * 4096 + 5120 + 2048 + 3 * 14336)
    moved_bytes = held_bytes - 2 * 128256 * 4096 + activation_bytes  # the embedding table is not read
    assert sum(x.count * x.hbm_bytes for x in step.operators) == pytest.approx(moved_bytes, rel=0.01)
    assert {x.bound for x in step.operators if x.name in ("attention", "MLP down")} <= {"HBM", "GM"}
