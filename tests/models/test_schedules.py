"""A model shows the schedule that it chose, and giving that back repeats the run."""

import json
import re
from pathlib import Path

import pytest
from support.golden import DEVICES, MODELS

import ascendsim
from ascendsim import models


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("words", MODELS)
def test_the_schedule_given_back_repeats_the_run(words, device):
    name, *pairs = words.split()
    model, keys = getattr(models, name).MODEL, dict(pair.split("=") for pair in pairs)
    first = model.evaluate(keys, device, "timing", trace=False).result
    again = model.evaluate(keys | {k: str(v) for k, v in first.schedule.items()}, device, "timing", trace=False).result
    assert first.schedule and (again.cycles, again.time_us) == (first.cycles, first.time_us)
    assert again.schedule == first.schedule


def test_a_schedule_survives_a_file_and_a_what_if(tmp_path):
    result = models.matmul.MODEL.evaluate({"M": 20, "N": 40, "K": 50}, cores=1).result
    assert {"base_m": 32, "base_n": 48, "base_k": 64, "split_k": 1, "blocks": 1}.items() <= result.schedule.items()
    result.save(tmp_path / "run")
    assert json.dumps(ascendsim.load(tmp_path / "run").schedule) == json.dumps(result.schedule)
    assert result.what_if(faster="M").schedule == result.schedule
    with pytest.raises(ascendsim.UsageError, match="numbers and words"):
        result.schedule = {"tile": (1, 2)}


@pytest.mark.parametrize("name", models.__all__)
def test_every_key_says_what_it_means(name):
    assert [key for key, it in getattr(models, name).MODEL.keys().items() if not it["means"]] == []


def test_the_manuals_model_is_right(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "modelling.md").read_text("utf-8")
    (tmp_path / "scale.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    both = ascendsim.compare(tmp_path / "scale.py", rows=41, factor=0.3, cores=2, strict=True, mode="full")
    assert both.table["correct"].all() and both.results[0].schedule == {"tile_rows": 8, "bufs": 2}
