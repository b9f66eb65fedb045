"""The files that `--out` writes."""

import re
import sys
from pathlib import Path

from .._files import StrPath
from .._views.csv import write_csv
from .._views.focus import leading_cores
from .._views.gains import CHANGE
from .result import Result

_PERFETTO_ROWS = 20_000  # about 6 MB of JSON
_MOST_NAME_BYTES = 150


def file_name(name: str) -> str:
    """A kernel's or a device's name as part of a file's, in letters that this system's file names can have."""
    encoding = sys.getfilesystemencoding()
    spelled = name.encode(encoding, "backslashreplace")[:_MOST_NAME_BYTES].decode(encoding, "ignore")
    return re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", spelled)


def write_outputs(result: Result, folder: StrPath, stem: str = "", *, save: bool = True) -> list[Path]:
    """Writes the saved run and, if it has a trace, its timelines and tables. Returns the paths."""
    record, written = result._record, []

    def path(name: str) -> Path:
        written.append(Path(folder) / (f"{file_name(stem)}.{name}" if stem else name))
        return written[-1]

    if save:
        result.save(path("run.ascendsim"))
    if len(record.rows):
        result.plot_timeline(path("timeline.png"))
        result.to_html(path("timeline.html"))
        result.to_perfetto(path("perfetto.json"), cores=leading_cores(record, _PERFETTO_ROWS))
        write_csv(result.stalls(), path("stalls.csv"))
        write_csv(result.lines(), path("lines.csv"))
    if CHANGE in result._gains:
        write_csv(result.sensitivity(), path("sensitivity.csv"))
        result.plot_sensitivity(path("sensitivity.png"))
    return written
