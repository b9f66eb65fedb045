"""Runs the notebooks named (by default all) and stores their outputs. Run it with `make notebooks`."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent

for path in map(Path, sys.argv[1:] or sorted(HERE.glob("*.ipynb"))):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, record_timing=False, coalesce_streams=True, resources={"metadata": {"path": HERE}}
    )
    client.execute()
    nbformat.write(notebook, path)
    print("ran", path.name)
