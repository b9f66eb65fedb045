import warnings
from pathlib import Path

import matplotlib
import pytest
from matplotlib.text import Text
from support.bound_kernels import multiply, stream

import ascendsim
from ascendsim._views import fonts


def texts(figure):
    with warnings.catch_warnings(action="error"):
        figure.draw_without_rendering()
    return {text.get_text(): text for text in figure.findobj(Text)}


@pytest.fixture
def installed(monkeypatch):
    """Stands in for the system's fonts, so that the tests do not depend on them."""
    paths = []
    monkeypatch.setattr(fonts, "_system_fonts", lambda: paths)
    for cached in (fonts._family_with, fonts._note_once):
        cached.cache_clear()
    yield paths
    fonts._family_with.cache_clear()


@pytest.mark.parametrize("plot", ["timeline", "utilisation", "memory", "roofline"])
def test_a_name_is_neither_mathematics_nor_missing_glyphs(plot, installed, capsys):
    result = multiply(device=ascendsim.load_device("a2", name="$\\x$ 昇腾\t"))
    assert any(r"\$\x\$ \u6607\u817e\t" in text for text in texts(getattr(result, f"plot_{plot}")()))
    assert capsys.readouterr().err.count("no installed font") == 1


def test_an_installed_font_is_used_for_the_letters_that_it_has(installed, capsys):
    installed.append(str(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf")))
    shown = texts(stream(2, label="\N{SCRIPT SMALL G}").plot_memory())
    assert "STIXGeneral" in shown["\N{SCRIPT SMALL G}\n32 KB"].get_fontfamily()
    assert not capsys.readouterr().err
