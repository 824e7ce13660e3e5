"""From the names typed on a command line to nodes, algorithms, factorisations and requests."""

import ast
import re
import sys
from collections.abc import Sequence
from typing import Any

from mprules._text import member_label, suggestion
from mprules.audit.errors import AuditError
from mprules.distributions import Distribution, PointMass
from mprules.rules.errors import Malformed
from mprules.rules.resolve.delivery import MEAN_FIELD, formula, parse_factorisation, unfactorised
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import Request, build_request
from mprules.rules.resolve.resolution import split_of
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import split_member
from mprules.rules.spec.type_relations import descendants

_OPERATORS = {"+": "add", "-": "sub", "*": "mul"}
_LEFT_OUT = ("_", "None")


def nodes_named(name: str, specs: Sequence[NodeSpec]) -> list[NodeSpec]:
    """The nodes that go by a name, their own or one that their module or package gives them."""
    name = _OPERATORS.get(name, name)

    def is_alias(spec: NodeSpec) -> bool:
        package = sys.modules.get(spec.origin.module.partition(".")[0])
        return spec.origin.namespace.get(name) is spec.node or getattr(package, name, None) is spec.node

    return [spec for spec in specs if spec.name == name] or list(filter(is_alias, specs))


def one_node(name: str, specs: Sequence[NodeSpec]) -> NodeSpec:
    found = nodes_named(name, specs)
    if not found:
        hint = suggestion(name, sorted(spec.name for spec in specs))
        raise AuditError(f"No node is called {name!r}. {hint} A node elsewhere is named as MODULE:NAME or FILE:NAME.")
    if len(found) > 1:
        choices = " or ".join(f"{spec.origin.module}:{name}" for spec in found)
        raise AuditError(f"Several nodes are called {name!r}. Write {choices}.")
    return found[0]


def algorithm_named(spec: NodeSpec, name: str | None) -> type:
    if name is None:
        return spec.algorithm_type
    declared = [each.algorithm for each in registry.rules(spec.node)]
    declared += [each.algorithm for each in registry.dependencies(spec.node)]
    related = [cls for algorithm in (spec.algorithm_type, *declared) for cls in descendants(algorithm.__mro__[-2])]
    in_modules = [cls for each in registry.modules().values() for cls in each.origin.namespace.values()]
    candidates = [cls for cls in in_modules if isinstance(cls, type) and hasattr(cls, "__dataclass_fields__")]
    by_name = {cls.__name__: cls for cls in (*candidates, *related, *declared)}
    if name not in by_name:
        raise AuditError(f"No algorithm is called {name!r}. {suggestion(name, sorted({c.__name__ for c in related}))}")
    return by_name[name]


def factorisation_named(spec: NodeSpec, text: str | None) -> Factorisation:
    """`mean-field`, `bp`, or clusters: `q(out, mean) q(precision)`, `out,mean;precision` or a Python list."""
    if text is None:
        return spec.factorisation or unfactorised(spec)
    spelling = text.strip().lower().replace(" ", "-").replace("_", "-")
    try:
        if spelling in ("bp", "belief-propagation"):
            found = unfactorised(spec)
        elif spelling == MEAN_FIELD:
            found = parse_factorisation(spec, MEAN_FIELD)
        else:
            is_usual = text.strip() == formula(unfactorised(spec))
            found = unfactorised(spec) if is_usual else parse_factorisation(spec, _clusters(text.strip()))
    except Malformed as fault:
        forms = "" if spec.is_deterministic else " A factorisation is mean-field, bp, or clusters as in 'a,b;c'."
        raise AuditError(f"{fault}{forms}") from None
    if spec.factorisation not in (None, found):
        raise AuditError(f"{spec.name} declares the one factorisation that it runs under. Leave the option out.")
    return found


def _clusters(text: str) -> object:
    if not text.startswith("["):
        return [_cluster(part) for part in re.split(r"[;|()]", text.replace("q(", "(")) if re.search(r"\w", part)]
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise Malformed("bad-cluster", f"{text!r} is not a Python list of quoted names.") from None


def _cluster(text: str) -> str | list[str]:
    """A group written `in[k]` or `in...` has independent members."""
    names = re.findall(r"\w+", text.replace("[k]", ""))
    return names[0] if len(names) == 1 and re.search(r"\[k\]|\.\.\.", text) else names


def request_named(spec: NodeSpec, target: str, m: Sequence[str], q: Sequence[str], algorithm: type) -> Request | None:
    """The lookup that a call with these `NAME=TYPE` inputs makes; None for a joint that needs no rule."""
    kind, written = _target(spec, target, [*m, *q])
    m_types, q_types = (dict(_input(spec, entry, written) for entry in entries) for entries in (m, q))
    try:
        request = build_request(kind, spec.node, written, m_types, q_types, algorithm)
        if (split := split_of(request, m_types)) is None:
            return request
        if not split.free:
            return None
        kind, remaining, m_types = split.remaining_call(m_types)
        return build_request(kind, spec.node, remaining, m_types, q_types, algorithm)
    except (TypeError, ValueError, IndexError) as error:
        raise AuditError(str(error)) from None


def _key(text: str) -> str | tuple[str, ...]:
    if not re.search(r"[(,]", text):
        return text.strip().removesuffix("...").removesuffix("[!k]")
    return tuple(re.findall(r"\w+", text))


def _target(spec: NodeSpec, text: str, entries: Sequence[str]) -> tuple[Kind, Any]:
    if text == "energy" and text not in spec.interfaces:
        return Kind.ENERGY, None
    if isinstance(key := _key(text), tuple):
        return Kind.MARGINAL, key
    group = spec.canonical(key.removesuffix("[k]"))
    if group not in spec.groups:
        return Kind.MESSAGE, key
    # Without an index, the target is the member that is left out, or else the first.
    own = [entry.partition("=")[2] for entry in entries if spec.canonical(entry.partition("=")[0]) == group]
    gaps = [index for types in own for index, name in enumerate(types.split(",")) if name.strip() in _LEFT_OUT]
    return Kind.MESSAGE, member_label(group, gaps[0] if gaps else 0)


def _input(spec: NodeSpec, entry: str, target: object) -> tuple[Any, Any]:
    written, equals, types = entry.partition("=")
    if not equals:
        raise AuditError(f"{entry!r} is not an input. Write NAME=TYPE, as in out=NormalMeanVariance.")
    key = _key(written)
    interface = spec.canonical(key) if isinstance(key, str) else ""
    if interface not in spec.groups:
        return key, _class_named(spec, interface, types.strip())
    names = [name.strip() for name in types.split(",")]
    if len(names) == 1:  # One type stands for every member but the target.
        group, k = split_member(target) if isinstance(target, str) else ("", None)
        names *= max(2, spec.min_group_length, 0 if k is None else k + 1)
        if k is not None and k >= 0 and spec.canonical(group) == interface:
            names[k] = "_"
    return key, [None if name in _LEFT_OUT else _class_named(spec, interface, name) for name in names]


def _class_named(spec: NodeSpec, interface: str, name: str) -> type:
    taken = [cls for rule in registry.rules(spec.node) for parameter in rule.parameters for cls in parameter.types]
    by_name = {cls.__name__: cls for base in (Distribution, *taken) for cls in descendants(base)}
    if name not in by_name:
        raise AuditError(f"No distribution is called {name!r}. {suggestion(name, sorted(by_name))}")
    if by_name[name] is not PointMass:
        return by_name[name]
    rank = spec.domain(interface).rank
    return type(PointMass.of_rank(rank, 0.0))
