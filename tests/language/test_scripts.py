"""Scripts written for easyasc and asctile, run without edits."""

import importlib
import json
import sys

import numpy as np
import pytest
from support.kernels import refusal, zeros

import ascendsim
from ascendsim._compat import alias_imports, run_script
from ascendsim.a2 import *

KERNELS = """
from easyasc.a2 import *

@kernel()
def double(x: GMTensor, y: GMTensor, n: Var):
    tile = Tensor(x.dtype, [1, 128], Position.UB)
    with auto_sync():
        for i in range(GetVecIdx(), n, GetVecNum()):
            tile <<= x[i, :]
            tile <<= tile * 2
            y[i, :] <<= tile
    return y
"""
MAIN = """
import sys
import numpy as np
from kernels import *
from easyasc import globvars
from easyasc.simulator import SimulatorConfig
from easyasc.utils.datatype import Datatype

globvars.device_type = "b1"
globvars.core_num = 24
assert Datatype.half is DT.half
x = np.ones((4, 128), np.float16)
if __name__ == "__main__":
    launch = OpExec(double, simulator=True)
    print(sys.argv[1:], float(launch(x, x, 4).sum()))
"""


@pytest.fixture
def script(tmp_path):
    def write(ending=""):
        (tmp_path / "kernels.py").write_text(KERNELS)
        (tmp_path / "main.py").write_bytes(b"\xef\xbb\xbf" + (MAIN + ending).replace("\n", "\r\n").encode())
        return tmp_path / "main.py"

    return write


def test_a_script_runs_and_leaves_nothing_behind(script, capsys):
    before = list(sys.path), list(sys.argv), list(sys.meta_path)
    assert run_script(script(), ["-n", "3"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "['-n', '3'] 1024.0\n"
    assert printed.err.startswith("ascendsim: double on 910B1: ") and printed.err.count("\n") == 1
    assert (sys.path, sys.argv, sys.meta_path) == before
    assert not {"kernels", "easyasc", "easyasc.a2"} & set(sys.modules)
    assert (globvars.device_type, globvars.core_num) == (None, None)


def test_the_device_override_and_the_output_folder(script, tmp_path, capsys):
    assert run_script(script(), [], device="b4", out=tmp_path / "out") == 0
    assert "double on 910B4" in capsys.readouterr().err
    assert ascendsim.load(next((tmp_path / "out").glob("001-double*.ascendsim"))).device.name == "910B4"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("sys.exit(7)", 7, ""),
        ("sys.exit('no good')", 1, "no good"),
        ("assert x.sum() == 0", 1, 'main.py", line 16, in <module>'),
        ("launch(x, x, 5)", 1, "error[out-of-bounds]"),
        ("launch(x, x)", 2, "main.py:16: launch(x, x)"),
        ("OpExec(kernel(lambda: matmul()))()", 1, "TypeError"),
        ("import easyasc.torch_glue", 1, "no stand-in for easyasc.torch_glue"),
        ("def broken(:", 1, "SyntaxError"),
    ],
)
def test_failures_show_only_the_script(script, ending, status, words, capsys):
    assert run_script(script(ending), []) == status
    printed = capsys.readouterr().err
    assert words in printed
    assert all("main.py" in line for line in printed.splitlines() if line.lstrip().startswith("File "))


def test_a_warning_is_printed_once_in_full(script, capsys):
    assert run_script(script("for _ in 'ab': OpExec(kernel(lambda: set_mask(0, 1)))()"), []) == 0
    assert capsys.readouterr().err.count("warning[mask-left-set]: the vector mask") == 1


def test_a_script_never_gets_more_cores_than_its_chip_has(monkeypatch):
    monkeypatch.setattr(globvars, "core_num", 24)
    launch, x = OpExec(copier(lambda x, y: y)), zeros(48, 16)
    launch(x, x, 48, 1.0)
    assert (launch.result.device.name, launch.result.trace["core"].max()) == ("910B1", 23)
    monkeypatch.setattr(globvars, "device_type", "b3")
    with pytest.warns(UserWarning, match="910B3 has 20 cube cores"):
        launch(x, x, 48, 1.0)
    assert launch.result.trace["core"].max() == 19


