"""`ascendc.load`: arguments, operator projects, and the tools."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import ascendsim
from ascendsim import KernelError, Placeholder, UsageError, ascendc, simulate
from ascendsim._cli.commands import app
from ascendsim._front.ascendc.toolchain import cached

KERNEL = """#include "kernel_operator.h"
#include "steps.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void scale_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace, GM_ADDR tiling) {
  GET_TILING_DATA(data, tiling);
  if (TILING_KEY_IS(1)) {
    Run<DTYPE_X>(x, y, z, data.total / GetBlockNum(), data.tiles, data.extra.factors[2]);
  }
}
"""
STEPS = """template <class T>
void Run(GM_ADDR x, GM_ADDR y, GM_ADDR z, uint32_t share, uint32_t tiles, float factor) {
  using namespace AscendC;
  GlobalTensor<T> gm[3];
  GM_ADDR pointers[] = {x, y, z};
  for (int i = 0; i < 3; ++i) gm[i].SetGlobalBuffer((__gm__ T*)pointers[i] + GetBlockIdx() * share);
  const uint32_t n = share / tiles;
  LocalTensor<T> a(TPosition::VECIN, 0, n), b(TPosition::VECIN, n * sizeof(T), n);
  for (uint32_t i = 0; i < tiles; ++i) {
    DataCopy(a, gm[0][i * n], n);
    DataCopy(b, gm[1][i * n], n);
    PipeBarrier<PIPE_ALL>();
    Muls(a, a, (T)factor, n);
    Add(a, a, b, n);
    PipeBarrier<PIPE_ALL>();
    DataCopy(gm[2][i * n], a, n);
    PipeBarrier<PIPE_ALL>();
  }
}
"""
HOST = """#include "register/tilingdata_base.h"
namespace optiling {
constexpr uint32_t MOST = 3;
BEGIN_TILING_DATA_DEF(Extra)
  TILING_DATA_FIELD_DEF(uint8_t, flag);
  TILING_DATA_FIELD_DEF_ARR(float, MOST, factors);
END_TILING_DATA_DEF;
BEGIN_TILING_DATA_DEF(Unrelated)
  TILING_DATA_FIELD_DEF(uint8_t, other);
END_TILING_DATA_DEF;
BEGIN_TILING_DATA_DEF(Plan)
  TILING_DATA_FIELD_DEF(uint16_t, tiles);
  // TILING_DATA_FIELD_DEF(uint16_t, retired);
  TILING_DATA_FIELD_DEF(uint64_t, total);
  TILING_DATA_FIELD_DEF_STRUCT(Extra, extra);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ScaleAdd, Plan)
}
"""
OTHERS = """#include "kernel_operator.h"
using namespace AscendC;
namespace mine {
struct Base { int16_t first; };
struct Shape : Base { bool twice = false; double step; int size() const { return 1; } };
typedef struct { int32_t count, spare; } CopyTiling;
}
template <class T>
__global__ __vector__ void mixed(__gm__ T* late, GM_ADDR counts, GM_ADDR early, mine::Shape shape, half bias,
                                 GM_ADDR tiling, GM_ADDR workspace) {
  GlobalTensor<T> out, scratch;
  GlobalTensor<int32_t> steps;
  out.SetGlobalBuffer(late), steps.SetGlobalBuffer((__gm__ int32_t*)counts);
  scratch.SetGlobalBuffer((__gm__ T*)workspace);
  for (int i = 0, n = steps.GetValue(0) + steps.GetValue(1); i < n; ++i)
    out.SetValue(i, (shape.first + shape.step * i) * (1 + shape.twice) + (float)bias);
  scratch.SetValue(0, 1);
  ((__gm__ int32_t*)early)[1] = ((__gm__ mine::CopyTiling*)tiling)->count;
}
int main() { return 1; }
"""
N = 4096
X, Y = np.random.default_rng(0).integers(-9, 9, (2, 4, N // 4)).astype(np.float16)
PLAN = {"total": N, "tiles": 2, "extra": {"flag": 1, "factors": [0, 0, 3]}}
SHAPE = {"first": -3, "twice": True, "step": 0.5}


def write_project(folder):
    files = {"op_kernel/scale_add.cpp": KERNEL, "inc/steps.h": STEPS, "op_host/plan.h": HOST, "others.asc": OTHERS}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def project():
    return cached([KERNEL, STEPS, HOST, OTHERS], write_project)


def scale_add(project, tiling_key=1):
    file = project / "op_kernel/scale_add.cpp"
    return ascendc.load(file, "scale_add", {"DTYPE_X": "half"}, [project / "inc"], tiling_key=tiling_key)


def arguments(plan=PLAN, x=X):
    return x, Y, np.zeros_like(Y), np.zeros(32, np.uint8), plan


def children():
    pids = " ".join(path.read_text() for path in Path(f"/proc/{os.getpid()}/task").glob("*/children")).split()
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "program\n"]


@pytest.mark.parametrize("blocks", [1, 8, 64])
def test_an_operator_project_runs_on_any_number_of_blocks(project, blocks):
    given = arguments()
    result = simulate(scale_add(project), *given, cores=blocks)
    (z,) = result.outputs
    np.testing.assert_array_equal(z, 3 * X + Y, strict=True)
    assert not result.diagnostics and not given[2].any() and not children()


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"total": N, "extra": PLAN["extra"]}, "missing the field tiles"),
        (PLAN | {"totl": 1}, "'totl'. Did you mean 'total'"),
        (PLAN | {"extra": {"flag": 1}}, r"`tiling.extra` \(Extra\) is missing the field factors"),
        (PLAN | {"extra": {"flag": 1, "factors": [1] * 4}}, "`tiling.extra.factors` holds 3 values, not 4"),
        (PLAN | {"tiles": 70000}, "`tiling.tiles` is a uint16.* not 70000"),
        (PLAN | {"tiles": 1.5}, "whole number"),
        (7, "`tiling` is a pointer"),
    ],
)
def test_bad_tiling_data_is_refused_by_name(project, plan, words):
    with pytest.raises(UsageError, match=words):
        simulate(scale_add(project), *arguments(plan), cores=8)


def test_other_mistakes_in_a_launch_are_named(project):
    with pytest.raises(UsageError, match=r"takes 5 arguments \(x, y, z, workspace, tiling\), not 4"):
        simulate(scale_add(project), *arguments()[:4])
    with pytest.raises(UsageError, match="Did you mean 'mixed'"):
        simulate(ascendc.load(project / "others.asc", "mixd"))
    with pytest.raises(UsageError, match="tiling_key=1"):
        simulate(scale_add(project, None), *arguments())
    with pytest.raises(KernelError, match="takes `x` as half, but the array is float"):
        simulate(scale_add(project), *arguments(x=X.astype(np.float32)), cores=8, strict=True)
    with pytest.raises(KernelError, match=r"(?s)of `x`.*steps\.h:10"):
        simulate(scale_add(project), *arguments(x=X[:2]), cores=8)
    assert not children()


def test_structs_scalars_and_plain_pointers(project):
    kernel = ascendc.load(project / "others.asc", "mixed<float>")
    late, counts, early = np.full(5, 9, np.float32), np.array([1, 2], np.int32), np.zeros(2, np.int32)
    rest = SHAPE, 0.25, {"count": 77, "spare": 0}, Placeholder(8, "float")
    result = simulate(kernel, late, counts, early, *rest, cores=1)
    assert [output.tolist() for output in result.outputs] == [[-5.75, -4.75, -3.75, 9, 9], [0, 77]]
    timed = simulate(kernel, Placeholder(5, "float"), counts, early, *rest, cores=1, mode="timing")
    assert timed.cycles == result.cycles == result.what_if(faster="MTE2").cycles
    with pytest.raises(KernelError, match="Pass a real tensor for `counts`"):
        simulate(kernel, late, Placeholder(2, "int"), early, *rest, cores=1, mode="timing")
    with pytest.raises(KernelError, match="plain pointer into a Placeholder"):
        simulate(kernel, late, counts, Placeholder(2, "int"), *rest, cores=1, mode="timing")


def test_placeholders_give_the_same_cycles_and_what_ifs(project):
    kernel, blanks = scale_add(project), [Placeholder(X.shape, "half")] * 3
    timed = simulate(kernel, *blanks, None, PLAN, cores=8, mode="timing")
    assert timed.cycles == simulate(kernel, *arguments(), cores=8).cycles
    assert timed.outputs == (blanks[2],)
    assert timed.what_if(faster="V").cycles < timed.cycles
    with pytest.raises(UsageError, match="`x` is a Placeholder"):
        simulate(kernel, *blanks, None, PLAN, cores=8)


def test_compare_builds_for_each_chip(project):
    table = ascendsim.compare(scale_add(project), *arguments(), cores=8).table
    assert table.max_difference.tolist() == [0, 0] and table.cycles.nunique() == 2


def test_a_sweep_takes_fields_as_axes_and_notices_an_edit(project, tmp_path):
    project = shutil.copytree(project, tmp_path / "project")

    def cycles(jobs):
        table = ascendsim.sweep(scale_add(project), *arguments(), tiles=[1, 4], cores=8, jobs=jobs, store=store)
        return table.set_index("tiles").cycles

    store = tmp_path / "points"
    before, stored = cycles(2), store.read_text()
    assert before[1] < before[4]
    assert cycles(1).equals(before) and store.read_text() == stored
    (project / "inc/steps.h").write_text(STEPS.replace("Add(a, a, b, n);", "Add(a, a, b, n); Add(a, a, b, n);"))
    assert (cycles(1) > before).all()


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("AscendC::Simt::VF_CALL();", "SIMT"),
        ("asc_add(x, x, x, 8);", "pointer-style C API"),
        ("AscendC::Te::MakeTensor(x);", "tensor API"),
        ("AscendC::Hccl<> hccl;", "collectives"),
    ],
)
def test_what_is_left_out_is_refused_by_name(tmp_path, text, part):
    (tmp_path / "k.cpp").write_text(f'#include "kernel_operator.h"\n__global__ void k(GM_ADDR x) {{ {text} }}')
    with pytest.raises(KernelError, match=part):
        simulate(ascendc.load(tmp_path / "k.cpp", "k"), X)


MODEL = """
import numpy as np
from ascendsim import Placeholder, ascendc, simulate
from ascendsim.modelling import Model, Params, as_float64

