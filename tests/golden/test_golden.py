"""Cycles, traces and values do not change by accident. After a deliberate change, `make golden` and read the diff."""

import json

import pytest
from support import golden, tiny_kernels

PINNED = json.loads((golden.FOLDER / "models.json").read_text())


@pytest.mark.parametrize("run", golden.RUNS, ids=" | ".join)
def test_a_model_runs_as_pinned(run):
    evaluation = golden.evaluate(*run)
    found, pinned = golden.summary(evaluation.result), PINNED["runs"][" | ".join(run)]
    assert (found["cycles"], found["trace"]) == (pinned["cycles"], pinned["trace"])
    assert evaluation.correct is (True if run[2] == "full" else None)
    if golden.arithmetic() == PINNED["arithmetic"]:
        assert found.get("outputs") == pinned.get("outputs")


@pytest.mark.parametrize("device", golden.DEVICES)
@pytest.mark.parametrize("name", tiny_kernels.LAUNCHES)
def test_a_tiny_kernel_gets_its_whole_report(name, device):
    assert golden.report(name, device) == (golden.FOLDER / f"{name}-{device}.txt").read_text()
