"""The mechanism behind the legality tables."""

import pytest
from support import rule_tables

from ascendsim import load_device
from ascendsim._isa.machine import DTYPES
from ascendsim._isa.rules import Form, holds, rules_for


def test_the_manual_has_the_tables_of_today():
    assert rule_tables.PAGE.read_text("utf-8") == rule_tables.page(), "run `make rules`"


@pytest.mark.parametrize(
    ("device", "chain"),
    [
        ("a2", "float half int8"),
        ("a2", "int8 half float"),
        ("a2", "bfloat16 float half"),
        ("a2", "int16 float int"),
        ("351x", "bfloat16 half"),
        ("351x", "e4m3 float half"),
    ],
)
def test_a_chain_of_casts_loses_as_little_as_it_can(device, chain):
    types = [DTYPES[name] for name in chain.split()]
    assert rules_for(load_device(device)).cast_chain(types[0], types[-1]) == types


@pytest.mark.parametrize(
    ("device", "rule", "types", "advice"),
    [
        ("351x", "cast", "uint32 float", "0 to 2^31 - 1, reinterpret uint32 as int, then cast int to float"),
        ("351x", "cast", "uint16 int", "0 to 2^16 - 1, cast uint16 to uint32, then reinterpret uint32 as int"),
        ("a2", "cast", "int uint32", "0 to 2^31 - 1, reinterpret int as uint32"),
        ("a2", "cast", "float uint8", "Cast in steps: float to half to uint8"),
        ("351x", "register abs", "uint16", "cast uint16 to uint32, then reinterpret uint32 as int"),
        ("a2", "add", "int64", "int64 to int. Not every int64 fits in int"),
    ],
)
def test_advice_names_the_values_that_it_is_good_for(device, rule, types, advice):
    form = Form(rule, tuple(DTYPES[name] for name in types.split()), ("TO_EVEN",))
    assert rules_for(load_device(device)).against(form).text.endswith(advice)


def test_some_types_have_no_chain():
    assert rules_for(load_device("a2")).cast_chain(DTYPES["float"], DTYPES["uint32"]) is None


@pytest.mark.parametrize(
    ("wide", "narrow", "expected"),
    [
        ("half", "uint8", True),
        ("half", "int16", False),
        ("float", "bfloat16", True),
        ("bfloat16", "half", False),
        ("int16", "uint8", True),
        ("uint16", "int8", False),
        ("int64", "half", False),
        ("int8", "int4", True),
    ],
)
def test_which_type_holds_which(wide, narrow, expected):
    assert holds(DTYPES[wide], DTYPES[narrow]) is expected


@pytest.mark.parametrize("base", ["a2", "351x"])
def test_an_architecture_of_the_users_own_follows_its_vector_unit(base):
    assert rules_for(load_device(base, arch="mine")).arch == base


def test_a_register_unit_keeps_its_rules_under_the_other_architectures_name():
    assert rules_for(load_device("351x", arch="a2")).arch == "351x"
