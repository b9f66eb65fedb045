"""Each fault gets its diagnostic, its mended twin gets none, and the manual quotes real messages."""

import re
from pathlib import Path

import pytest
from support import faults
from support.faults import FAULTS, diagnose


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_in_the_users_code(name):
    launch, codes = FAULTS[name]
    found = diagnose(launch, False)
    assert {diagnostic.code for diagnostic in found} == codes
    assert all({where.file for where in diagnostic.locations} == {faults.__file__} for diagnostic in found)


@pytest.mark.parametrize("name", FAULTS)
def test_mended_twin_is_clean(name):
    assert FAULTS[name][0](True).diagnostics == []


def plain(text):
    """Without paths, line numbers and line breaks."""
    text = re.sub(r"\S+\.py:\d+", lambda found: "(" * found[0].startswith("(") + "FILE", text)
    return " ".join(re.sub(r"line\s+\d+", "line N", text).split())


def test_the_manual_quotes_real_messages():
    page = (Path(__file__).parents[2] / "docs/diagnostics.md").read_text()
    quoted = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    found = [diagnostic for launch, _ in FAULTS.values() for diagnostic in diagnose(launch, False)]
    real = {plain(str(diagnostic)) for diagnostic in found}
    assert [block for block in quoted if plain(block) not in real] == []
    assert {re.search(r"\[(.*?)\]", block)[1] for block in quoted} == {diagnostic.code for diagnostic in found}
