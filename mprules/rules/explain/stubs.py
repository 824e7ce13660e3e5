"""Source code for rules that do not exist yet."""

import json
import keyword
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from itertools import count

from mprules.distributions import Distribution
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import Request
from mprules.rules.spec.algorithms import default_for_rules
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import all_accepted, family, overlap, union

_DECORATORS = {
    Kind.MESSAGE: "define_message_update_rule",
    Kind.MARGINAL: "define_marginal_update_rule",
    Kind.ENERGY: "define_average_energy",
}
_LINE_LENGTH = 100


@dataclass(frozen=True)
class Stub:
    """A rule's declaration with a body that only raises, unless it was derived."""

    spec: NodeSpec
    kind: Kind
    target: Selector | None
    algorithm: type
    inputs: Mapping[Read, tuple[type, ...]]
    returns: type | str = Distribution
    options: tuple[str, ...] = ()
    """Further arguments of the decorator."""
    body: tuple[str, ...] = ("raise NotImplementedError",)


def stub_for(spec: NodeSpec, request: Request) -> Stub:
    """The rule that would serve a request: for whole families, unless that would clash with an existing rule."""
    exact = {read: tuple(given) or (Distribution,) for read, given in request.inputs.items()}
    wide = {read: tuple(map(family, given)) for read, given in exact.items()}
    stub = Stub(spec, request.kind, request.target, request.algorithm, wide)
    return replace(stub, inputs=exact) if would_tie(stub) else stub


def would_tie(stub: Stub) -> bool:
    """Whether the stub overlaps an existing rule without taking all that the rule does."""
    return any(
        rule.algorithm is stub.algorithm
        and rule.accepts.keys() == stub.inputs.keys()
        and all(overlap(rule.accepts[read], types) for read, types in stub.inputs.items())
        and not all(all_accepted(rule.accepts[read], types) for read, types in stub.inputs.items())
        for rule in registry.rules_for(stub.spec.node, stub.kind, stub.target)
    )


def _whole_reads(spec: NodeSpec, parts: Mapping[Read, Sequence[type]]) -> dict[Read, tuple[type, ...]]:
    """Inputs in the order of a rule's parameters, with `in[k]` and `in[!k]` joined into `in...`."""
    whole: dict[Read, tuple[type, ...]] = {}
    for read in sorted(parts, key=lambda read: (read.channel, spec.interfaces.index(read.selector.name))):
        halves = [Read(read.channel, Selector(read.selector.names, form)) for form in (Form.OWN, Form.OTHERS)]
        key = Read(read.channel, spec.whole(read.selector.name)) if all(half in parts for half in halves) else read
        whole[key] = (*whole.get(key, ()), *parts[read])
    return whole


def source_of(stubs: Iterable[Stub]) -> str:
    """A piece of a module, imports included, that declares the stubs."""
    writer = Writer()
    functions = [writer.function(stub) for stub in stubs]
    return "\n\n\n".join([writer.import_lines(), *functions]) + "\n"


