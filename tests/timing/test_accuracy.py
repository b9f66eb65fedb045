"""A quick subset of the published kernels must not be predicted worse than it is today."""

import pytest

from ascendsim._validation.pipe_ratios import pipe_ratios
from ascendsim._validation.validate import validate
from ascendsim.models import matmul

# The rows of each family on each architecture, and their mean error. Lower a figure when it improves.
SUBSETS = {
    "matmul on a2": (["catlass-a2-*", "pto-gemm-a2-1536"], 0.078),
    "matmul on 351x": (["catlass-a5-*"], 0.022),
    "attention on a2": (["pto-fajit-a2-128x2048", "pto-fajit-a2-1024x*", "pto-fadsl-*"], 0.034),
    "attention on 351x": (["falite-a5-v0", "falite-a5-v5"], 0.077),
    "add on a2": (["devkit-add-a2-c[45]"], 0.041),
    "add on 351x": (["devkit-add-a5-c[45]"], 0.017),
    "copy on a2": (["devkit-copy-a2-ub-odd", "devkit-copy-a2-*-x4-l2", "devkit-copy-a2-l1-64x256"], 0.04),
    "copy on 351x": (["devkit-copy-a5-ub-odd", "devkit-copy-a5-*-x4-l2", "devkit-copy-a5-l1-64x256"], 0.011),
}
SLACK = 0.005  # for harmless changes to the kernels and to `estimate`


@pytest.mark.parametrize(("ids", "mean_error"), SUBSETS.values(), ids=SUBSETS)
def test_no_worse_than_recorded(ids, mean_error):
    report = validate(ids=ids, jobs=1)
    assert not report.skipped
    assert not report.misordered
    assert report.summary.mean_error <= mean_error + SLACK


@pytest.mark.parametrize(("k", "measured_ratio"), [(2048, 0.286), (3072, 0.204)])
def test_fix_counts_its_wait_under_the_unit_flag_as_a_profile_does(k, measured_ratio):
    result = matmul.MODEL.evaluate({"M": 4096, "N": 1024, "K": k}, "a2", "timing", trace_cores=0).result
    assert pipe_ratios(result._record)["fix"] == pytest.approx(measured_ratio, abs=0.03)
