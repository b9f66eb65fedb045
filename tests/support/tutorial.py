"""Runs the code of docs/tutorial.md. `make tutorial` renews the page's output and pictures with it."""

import contextlib
import io
import re
import runpy
import tempfile
import textwrap
from pathlib import Path

from PIL import Image

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
OUTPUT = re.compile(r"```text\n(.*?)```", re.DOTALL)
_END_OF_BLOCK = "\f"


def run(page, folder):
    """What the blocks print, when they are pasted into one file. Their pictures go to `folder`."""
    script = folder / "tutorial.py"
    script.write_text(f"print(end={_END_OF_BLOCK!r})\n\n".join(CODE.findall(page)), "utf-8")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(script.name)
    return [text for text in printed.getvalue().replace(f"{folder}/", "").split(_END_OF_BLOCK) if text]


def _wrapped(text):
    return "".join(textwrap.fill(line, 100) + "\n" for line in text.splitlines())


if __name__ == "__main__":
    page = PAGE.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        outputs = iter(run(page, Path(folder)))
        for picture in Path(folder).glob("*.png"):
            Image.open(picture).convert("RGB").quantize(128).save(PAGE.with_suffix("") / picture.name, optimize=True)
    PAGE.write_text(OUTPUT.sub(lambda _: f"```text\n{_wrapped(next(outputs))}```", page), "utf-8")
