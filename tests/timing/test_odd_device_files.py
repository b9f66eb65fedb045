"""Whatever a device file or a device's name holds, it gives a device or a UsageError."""

from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ascendsim import UsageError, load_device
from ascendsim._device.loader import flatten_device

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)

OTHER_KEYS = "extends format name arch gm GM registers paths.l0c_to_ub provenance changes value hbm_speed vector_speed"
keys = st.sampled_from([*flatten_device(load_device("351x"))]) | st.sampled_from(OTHER_KEYS.split())
PLAIN = '0 1 -1 2.5 64 1e308 1e-320 nan inf true 1979-05-27 "" "a2" "4k" "1:2" "~x" "mine.toml" "\\u0000" "~\\u0000"'
values = st.recursive(
    st.sampled_from([*PLAIN.split(), "0x" + "f" * 5000, "9" * 5000, f'"{"x" * 300}.toml"']),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{ {} = {} }}".format, st.sampled_from(["value", "grade", "value = 2, source", "x"]), inner)
    ),
    max_leaves=3,
)
lines = st.builds("{} = {}".format, keys, values) | st.builds("[{}]".format, keys)


@seeded
@given(st.booleans(), st.lists(lines, max_size=3), st.binary(max_size=3) | st.just(b""))
def test_any_file(tmp_path_factory, extends, lines, tail):
    path = tmp_path_factory.getbasetemp() / "mine.toml"
    path.write_bytes("\n".join(['extends = "351x"'] * extends + lines + [""]).encode() + tail)
    with suppress(UsageError):
        chip = load_device(path)
        assert load_device(chip, clock_mhz=1000).model_dump()["gm"] == chip.model_dump()["gm"]


@seeded
@given(st.text("a2~:,= ./\0é", max_size=8) | st.builds("a2:{}={}".format, keys, values))
@example("~nobody_at_all.toml")
@example("x" * 5000 + ".toml")
def test_any_name(name):
    with suppress(UsageError):
        assert load_device(name).cube_cores > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cube_cores = 16\nCube_Cores = 4", "cube_cores is given twice"),
        ('"gm.l2_tbps" = 4\n[gm]\nl2_tbps = 5', "gm.l2_tbps is given twice"),
        ("cube_cores = { value = 16, Value = 4 }", "cube_cores: value is given twice"),
        ('EXTENDS = "351x"', "extends is given twice"),
        ("x = " + "[" * 3000 + "]" * 3000, "more than 16 deep"),
        ("x = " + "{ x = " * 100 + "1" + "}" * 100, "more than 16 deep"),
        ("x." * 100_000 + "x = 1", "more than 16 deep"),
        ("cube_cores = " + "9" * 5000, "more than 64 bits"),
        ("cube_cores =\xa016", "line 2.*NO-BREAK SPACE"),
        ("name = \u201cmine\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ("#" * (1 << 20), "larger than 1 MiB"),
    ],
    ids=range(11),
)
def test_a_refusal_names_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(f'extends = "a2"\n{text}', "utf-8")
    with pytest.raises(UsageError, match=f"mine.toml.*{message}"):
        load_device(tmp_path / "mine.toml")


def test_a_keyword_given_twice():
    with pytest.raises(UsageError, match=r"gm\.l2_tbps is given twice"):
        load_device("a2", gm={"l2_tbps": 4}, gm__l2_tbps=5)


def test_a_table_in_two_spellings_keeps_both_parts(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "a2"\n[gm]\nl2_tbps = 4\n[GM]\nl2_write_tbps = 3')
    gm = load_device(tmp_path / "mine.toml").gm
    assert (gm.l2_tbps, gm.l2_write_tbps) == (4, 3)


def test_the_longest_chain(tmp_path):
    for number in range(201):
        parent = f"{number - 1}.toml" if number else "a2"
        (tmp_path / f"{number}.toml").write_text(f'extends = "{parent}"\nl2_speed = 1.01')
    assert load_device(tmp_path / "199.toml").gm.l2_tbps == pytest.approx(load_device("a2").gm.l2_tbps * 1.01**200)
    with pytest.raises(UsageError, match=r"200\.toml: `extends` leads through more than 200 files"):
        load_device(tmp_path / "200.toml")


def test_a_tilde_is_the_home_folder_or_part_of_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "~my copy=2.toml").write_text('extends = "a2"\ncube_cores = 3')
    assert load_device("~my copy=2.toml").cube_cores == load_device("~/~my copy=2.toml").cube_cores == 3
