"""The cards of nodes, rules and results."""

import inspect
import textwrap
from collections.abc import Callable, Iterator

from mprules._text import member_label, name_of, plural
from mprules.distributions.elementwise import describe
from mprules.render.console import display_path
from mprules.render.document import Card, Diagram, Edge, Facts, Line, Lines, code, dim
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.delivery import formula
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import Request
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import Origin
from mprules.rules.spec.rule import Kind, Rule, role_of
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import union

MOST_MEMBERS = 8


def place(origin: Origin) -> str:
    return f"{display_path(origin.file)}:{origin.line}"


def source_code(function: Callable[..., object]) -> str:
    """A function's source, or nothing where Python has not kept it."""
    try:
        return textwrap.dedent(inspect.getsource(function)).rstrip()
    except (OSError, TypeError, SyntaxError):
        return ""


def edge(read: Read, detail: str, *, label: str = "", is_faulty: bool = False) -> Edge:
    return Edge(label or str(read), detail, "message" if read.channel == "m" else "marginal", is_faulty)


def target_edge(kind: Kind, target: Selector | str | None, detail: str = "") -> Edge:
    return Edge(str(target or "energy"), detail, "marginal" if kind is Kind.MARGINAL else "message")


def target_label(request: Request) -> str | None:
    """The target as the call wrote it."""
    target = request.target
    if target is not None and target.form is Form.OWN and request.k is not None:
        return member_label(target.name, request.k)
    return None if target is None else str(target)


def node_diagram(spec: NodeSpec) -> Diagram:
    edges = [Edge(str(spec.whole(name)), textwrap.shorten(repr(spec.domain(name)), 48)) for name in spec.interfaces]
    return Diagram(spec.name, edges[1:], edges[0])


def node_card(spec: NodeSpec) -> Card:
    facts: list[tuple[str, Line]] = []
    for name in spec.interfaces:
        notes = ["output"] if name == spec.output else []
        if name in spec.groups:
            notes.append(f"at least {plural(spec.min_group_length, 'member')}")
        notes += [f"as long as {other}" for other in sorted(spec.matched_with(name) - {name})]
        notes += [f"also called {alias}" for alias, meant in spec.aliases.items() if meant == name]
        facts.append((str(spec.whole(name)), [code(spec.domain(name)), dim(f"  {', '.join(notes)}")]))
    if spec.factorisation is not None:
        facts.append(("factorisation", [code(formula(spec.factorisation))]))
    definition = spec.logpdf or spec.function
    facts += [
        ("algorithm", [code(name_of(spec.algorithm))]),
        ("definition", [code(name_of(definition))] if definition else ["none, so its rules cannot be verified"]),
        ("rules", [str(len(registry.rules(spec.node)))]),
        ("declared at", [place(spec.origin)]),
    ]
    summary = [Lines([[spec.summary]])] if spec.summary else []
    return Card(spec.name, f"{spec.type.value.lower()} node", [*summary, Facts(facts)], node_diagram(spec))


def rule_card(rule: Rule) -> Card:
    facts: list[tuple[str, Line]] = [(str(p.read), [code(union(p.types))]) for p in rule.parameters]
    if rule.returns and not rule.unsupported:
        facts.append(("returns", [code(union(rule.returns))]))
    if rule.logscale is not None:
        facts.append(("log scale", [code(name_of(rule.logscale))]))
    if rule.extras:
        facts.append(("asks for", [code(", ".join(rule.extras))]))
    facts += [("algorithm", [code(rule.algorithm.__name__)]), *_caveats(rule), ("declared at", [place(rule.origin)])]
    inputs = [edge(p.read, union(p.types)) for p in rule.parameters]
    diagram = Diagram(rule.spec.name, inputs, target_edge(rule.kind, rule.target, union(rule.returns)))
    return Card(rule.name, f"{rule.spec.name}: {rule.role}", [Facts(facts)], diagram)


def _caveats(rule: Rule) -> list[tuple[str, Line]]:
    reasons = {"approximates": rule.approximates, "unsupported": rule.unsupported}
    return [(label, [str(reason)]) for label, reason in reasons.items() if reason]


def result_card(result: RuleResult) -> Card:
    request, rule = result.request, result.rule
    inputs = list(_inputs_read(result))
    facts: list[tuple[str, Line]] = [(label, [code(_brief(value))]) for _, label, value in inputs]
    facts.append(("result", [code(_brief(result.value))]))
    if request.kind is Kind.MESSAGE:
        reason = result.logscale_reason
        facts.append(("log scale", [dim(f"undefined: {reason}")] if reason else [code(describe(result.logscale))]))
    facts.append(("algorithm", [code(request.algorithm.__name__)]))
    if rule is None:
        facts.append(("rule", [dim("none is needed: every member is a point mass")]))
    else:
        via = "" if rule.target == request.target else f", for the {rule.role}; the point masses split off"
        facts += [("rule", [code(rule.name), f"  {place(rule.origin)}{via}"]), *_caveats(rule)]
    target = target_label(request)
    edges = [edge(read, type(value).__name__, label=label) for read, label, value in inputs]
    diagram = Diagram(name_of(request.node), edges, target_edge(request.kind, target, type(result.value).__name__))
    return Card(name_of(request.node), role_of(request.kind, target), [Facts(facts)], diagram)


def _inputs_read(result: RuleResult) -> Iterator[tuple[Read, str, object]]:
    """Each input with its label; a group gives its first members one by one."""
    for read, value in result.inputs.items():
        name = read.selector.name
        if not isinstance(value, Group):
            is_member = read.selector.form is Form.OWN
            yield read, f"{read.channel}[{name}[{result.request.k}]]" if is_member else str(read), value
            continue
        members = [(index, member) for index, member in enumerate(value) if member is not None]
        for index, member in members[:MOST_MEMBERS]:
            yield read, f"{read.channel}[{name}[{index}]]", member
        if rest := members[MOST_MEMBERS:]:
            yield read, f"{len(rest)} more", ...


def _brief(value: object) -> str:
    return "..." if value is ... else textwrap.shorten(repr(value), 400, placeholder=" ...")
