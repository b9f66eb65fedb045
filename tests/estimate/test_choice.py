"""Which mode runs when none is given, and what long work says meanwhile."""

import json
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from ascendsim import _progress as progress
from ascendsim._cli import main
from ascendsim._engine import run as engine
from ascendsim._tools import modes
from ascendsim._tools.finder import find_model


def chosen(input_bytes, **sizes):
    def run(mode):
        return find_model("add").evaluate(sizes, "a2", mode, cores=1)

    return modes.run_by_size(run, input_bytes).result.mode


def test_the_mode_follows_the_size(detail, monkeypatch):
    monkeypatch.setattr(modes, "_FULL_INSTRUCTIONS", 100)
    monkeypatch.setattr(modes, "_TIMING_INSTRUCTIONS", 1000)
    # A tile is four instructions.
    assert [chosen(0, rows=rows, cols=128, tile=128) for rows in (20, 200, 2000)] == ["full", "timing", "estimate"]


@pytest.mark.parametrize("input_bytes", [None, 1 << 30])
def test_no_values_if_they_are_not_wanted_or_too_many(input_bytes):
    assert chosen(input_bytes, rows=2, cols=128) == "timing"


def test_progress_in_a_log_leaves_json_alone(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    monkeypatch.setattr(engine, "_EVENTS_PER_REPORT", 50)
    monkeypatch.setattr(sys, "argv", ["ascendsim", "run", "add", "rows=64", "cols=512", "tile=128", "--json"])
    with pytest.raises(SystemExit):
        main()
    out, err = capsys.readouterr()
    assert json.loads(out)["mode"] == "full"
    assert err.startswith("add: timing, ") and "\x1b" not in err and "\r" not in err


def test_a_log_gets_a_line_every_few_seconds(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count().__next__))
    with progress.counting_bar("Predicting") as show:
        for done in range(1, 13):
            show(done, 12)
    assert capsys.readouterr() == ("", "Predicting: 5/12\nPredicting: 10/12\n")
