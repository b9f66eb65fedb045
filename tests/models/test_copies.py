"""A shipped model, copied to another folder under another name, is the same model."""

import importlib
import shutil
from pathlib import Path

import pytest
from support.golden import MODELS

from ascendsim import models


@pytest.mark.parametrize("name", models.__all__)
def test_a_copy_runs_from_another_folder(name, tmp_path, monkeypatch):
    shipped = getattr(models, name)
    source = Path(shipped.__file__)
    if source.stem == "__init__":
        shutil.copytree(source.parent, tmp_path / f"my_{name}", ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, tmp_path / f"my_{name}.py")
    monkeypatch.syspath_prepend(tmp_path)
    copy = importlib.import_module(f"my_{name}")
    pairs = next((words.split()[1:] for words in MODELS if words.split()[0] == name), [])
    keys = dict(pair.split("=") for pair in pairs)

    evaluation = copy.MODEL.evaluate(keys)

    assert evaluation.correct
    assert evaluation.result.cycles == shipped.MODEL.evaluate(keys).result.cycles
    # mla is host code around the kernel of flash_attention, which it imports as a user would.
    kernel_folder = Path(models.flash_attention.__file__).parent if name == "mla" else tmp_path
    assert all(Path(file).is_relative_to(kernel_folder) for file in evaluation.result.trace["file"].unique())
