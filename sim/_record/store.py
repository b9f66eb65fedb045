"""Saved runs: a zip of one JSON document and raw arrays. Nothing in it is executed. See docs/saved-runs.md."""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from .._device import Device
from .._diagnostics import UsageError
from .._engine.trace import HANDOVER, ROW, TraceFilter
from .._files import StrPath, atomic_write
from .._isa.flags import Role
from .._isa.placeholder import Placeholder
from .consistency import check_record
from .record import Record

FORMAT = "ascendsim run"
VERSION = 2
_BAD_VALUES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_OWN_FORM = ("device", "rows", "kept", "handovers")
_FIELDS: dict[str, Any] = {
    field.name: field.type for field in dataclasses.fields(Record) if field.name not in _OWN_FORM
}


def _plain(value: Any) -> Any:
    """Records become objects with named fields, so that a later version can add to them."""
    if dataclasses.is_dataclass(value):
        return _plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number
    return value.item() if isinstance(value, np.generic) else value


def save_run(path: StrPath, record: Record, outputs: Sequence[np.ndarray | Placeholder]) -> None:
    kept = record.kept
    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: _plain(getattr(record, name)) for name in _FIELDS},
        "device": record.device.model_dump(mode="json"),
        "kept": {
            "cores": None if kept.cores is None else sorted(kept.cores),
            "start_cycle": kept.start_cycle,
            "end_cycle": kept.end_cycle if math.isfinite(kept.end_cycle) else None,
        },
        "outputs": [
            {"shape": output.shape, "dtype": output.dtype.name, "has_values": isinstance(output, np.ndarray)}
            for output in outputs
        ],
    }
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, data: bytes, level: int) -> None:
            # A fixed date, so that equal runs give equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, level)

        add("run.json", json.dumps(document).encode(), 6)
        for folder, table in (("trace", record.rows), ("handovers", record.handovers)):
            for column in table.dtype.names or ():
                add(f"{folder}/{column}", table[column].tobytes(), 1)
        for number, output in enumerate(outputs):
            if isinstance(output, np.ndarray):
                add(f"outputs/{number}", output.tobytes(), 1)


def load_run(path: StrPath) -> tuple[Record, tuple[Any, ...]]:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load takes the path of a saved run, not {path!r}")
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read("run.json")) if "run.json" in archive.namelist() else None
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise UsageError(f"{path} is a zip file, but not a run saved by ascendsim")
            if document["version"] not in range(1, VERSION + 1):
                raise UsageError(
                    f"{path} is a saved run of version {document['version']!r}, and this ascendsim reads versions 1 "
                    f"to {VERSION}. Upgrade ascendsim"
                )
            if document["version"] == 1:
                _upgrade_from_1(document)
            return _record(archive, document), tuple(
                _output(archive, *entry) for entry in enumerate(document["outputs"])
            )
    except UsageError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *_BAD_VALUES) as error:
        with open(path, "rb") as stream:
            ours = b"run.json" in stream.read(64)
        detail = str(error).partition("\n")[0]
        cause = f"is damaged or cut short ({detail})" if ours else "is not a run saved by ascendsim"
        raise UsageError(f"{path} {cause}") from None


def _upgrade_from_1(document: dict[str, Any]) -> None:
    """Version 1 names a flag's mutex and its role only in the label."""
    for instr in document["instrs"]:
        if instr["mutex_depth"]:
            call, _, title = str(instr["flag"]).partition(" of ")
            instr["mutex"] = title.partition("`")[2].removesuffix("`") or title
            instr["role"] = (Role.FREE if "free" in call else Role.FILLED).value


def _table(archive: zipfile.ZipFile, folder: str, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    columns = {name: np.frombuffer(archive.read(f"{folder}/{name}"), dtype[name]) for name in dtype.names or ()}
    table = np.empty(max(map(len, columns.values())), dtype)
    for name, column in columns.items():
        table[name] = column.reshape(len(table))
    return table


def _record(archive: zipfile.ZipFile, document: dict[str, Any]) -> Record:
    rows = _table(archive, "trace", ROW)
    cores, start, end = (document["kept"][key] for key in ("cores", "start_cycle", "end_cycle"))
    kept = TraceFilter(
        None if cores is None else frozenset(cores), float(start), math.inf if end is None else float(end)
    )
    fields = {
        name: TypeAdapter(kind).validate_python(document[name]) for name, kind in _FIELDS.items() if name in document
    }
    if "handovers/giver" in archive.namelist():
        fields["handovers"] = _table(archive, "handovers", HANDOVER)
    record = Record(device=Device.model_validate(document["device"]), rows=rows, kept=kept, **fields)
    check_record(record)
    return record


def _output(archive: zipfile.ZipFile, number: int, entry: dict[str, Any]) -> np.ndarray | Placeholder:
    spec = Placeholder(entry["shape"], entry["dtype"])
    if not entry["has_values"]:
        return spec
    return np.frombuffer(archive.read(f"outputs/{number}"), spec.dtype).reshape(spec.shape).copy()
