"""The tutorial runs and says what it shows, and the drawing of a core agrees with the device files."""

import re
from xml.etree import ElementTree

import pytest
from support import tutorial

import ascendsim

PAGE = tutorial.PAGE.read_text("utf-8")


def headline(output):
    """The cycles, and what the verdict says bounds them."""
    cycles, bound = re.match(r"([\d,]+) cycles(?:\. ([^:]*))?", output).groups()
    return int(cycles.replace(",", "")), bound


def test_the_tutorial_prints_what_the_page_shows(tmp_path):
    printed = [headline(output) for output in tutorial.run(PAGE, tmp_path)]
    shown = [headline(output) for output in tutorial.OUTPUT.findall(PAGE)]
    assert printed == [(pytest.approx(cycles, rel=0.02), bound) for cycles, bound in shown], "run `make tutorial`"
    serial, flags, foretold, pipelined, _ = (cycles for cycles, _ in printed)
    assert serial > flags > pipelined == pytest.approx(foretold, rel=0.01)
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"\(tutorial/(.*?)\)", PAGE))


@pytest.mark.parametrize(("lines", "code"), [(r"(wait|set)", "race"), ("set", "deadlock")])
def test_the_mistakes_that_it_suggests_are_caught(lines, code, tmp_path):
    with pytest.raises(ascendsim.KernelError) as caught:
        tutorial.run(re.sub(rf"^ +src_free\.{lines}\(\)$", "", PAGE, flags=re.MULTILINE), tmp_path)
    assert code in {diagnostic.code for diagnostic in caught.value.diagnostics}


@pytest.mark.parametrize(("device", "style"), [("a2", "a2"), ("351x", "a5")])
def test_the_drawing_has_the_paths_of_each_chip(device, style):
    arrows = ElementTree.parse(tutorial.PAGE.with_name("core.svg")).findall("{*}path[@id]")
    drawn = {arrow.get("id") for arrow in arrows if arrow.get("class") in ("both", style)}
    assert drawn == {name for name, path in ascendsim.load_device(device).model_dump()["paths"].items() if path}
