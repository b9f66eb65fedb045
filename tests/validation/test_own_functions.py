"""Rows whose family is FILE.py:FUNCTION."""

import shutil
from pathlib import Path

import pytest

from ascendsim import Placeholder, UsageError
from ascendsim._validation.calibrate import calibrate
from ascendsim._validation.validate import validate
from ascendsim.models import add

SOURCE = """
from pathlib import Path
from shutil import copy
import ascendsim
from ascendsim import Placeholder
from ascendsim.models import add

Path(__file__).with_name("ran").touch()

def Sum(Rows, device, blocks=1, dtype="fp16", l2="cold"):
    x = Placeholder((Rows, 512), dtype)
    return add.run(x, x, device=device, mode="timing", blocks=blocks, l2=l2)

def elsewhere(rows):
    return Sum(rows, "351x")

def in_ascend_c(rows, device):
    from ascendsim import ascendc
    x = Placeholder((rows, 512), "fp16")
    kernel = ascendc.load(Path(__file__).with_name("load.asc"), "load")
    return ascendsim.simulate(kernel, x, rows, device=device, mode="timing", cores=1)
"""
ASCEND_C = """
#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void load(GM_ADDR x, int rows) {
    GlobalTensor<half> all;
    all.SetGlobalBuffer((__gm__ half*)x);
    LocalTensor<half> row(TPosition::VECIN, 0, 512);
    for (int i = 0; i < rows; i++) DataCopy(row, all[i * 512], 512);
}
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)

    def write(*rows):
        Path("t.csv").write_text("family,shape,schedule,dtype,time_us,method\n" + "\n".join(rows))
        return "t.csv"

    return write


def test_keys_reach_the_function(table):
    report = validate(table("mine.py:Sum,Rows=64,blocks=4,fp32,5,warm"), device="a2", models=["mine.py"], jobs=1)
    x = Placeholder((64, 512), "fp32")
    assert report.rows[0].prediction.time_us == pytest.approx(add.run(x, x, mode="timing", blocks=4, l2="warm").time_us)


def test_only_a_file_that_the_command_names_is_run(table):
    Path("other").mkdir()
    shutil.copy("mine.py", "other/mine.py")
    path = table("mine.py:Sum,rows=8,,,5", "other/mine.py:Sum,rows=8,,,5")
    assert "never runs a file. Add --model mine.py" in validate(path, device="a2", jobs=1).skipped[0].reason
    assert not Path("ran").exists()
    report = validate(path, device="a2", models=["mine.py"], jobs=1)
    assert [row.row.line for row in report.rows] == [2] and not Path("other/ran").exists()


def test_a_table_cannot_call_what_the_file_only_imports(table):
    with pytest.raises(UsageError, match="defines no function 'copy'"):
        validate(table("mine.py:copy,src=a dst=b,,,5"), device="a2", models=["mine.py"], jobs=1)


def test_a_function_that_picks_its_own_chip_is_left_out(table):
    report = validate(table("mine.py:elsewhere,rows=8,,,5"), device="a2", models=["mine.py"], jobs=1)
    assert "chose its own device" in report.skipped[0].reason


@pytest.mark.slow
def test_an_ascend_c_kernel_is_validated_and_calibrated(table):
    Path("load.asc").write_text(ASCEND_C)
    path = table("mine.py:in_ascend_c,rows=8,,,9", "mine.py:in_ascend_c,rows=512,,,20")
    short, long = validate(path, device="a2", models=["mine.py"], jobs=1).rows
    assert long.prediction.cycles > 4 * short.prediction.cycles
    fit = calibrate(path, "a2", models=["mine.py"], jobs=1)
    assert fit.rows == 2 and fit.error_after <= fit.error_before
