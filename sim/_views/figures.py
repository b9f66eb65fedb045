"""Figures that need no pyplot, so that drawing leaves no global state behind."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._diagnostics import UsageError
from .._files import StrPath, atomic_write
from .fonts import make_legible

DPI = 110


class Picture(Figure):
    """A matplotlib Figure that shows itself as a notebook cell's value."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=DPI)
        return stream.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or new_figure(width, height).add_subplot()


def plain(text: str) -> str:
    """Keeps matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def finish(ax: Axes, path: StrPath | None) -> Figure:
    """The figure of `ax`, also written to `path` if there is one."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    make_legible(figure if isinstance(figure, Picture) else ax)
    if path is not None:
        kind = Path(path).suffix.lower().lstrip(".") or "png"
        if kind not in figure.canvas.get_supported_filetypes():
            raise UsageError(f"cannot write {path}: give it an ending such as .png, .svg or .pdf")
        with atomic_write(path) as stream:
            figure.savefig(stream, format=kind, dpi=DPI)
    return figure
