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
