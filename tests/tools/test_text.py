import io
import sys

import pytest
from rich.console import Console

from ascendsim import _progress as progress
from ascendsim._files import read_text
from ascendsim._validation.reader import read_rows

WIDE = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"
CHINESE = "id,family,shape,time_us,source\n加法一,add,rows=8 cols=128,2.5,实验室\n"
WESTERN = "id,family,shape,time (µs),source\nRésumé,add,rows=8 cols=128,2.5,Müller\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [*((CHINESE, each) for each in (*WIDE, "gbk")), *((WESTERN, each) for each in (*WIDE, "cp1252"))],
)
def test_an_encoding_does_not_change_the_text(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("rows", [0, 60])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "gbk") for word in ("加法", "矩阵乘", "昇腾")),
        *((word, "cp1252") for word in ("Größe", "5 µs", "café")),
    ],
)
def test_one_word_among_plain_rows_decides(tmp_path, word, encoding, rows):
    text = f"id,family,shape,time_us\n{word},add,rows=8 cols=128,2.5\n" + "b,add,rows=8 cols=128,2.5\n" * rows
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


def test_the_whole_of_a_long_file_counts(tmp_path):
    text = "a,b,c\n" * 50_000 + "Müller,5 µs\n"
    (tmp_path / "file").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "file") == text


def test_a_colon_inside_a_value_stays(tmp_path):
    (tmp_path / "file").write_text("family,shape,time_us\nattention,B: 2 kv_lens=300:400 q_lens:1:2,5\n")
    assert read_rows(tmp_path / "file")[0].launch.shape == (("b", "2"), ("kv_lens", "300:400"), ("q_lens", "1:2"))


def test_a_label_prints_on_an_ascii_terminal(cli, tmp_path, monkeypatch):
    (tmp_path / "file").write_text(CHINESE, "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert cli("validate", tmp_path / "file", "--device", "a2", "--jobs", "1").status == 0
    assert rb"\u52a0" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize("name", ["[bold]mine.py", "a[/b]c {0}"])
def test_brackets_in_a_name_stay_text_on_a_terminal(monkeypatch, name):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "_terminal", lambda: Console(file=screen, force_terminal=True, _environ={}))
    with progress.run_spinner(name) as show:
        show("timing", 5)
    assert f"{name}: timing, 5 instructions" in screen.getvalue()
    screen.truncate(0)
    with progress.counting_bar(name) as show:
        show(1, 2)
    assert name in screen.getvalue()