def test_bad_arguments_are_usage_errors(script, tmp_path):
    for path, options in ((tmp_path / "absent.py", {}), (script(), {"device": "b9"}), (script(), {"out": script()})):
        with pytest.raises(ascendsim.UsageError):
            run_script(path, [], **options)


def test_aliases_last_until_closed():
    alias_imports()
    with alias_imports():
        import asc
        from asc.experimental import asctile
        from easyasc import a5

        assert a5 is importlib.import_module("ascendsim.a5")
        assert asctile is importlib.import_module("ascendsim.tile")
        assert asc.sync_all is asctile.sync_all
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("easyasc")


def copier(arrange):
    @kernel
    def copy(x: GMTensor, y: GMTensor, rows: Var, scale: Var):
        tile = Tensor(x.dtype, [1, 16], Position.UB)
        for i in range(GetVecIdx(), rows, GetVecNum()):
            tile <<= x[i, :]
            y[i, :] <<= tile
        return arrange(x, y)

    return auto_sync(copy)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "int64"])
def test_torch_tensors_go_in_and_come_back_new(dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(48.0).reshape(16, 3).T.to(getattr(torch, dtype))
    y = torch.ones(3, 16).to(x.dtype)
    out = OpExec(copier(lambda x, y: y), simulator="v2")(x, y, 2, 0.5)
    assert out.dtype == x.dtype
    assert out.float().tolist() == [*x.float().tolist()[:2], [1] * 16]
    assert (y.float() == 1).all()


def test_dump_tensor_writes_a_torch_file(tmp_path):
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0).reshape(3, 4).bfloat16()
    OpExec(kernel(lambda x: dump_tensor(x[1:, 1:3], tmp_path / "x.pt", Pipe.V), block_dim=1))(x)
    assert torch.equal(torch.load(tmp_path / "x.pt"), x[1:, 1:3])


@pytest.mark.parametrize("arrange", [lambda x, y: (y,), lambda x, y: [y, x], lambda x, y: y, lambda x, y: None])
def test_outputs_are_arranged_as_the_kernel_returned_them(arrange):
    x = np.ones((3, 16), np.float32)
    np.testing.assert_equal(out := OpExec(copier(arrange))(x, zeros(3, 16), 3, 1.0), arrange(x, x))
    assert type(out) is type(arrange(x, x))


@pytest.mark.parametrize("bindings", [{0: [0]}, {0: [None, 0]}, {0: [1, None]}, {2: [0, None]}, {1: [2, None]}])
def test_shape_bindings_are_checked(bindings):
    launch, x = OpExec(copier(lambda x, y: y)), zeros(3, 16)
    launch(x, x, 3, 3.0, shape_bindings={0: [0, None], 1: [None, None]})
    with pytest.raises(ValueError, match="shape_bindings"):
        launch(x, x, 3, 3.0, shape_bindings=bindings)


def test_the_simulator_config_and_the_trace(tmp_path):
    copy, x = copier(lambda x, y: y), zeros(8, 16)
    copy._simulator_config = SimulatorConfig(core_count=2, execution_timeout_s=1)
    launch = OpExec(copy, trace=str(tmp_path / "trace.json"))
    launch(x, x, 8, 1.0)
    assert set(launch.result.trace["core"]) == {0, 1}
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_the_hazard_check_can_make_a_race_an_error():
    @kernel(block_dim=1)
    def unordered(x):
        tile = Tensor(DT.float, [1, 64], Position.UB)
        tile <<= x
        exp(tile, tile)

    OpExec(unordered)(zeros(64))
    unordered._simulator_config = SimulatorConfig(local_memory_hazard_check="error")
    assert refusal(OpExec(unordered), zeros(64)).code == "race"
