import json
from dataclasses import fields

import pytest
from rich.console import Console

from ascendsim import Placeholder, UsageError, load_device
from ascendsim._cli import validation as commands
from ascendsim._validation.render import render_validation
from ascendsim._validation.rows import Launch
from ascendsim._validation.validate import validate
from ascendsim.models import add, matmul

HEADER = "id,family,device,shape,schedule,time_us,vec_ratio,method,clock_mhz,scored\n"
X = Placeholder((8, 4096), "fp16")


def add_row(name, time_us, schedule="blocks=1", device="a2", rest=""):
    return f"{name},elementwise,{device},op=add rows=8 cols=4096,{schedule},{time_us},{rest}\n"


@pytest.fixture
def table(tmp_path):
    def write(*rows):
        path = tmp_path / "times.csv"
        path.write_text(HEADER + "".join(rows))
        return path

    return write


def predicted(report):
    return [row["predicted_us"] for row in report.to_json()["rows"]]


def test_errors_are_relative_to_the_measured_time(table):
    run = add.run(X, X, mode="estimate", blocks=1)
    vec = run.utilisation.ratio["vec0", "V"]
    rows = add_row("a", run.time_us * 2, rest=vec + 0.125), add_row("b", run.time_us / 1.1)
    report = validate(table(*rows, add_row("reference", 1e6, rest=",,,0")), jobs=1)
    assert predicted(report) == pytest.approx([run.time_us] * 3)
    assert report.summary == pytest.approx((2, 0.3, 0.5, 0.125), abs=1e-3)
    assert list(report.families) == [("elementwise", "a2")]


def test_a_prediction_sees_only_the_launch():
    seen = {"family", "device", "dtype", "shape", "schedule", "method", "cube_cores", "clock_mhz", "model"}
    assert {field.name for field in fields(Launch)} == seen | {"implementation"}


def test_method_and_clock_reach_the_run(table):
    report = validate(table(add_row("warm", 1, rest=",Host timer"), add_row("slow", 1, rest=",msprof,900")), jobs=1)
    warm = add.run(X, X, mode="estimate", blocks=1, l2="warm")
    slow = add.run(X, X, mode="estimate", blocks=1, device=load_device("a2", clock_mhz=900))
    assert predicted(report) == pytest.approx([warm.time_us + warm.device.launch_host_us, slow.time_us])


def test_in_a_mixed_kernel_mte2_is_the_cubes(table):
    row = "g,matmul,a2,M=64 N=64 K=512,blocks=1 epilogue=gelu,9\n"
    ratios = validate(table(row), jobs=1).rows[0].prediction.ratios
    run = matmul.run(
        Placeholder((64, 512), "fp16"), Placeholder((512, 64), "fp16"), mode="timing", blocks=1, epilogue="gelu"
    )
    busy = run.utilisation.busy_cycles
    assert ratios["mte2"] / ratios["mac"] == pytest.approx(busy["cube", "MTE2"] / busy["cube", "M"])
    assert ratios["mte3"] / ratios["vec"] == pytest.approx(busy["vec0", "MTE3"] / busy["vec0", "V"], rel=0.1)


def test_order_is_judged_between_clearly_different_rows(table):
    serial = "blocks=1 tile=128 bufs=1"
    report = validate(
        table(add_row("a", 10), add_row("b", 20, serial), add_row("c", 22), add_row("d", 99, device="a5")), jobs=1
    )
    assert report.to_json()["ordering"] == {"pairs": 2, "wrong": [{"faster": "a", "slower": "c"}]}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (add_row("x", 1, "vendor"), "its schedule is not known"),
        (add_row("x", 1, "tiles=4"), "Did you mean 'tile'?"),
        (add_row("x", 1, "bufs"), "'bufs' is not of the form key=value"),
        (add_row("x", 1, device="910Z"), "unknown device '910Z'"),
        (add_row("x", 1, device=""), "it names no device"),
        ("x,norm,a2,rows=1 cols=1,,1\n", "unknown family 'norm'"),
        ("x,matmul,a2,M=1 N=1,,1\n", "its shape lacks K"),
        ("x,matmul,a2,M=512 N=512 K=16,base_m=512 base_n=512,1\n", "L0C"),
    ],
)
def test_a_row_that_cannot_be_built_is_listed(table, row, reason):
    report = validate(table(add_row("[fine]", 5), row), jobs=1)
    (skipped,) = report.to_json()["skipped"]
    assert (skipped["id"], skipped["line"], len(report.rows)) == ("x", 3, 1)
    assert reason in skipped["reason"]
    console = Console(width=200)
    with console.capture() as text:
        console.print(render_validation(report))
    assert "[fine]" in text.get()
    assert "Left out: 1 of 2 rows." in text.get()


def test_a_chosen_device_stands_in_for_its_architecture(table):
    path = table(add_row("b1", 1, device="910B1"), add_row("blank", 1, device=""), add_row("other", 1, device="a5"))
    report = validate(path, device=load_device("a2", launch_us=1000.0), jobs=1)
    assert [(row.device.cube_cores, row.prediction.time_us > 1000) for row in report.rows] == [(24, True), (20, True)]
    assert report.skipped[0].reason == "it was measured on 351x, and 910B3 is a2"


def test_ids_select_rows(table):
    path = table(add_row("a1", 1), add_row("a2", 1), add_row("b", 1))
    assert [row.row.id for row in validate(path, ids="A*", jobs=1).rows] == ["a1", "a2"]
    with pytest.raises(UsageError, match="no row has an id like 'c'"):
        validate(path, ids=["b", "c"])


@pytest.mark.slow
def test_processes_give_the_same_report(table):
    path, seen = table(add_row("a", 1), add_row("b", 2, "blocks=4"), add_row("c", 3, "vendor")), []
    assert validate(path, jobs=2, progress=lambda *now: seen.append(now)).to_json() == validate(path, jobs=1).to_json()
    assert seen == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_the_command_prints_only_json_and_writes_a_plot(table, tmp_path, capsys):
    commands.validate(table(add_row("a", 5)), out=tmp_path / "out", jobs=1, as_json=True)
    printed = json.loads(capsys.readouterr().out)
    assert printed["rows"][0]["measured_us"] == 5
    assert printed == json.loads((tmp_path / "out/validation.json").read_text())
    assert (tmp_path / "out/validation.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_fails_when_no_row_is_usable(table):
    with pytest.raises(UsageError, match=r"no row can be used:\n  line 2 \(v\): its schedule is not known"):
        commands.validate(table(add_row("v", 5, "vendor")), jobs=1)