class Writer:
    """Writes rules and gathers their imports. `node` is a name to call their node by, in place of importing it."""

    def __init__(self, node: str | None = None) -> None:
        self._node = node
        self.imports: dict[str, set[str]] = {}
        self._taken: set[str] = set()

    def import_lines(self) -> str:
        imports = sorted(self.imports.items())
        return "\n".join(_call(f"from {module} import ", sorted(names), "", bare=True) for module, names in imports)

    def function(self, stub: Stub) -> str:
        inputs = _whole_reads(stub.spec, stub.inputs)
        arguments = [self._node or self._refer(stub.spec.node, stub.spec.origin.namespace)]
        if stub.target is not None:
            arguments.append(f"target={_literal(stub.target)}")
        for channel in ("m", "q"):
            if selectors := [_literal(read.selector) for read in inputs if read.channel == channel]:
                arguments.append(f"{channel}=[{', '.join(selectors)}]")
        if stub.algorithm is not default_for_rules(stub.spec.algorithm_type):
            arguments.append(f"algorithm={self._refer(stub.algorithm)}")
        arguments += stub.options
        parameters = [
            f"{_parameter_name(read, inputs)}: {self._annotation(read, types)}" for read, types in inputs.items()
        ]
        if is_dataclass(stub.algorithm) and stub.algorithm.__dataclass_fields__:
            parameters += ["*", f"algorithm: {self._refer(stub.algorithm)}"]
        returns = self._energy_type() if stub.kind is Kind.ENERGY else stub.returns
        returns = returns if isinstance(returns, str) else self._refer(returns)
        self.imports.setdefault("mprules", set()).add(_DECORATORS[stub.kind])
        decorator = _call(f"@{_DECORATORS[stub.kind]}", arguments, "")
        signature = _call(f"def {self._function_name(stub)}", parameters, f" -> {returns}:")
        return "\n    ".join([f"{decorator}\n{signature}", *stub.body])

    def _energy_type(self) -> str:
        """Moments are `Value`s, so `mypy --strict` would refuse a formula of them as a float."""
        self.imports.setdefault("mprules.distributions", set()).add("Value")
        return "Value"

    def _annotation(self, read: Read, types: Sequence[type]) -> str:
        for cls in types:
            self._refer(cls)
        if read.selector.form not in (Form.ALL, Form.OTHERS):
            return union(types)
        self.imports.setdefault("mprules", set()).add("Group")
        return f"Group[{union(types)}]"

    def _refer(self, thing: object, namespace: Mapping[str, object] | None = None) -> str:
        """The name of a node or class, with its import.

        Outside this toolkit, that is from the declaring module: its package cannot be imported while it is running.
        """
        name = str(getattr(thing, "__name__", ""))
        home = str(getattr(thing, "__module__", None) or "")
        if not name.isidentifier():  # A lambda or a partial goes by the variable that holds it.
            name = next((key for key, value in (namespace or {}).items() if value is thing), "node")
        declaring = [str(namespace.get("__name__"))] if namespace else []
        standard = [home.lstrip("_")] if home in sys.stdlib_module_names else []
        for module in (*standard, *declaring, "mprules.distributions", "mprules", home):
            is_importable = module != "__main__" and all(map(str.isidentifier, module.split(".")))
            if is_importable and getattr(sys.modules.get(module), name, None) is thing:
                if not any(name in names for names in self.imports.values()):
                    self.imports.setdefault(module, set()).add(name)
                break
        return name

    def _function_name(self, stub: Stub) -> str:
        """A name that no rule of the node has, since a notebook replaces rules by name."""
        role = {Kind.MESSAGE: "towards", Kind.MARGINAL: "joint", Kind.ENERGY: "energy"}[stub.kind]
        base = "_".join([snake_name(stub.spec), role, *(stub.target.names if stub.target else ())])
        taken = self._taken.union(rule.name for rule in registry.rules(stub.spec.node))
        name = next(name for n in count(1) if (name := base if n == 1 else f"{base}_{n}") not in taken)
        self._taken.add(name)
        return name


def snake_name(spec: NodeSpec) -> str:
    return re.sub(r"\W+|(?<=[a-z0-9])(?=[A-Z])", "_", spec.name).lower().strip("_")


def _literal(selector: Selector) -> str:
    if selector.form is not Form.JOINT:
        return json.dumps(selector.written, ensure_ascii=False)
    return repr(selector.names).replace("'", '"')


def _parameter_name(read: Read, reads: Iterable[Read]) -> str:
    name = "_".join(read.selector.names)
    on_both_channels = any(other.channel != read.channel and other.selector.key == read.selector.key for other in reads)
    if on_both_channels or read.selector.form is Form.JOINT or name[0].isdigit():
        return f"{read.channel}_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name == "algorithm" else name


def _call(head: str, items: list[str], tail: str, *, bare: bool = False) -> str:
    """`head(items)tail` on one line, or with a line for each item."""
    joined = ", ".join(items)
    line = f"{head}{joined if bare else f'({joined})'}{tail}"
    if len(line) <= _LINE_LENGTH:
        return line
    return "\n".join([f"{head}(", *(f"    {item}," for item in items), f"){tail}"])
