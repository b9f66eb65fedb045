"""The values that a model declares worth trying."""

from dataclasses import replace

import pytest

from ascendsim import UsageError, models
from ascendsim.modelling import ladder


@pytest.mark.parametrize("device", ["a2", "351x"])
@pytest.mark.parametrize("name", models.__all__)
def test_every_choice_is_a_value_that_its_key_takes(name, device):
    model = getattr(models, name).MODEL
    choices = model.choices_for({}, device)
    assert choices and not choices.keys() & {"out", "s_dtype", "b_layout", "implementation", "passes", "store"}
    for key, values in choices.items():
        assert [getattr(model.schedule.parse({key: value}), key) for value in values] == values


def test_choices_follow_the_chip_the_problem_and_the_keys_given():
    on_a2, on_351x = (models.flash_attention.MODEL.choices_for({"Skv": 512, "TILE_Q": 64}, d) for d in ("a2", "351x"))
    assert "tile_q" not in on_a2 and "s_via" not in on_a2 and on_351x["s_via"] == ["gm", "ub"]
    assert on_a2["kv_splits"] == [1, 2, 3, 4] and on_a2["blocks"] == [1, 2, 3, 4, 6, 8, 12, 16, 20]
    assert ladder(16, 80) == [16, 32, 48, 64, 80] and ladder(2, 1) == [1]


@pytest.mark.parametrize(
    ("choices", "message"), [({"buffs": [1]}, "Did you mean 'bufs'"), ({"bufs": 2}, "must be a list, not 2")]
)
def test_bad_choices_are_named(choices, message):
    with pytest.raises(UsageError, match=message):
        replace(models.add.MODEL, choices=choices).choices_for({})
