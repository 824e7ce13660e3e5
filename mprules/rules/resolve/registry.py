"""The declarations made so far."""

import copyreg
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, ParamSpec, TypeVar, cast

from mprules._text import listing, name_of
from mprules.rules.errors import DeclarationError, Faults, Problem
from mprules.rules.resolve.reruns import is_namesake, keeps_rules, replaces_module, replaces_node, replaces_rule
from mprules.rules.spec.algorithms import lineage
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import Origin
from mprules.rules.spec.rule import Dependencies, Kind, Rule
from mprules.rules.spec.selectors import Selector
from mprules.rules.spec.type_relations import descendants

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class UndeclaredNodeError(LookupError):
    """The object was never passed to `define_factor_node`."""


@dataclass
class Declarations:
    """What one run of a module declared."""

    origin: Origin
    nodes: list[NodeSpec] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    dependencies: list[Dependencies] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    malformed_nodes: list[object] = field(default_factory=list)
    unapplied: dict[Origin, Problem] = field(default_factory=dict)
    """The rule decorators that were made during an audit and have not been given a function."""


class Registry:
    def __init__(self) -> None:
        self._clearers: list[Callable[[], None]] = []
        self._modules: dict[str, Declarations] = {}
        self._nodes: dict[object, NodeSpec] = {}
        self._rules: dict[object, list[Rule]] = {}
        self._dependencies: dict[object, list[Dependencies]] = {}
        self._collecting = False

    def new_cache(self) -> dict[Hashable, Any]:
        """A dictionary for one owner's results, which is emptied whenever a declaration changes."""
        cache: dict[Hashable, Any] = {}
        self._clearers.append(cache.clear)
        return cache

    def remembered(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        """The function, with its latest results kept until a declaration changes."""
        cached = lru_cache(maxsize=512)(function)
        self._clearers.append(cached.cache_clear)
        return cast("Callable[_Arguments, _Result]", cached)

    def modules(self) -> dict[str, Declarations]:
        """Each module's declarations, by the module's name."""
        self.drop_reloaded()
        return dict(self._modules)

    def nodes(self) -> list[NodeSpec]:
        self.drop_reloaded()
        return list(self._nodes.values())

    def find_node(self, node: object) -> NodeSpec | None:
        spec = self._nodes.get(node) if isinstance(node, Hashable) else None
        if spec is not None and spec.origin.is_stale:
            self.drop_reloaded()
            return None
        return node if isinstance(node, NodeSpec) else spec

    def rules(self, node: object) -> list[Rule]:
        """The rules of one node, from every module."""
        if any(rule.origin.is_stale for rule in self._rules.get(node, ())):
            self.drop_reloaded()
        return list(self._rules.get(node, ()))

    def left_behind(self, spec: NodeSpec) -> list[Rule]:
        """The rules of earlier declarations of a node, unless it has got rules of the same names since."""
        present = {(rule.origin.module, rule.name) for rule in self.rules(spec.node)}
        rules = [rule for node in self._earlier_nodes(spec) for rule in self.rules(node)]
        return [rule for rule in rules if (rule.origin.module, rule.name) not in present]

    def _earlier_nodes(self, spec: NodeSpec) -> list[object]:
        replaced = {node: rules for node, rules in self._rules.items() if rules and node not in self._nodes}
        return [node for node, rules in replaced.items() if is_namesake(spec, rules[0].spec)]

    def rules_for(self, node: object, kind: Kind, target: Selector | None) -> list[Rule]:
        return [rule for rule in self.rules(node) if rule.kind is kind and rule.target == target]

    def dependencies(self, node: object) -> list[Dependencies]:
        return [declared for declared in self._dependencies.get(node, ()) if not declared.origin.is_stale]

    def dependencies_for(self, node: object, target: Selector | None, algorithm: type) -> Dependencies | None:
        """What `algorithm`, or the nearest algorithm that it extends, declares for the target."""
        found = {declared.algorithm: declared for declared in self.dependencies(node) if declared.target == target}
        return next((found[cls] for cls in lineage(algorithm) if cls in found), None)

    def is_malformed(self, node: object) -> bool:
        return any(node is other for module in self._modules.values() for other in module.malformed_nodes)

    def open(self, origin: Origin) -> Declarations:
        """The record to which a declaration belongs. An earlier run of its module is forgotten."""
        self._clear_caches()
        known = self._modules.get(origin.module)
        if known is not None and replaces_module(origin, known.origin, known.nodes, known.rules):
            self.forget(origin.module)
        return self._modules.setdefault(origin.module, Declarations(origin))

    def add_node(self, spec: NodeSpec) -> None:
        module = self.open(spec.origin)
        if module.origin.run is not spec.origin.run:
            for old in [old for old in module.nodes if replaces_node(spec, old)]:
                module.nodes.remove(old)
                del self._nodes[old.node]
                self._hand_over(old, spec)
        module.nodes.append(spec)
        self._nodes[spec.node] = spec

    def add_rule(self, rule: Rule) -> None:
        module = self.open(rule.origin)
        if module.origin.run is not rule.origin.run:
            for node in [rule.node, *self._earlier_nodes(rule.spec)]:
                self._drop_rules(node, lambda old: replaces_rule(rule, old))
        module.rules.append(rule)
        self._rules.setdefault(rule.node, []).append(rule)

    def add_dependencies(self, declared: Dependencies) -> None:
        module = self.open(declared.origin)
        of_node = self._dependencies.setdefault(declared.spec.node, [])
        for old in [old for old in module.dependencies if old in of_node]:
            if (old.target, old.algorithm) == (declared.target, declared.algorithm):
                of_node.remove(old)
                module.dependencies.remove(old)
        module.dependencies.append(declared)
        of_node.append(declared)

    def reject(self, faults: Faults, name: str, origin: Origin, node: object = None) -> None:
        """Raise a declaration's faults or, while collecting, record them."""
        problems = tuple(Problem(f.check, f.message, f.hint, name, origin.file, origin.line) for f in faults)
        if not self._collecting:
            raise DeclarationError(problems)
        module = self.open(origin)
        module.problems.extend(problems)
        if node is not None:
            module.malformed_nodes.append(node)

    def expect_function(self, origin: Origin, node: object) -> None:
        """While collecting, note a rule's decorator, so that one written without its `@` is reported."""
        if self._collecting:
            message, hint = "This decorator is applied to no function.", "Put `@` in front of it, above the rule."
            problem = Problem("invalid-option", message, hint, name_of(node), origin.file, origin.line)
            self.open(origin).unapplied[origin] = problem

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Within this block, malformed declarations go to their module's `problems` and do not raise."""
        before, self._collecting = self._collecting, True
        try:
            yield
        finally:
            self._collecting = before

    def forget(self, module_name: str) -> None:
        """Drop all that a module declared."""
        if (module := self._modules.pop(module_name, None)) is None:
            return
        self._clear_caches()
        for spec in module.nodes:
            del self._nodes[spec.node]
        for rule in module.rules:
            self._rules[rule.node].remove(rule)
        for declared in module.dependencies:
            self._dependencies[declared.spec.node].remove(declared)

    def drop_reloaded(self) -> None:
        for name in [name for name, module in self._modules.items() if module.origin.is_stale]:
            self.forget(name)

    def _clear_caches(self) -> None:
        for clear in self._clearers:
            clear()

    def _hand_over(self, old: NodeSpec, new: NodeSpec) -> None:
        """A node whose cell ran again keeps what other cells declared for it, if that still fits."""
        if old.node is not new.node:
            self._drop_rules(old.node, lambda rule: rule.origin.is_beside(old.origin))
        if not keeps_rules(new, old):
            return
        for rule in self._rules.pop(old.node, ()):
            declared = self._modules[rule.origin.module].rules
            declared[declared.index(rule)] = kept = replace(rule, spec=new)
            self._rules.setdefault(new.node, []).append(kept)
        for dependencies in self._dependencies.pop(old.node, ()):
            module = self._modules[dependencies.origin.module]
            module.dependencies.remove(dependencies)
            if not dependencies.origin.is_beside(old.origin):
                module.dependencies.append(replace(dependencies, spec=new))
                self._dependencies.setdefault(new.node, []).append(module.dependencies[-1])

    def _drop_rules(self, node: object, unwanted: Callable[[Rule], bool]) -> None:
        for rule in [rule for rule in self._rules.get(node, ()) if unwanted(rule)]:
            self._rules[node].remove(rule)
            self._modules[rule.origin.module].rules.remove(rule)


registry = Registry()


def nodespec(node: object) -> NodeSpec:
    """A node's declaration."""
    if (spec := registry.find_node(node)) is None:
        advice = node_meant(node) or (
            "Import the package that declares it (`import stdrules` for the standard nodes), "
            "or declare it with @define_factor_node."
        )
        raise UndeclaredNodeError(f"{name_of(node)} is not a declared node. {advice}")
    return spec


# A copy or a pickle of a model refers to the node's one declaration.
copyreg.pickle(NodeSpec, lambda spec: (nodespec, (spec.node,)))


def node_meant(thing: object) -> str | None:
    """What to pass instead, where something that is not a declared node is close to one."""
    name = thing if isinstance(thing, str) else name_of(thing)
    declared = [spec.name for spec in registry.nodes()]
    if registry.find_node(type(thing)):
        return f"Pass the class {type(thing).__name__} itself, not an instance of it."
    if isinstance(thing, str):
        meant = get_close_matches(name, declared, n=1)
        return f"Pass the node itself{f', {meant[0]},' if meant else ','} not a string."
    if name in declared:
        return f"Another object named {name} is declared. If its module or cell ran again, use the new {name}."
    if isinstance(thing, type) and (children := [c.__name__ for c in descendants(thing) if registry.find_node(c)]):
        return f"{name} is a base class. Its nodes are {listing(children)}."
    return None


def list_rules(node: object) -> list[Rule]:
    """A node's rules from every imported package, in the order of their declaration."""
    return registry.rules(nodespec(node).node)
