"""What code reads beside its arguments: globals, closures and objects. A tape holds all that as constants."""

import builtins
import dis
import io
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, NoneType, UnionType
from typing import Any, Self

import numpy as np

from .tape import Untraceable

_LIBRARIES = frozenset({"mprules", "numpy", "scipy", *sys.stdlib_module_names})
"""Their code is taken to be fixed, so it is not read."""
_FIXED = (NoneType, int, float, complex, str, bytes, np.generic, np.ufunc, UnionType)
_MOST_BYTES = 1 << 20
_ABSENT = object()
_REPLACEABLE = ("__code__", "__defaults__", "__kwdefaults__")
_REFUSED = {"print": "it prints", "default_rng": "it draws random numbers"}
_REFUSED |= dict.fromkeys(("eval", "globals"), "it looks up names as it runs")


class Surroundings:
    """All the state that can be reached from `roots`, through the names that their code mentions."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._names: dict[tuple[int, str], tuple[Mapping[str, Any], str, object]] = {}
        self._attributes: list[tuple[object, str, object]] = []
        self._mutable: list[object] = []
        self._seen: dict[int, object] = {}
        self._modules: list[ModuleType] = []
        self._words: set[str] = set()
        for root in roots:
            self._visit(root)
        count = -1
        while count < len(self._seen):  # An object may hold a function or a module, which leads to further objects.
            for module in self._modules:  # One may be passed around, so any of the code may be what reads it.
                for name in sorted(self._words & vars(module).keys()):
                    self._watch(vars(module), name)
            count, self._state = len(self._seen), self._pickled()

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """All of these as they stand now, which is quicker to look at than each in turn."""
        whole = cls(())
        for part in parts:
            whole._names |= part._names
            whole._seen |= part._seen
            whole._attributes += part._attributes
            whole._mutable += part._mutable
        whole._state = whole._pickled()
        return whole

    def have_changed(self) -> bool:
        for namespace, name, value in self._names.values():
            if namespace.get(name, _ABSENT) is not value:
                return True
        for owner, name, value in self._attributes:
            if getattr(owner, name) is not value:
                return True
        try:
            return bool(self._mutable) and self._pickled() != self._state
        except Untraceable:
            return True

    def _pickled(self) -> bytes:
        if not self._mutable:
            return b""
        file = io.BytesIO()
        pickler = _Pickler(file)
        pickler.visit = self._visit
        try:
            pickler.dump(list(self._mutable))
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise Untraceable(f"it reads an object whose state cannot be watched ({error})") from None
        if file.tell() > _MOST_BYTES:
            raise Untraceable("it reads over a megabyte of data that is not among its inputs")
        return file.getvalue()

    def _visit(self, value: object) -> None:
        if isinstance(value, _FIXED) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            for cls in value.__mro__:
                if not is_library(cls.__module__):
                    for name in vars(cls):
                        if not name.startswith(("__", "_abc")) or isinstance(vars(cls)[name], FunctionType):
                            self._watch(vars(cls), name)
        elif isinstance(value, property):
            self._visit(value.fget)
        elif isinstance(value, staticmethod | classmethod):
            self._visit(value.__func__)
        elif hasattr(value, "cache_info"):
            self._visit(getattr(value, "__wrapped__", None))
        elif isinstance(value, ModuleType):
            if not is_library(value.__name__):
                self._modules.append(value)
        elif not _is_fixed_library_object(value):
            self._mutable.append(value)

    def _visit_function(self, function: FunctionType) -> None:
        if is_library(function.__globals__.get("__name__")):
            self._visit(getattr(function, "__wrapped__", None))
            return
        names = list(dict.fromkeys(names_in(function.__code__)))
        for name in _REFUSED.keys() & names:
            raise Untraceable(_REFUSED[name])
        for code in _nested(function.__code__):
            self._words.update(code.co_names, (each for each in code.co_consts if isinstance(each, str)))
        found = [self._watch(function.__globals__, name) for name in names if name in function.__globals__]
        enclosed = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is empty.
                enclosed[name] = cell.cell_contents
                self._attributes.append((cell, "cell_contents", enclosed[name]))
        if any(_may_test_identity_of_truth(code, function, enclosed) for code in _nested(function.__code__)):
            raise Untraceable("it may test `is True`, or `is` between two values, and no stand-in can pass that")
        self._attributes += [(function, name, value) for name in _REPLACEABLE if (value := getattr(function, name))]
        keywords = function.__kwdefaults__ or {}
        found += [self._watch(keywords, name) for name in keywords]
        found += [*enclosed.values(), *(function.__defaults__ or ()), *vars(function).values()]
        found += [sys.modules[name] for name in names if name in sys.modules]  # It may import one itself.
        modules = set()
        for value in found:
            self._visit(value)
            if isinstance(value, ModuleType) and value not in modules:
                modules.add(value)
                found += [self._watch(vars(value), name) for name in names if name in vars(value)]
        if vars(function):
            self._visit(vars(function))

    def _watch(self, namespace: Mapping[str, Any], name: str) -> object:
        self._names[id(namespace), name] = namespace, name, namespace[name]
        self._visit(namespace[name])
        return namespace[name]


class _Pickler(pickle.Pickler):
    """Code is visited and not pickled."""

    visit: Any

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, FunctionType | type | ModuleType):
            return None
        self.visit(value)
        return id(value)


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _is_fixed_library_object(value: object) -> bool:
    """A compiled function, a slot or a piece of typing; not a method of some object, such as a random generator."""
    if isinstance(getattr(value, "__self__", None), NoneType | ModuleType):
        kind = type(value)
        is_code = kind.__name__.endswith(("_descriptor", "_or_method", "Dispatcher"))
        return is_code or kind.__module__ in ("typing", "mprules.distributions.operations")
    return False


def _may_test_identity_of_truth(code: CodeType, function: FunctionType, enclosed: Mapping[str, object]) -> bool:
    """`is` cannot be overloaded. It is safe with a known object that is no truth value, such as None or a class."""
    if dis.opmap["IS_OP"] not in code.co_code[::2] or code.co_name == "__eq__":
        return False
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    scopes = {"LOAD_DEREF": enclosed, "LOAD_GLOBAL": vars(builtins) | function.__globals__}
    for end in (place for place, each in enumerate(steps) if each.opname == "IS_OP"):
        start = next(place for place in reversed(range(end)) if steps[place].opname != "LOAD_ATTR")
        load = steps[start]
        value = load.argval if load.opname == "LOAD_CONST" else scopes.get(load.opname, {}).get(load.argval, _ABSENT)
        for each in steps[start + 1 : end]:
            value = getattr(value, each.argval, _ABSENT)
        has_branch = any(each.is_jump_target for each in steps[start + 1 : end + 1])
        if value is _ABSENT or isinstance(value, bool | np.bool_) or has_branch:
            return True
    return False


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def names_in(code: CodeType) -> Iterator[str]:
    return (name for each in _nested(code) for name in each.co_names)
