from itertools import product

import pytest
from support.projects import IMPORTS, found

from mprules import check_rules, list_rules, nodespec
from mprules.audit.loading.targets import load_targets
from mprules.rules.resolve.delivery import deliveries, factorisations, parts_of

NODES = f"""{IMPORTS}
N, P = UnivariateNormal, PointMass
define = define_factor_node
fixed = [("out", "a", "b"), "c"]
det = define(type=Deterministic, interfaces=["out", "a", "b"])(lambda a, b: a)
free = define(type=Stochastic, interfaces=["out", "a", "b"])(lambda a, b: a)
tied = define(type=Stochastic, interfaces=["out", "a", "b", "c"], factorisation=fixed)(lambda a, b, c: a)
mean_field = define(type=Stochastic, interfaces=["out", "a"], factorisation="mean-field")(lambda a: a)
total = define(type=Deterministic, interfaces=["out", "xs..."])(lambda xs: 0)
mix = define(type=Stochastic, interfaces=["out", "ms...", "ps..."], matched_groups=[("ms", "ps")])(lambda ms, ps: 0)

@dataclass(frozen=True)
class Local(DefaultAlgorithm): ...
@dataclass(frozen=True)
class Damped(Local): ...
@dataclass(frozen=True)
class Other(DefaultAlgorithm): ...

define_dependencies(free, "a", m=["out", "a"], q=["b"], algorithm=Local)
message, joint, energy = define_message_update_rule, define_marginal_update_rule, define_average_energy
"""
UNREACHABLE, MISMATCH = "unreachable-rule", "dependency-mismatch"


def rule(decorator, annotations, name="rule"):
    parameters = ", ".join(f"p{index}: {annotation}" for index, annotation in enumerate(annotations.split()))
    return f"@{decorator}\ndef {name}({parameters}): ...\n"


@pytest.mark.parametrize(
    ("decorator", "annotations", "expected"),
    [
        ('message(det, "out", m=["a", "b"])', "N N", None),
        ('message(det, "out", m=["a"], q=["b"])', "N P", None),
        ('message(det, "out", m=["a"], q=["b"])', "N Distribution", None),
        ('message(det, "out", m=["a"], q=["b"])', "N N", UNREACHABLE),
        ('message(det, "out", m=["a"], q=["b"], unsupported="no closed form")', "N N", None),
        ('message(det, "out", m=["a"])', "N", UNREACHABLE),
        ('message(det, "out", m=["out", "a", "b"])', "P N N", UNREACHABLE),
        ('joint(det, ("a", "b"), m=["out", "a", "b"])', "N N N", None),
        ('joint(det, ("a", "b"), m=["a", "b"], q=["out"])', "N N P", None),
        ('joint(det, ("a", "b"), m=["a", "b"])', "N N", UNREACHABLE),
        ('joint(free, ("out", "a"), m=["out", "a", "b"])', "N N P", None),
        ('joint(free, ("out", "a"), m=["out", "a", "b"])', "N N N", UNREACHABLE),
        ('energy(free, q=[("out", "a"), ("a", "b")])', "N N", UNREACHABLE),
        ('energy(free, q=["out", "a"])', "N N", UNREACHABLE),
        ('energy(det, q=["out", ("a", "b")])', "N N", UNREACHABLE),
        ('energy(tied, q=[("out", "a", "b"), "c"])', "N N", None),
        ('energy(tied, q=["out", ("a", "b"), "c"])', "P N N", None),
        ('energy(tied, q=["out", ("a", "b"), "c"])', "N N N", UNREACHABLE),
        ('joint(tied, ("a", "b"), m=["out", "a", "b"], q=["c"])', "P N N N", None),
        ('joint(tied, ("a", "b"), m=["a", "b"], q=["out", "c"])', "N N N N", UNREACHABLE),
        ('joint(mean_field, ("out", "a"), m=["out", "a"])', "N N", UNREACHABLE),
        ('message(mean_field, "out", m=["a"])', "P", None),
        ('message(mean_field, "out", m=["a"])', "N", UNREACHABLE),
        ('message(total, "xs[k]", m=["out", "xs[!k]"])', "N Group[N]", None),
        ('message(total, "xs[k]", m=["out"])', "N", UNREACHABLE),
        ('message(total, "xs[k]", m=["out", "xs..."])', "N Group[N]", UNREACHABLE),
        ('message(mix, "ms[k]", q=["out", "ps[k]"])', "N N", None),
        ('message(mix, "ms[k]", m=["out"], q=["ps[k]"])', "P N", None),
        ('message(free, "a", m=["out", "a"], q=["b"], algorithm=Local)', "N N N", None),
        ('message(free, "a", m=["out", "a", "b"], algorithm=Damped)', "N N P", None),
        ('message(free, "a", m=["out", "a"], q=["b"])', "N N N", None),
        ('message(free, "out", m=["a", "b"], algorithm=Local)', "N N", None),
        ('message(free, "a", m=["out", "a"], q=["b"], algorithm=Other)', "N N N", UNREACHABLE),
        ('message(free, "a", m=["out"], q=["b"], algorithm=Local)', "N N", MISMATCH),
        ('message(free, "a", m=["out"], q=["a", "b"], algorithm=Damped)', "N P N", MISMATCH),
    ],
)
def test_reachability(project, decorator, annotations, expected):
    assert found(project.issues(NODES, rule(decorator, annotations))) == ([(expected, "rule")] if expected else [])


def test_the_issue_says_what_differs_and_what_to_write(project):
    (issue,) = project.issues(NODES, rule('message(det, "out", m=["a"], q=["b"])', "N N"))
    assert "it reads q[b], which is not delivered, and does not read m[b]" in issue.message
    assert "m=['a', 'b']" in issue.hint


@pytest.mark.parametrize("target", ["out", "xs[k]"])
def test_agrees_with_trying_every_factorisation(project, target):
    source = [NODES, 'node = define(type=Stochastic, interfaces=["out", "a", "xs..."])(lambda a, xs: 0)\n']
    members = ["xs...", "xs[!k]"][: 1 + (target != "out")]
    joints = [[], [("out", "a")], [("a", "xs")], [("xs",)], [("out", "a"), ("xs",)]]
    for number, (channels, member, q) in enumerate(product(product("mq-", repeat=3), members, joints)):
        chosen = list(zip(channels, ["out", "a", member], strict=True))
        m, q = [s for c, s in chosen if c == "m"], [*q, *(s for c, s in chosen if c == "q")]
        annotations = " ".join("Group[N]" if selector == member else "N" for selector in m + q)
        source.append(rule(f"message(node, {target!r}, m={m}, q={q})", annotations, f"rule{number}"))
    (module,) = load_targets([project.write("nodes.py", *source)]).modules
    spec, rules = nodespec(module.node), list_rules(module.node)
    first = rules[0]
    delivered = {
        parts_of(reads, first.target)
        for factorisation in factorisations(spec)
        for reads in deliveries(spec, first.kind, first.target, factorisation, first.algorithm)
    }
    reachable = {each.name for each in rules if frozenset(each.accepts) in delivered}
    reported = {issue.rule for issue in check_rules(module, select=[UNREACHABLE])}
    assert len(reachable) > 4
    assert reported == {each.name for each in rules} - reachable


def test_a_node_with_many_interfaces_is_checked_without_listing_its_factorisations(project):
    names = [f"x{index}" for index in range(30)]
    node = f"node = define(type=Stochastic, interfaces={names})(lambda *values: 0)\n"
    issues = project.issues(NODES, node, rule(f"message(node, 'x0', q={names[2:]})", "N " * 28))
    assert "does not read q[x1]" in issues[0].message
