"""What the record keeps for the timeline page: hand-overs, the source, and the time before a window."""

import inspect
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.bound_kernels import stream
from support.relay import TILES, relay

import ascendsim
from ascendsim import Placeholder, UsageError
from ascendsim._diagnostics import Location
from ascendsim._record.listing import list_around
from ascendsim._views.handovers import handovers
from ascendsim.models import flash_attention


def pairs(record):
    givers, takers, _ = handovers(record)
    return set(zip(givers.tolist(), takers.tolist(), strict=True))


def by_construction(result):
    """The nth store goes to the nth loads. They free the slot for the store two passes later."""
    trace, expected = result.trace, set()
    stores = trace.query("pipe == 'FIX'").index
    for unit in ("vec0", "vec1"):
        loads = trace[(trace["unit"] == unit) & (trace["pipe"] == "MTE2")].index
        assert len(loads) == len(stores) == TILES
        expected |= {*zip(stores, loads, strict=True), *zip(loads, stores[2:], strict=False)}
    return expected


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("repeats", [1, 30])
def test_each_tile_is_followed_to_its_reader_whether_or_not_it_was_late(device, repeats):
    result = relay(repeats, device=device)
    assert pairs(result._record) == by_construction(result)


def test_without_the_table_only_those_that_held_a_row_up_are_known():
    result = relay()
    bare = replace(result._record, handovers=result._record.handovers[:0])
    held = result.trace.query("cause == 'mutex'")
    assert pairs(bare) == set(zip(held["pred"], held.index, strict=True)) != set()


def test_a_window_keeps_the_handovers_that_lie_inside_it():
    def times(result, rows):
        return {tuple(result.trace.loc[list(pair), "start"]) for pair in rows}

    whole = relay()
    start, end = whole.cycles // 5, whole.cycles * 3 // 4
    inside = set(whole.trace.query(f"end > {start} and start < {end}").index)
    part = relay(trace_window=(start, end))
    expected = times(whole, [pair for pair in by_construction(whole) if inside.issuperset(pair)])
    assert times(part, pairs(part._record)) == expected != set()
    assert not len(relay(trace=False)._record.handovers)


def test_an_estimate_renumbers_its_handovers_with_its_rows():
    q = Placeholder((1, 4, 8192, 128), "fp16")
    result = flash_attention.run(q, q, q, device="351x", mode="estimate", cores=2, trace_cores=[1])
    givers, takers, _ = handovers(result._record)
    gave, took = result.trace.loc[givers], result.trace.loc[takers]
    assert result.simulated_fraction < 1 and len(givers)
    assert ((gave["unit"] == "cube").to_numpy() != (took["unit"] == "cube").to_numpy()).all()
    assert (gave["end"].to_numpy() <= took["start"].to_numpy()).all()


def test_a_window_knows_when_each_pipe_last_worked():
    before = stream(24).trace.query("unit == 'vec0' and pipe == 'V' and end <= 3000")["end"].max()
    totals = stream(24, trace_window=(3000, 5000))._record.pipes
    assert [total.untraced_end for total in totals if (total.unit, total.pipe) == (1, "V")] == [before]


def test_the_listing_has_neighbours_and_headers(tmp_path):
    lines = ["def f(", "    x,", "):", *["    pass"] * 5, "    for i in x:", "# note", *["        pass"] * 12]
    (path := tmp_path / "k.py").write_text("\n".join(lines))
    listed = list_around([Location(str(path), 17), Location("gone.py", 3)])
    assert listed == {str(path): {n: lines[n - 1] for n in (1, 9, *range(14, 21))}, "gone.py": {}}


def resaved(result, path, change):
    result.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return ascendsim.load(path)._record


def test_a_saved_run_keeps_them_all(tmp_path):
    result = relay(trace_window=(1000, 9000))
    record, again = result._record, resaved(result, tmp_path / "run", lambda members: None)
    assert len(record.handovers) and np.array_equal(again.handovers, record.handovers)
    assert again.pipes == record.pipes and again.listing == record.listing
    assert "        for i in range(TILES):" in again.listing[inspect.getfile(relay)].values()


def test_they_are_optional_in_version_2_and_absent_from_version_1(tmp_path):
    def strip(members):
        document = json.loads(members["run.json"])
        del document["listing"]
        for total in document["pipes"]:
            del total["untraced_end"]
        members["run.json"] = json.dumps(document)
        for name in [name for name in members if name.startswith("handovers/")]:
            del members[name]

    first = ascendsim.load(Path(__file__).parents[1] / "formats" / "run-v1.ascendsim")._record
    for record in (resaved(relay(), tmp_path / "run", strip), first):
        assert not len(record.handovers) and not record.listing
        assert {total.untraced_end for total in record.pipes} == {-1}


@pytest.mark.parametrize("column", ["giver", "via", "unit", "pipe"])
@pytest.mark.parametrize("byte", [b"\x7f", b"\xff"])
def test_a_handover_that_points_nowhere_is_refused(tmp_path, column, byte):
    def spoil(members):
        members[f"handovers/{column}"] = byte * len(members[f"handovers/{column}"])

    with pytest.raises(UsageError, match=f"`{column}` column is out of range"):
        resaved(relay(1), tmp_path / "run", spoil)
