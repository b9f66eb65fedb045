"""The README's code, the notebooks and the links between pages."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "traces" / "README.md"]


@pytest.mark.parametrize("how", ["file", "stdin"])
def test_the_readme_kernel_runs_as_pasted(tmp_path, how):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    (tmp_path / "first.py").write_text(code, "utf-8")
    command = [sys.executable, "first.py" if how == "file" else "-"]
    ran = subprocess.run(command, input=code, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Bound by" in ran.stdout and not ran.stderr and (tmp_path / "timeline.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_stored_with_its_pictures(path):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")

    def pictures(notebook):
        return sum("image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))

    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": path.parent}}).execute()
    assert pictures(notebook) == stored > 0
