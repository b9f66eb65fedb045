"""Rows of library operators: how they are predicted, reported and fitted."""

from dataclasses import replace

import pytest

from ascendsim import Placeholder
from ascendsim._validation import vendor_fit
from ascendsim._validation.validate import published_rows, validate
from ascendsim.models import swiglu


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "times.csv"
    rows = (f"swiglu,a2,rows=8 cols=256,10,{whose}\n" for whose in ("Vendor SwiGlu", "another library", ""))
    path.write_text("family,device,shape,time_us,implementation\n" + "".join(rows))
    return validate(path, jobs=1)


def made_up(report, fixed_us, factor):
    """Rows of several lengths that lie exactly on a line."""
    first, rows = report.rows[0], []
    launch_us = first.device.launch_overhead_us(first.prediction.cores)
    for us in (2, 3, 5, 7, 10, 20, 30, 50, 100, 200, 300, 400):
        launch = replace(first.row.launch, shape=(("rows", str(us)),))
        row = replace(first.row, id=str(us), launch=launch, measured_us=launch_us + fixed_us + factor * us)
        rows.append(replace(first, row=row, prediction=replace(first.prediction, cycles=us * 1800)))
    return rows


def test_only_the_vendors_rows_take_its_rules(report):
    x = Placeholder((8, 256), "fp16")
    runs = [swiglu.run(x, mode="estimate", implementation=whose) for whose in ("vendor", "default", "default")]
    rows = report.to_json()["rows"]
    assert [row["predicted_us"] for row in rows] == pytest.approx([run.time_us for run in runs])
    assert (rows[0]["low_us"], rows[0]["high_us"]) == pytest.approx(runs[0].time_range_us)


def test_the_kinds_are_reported_apart(report):
    document = report.to_json()
    assert [row["kind"] for row in document["rows"]] == ["library", "library", "known"]
    assert [(family["kind"], family["rows"]) for family in document["families"]] == [("known", 1), ("library", 2)]
    assert document["kinds"]["known"]["mean_error"] == abs(document["rows"][2]["error"])


def test_both_tables_are_shipped_with_their_sources():
    rows = published_rows()
    assert sum(row.launch.kind == "library" for row in rows) == 283
    assert all(row.source for row in rows)
    assert len({row.id for row in rows}) == len(rows)


@pytest.mark.slow
def test_the_fit_finds_the_line_and_never_makes_an_operator_quicker(report):
    assert vendor_fit.fit_cost("swiglu", made_up(report, 7, 1.25))[1:] == pytest.approx((7, 1.25), rel=0.05)
    assert vendor_fit.fit_cost("swiglu", made_up(report, 0, 0.8)) == ("swiglu", 0, 1)


@pytest.mark.slow
def test_a_held_out_row_does_not_steer_its_own_prediction(report):
    first, *others = made_up(report, 7, 1.25)
    wrong = replace(first, row=replace(first.row, measured_us=1000))
    assert vendor_fit.held_out_us([wrong, *others])[first.row.id] == pytest.approx(first.row.measured_us, rel=0.05)
