import csv
import gzip
import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
from matplotlib.image import imread
from support.bound_kernels import multiply, stream

from ascendsim import Placeholder, UsageError, load_device
from ascendsim._result.outputs import write_outputs
from ascendsim.models import flash_attention

HOSTILE = "</script><script>window.hacked=1</script>"


@pytest.fixture(scope="module")
def result():
    q = Placeholder((1, 1, 256, 128), "fp16")
    return flash_attention.run(q, q, q, device="a2", mode="timing", cores=2)


def test_a_timeline_has_a_lane_per_pipe_and_a_bar_per_row(result):
    (ax,) = result.plot_timeline(cores=0).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "MTE2",
        "MTE1",
        "M",
        "FIX",
        "MTE2",
        "V",
        "MTE3",
        "MTE2",
        "V",
        "MTE3",
    ]
    rows = result.trace.query("core == 0")
    edges = sorted(path.vertices[0, 0] for path in ax.collections[0].get_paths())
    assert edges == sorted(rows["start"])


def test_a_window_in_microseconds(result):
    (ax,) = result.plot_timeline(cores=[0, 1], window=(1, 2), unit="us", stalls=True, critical_path=True).axes
    clock = result.device.clock_mhz
    assert ax.get_xlim() == (1, 2)
    assert len(ax.collections[0].get_paths()) == len(result.trace.query(f"end > {clock} and start < {2 * clock}"))


def test_utilisation_over_time_averages_to_the_table(result):
    patches = result.plot_utilisation().axes[0].patches
    tops, _, floor = next(patch for patch in patches if patch.get_label() == "cube M").get_data()
    share = np.mean(tops - floor) / patches[0].get_height()
    assert share == pytest.approx(result.utilisation.loc[("cube", "M"), "ratio"])


def test_a_window_may_be_open_at_either_end(result):
    assert result.plot_timeline(window=(None, 500)).axes[0].get_xlim() == (0, 500)
    assert result.plot_timeline(window=(500, np.inf)).axes[0].get_xlim() == (500, result.cycles)


def test_a_stall_is_drawn_although_it_outlasts_the_window():
    result = multiply()
    store_cycle = result.trace.query("pipe == 'FIX'")["start"].item()
    (ax,) = result.plot_timeline(window=(0, store_cycle / 2), stalls=True).axes
    assert store_cycle in [path.vertices[:, 0].max() for path in ax.collections[1].get_paths()]


def test_the_roofline_point_by_hand():
    result = multiply()
    point = next(line for line in result.plot_roofline().axes[0].lines if line.get_label() == "this run, per L2 byte")
    flops = 64 * 2 * 128**3
    assert point.get_xydata()[0] == pytest.approx([flops / (128 * 128 * 6), flops / result.time_us / 1e6])


def test_the_roofs_follow_the_mix_of_reads_and_writes_and_the_vector_work():
    def lines(result):
        return {line.get_label().partition(",")[0]: line.get_xydata() for line in result.plot_roofline().axes[0].lines}

    chip = load_device("a2", gm={"l2_tbps": 1.0, "l2_write_tbps": 4.0})
    x, y = lines(multiply(device=chip))["L2 roof"][0]
    assert y / x == pytest.approx(3.0)  # a third of the bytes are read, and the writes hide behind those
    q = Placeholder((1, 1, 128, 128), "fp16")
    result = flash_attention.run(q, q, q, mode="timing", cores=1)
    busy_us = result.utilisation["busy_cycles"].xs("V", level="pipe").sum() / 40 / 1800
    assert lines(result)["vector roof"][0, 1] == pytest.approx(4 * 128**3 / busy_us / 1e6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cores": 7}, "core 7 has no rows"),
        ({"cores": []}, "cores must be"),
        ({"cores": "all"}, "cores must be"),
        ({"unit": "ms"}, "unknown time unit"),
        *(({"window": window}, "window must") for window in ((5, 1), 5, ("a", "b"), (1e9, 2e9))),
    ],
)
def test_bad_plot_options(result, options, message):
    with pytest.raises(UsageError, match=message):
        result.plot_timeline(**options)


