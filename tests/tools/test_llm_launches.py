"""What `llm` reads from a config and would launch, against published figures and arithmetic. Nothing is simulated."""

import json

import numpy as np
import pytest
from support.llm_configs import DENSE, LATENT, of_type

import ascendsim
from ascendsim import UsageError
from ascendsim._llm.config import _table, load_config
from ascendsim._llm.launches import Routing, launches
from ascendsim._llm.memory import memory_of
from ascendsim._llm.serving import Serving
from ascendsim._tools.finder import find_model

# In billions, as each maker rounds it.
PUBLISHED = {
    "llama-3-8b": "8.03",
    "llama-3-70b": "70.6",
    "mistral-7b": "7.24",
    "mixtral-8x7b": "46.7",
    "qwen3-8b": "8.2",
    "qwen3-32b": "32.8",
    "qwen3-30b-a3b": "30.5",
    "qwen3-235b-a22b": "235",
    "deepseek-v3": "671",
}


def asked(config, **keys):
    return load_config(config).sizes, Serving.settled(keys, "bf16")


def planned(config, **keys):
    return {launch.name: launch for launch in launches(*asked(config, **keys))}


def total(plan, what):
    return sum(launch.count * getattr(launch, what) for launch in plan.values())


def flops(launch):
    model = find_model(launch.model)
    return launch.count * model.flops(model.parse(launch.keys)[0])


def billions(count, like):
    return f"{count / 1e9:.{len(like.partition('.')[2])}f}"


@pytest.mark.parametrize("preset", _table("presets"))
def test_a_preset_has_its_published_parameters(preset):
    assert billions(total(planned(preset), "parameters"), PUBLISHED[preset]) == PUBLISHED[preset]


@pytest.mark.parametrize(
    ("preset", "active"),
    [("deepseek-v3", "37"), ("mixtral-8x7b", "13"), ("qwen3-30b-a3b", "3"), ("qwen3-235b-a22b", "22")],
)
def test_a_mixture_has_its_published_active_parameters(preset, active):
    assert billions(total(planned(preset), "active_parameters"), active) == active


def sizes_of(*numbers):
    names = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"
    return dict(zip(names.split(), numbers, strict=True))


