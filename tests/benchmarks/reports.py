"""Near-miss reports and coverage as nodes grow: each time beside that of the size before."""

import sys
from pathlib import Path
from timeit import repeat

from mprules import rule_coverage
from mprules.distributions import PointMass, UnivariateNormal
from mprules.rules.explain.near_miss import explain

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.nodes import TAU, bare, declare, failure


def mean_field_node(size):
    names = [f"x{j}" for j in range(size)]
    node = bare(*names)
    for target in [*names, None]:
        declare(node, target, q={name: UnivariateNormal | PointMass for name in names if name != target})
    return node, names


def milliseconds(size):
    node, names = mean_field_node(size)
    request = failure(node, "x0", q=dict.fromkeys(names[1:], TAU)).request
    actions = [lambda: str(explain(request)), lambda: repr(rule_coverage(node, static=True))]
    return [1e3 * min(repeat(action, number=1, repeat=3)) for action in actions]


if __name__ == "__main__":
    before = None
    for size in (3, 5, 6, 10, 20, 40):
        now = milliseconds(size)
        cells = [f"{ms:7.1f} ms ({ms / old:4.1f}x)" for ms, old in zip(now, before or now, strict=True)]
        print(f"{size:3} interfaces: near miss {cells[0]}, coverage {cells[1]}")
        before = now
