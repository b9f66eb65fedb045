import itertools

import pytest

from ascendsim._estimate.rule import Role, Rule


@pytest.mark.parametrize(
    ("long_passes", "head", "period", "window"), [(True, 1, 1, 1), (False, 4, 6, 6), (False, 3, 2, 4)]
)
@pytest.mark.parametrize("forced", [set(), {0, 17, 500}])
def test_stretches_cover_each_pass_once_and_keep_both_ends(long_passes, head, period, window, forced):
    for trips, keep, entry in itertools.product([*range(1, 60), 409, 5000], (2, 13, 100), (1, 2)):
        rule = Rule(
            {}, 0, 300.5, 5000, long_passes, head, 0 if long_passes else head, 2, period, window, 0, keep, forced
        )
        stretches = list(rule.stretches(trips, entry))
        assert [number for _, first, last in stretches for number in range(first, last)] == list(range(trips))
        assert all(first < last for _, first, last in stretches)
        for role, first, last in stretches:
            if role is Role.SKIP:
                assert (last - first) % period == 0
                assert head <= first
                assert last <= trips - 2
                assert not forced & set(range(first, last))
