import tracemalloc

import numpy as np
import pytest

from mprules import Group
from mprules.distributions import PointMass


def test_the_first_member_of_a_view_is_reached_without_copying_the_rest():
    member = PointMass(1.0)
    view = Group([member] * 100_000).without(50_000)
    tracemalloc.start()
    first = next(iter(view))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first is member
    assert peak < 10_000


def test_once_keeps_a_result_only_for_the_same_function_view_and_objects():
    group, calls = Group([1, 2, 4]), []

    def weighted(members, weights):
        calls.append(weights)
        return sum(members.selected) * weights[0]

    twice = [2]
    assert [group.once(weighted, twice), group.once(weighted, twice), len(calls)] == [14, 14, 1]
    assert group.without(0).once(weighted, twice) == 12
    assert [group.once(weighted, [each]) for each in range(4)] == [0, 7, 14, 21]
    assert group.once(lambda members, _: len(members), twice) == 3


@pytest.mark.parametrize("holder", [lambda array: [array], lambda array: (array,), lambda array: {0: array}])
def test_one_rule_cannot_alter_what_once_keeps_for_another(holder):
    group = Group([1.0, 2.0])

    def costs(members):
        return holder(np.array(members))

    kept = group.once(costs)
    with pytest.raises(ValueError, match="read-only"):
        kept[0] -= 1
    if not isinstance(kept, tuple):
        kept.clear()
    assert group.once(costs)[0].tolist() == [1.0, 2.0]