@pytest.mark.parametrize(
    ("config", "published"),
    [
        (of_type("llama", **sizes_of(576, 1536, 30, 9, 3, 49152), tie_word_embeddings=True), "0.135"),  # SmolLM2
        (of_type("qwen2", **sizes_of(3584, 18944, 28, 28, 4, 152064)), "7.62"),  # Qwen2.5-7B
        (of_type("gemma2", **sizes_of(2304, 9216, 26, 8, 4, 256000)), "2.61"),  # Gemma 2 2B
        (of_type("phi3", **sizes_of(3072, 8192, 32, 32, 32, 32064)), "3.82"),  # Phi-3-mini
        (
            of_type("qwen2_moe", **sizes_of(2048, 5632, 24, 16, 16, 151936), num_experts=60, num_experts_per_tok=4)
            | {"moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632},
            "14.3",  # Qwen1.5-MoE-A2.7B
        ),
        (
            of_type("deepseek_v2", **sizes_of(2048, 10944, 27, 16, 16, 102400), q_lora_rank=None, n_shared_experts=2)
            | {"num_experts_per_tok": 6, "moe_intermediate_size": 1408, "first_k_dense_replace": 1},
            "15.7",  # DeepSeek-V2-Lite
        ),
        ({"model_type": "llava", "text_config": {"model_type": "llama"}}, "6.74"),  # the defaults are Llama 2 7B
    ],
)
def test_other_families_have_their_published_parameters(config, published):
    assert billions(total(planned(config), "parameters"), published) == published


def test_llama_decode_by_hand():
    plan = planned("llama-3-8b", batch=32, context=4096)
    layer = 4096 * (4096 + 2 * 1024) + 4096 * 4096 + 3 * 4096 * 14336
    matrices, table, norms = 32 * layer + 4096 * 128256, 128256 * 4096, 65 * 4096
    cache_bytes = 32 * 32 * 4096 * (2 * 8 * 128) * 2
    assert total(plan, "parameters") == matrices + table + norms == 8_030_261_248
    assert total(plan, "weight_bytes") == 2 * 8_030_261_248
    assert total(plan, "cache_bytes") == cache_bytes == 16 << 30
    assert total(plan, "read_bytes") == 2 * matrices + cache_bytes
    assert sum(flops(x) for x in plan.values() if x.model == "matmul") == 2 * 32 * matrices
    assert flops(plan["attention"]) == 32 * 32 * 32 * 4096 * 4 * 128


def test_prefill_is_causal_and_samples_one_token_of_each_sequence():
    plan = planned("llama-3-8b", phase="prefill", batch=2, context=1000)
    assert flops(plan["attention"]) == 32 * 2 * 32 * (1000 * 1001 // 2) * 4 * 128
    assert (plan["MLP down"].keys["M"], plan["LM head"].keys["M"]) == (2000, 2)
    chunk = planned("llama-3-8b", phase="prefill", context=1000, new_tokens=100)
    assert flops(chunk["attention"]) == 32 * 32 * sum(range(901, 1001)) * 4 * 128


def test_mla_is_absorbed_in_decode_and_expanded_in_prefill():
    decode, prefill = (planned("deepseek-v3", phase=phase, batch=2, context=100) for phase in ("decode", "prefill"))
    assert decode["attention"].model == "mla"
    assert flops(decode["attention"]) == 61 * 2 * 128 * 100 * 2 * (576 + 512)
    assert flops(decode["K up, absorbed"]) == 61 * 2 * 128 * 2 * 128 * 512
    assert flops(prefill["attention"]) == 61 * 2 * 128 * 5050 * 2 * (192 + 128)
    assert flops(prefill["KV up"]) == 61 * 200 * 2 * 512 * 128 * 256
    assert total(decode, "cache_bytes") == total(prefill, "cache_bytes") == 61 * 200 * 576 * 2
    assert total(decode, "parameters") == total(prefill, "parameters")
    assert [decode[name].count for name in ("MLP down", "experts down", "shared down")] == [3, 58, 58]


@pytest.mark.parametrize("batch", [1, 4, 32, 1024])
def test_the_experts_touched_are_those_of_random_routing(batch):
    rng = np.random.default_rng(0)
    picks = rng.random((max(2048 // batch, 4), batch, 256)).argsort(axis=2)[:, :, :8]
    routing = Routing.of(*asked("deepseek-v3", batch=batch))
    assert routing.touched == pytest.approx(np.mean([len(np.unique(step)) for step in picks]), abs=2)
    assert 0 <= routing.touched * routing.tokens_each - 8 * batch < routing.touched
    down = planned("deepseek-v3", batch=batch)["experts down"]
    assert (down.keys["batch"], down.read_bytes) == (routing.touched, routing.touched * 2048 * 7168 * 2)


def test_tp_cuts_heads_and_widths_and_copies_scarce_kv_heads():
    plan = planned("llama-3-70b", tp=16, context=100)
    assert plan["QKV projection"].keys["N"] == (4 + 2) * 128
    assert (plan["MLP down"].keys["K"], plan["LM head"].keys["N"]) == (28672 // 16, 128256 // 16)
    assert total(plan, "cache_bytes") == 80 * 100 * 2 * 128 * 2
    assert total(planned("deepseek-v3", tp=16, context=100), "cache_bytes") == 61 * 100 * 576 * 2


def test_ep_deals_whole_experts_where_tp_slices_each():
    sliced, whole = (planned("deepseek-v3", batch=1024, tp=16, ep=ep)["experts down"] for ep in (1, 16))
    assert [[x.keys[key] for key in ("batch", "M", "K")] for x in (sliced, whole)] == [[256, 32, 128], [16, 32, 2048]]
    assert sliced.weight_bytes == whole.weight_bytes


def test_narrow_types_halve_the_layers_and_the_cache_but_not_the_head():
    plan = planned("llama-3-8b", weight_dtype="int8", kv_dtype="float8_e4m3fn", context=100, page=64)
    assert plan["MLP down"].weight_bytes == 14336 * 4096 + 4 * 4096
    assert plan["LM head"].weight_bytes == 2 * 4096 * 128256
    assert total(plan, "cache_bytes") == 32 * 128 * 2048


@pytest.mark.parametrize(
    ("keys", "windowed"),
    [
        (of_type("mistral"), 3),
        (of_type("mistral", sliding_window=None), 0),
        (of_type("mistral", sliding_window=1000), 0),
        (of_type("qwen2", max_window_layers=1), 0),
        (of_type("qwen2", max_window_layers=1, use_sliding_window=True), 2),
        (of_type("gemma2"), 2),
        (of_type("gemma3_text", layer_types=["sliding_attention", "full_attention", "full_attention"]), 1),
    ],
)
def test_a_window_shortens_the_cache_of_its_layers(keys, windowed):
    plan = planned({"sliding_window": 100, "head_dim": 64} | keys, context=300)
    assert total(plan, "cache_bytes") == (windowed * 100 + (3 - windowed) * 300) * 2 * 2 * 64 * 2


def test_a_window_in_prefill_masks():
    plan = planned(of_type("mistral", sliding_window=100), phase="prefill", context=300)
    assert flops(plan["window attention"]) == 3 * 4 * (5050 + 200 * 100) * 4 * 64


def test_sparse_steps_and_dense_layers():
    mixture = {"num_experts": 4, "num_experts_per_tok": 2, "decoder_sparse_step": 2, "mlp_only_layers": [3]}
    plan = planned(of_type("qwen3_moe", num_hidden_layers=8, **mixture))
    assert (plan["router"].count, plan["MLP down"].count) == (3, 5)


def test_memory_says_what_would_fit():
    # 64 GiB less 16.06 GB leaves room for 98 sequences of 512 MiB.
    assert memory_of(*asked("llama-3-8b", batch=98), 64 << 30)[3:] == (True, 98, 1)
    assert memory_of(*asked("llama-3-8b", batch=99), 64 << 30)[3:] == (False, 98, 2)
    assert memory_of(*asked("llama-3-70b"), 64 << 30)[3:] == (False, 0, 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_a_config_is_read_from_a_file_or_its_folder_as_saved(tmp_path, encoding):
    text = json.dumps({"_name_or_path": "模型/小"} | DENSE, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "config.json").write_bytes(text.encode(encoding))
    assert load_config(tmp_path) == load_config(str(tmp_path / "config.json"))
    assert load_config(tmp_path)[:3] == (tmp_path.name, "llama", load_config(DENSE).sizes)


def test_nested_and_quantised_configs_get_a_note():
    outer = {"model_type": "kimi_vl", "text_config": LATENT, "quantization_config": {"quant_method": "fp8"}}
    found = load_config(outer)
    assert found.sizes == load_config(LATENT).sizes
    assert "text_config" in found.notes[0] and "'fp8'" in found.notes[1]


def test_names_and_types_in_other_spellings():
    assert load_config("Llama3_8B").name == "llama-3-8b"
    assert load_config(DENSE | {"model_type": None, "torch_dtype": "float16"})[1::2] == ("llama", "fp16")
    assert Serving.settled({"Weight_Dtype": "Float16"}, "bf16").kv_dtype == "fp16"


@pytest.mark.parametrize(
    ("config", "keys", "words"),
    [
        ({"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}, {}, "'GPT2LMHeadModel' / 'gpt2' is not known"),
        (DENSE | {"architectures": ["LlamaForSequenceClassification"]}, {}, "LlamaForSequenceClassification"),
        ({"model_type": "llama4", "text_config": of_type("llama4_text")}, {}, "'llama4_text' is not known"),
        ({"bos_token_id": 1}, {}, "not a model's config.json"),
        ({"model_type": "llama"}, {}, "vocab_size is missing"),
        (DENSE | {"hidden_size": True}, {}, "hidden_size is True"),
        (DENSE | {"num_hidden_layers": 10**9}, {}, "num_hidden_layers is 1000000000"),
        (DENSE | {"num_key_value_heads": 3}, {}, "must divide num_attention_heads"),
        (DENSE | {"layer_types": ["linear_attention"] * 3}, {}, "linear_attention"),
        (LATENT | {"n_routed_experts": -1}, {}, "n_routed_experts is -1"),
        (LATENT | {"num_experts_per_tok": 9}, {}, "at most the 8 experts"),
        ("meta-llama/nothing", {}, "nothing is downloaded.*llama-3-8b"),
        (DENSE, {"tp": 3}, "Use 1, 2, 4"),
        (DENSE, {"tp": 2, "ep": 2}, "has none"),
        (LATENT, {"ep": 2}, "must divide tp"),
        (DENSE, {"contex": 1}, "context"),
        (DENSE, {"batch": 0}, "batch=0"),
        (DENSE, {"context": 4, "new_tokens": 5}, "more than context"),
        (DENSE, {"phase": "prefill", "batch": 1024}, "a step may have"),
        (DENSE, {"context": "1G"}, "batch times context"),
        (DENSE, {"phase": "prefill", "context": "1M"}, "new_tokens=65536 or fewer"),
        ("llama-3-8b", {"batch": "16k"}, "launch of attention overflows HBM.*would with batch=98"),
        (DENSE, {"weight_dtype": "int4"}, "'int8' or 'fp8'"),
        (DENSE, {"dtype": "bf16", "kv_dtype": "fp16"}, "does not go with"),
        (DENSE, {"weight_dtype": "fp8"}, "has no fp8"),
        (DENSE, {"mode": "full"}, "computes no values"),
        (DENSE, {"device": ["a2", "351x"]}, "one device"),
    ],
)
def test_refusals_name_the_cause(config, keys, words):
    with pytest.raises(UsageError, match=words):
        ascendsim.llm(config, **keys)


@pytest.mark.parametrize(
    ("text", "words"), [('{"a": 1,\n}', "line 2"), ("<!doctype html>", "found '<!doctype"), ("[]", "one JSON object")]
)
def test_a_file_that_is_no_config_is_refused(tmp_path, text, words):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_config(tmp_path)
