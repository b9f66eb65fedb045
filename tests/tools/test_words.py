"""`key=value` words and shapes, and the keywords that stand for them in Python."""

import random
from contextlib import suppress

import numpy as np
import pytest
from support.bound_kernels import streaming

import ascendsim
from ascendsim import Placeholder, UsageError, models
from ascendsim._cli.params import parse_choices, parse_params, tied_keys
from ascendsim._device import split_config
from ascendsim._launch.options import OPTION_NAMES, Options
from ascendsim._tools.targets import Target
from ascendsim.modelling import split_options

X = Placeholder((64, 128), "fp32")
KEYS = ["ub_bytes", "clock_mhz", "gm.l2_tbps", "gm", "gm.", "vector.repeat_cycles.exp", "paths.x", "provenance", ""]
PIECES = ["0", "1", "16", "-1", "4k", "1.5", "1e400", "nan", "9" * 30, "auto", "no", "bf16", "k", "٣", "²", "\0", " "]


def random_pairs(count):
    """A model, with one or two of its keys, device keys or options, and values made of awkward pieces."""
    rng = random.Random(0)
    for _ in range(count):
        model = getattr(models, rng.choice(models.__all__)).MODEL
        keys = rng.choice([list(model.problem.model_fields), [*KEYS, *OPTION_NAMES]])
        values = ("".join(rng.choices([*PIECES, *",,::=[]()"], k=rng.choice([1, 1, 1, 2, 3, 5]))) for _ in keys)
        yield model, dict(zip(rng.sample(keys, rng.randint(1, 2)), values, strict=False))


def test_any_words_give_keys_or_a_usage_error():
    accepted = 0
    for model, pairs in random_pairs(1000):
        words = [f"{key}={value}" for key, value in pairs.items()]
        with suppress(UsageError):
            assert {key for keys in tied_keys(words) for key in keys} <= set(parse_choices(words))
        with suppress(UsageError):
            config, params = split_config(parse_params(words))
            ascendsim.load_device("a2", **config)
            Target.of(model).check(params)
            Options(**split_options(params)[0])
            accepted += 1
    assert accepted > 20


def test_any_shape_gives_a_problem_with_inputs_or_a_usage_error():
    accepted = 0
    for model, pairs in random_pairs(3000):
        with suppress(UsageError):
            problem, _ = model.parse(pairs)
            assert model.flops(problem) >= 0 and model.inputs(problem)
            accepted += 1
    assert accepted > 20


@pytest.mark.parametrize(
    ("text", "value"),
    [("4k", 4096), ("384K", 393216), ("384KiB", 393216), ("1.5MB", 1572864), ("2g", 2**31), ("4kk", "4kk"), ("k", "k")],
)
def test_sizes(text, value):
    assert parse_params([f"n={text}"]) == {"n": value}


def test_sizes_in_python_too():
    problem, _ = models.flash_attention.MODEL.parse({"Sq": "1K", "kv_lens": "2k:300", "window": "1k"})
    assert (problem.Sq, problem.kv_lens, problem.window) == (1024, (2048, 300), 1024)
    assert ascendsim.load_device("a2", ub_bytes="384K").ub_bytes == 384 * 1024


def test_keys_that_share_a_word():
    assert parse_params(["Sq=Skv=1k\uff0c2k"], lists=True) == {"Sq": [1024, 2048], "Skv": [1024, 2048]}
    assert tied_keys(["H=2", "Sq=Skv=1k", "label=1+1=2"]) == [["Sq", "Skv"]]


def test_a_thousands_separator_is_not_taken_for_two_values():
    with pytest.raises(UsageError, match="a comma separates values"):
        parse_params(["Sq=4,096"], lists=True)


@pytest.mark.parametrize("key", ["n_slices", "stdout", "tiling"])
def test_another_word_gets_no_guess(key):
    with pytest.raises(UsageError) as refusal:
        models.flash_attention.MODEL.parse({key: 1})
    assert "Did you mean" not in str(refusal.value)


def test_simulate_takes_arguments_by_name_and_device_keys():
    x = np.ones((64, 128), np.float32)
    result = ascendsim.simulate(streaming, label="t", y=0 * x, repeats=1, x=x, slots=2, cube_cores=1)
    assert result.device.cube_cores == 1 and np.allclose(result.outputs[0], np.e)
    with pytest.raises(UsageError, match="Did you mean 'slots'"):
        ascendsim.simulate(streaming, X, X, slot=2)


@pytest.mark.parametrize("name", models.__all__)
def test_every_model_takes_device_keys(name):
    model = getattr(models, name).MODEL
    with pytest.raises(UsageError, match="override of 950PR_9589: clock_mhz = 0"):
        model.run(*model.inputs(model.problem()), device="351x", clock_mhz=0)


def test_a_device_key_changes_a_models_chip():
    assert models.add.run(X, X, mode="timing", cube_cores=2).device.cube_cores == 2


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("run add hbm_sped=2", "the device key 'hbm_speed'"),
        ("sweep add clock_mz=900,1800", "the device key 'clock_mhz'"),
        ("run add requests_in_fligt=80", "the device key 'gm.requests_in_flight'"),
        ("run matmul l1_buffs=2", "'l1_bufs'"),
        ("llm llama-3-8b cube_sped=2", "the device key 'cube_speed'"),
        ("llm meta-llama/Meta-Llama-3-8B", "the preset 'llama-3-8b'"),
    ],
)
def test_a_slip_gets_what_was_meant(cli, command, hint):
    done = cli(*command.split())
    assert done.status == 2 and f"Did you mean {hint}?" in done.err
