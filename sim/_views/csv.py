"""CSV that a spreadsheet opens as data."""

from typing import TYPE_CHECKING, Any

from .._files import StrPath, atomic_write

if TYPE_CHECKING:
    import pandas as pd


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula; a leading quote keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(table: "pd.DataFrame", path: StrPath) -> None:
    text = table.astype(object).map(_as_text).rename(columns=_as_text).to_csv(index=False)
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))
