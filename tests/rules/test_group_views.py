import tracemalloc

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
