"""What a script's host code calls: autotune, profiling, the runtime, platforms and the options of jit."""

import importlib

import numpy as np
import pytest
from support.tiles import normal, store

from ascendsim import alias_imports, simulate
from ascendsim import tile as at


@pytest.fixture(autouse=True)
def _default_platform():
    yield
    at.set_platform(at.Backend.Model)


@at.jit
def bump(x, n, size: at.ConstExpr[int]):
    values = at.global_tensor(x, [n])
    for start in range(0, n, size):
        at.copy_out(at.copy_in(values, [start], [size]) + 1, values, [start])


def test_autotune_keeps_the_fastest_that_fits_and_writes_once(tmp_path):
    tried, configs = [], [{"size": 128}, {"size": 1 << 17}, {"size": 1024, "reuse_alloc": 1}]
    tuned, x = at.autotune(*configs, before_launch=tried.append, profile_path=tmp_path)(bump), np.zeros(1024, np.int32)
    times = [tuned[1](x, x.size).time_us for _ in range(2)]
    assert (x == 2).all() and tried == configs
    assert [found.config for found in tuned.results] == [configs[2], configs[0]]
    assert times == [tuned.best_result.task_time] * 2 == [simulate(tuned, x, x.size, cores=1).time_us] * 2
    assert "bump" in (tmp_path / tuned.best_result.run_id / "tasks.csv").read_text()
    tuned.pin_config(configs[0], prune=True)
    assert [tuned[1](x, x.size).time_us] == [found.task_time for found in tuned.results]


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (at.autotune, ValueError, "at least one config"),
        (lambda: at.autotune({"n": 4})(bump), ValueError, "`n` is neither"),
        (lambda: at.autotune({"size": 8}, 16)(bump), TypeError, "a config is a mapping"),
        (lambda: at.autotune(bump), TypeError, "autotune takes configs"),
        (lambda: at.autotune({"size": 8})(len), TypeError, "goes above @jit"),
        (lambda: at.autotune({"size": 8})(bump)[1](normal(8), 8, 8), TypeError, "`size` is set by autotune"),
        (lambda: at.autotune({"size": 1 << 17})(bump)[1](normal(8), 8), RuntimeError, "every config of bump overflows"),
        (lambda: at.jit(opt_level=4), RuntimeError, "opt_level must be 1 or 2 or 3"),
        (lambda: at.jit(kernel_type="AIV_ONLY"), TypeError, "must be a KernelType"),
        (lambda: bump[1](normal(8), 8, 8, vf_vec_len=256, device="a2"), RuntimeError, "vf_vec_len needs a register"),
        (lambda: at.profiling.Profiler().last_result, RuntimeError, "nothing has been profiled"),
    ],
)
def test_mistakes(mistake, kind, text):
    with pytest.raises(kind, match=text):
        mistake()


def test_the_compilers_options_change_nothing():
    options = {"opt_level": 1, "auto_sync": False, "vf_vec_len": 256, "kernel_type": at.KernelType.AIV_ONLY}
    assert bump[1](normal(8), 8, 8, strict=True, **options).cycles == bump[1](normal(8), 8, 8).cycles


def test_a_profile_has_the_launches_of_its_block():
    profiler, median = at.profiling.Profiler(), at.profiling.task_time_median
    with profiler.profile():
        times = [bump[1](normal(n), n, 8).time_us for n in (32, 8, 16)]
    bump[1](normal(8), 8, 8)
    tasks = profiler.last_result.tasks
    assert [(task.id, task.name, task.duration) for task in tasks] == [(i, "bump", t) for i, t in enumerate(times)]
    assert median(tasks) == median(tasks, "bump", skip=3) == round(times[2], 3)
    assert median(tasks, skip=1) == round((times[1] + times[2]) / 2, 3)


def test_the_runtime_answers_for_the_chosen_platform():
    with alias_imports():
        runtime = importlib.import_module("asc.lib.runtime")
        assert runtime is at.runtime and importlib.import_module("asc.lib.profiling") is at.profiling
        assert runtime.is_model() and runtime.current_platform() == "Ascend950PR_9589"
        at.set_platform("NPU", "Ascend910B2")
        assert not runtime.is_model() and runtime.get_soc_version() is at.Platform.Ascend910B2
    with alias_imports("b4"):
        assert runtime.current_platform() == "Ascend910B4"


def test_platform_to_arch():
    names = at.Platform.Ascend910B1, "Ascend910_9391", "Ascend950PR_9579"
    assert [at.platform_to_arch(name).name for name in names] == ["C220", "C220", "C310"]


def test_the_9599_runs_72_vector_blocks_at_once():
    @at.jit
    def count(out):
        at.sync_all()  # which a second wave could not pass
        store(at.block_num(), out + at.block_idx(), [1])

    at.set_platform(at.Backend.Model, at.Platform.Ascend950PR_9599)
    out = np.zeros(72, np.int32)
    chip = count[72](out).device
    assert (chip.cube_cores, chip.clock_mhz) == (36, 1800) and (out == 72).all()
