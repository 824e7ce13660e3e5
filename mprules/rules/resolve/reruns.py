"""Which earlier declarations a new one replaces, when a module is reloaded or a notebook's cell runs again."""

import builtins
from operator import attrgetter

from mprules._text import name_of
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import NAMELESS, Origin
from mprules.rules.spec.rule import Rule


def replaces_module(new: Origin, old: Origin, nodes: list[NodeSpec], rules: list[Rule]) -> bool:
    """Whether `new` is in a later run of the module that declared these, and not the same run or a copy of it."""
    if old.is_stale:
        return True
    if new.namespace is old.namespace or new.module == NAMELESS:
        return False
    if new.module_spec is not None:
        return new.module_spec is not old.module_spec
    if new.module == "__main__" and hasattr(builtins, "get_ipython"):
        return False  # A notebook shares this name with each script that it `%run`s.
    defined = [*(spec.node for spec in nodes), *(rule.function for rule in rules)]
    own = [each for each in defined if getattr(each, "__module__", None) == new.module]
    return not any(new.namespace.get(name_of(each)) is each for each in own)


def is_namesake(new: NodeSpec, old: NodeSpec) -> bool:
    name = _qualified(new.node)
    return "<" not in name and (new.origin.module, name) == (old.origin.module, _qualified(old.node))


def replaces_node(new: NodeSpec, old: NodeSpec) -> bool:
    return new.origin.reruns(old.origin) and (old.node is new.node or is_namesake(new, old))


def keeps_rules(new: NodeSpec, old: NodeSpec) -> bool:
    """Whether the rules that were declared for `old` are well formed for `new`."""
    shape = attrgetter("type", "interfaces", "groups", "aliases", "factorisation", "algorithm_type")
    return bool(shape(new) == shape(old))


def replaces_rule(new: Rule, old: Rule) -> bool:
    name = _qualified(new.function)
    if not new.origin.reruns(old.origin) or name != _qualified(old.function):
        return False
    # `_`, a lambda, a factory's inner function and a function declared twice each stand for several rules.
    if name == "_" or "<" in name or old.function is new.function:
        return (old.kind, old.target, old.algorithm, old.accepts) == (new.kind, new.target, new.algorithm, new.accepts)
    return True


def _qualified(thing: object) -> str:
    return str(getattr(thing, "__qualname__", "<unnamed>"))