KERNEL = ascendc.load(PROJECT + "/op_kernel/scale_add.cpp", "scale_add", {"DTYPE_X": "half"}, "../inc", 1)

class Problem(Params):
    n: int = 4096

def run(x, y, z, **options):
    plan = {"total": x.size, "tiles": 2, "extra": {"flag": 1, "factors": [0, 0, 3]}}
    return simulate(KERNEL, x, y, z, None, plan, **options | {"cores": 8})

MODEL = Model(
    "scale_add", "", Problem, Params, lambda p: [Placeholder(p.n, "half")] * 3, run,
    lambda x, y, z: 3 * as_float64(x) + as_float64(y), lambda p: 2 * p.n, lambda p, expected, dtype: 0.02,
)
"""


def test_a_model_around_it_can_be_checked_and_validated(project, tmp_path):
    (model := tmp_path / "scale_add.py").write_text(f"PROJECT = {str(project)!r}{MODEL}")
    assert ascendsim.compare(model, devices=["a2"], mode="full").table.correct.all()
    time_us = simulate(scale_add(project), *arguments(), cores=8).time_us
    (table := tmp_path / "times.csv").write_text(f"id,family,device,shape,time_us\none,scale_add,a2,n={N},{time_us}\n")
    done = CliRunner().invoke(app, ["validate", str(table), "--model", str(model), "--json"])
    assert json.loads(done.stdout)["rows"][0]["predicted_us"] == pytest.approx(time_us, rel=0.01)
