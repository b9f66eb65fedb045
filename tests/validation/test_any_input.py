"""Whatever a measurement table, an msprof export or a saved run holds, it gives a result or a UsageError."""

import csv
import functools
import io
import json
import math
import operator
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from support.bound_kernels import stream

import ascendsim
from ascendsim import UsageError
from ascendsim._tools.targets import evaluation_of, figures
from ascendsim._validation.msprof import profile
from ascendsim._validation.msprof.export import export_header
from ascendsim._validation.msprof.render import render_profile
from ascendsim._validation.reader import read_rows
from ascendsim._validation.sheet import Sheet

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)

TABLE = [
    ["id", "family", "device", "shape", "schedule", "Time (ms)", "mac_ratio", "clock_mhz", "cube_cores", "scored"],
    ["a", "matmul", "a2", "M=64 N=64 K=64", "blocks=1", "0.5", "25%", "1650", "20", "1"],
    ["b", "add", "x.toml", "rows=8, cols=8", "", "7 us", "", "", "", ""],
]
EXPORT = [
    ["Type", "Task Type", "Duration(us)", "Block Dim", "Input Shapes", "Input Data Types", "Input Formats",
     "Output Shapes", "Output Data Types", "aicore_time(us)", "aic_total_cycles", "aic_mac_ratio"],
    ["MatMul", "AI_CORE", "12.5", "20", '"64,32;32,16"', "FLOAT16;FLOAT16", "ND;ND", '"64,16"', "FLOAT16", "10",
     "360000", "0.5"],
    ["Cos", "AI_VECTOR_CORE", "3.5", "40", '"64"', "FLOAT", "ND", '"64"', "FLOAT", "0", "0", "N/A"],
]  # fmt: skip
TYPES = (
    "MatMul GroupedMatmul QuantBatchMatmulV3 FlashAttentionScore FlashAttentionScoreGrad IncreFlashAttention RmsNorm"
)
ODD = '0 -1 1e308 1e-320 nan inf 1,234 1.234 ² ٣ # = a=1,a=2 " ; \0 ~x.toml N/A 9% time_us'
cells = st.sampled_from([*ODD.split(), "", "9" * 5000, "x" * 300 + ".toml", "\n"]) | st.text(
    '01.,;e-= "#µ加', max_size=6
)
edits = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11), cells), max_size=3)
splices = st.none() | st.tuples(st.integers(0, 300), st.integers(0, 300), st.binary(max_size=4))
sizes = st.lists(st.sampled_from([0, 1, 1, 2, 8, 8, 64, 128, 128, 512, 10**11]), max_size=4)
dtypes = st.sampled_from(["FLOAT16", "FLOAT16", "FLOAT", "INT8", "INT32", "INT64", "BOOL", "UNDEFINED", ""])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "file"


def written(path, rows, edits=(), splice=None, delimiter=","):
    rows = [list(row) for row in rows]
    for row, column, cell in edits:
        rows[row][column % len(rows[row])] = cell
    csv.writer(text := io.StringIO(), delimiter=delimiter, escapechar="\\").writerows(rows)
    data = text.getvalue().encode()
    path.write_bytes(data[: splice[0]] + splice[2] + data[splice[0] + splice[1] :] if splice else data)
    return path


@seeded
@given(edits, splices, st.sampled_from(",;\t"))
def test_a_table(path, edits, splice, delimiter):
    with suppress(UsageError):
        rows = read_rows(written(path, TABLE, edits, splice, delimiter))
        assert rows and all(1e-3 <= row.measured_us <= 1e10 for row in rows)
        assert all(math.isfinite(row.launch.clock_mhz or 0) for row in rows)


def check_export(path):
    """All but the simulation, which the models' own tests cover."""
    with pytest.MonkeyPatch.context() as patch, suppress(UsageError):
        patch.setattr(profile, "predict_all", lambda runs, *_: ["not run"] * len(runs))
        if header := export_header(sheet := Sheet(path)):
            report = profile.validate_export(sheet, header, "a2", None, 1, None)
            assert len(json.loads(json.dumps(report.to_json(), allow_nan=False))["skipped"]) == len(report.entries)
            return report


@seeded
@given(edits, splices, st.sampled_from(",;\t"))
def test_an_export(path, edits, splice, delimiter):
    if report := check_export(written(path, EXPORT, edits, splice, delimiter)):
        Console(file=io.StringIO()).print(render_profile(report))


@seeded
@given(st.lists(st.tuples(sizes, dtypes), min_size=1, max_size=5), st.integers(1, 3), sizes, dtypes, st.booleans())
def test_any_tensors_of_known_operators(path, tensors, repeats, output, output_type, is_nz):
    tensors = tensors[:1] * repeats + tensors[1:]
    shapes = ";".join(",".join(map(str, shape)) for shape, _ in tensors)
    described = shapes, ";".join(dtype for _, dtype in tensors), "ND;FRACTAL_NZ" * is_nz, str(output), output_type
    kinds = *TYPES.split(), "SoftmaxV2", "SwiGlu", "RotaryMul", "Add", "TensorMove"
    rows = [[kind, "AI_VECTOR_CORE", "1000", "", *described] for kind in kinds]
    assert len(check_export(written(path, [EXPORT[0], *rows])).entries) == len(kinds)


@pytest.fixture(scope="module")
def members(path):
    stream(2, values=True).save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def places(value, path=()):
    """The way to each value in a document, but to only the first of a list's."""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    return [path, *(found for key, item in inner if path != ("device",) for found in places(item, (*path, key)))]


VALUES = [0, -1, 1, 7, 2**63, 10**400, 1e308, 1e-320, math.nan, math.inf, "", "x", None, True, [], [0], {}]


@seeded
@given(st.data())
def test_a_saved_run(path, members, data):
    document, changed = json.loads(members["run.json"]), dict(members)
    if data.draw(st.integers(0, 3)):
        *way, last = data.draw(st.sampled_from(places(document)[1:]))
        functools.reduce(operator.getitem, way, document)[last] = data.draw(st.sampled_from(VALUES))
        changed["run.json"] = json.dumps(document)
    else:
        name, start = data.draw(st.sampled_from(sorted(members))), data.draw(st.integers(0, 40))
        changed[name] = members[name][:start] + data.draw(st.binary(max_size=1)) + members[name][start + 1 :]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in changed.items():
            archive.writestr(name, content)
    with suppress(UsageError):
        result = ascendsim.load(Path(path))
        assert math.isfinite(result.time_us) and figures(evaluation_of(result)) and str(result.verdict())
        assert result.stalls() is not None and result.critical_path() is not None
