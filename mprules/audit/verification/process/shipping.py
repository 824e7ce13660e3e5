"""Handing a task to a new interpreter, which imports the author's modules for itself."""

import importlib.util
import inspect
import io
import marshal
import pickle
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from mprules.audit.verification.process.task import Task
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import Origin
from mprules.rules.spec.rule import Rule


class _Packer(pickle.Pickler):
    """Pickles declarations by reference, and notes which modules make them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: dict[str, None] = {}
        self.constants: dict[str, dict[str, bytes]] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Rule):
            return _find_rule, (thing.spec, registry.rules(thing.node).index(thing), marshal.dumps(_code(thing)))
        if isinstance(thing, NodeSpec):
            self._note([thing.origin, *(rule.origin for rule in registry.rules(thing.node))])
            return _find_node, (thing.origin.module, registry.modules()[thing.origin.module].nodes.index(thing))
        if isinstance(thing, type | FunctionType):
            self.modules[thing.__module__] = None
        return NotImplemented

    def _note(self, origins: Iterable[Origin]) -> None:
        for origin in origins:
            module = sys.modules[origin.module]
            if vars(module) is not origin.namespace or not origin.run or origin.run.co_filename != module.__file__:
                raise pickle.PicklingError(f"importing {origin.module} does not repeat a declaration")
            if origin.module not in self.constants:
                self.modules[origin.module], self.constants[origin.module] = None, _constants(origin.module)


def _constants(module: str) -> dict[str, bytes]:
    """A module's plain values, by which to tell whether it has been altered since it was imported."""
    values = {name: value for name, value in vars(sys.modules[module]).items() if not name.startswith("__")}
    scalars = {name: repr(each).encode() for name, each in values.items() if isinstance(each, int | float | str | None)}
    return scalars | {name: each.tobytes() for name, each in values.items() if isinstance(each, np.ndarray)}


def _code(rule: Rule) -> CodeType | None:
    return getattr(inspect.unwrap(rule.function), "__code__", None)


def _find_node(module: str, position: int) -> NodeSpec:
    return registry.modules()[module].nodes[position]


def _find_rule(spec: NodeSpec, position: int, code: bytes) -> Rule:
    rule = registry.rules(spec.node)[position]
    if _code(rule) != marshal.loads(code):
        raise pickle.UnpicklingError(f"{rule.name} has changed since it was imported")
    return rule


def pack(task: Task[Any]) -> bytes | None:
    """None if the task needs what no import gives, such as a declaration in a notebook or the running script."""
    packer = _Packer(pickled := io.BytesIO())
    try:
        packer.dump(task)
    except (pickle.PicklingError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return None
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in packer.modules}
    return None if "__main__" in files else pickle.dumps((files, packer.constants, pickled.getvalue()))


def unpack(packed: bytes) -> Task[Any]:
    files, constants, pickled = pickle.loads(packed)
    with registry.collecting():
        for name, file in files.items():
            _import(name, file)
    if not all(values.items() <= _constants(module).items() for module, values in constants.items()):
        raise pickle.UnpicklingError("a module has been altered since it was imported")
    task: Task[Any] = pickle.loads(pickled)
    return task


def _import(name: str, file: str | None) -> None:
    """A top-level module comes from its file, since a check may have given it a name that no search would find."""
    if name in sys.modules or "." in name or file is None:
        importlib.import_module(name)
    elif (spec := importlib.util.spec_from_file_location(name, file)) and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
