import re
from dataclasses import replace

import pytest

from ascendsim import UsageError
from ascendsim._validation.methods import l2_state
from ascendsim._validation.reader import read_rows
from ascendsim._validation.rows import Launch, Row
from ascendsim._validation.sheet import Sheet

PLAIN = """\
id,family,device,shape,schedule,time_us,mac_ratio,clock_mhz
one,matmul,a2,M=64 N=64 K=1024,blocks=1,1234.5,0.25,1650
two,copy,a2,rows=8 cols=8,,19.200,,
"""
EXPECTED = [
    Row(
        "one",
        0,
        Launch("matmul", "a2", "", (("m", "64"), ("n", "64"), ("k", "1024")), (("blocks", "1"),), "", None, 1650),
        1234.5,
        {"mac": 0.25},
        "",
        True,
    ),
    Row("two", 0, Launch("copy", "a2", "", (("rows", "8"), ("cols", "8")), (), ""), 19.2, {}, "", True),
]
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
FORMS = {
    "plain": PLAIN,
    "semicolons and decimal commas": GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', PLAIN),
    "grouped": PLAIN.replace("1234.5", '"1,234.5"').replace("1650", '"1,650"'),
    "grouped with points": GERMAN.replace("1234,5", "1.234,5").replace("1650", "1.650"),
    "grouped with spaces": GERMAN.replace("1234,5", "1\xa0234,5"),
    "title and blank rows": "Our board, by family\n\n" + PLAIN.replace("\n", "\n,,,\n\n"),
    "comments": "# format = 1\n" + PLAIN + "# the end\n",
    "spaces": PLAIN.replace(",", " , ").replace("=", " = "),
    "letter case": PLAIN.replace("time_us", "Time (µs)").replace("family", "FAMILY").replace("matmul", "MatMul"),
    "percent": PLAIN.replace("0.25", "25%"),
    "pairs with commas": PLAIN.replace("M=64 N=64 K=1024", '"M=64, N=64, K=1,024"'),
    "other columns": PLAIN.replace("\n", ",note\n"),
    "short rows and dashes": PLAIN.replace(",,19.200,,", ",-,19.200"),
}


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "times.csv"
    path.write_bytes(text.encode(encoding))
    return [replace(row, line=0) for row in read_rows(path)]


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_typed_and_saved_forms_read_alike(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings(tmp_path, encoding):
    assert read(tmp_path, FORMS["letter case"].replace("\n", "\r\n"), encoding) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1234.5", "fast", "line 2 (one): time_us 'fast' is not a number"),
        ("1234.5", "1e999", "line 2 (one): time_us '1e999' is not a number"),
        ("1234.5", "-3", "line 2 (one): time_us '-3' must be above zero"),
        ("19.200", "", "line 3 (two): time_us has no value"),
        ("19.200", '"19,200"', "line 3 (two): time_us '19,200' could mean 19200 or 19.200. Write 19200 or 19.2000"),
        ("1234.5", "1234,5", "line 2 has 9 cells, but the header has 8"),
        ("0.25", "25", "line 2 (one): mac_ratio '25' must be from 0 to 1, or a percentage such as 85%"),
        ("1650", "1.8", "line 2 (one): clock_mhz '1.8' is too low. Give it in MHz, such as 1800"),
        ("N=64", "M=32", "gives m twice"),
        ("blocks=1", '"blocks=1', "line 2: unexpected end of data. Check its quotes"),
        ("schedule", "shedule", "line 1: there is no column schedule, but there is 'shedule'. Rename it"),
        ("time_us", "duration", "line 1: there is no column time_us"),
        ("mac_ratio", "shape", "line 1: the column shape appears twice"),
        ("id,", "# format = 2\nid,", "has format 2; this ascendsim reads format 1"),
        (PLAIN, "", "has no header row"),
        (PLAIN, PLAIN.splitlines()[0], "has a header but no rows"),
        (PLAIN, "PK\3\4\0", "is not a text file. Save the sheet as CSV"),
    ],
)
def test_a_fault_names_its_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(UsageError) as caught:
        read(tmp_path, PLAIN.replace(old, new))
    assert message in str(caught.value)


def test_published_rows_credit_their_sources():
    rows = read_rows()
    assert len({row.id for row in rows}) == len(rows) == 79
    assert all(row.source and row.scored for row in rows)


@pytest.mark.parametrize(("title", "cell"), [("Time (ms)", "0.0025"), ("time_ns", "2500"), ("time_s", "2.5 µs")])
def test_times_in_other_units_are_converted(tmp_path, title, cell):
    (row,) = read(tmp_path, f"family,shape,{title},Clock (GHz)\nadd,rows=1 cols=1,{cell},1.65\n")
    assert (row.measured_us, row.launch.clock_mhz) == pytest.approx((2.5, 1650))


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("comma", [",", "\uff0c"])
def test_a_table_typed_in_chinese(tmp_path, encoding, comma):
    text = "id,family,shape,time_us\n加法一,add,rows=8 cols=128,2.5\n".replace(",", comma)
    (row,) = read(tmp_path, text, encoding)
    assert (row.id, row.launch.shape, row.measured_us) == ("加法一", (("rows", "8"), ("cols", "128")), 2.5)


@pytest.mark.parametrize(
    ("method", "state"),
    [
        *((text, "cold") for text in ("msprof no warm-up", "without any warmup", "warmup=0", "not warm", "lukewarm")),
        *((text, "cold") for text in ("host timer, l2 flushed", "no host timer", "msprof, warm-up: none")),
        *((text, "warm") for text in ("warm l2", "host", "host timer, no flush", "warm, not cold")),
    ],
)
def test_a_method_may_deny_a_word(method, state):
    assert l2_state(method) == state


def test_what_was_passed_over_is_named(tmp_path):
    path = tmp_path / "times.csv"
    path.write_text("id,family,shape,time_us,Freq (MHz),method\n#a1,add,rows=1,2,,\n#2,add,rows=1,2,1650,warm\n")
    sheet = Sheet(path)
    assert [row.id for row in read_rows(sheet)] == ["#2"]
    assert [note.partition(": ")[2] for note in sheet.notes] == ["'Freq (MHz)'", "line 2 (#a1)", "'warm'"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("1234.5", "1e308"), "line 2 .* from a nanosecond"),
        (PLAIN.replace("1234.5", "1e-320"), "line 2 .* from a nanosecond"),
        (PLAIN.replace("time_us", "Time"), "'Time'. Rename it by its unit"),
        (PLAIN.replace("two,copy,a2,", "two\uff0ccopy\uff0ca2\uff0c"), "line 3"),
        ("x," * 600_000, "line 1: it has 1,200,000 characters"),
    ],
    ids=range(5),
)
def test_what_cannot_be_a_measurement_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)