def test_perfetto_follows_the_trace_event_format(result, tmp_path):
    result.to_perfetto(tmp_path / "t.json")
    events = defaultdict(list)
    for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]:
        events[event["ph"]].append(event)
    assert set(events) == {"M", "X", "s", "f"} and len(events["X"]) == len(result.trace)
    named = {(e["pid"], e["tid"]): e["args"]["name"] for e in events["M"] if e["name"] == "thread_name"}
    spans = defaultdict(list)
    for event in events["X"]:
        assert named[event["pid"], event["tid"]] == event["cat"] and ".py:" in event["args"]["source"]
        spans[event["pid"], event["tid"]].append((round(event["ts"] * 1e3), round((event["ts"] + event["dur"]) * 1e3)))
    for track in spans.values():
        assert all(a[1] <= b[0] for a, b in zip(track, track[1:], strict=False))  # noqa: RUF007
    assert max(end for track in spans.values() for _, end in track) == round(
        result.cycles / result.device.clock_mhz * 1e3
    )
    for start, finish in zip(events["s"], events["f"], strict=True):
        assert start["id"] == finish["id"] and start["ts"] <= finish["ts"]
        for end in (start, finish):
            assert any(a <= round(end["ts"] * 1e3) <= b for a, b in spans[end["pid"], end["tid"]])


def test_perfetto_loads_in_its_own_trace_processor(result, tmp_path):
    binary = shutil.which("trace_processor_shell") or pytest.skip("trace_processor_shell is not on PATH")
    api = pytest.importorskip("perfetto.trace_processor")
    result.to_perfetto(tmp_path / "t.json")
    with api.TraceProcessor(str(tmp_path / "t.json"), config=api.TraceProcessorConfig(bin_path=binary)) as processor:

        def count(rest):
            return next(iter(processor.query(f"select count(*) as n from {rest}"))).n

        assert count("slice") == len(result.trace) and count("flow") > 0
        assert count("stats where severity = 'error' and value > 0") == 0


def test_perfetto_is_compressed_if_its_name_says_so(result, tmp_path):
    for name in ("t.json", "t.json.gz"):
        result.to_perfetto(tmp_path / name)
    assert gzip.decompress((tmp_path / "t.json.gz").read_bytes()) == (tmp_path / "t.json").read_bytes()


def test_out_keeps_perfetto_small_and_keeps_the_core_that_ends_last(tmp_path, monkeypatch):
    result = stream(9, cores=3, repeats=8)
    monkeypatch.setattr("ascendsim._result.outputs._PERFETTO_ROWS", 1)
    write_outputs(result, tmp_path)
    exported = json.loads((tmp_path / "perfetto.json").read_text())
    last = result.trace.loc[result.trace["end"].idxmax(), "core"]
    names = {event["args"]["name"] for event in exported["traceEvents"] if event["name"] == "process_name"}
    assert names == {f"core {last} vec0", f"core {last} vec1"} and exported["otherData"]["cores"] == "1 of 3"


def test_out_files_and_names_that_look_like_formulas(tmp_path):
    paths = write_outputs(stream(slots=1, repeats=4, label="=1+1"), tmp_path)
    assert {path.suffix for path in paths} == {".ascendsim", ".png", ".html", ".json", ".csv"}
    assert imread(tmp_path / "timeline.png")[..., :3].std() > 0.05
    with open(tmp_path / "stalls.csv") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_names_cannot_break_out_of_the_html():
    result = stream(slots=1, repeats=4, label=HOSTILE)
    page = result.to_html()
    for text in (str(page), page._repr_html_(), result._repr_html_()):
        assert "<script>window.hacked" not in text
    assert "&lt;/script&gt;" in result._repr_html_()
