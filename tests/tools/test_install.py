"""The package as a user installs it, run from another folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_holds_everything_and_runs_anywhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "out", "*.egg-info", "__pycache__"))
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)

    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"ascendsim", "bin"}
    for folder, package in (("sim", ""), ("models", "models"), ("configs", "configs")):
        for path in (source / folder).rglob("*.*"):
            assert (site / "ascendsim" / package / path.relative_to(source / folder)).exists()

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment, text=True)

    assert str(site) in run("-c", "import ascendsim.models; print(ascendsim.models.__file__)")
    report = json.loads(run("-m", "ascendsim", "run", "flash_attention", "H=1", "Sq=128", "--json", "--out", "out"))
    assert report["correct"] and (tmp_path / "out" / "timeline.html").exists()
    # The shipped models count as user code wherever they are installed.
    assert "_vec_ub.py" in (tmp_path / "out" / "lines.csv").read_text()
    example = shutil.copytree(ROOT / "examples" / "ascendc", tmp_path / "example") / "add.asc"
    assert run("-m", "ascendsim", "exec", example) == "right\n"
