"""A verdict's gains are those of fresh runs, and it blames only what a trial bears out."""

import gc
import pickle
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.bound_kernels import multiply, stream

import ascendsim
from ascendsim import Placeholder, UsageError, load_device, models
from ascendsim._launch.hooks import launch_hooks
from ascendsim.models import add, copy, flash_attention

CHECK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/verdicts.py"))["check"]


def added(rows=8, **keys):
    x = Placeholder((rows, 2048), "fp16")
    return add.run(x, x, mode="timing", **keys)


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize(
    ("name", "words", "outcome"),
    [
        ("add", "rows=8 cols=2048", "gains"),
        ("add", "rows=256 cols=2048 bufs=1 tile=1024", "gains"),
        ("copy", "rows=64 cols=512", "gains"),
        ("copy", "rows=4096 cols=4096", "little left"),
        pytest.param("matmul", "M=512 N=512 K=1024 l1_bufs=1", "gains", marks=pytest.mark.slow),
        pytest.param("flash_attention", "H=1 Sq=256 Skv=1024 preload=0 kv_splits=1", "gains", marks=pytest.mark.slow),
    ],
)
def test_the_first_advice_gains_when_followed(name, words, device, outcome):
    assert CHECK(name, words, device)[0] == outcome


def test_a_slot_is_advised_with_the_gain_of_really_adding_it():
    advice = stream(slots=1, repeats=4).verdict().advice[0]
    assert advice.slots == ("tiles",) and advice.time_us == pytest.approx(stream(slots=2, repeats=4).time_us, rel=0.01)


def test_a_slot_that_does_not_fit_is_no_advice():
    verdict = stream(slots=1, repeats=4, device=load_device("a2", ub_bytes=48 << 10)).verdict()
    assert not verdict.advice and "but another slot of `tiles` needs 16,384 more bytes of UB" in str(verdict)


def test_less_work_is_advised_with_its_gain():
    result = multiply()
    assert f"narrower type: with M twice as fast it would take {result.what_if(faster='M').time_us:.2f} us" in str(
        result.verdict()
    )


@pytest.mark.parametrize("tries", [0, None])
@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"gm__requests_in_flight": 8}, "request window"), ({"gm__l2_write_tbps": 0.03}, "L2 serves writes")],
)
def test_the_part_of_gm_that_was_narrowed_is_named(keys, cause, tries):
    summary = stream(device=load_device("a2", **keys)).verdict(tries=tries).summary
    assert cause in summary and "all cores share" not in summary


def test_the_launch_and_idle_cores_are_named():
    assert added(launch_us=50).verdict(tries=0).bound == "launch"
    lone = added(256, cores=1).verdict()
    assert "Only 1 of 20 cores" in lone.summary and lone.advice[0].keys == {"cores": None}


def test_a_model_names_stages_and_not_lines():
    q = Placeholder((1, 1, 128, 128), "fp16")
    verdict = flash_attention.run(q, q, q, mode="timing").verdict(tries=0)
    assert "hand-over of S" in [stage.name for stage in verdict.stages] and ".py:" not in str(verdict)


def test_work_that_only_full_mode_does_is_not_taken_for_a_gain():
    x = np.zeros((64, 512), np.float16)
    result = copy.run(x, cores=1, tile_rows=8)
    for advice in result.verdict().advice:
        keys = {key: value for key, value in ({"cores": 1, "tile_rows": 8} | advice.keys).items() if value}
        assert copy.run(x, **keys).time_us == advice.time_us
    assert result._record.trials


def test_trials_are_bounded_unseen_kept_and_saved(tmp_path):
    seen = []
    with launch_hooks(on_result=seen.append):
        result = added()
        result.save(tmp_path / "before")
        verdict = result.verdict(tries=2)
    assert len(seen) == 1 and len(result._record.trials) == 2 and verdict.advice
    result.save(tmp_path / "after")
    assert result.verdict() == ascendsim.load(tmp_path / "after").verdict() == verdict
    assert pickle.loads(pickle.dumps(result)).verdict(tries=5) == verdict
    untried = ascendsim.load(tmp_path / "before").verdict()
    assert untried == result.verdict(tries=0) and not untried.advice and not untried.remarks
    with pytest.raises(UsageError, match="tries must"):
        result.verdict(tries=-1)


def test_one_try_is_not_enough_to_say_that_little_is_left():
    text = str(copy.run(Placeholder((64, 512), "fp16"), mode="timing", launch_us=0, cube_cores=1).verdict(tries=1))
    assert "Little is left" not in text and "--tries" in text


def test_a_full_server_bounds_what_is_left_without_a_search():
    result = copy.run(Placeholder((4096, 4096), "fp16"), mode="timing")
    floor_us = 2 * 4096**2 / result.device.gm.hbm_read_tbps / 1e6
    spare = (result.cycles / result.device.clock_mhz - floor_us) / result.time_us
    assert f"unless HBM does less: overlap can save at most {spare:.0%}" in str(result.verdict(tries=1))


def test_a_result_lets_go_of_its_inputs():
    x = np.zeros((8, 128), np.float16)
    result, alive = add.run(x, x, blocks=40), weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None and result.verdict().advice


SMALL = {"rows": 8, "cols": 256, "H": 2, "Sq": 64, "Skv": 128, "M": 64, "N": 128, "K": 256, "causal": True}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, {}) for name in models.__all__),
        *((name, {"kv_lens": "100:30", "page": 32, "window": 48}) for name in ("flash_attention", "mla")),
        ("attention_backward", {"q_lens": "64:20", "kv_lens": "128:40"}),
    ],
)
def test_a_direct_call_counts_the_models_flops(name, more):
    model = getattr(models, name).MODEL
    problem = model.problem.parse({key: SMALL[key] for key in SMALL if key in model.problem.model_fields} | more)
    keywords = {key: np.array(x) if isinstance(x, tuple) else x for key, x in model.keywords(problem).items()}
    result = model.run(*model.inputs(problem), mode="timing", **keywords)
    assert result.flops == model.flops(problem) and result.verdict(tries=1).stages and result._record.trials


def test_tflops_by_hand():
    x = Placeholder((8, 2048), "fp16")
    for result, flops in ((add.run(x, x, mode="timing"), 8 * 2048), (multiply(), 64 * 2 * 128**3)):
        assert result.tflops == pytest.approx(flops / result.time_us / 1e6)


def test_a_full_cube_is_the_bound_even_if_loads_are_the_critical_path():
    q, kv = Placeholder((1, 1, 512, 128), "bf16"), Placeholder((1, 1, 4096, 128), "bf16")
    result = flash_attention.run(q, kv, kv, device="351x", mode="timing", cores=1)
    assert result.utilisation.loc[("cube", "M"), "ratio"] > 0.9 and result.verdict(tries=0).bound == "M"
