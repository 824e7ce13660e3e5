"""From the targets that a user names to the declarations that an audit covers."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from mprules.audit.errors import AuditError
from mprules.audit.loading.discovery import Excluded, is_package, sources
from mprules.audit.loading.importing import import_name, import_path, import_submodules, search_in
from mprules.audit.static.operation_ties import Entry, entries_of
from mprules.rules.errors import Problem
from mprules.rules.resolve.registry import UndeclaredNodeError, nodespec, registry
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Dependencies, Rule

if TYPE_CHECKING:
    from mprules.engine.model.model import Model


@dataclass
class Scope:
    """What some targets declare, each item once and in the order of declaration."""

    nodes: list[NodeSpec] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    dependencies: list[Dependencies] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """The faults of the declarations that were refused."""
    entries: list[Entry] = field(default_factory=list)
    """Additions to `prod` and the other tables of operations."""
    models: list["Model"] = field(default_factory=list)
    modules: list[ModuleType] = field(default_factory=list)

    @property
    def subjects(self) -> list[NodeSpec]:
        """The nodes declared here, then other packages' nodes that get rules here."""
        return list(dict.fromkeys([*self.nodes, *(rule.spec for rule in self.rules)]))

    @property
    def is_empty(self) -> bool:
        return not (self.nodes or self.rules or self.dependencies or self.problems or self.entries or self.models)

    def include(self, other: "Scope") -> None:
        for name, items in vars(other).items():
            merged = {id(item): item for item in (*getattr(self, name), *items)}
            setattr(self, name, list(merged.values()))


def load_targets(
    targets: Iterable[object], *, base: Path | None = None, excluded: Excluded = lambda path: False
) -> Scope:
    """Import modules, import names, files and folders, or look up nodes; raise `AuditError` for one that is no use.

    Paths are relative to `base`. A search through a package or folder passes over what is `excluded`.
    """
    base = (base or Path.cwd()).resolve()
    scope = Scope()
    for target in targets:
        if isinstance(target, str | os.PathLike | ModuleType):
            scope.include(_load_code(target, base, excluded))
        else:
            scope.include(_load_node(target))
    return scope


def _load_node(node: object) -> Scope:
    try:
        spec = nodespec(node)
    except UndeclaredNodeError as error:
        raise AuditError(f"A target is a module, an import name, a path or a node. {error}") from None
    return Scope([spec], registry.rules(spec.node), registry.dependencies(spec.node))


def _load_code(target: str | os.PathLike[str] | ModuleType, base: Path, excluded: Excluded) -> Scope:
    before = registry.modules()
    try:
        with registry.collecting():
            modules = [target] if isinstance(target, ModuleType) else _import(os.fspath(target), base, excluded)
            for module in modules:
                import_submodules(module, excluded)
    except OSError as error:
        raise AuditError(f"{error.filename} cannot be read: {error.strerror}.") from None
    scope = _declared_by(modules, excluded)
    # A malformed declaration in any module that the target imports would stop the target's own import.
    imported = [each for name, each in registry.modules().items() if each is not before.get(name)]
    scope.include(Scope(problems=[problem for each in imported for problem in each.problems]))
    if scope.is_empty:
        name = target.__name__ if isinstance(target, ModuleType) else target
        raise AuditError(
            f"{name} declares no node or rule. Name the module or package in which the @define_... decorators stand; "
            "what a target merely imports is not covered."
        )
    return scope


def _import(target: str, base: Path, excluded: Excluded) -> list[ModuleType]:
    path = Path(os.path.normpath(base / target))
    is_file_name = target.endswith(".py") or ("." in target and path.is_file())
    is_name = not is_file_name and all(part.isidentifier() for part in target.split("."))
    if not target.strip():
        raise AuditError("A target is empty. Give an import name, a file or a folder.")
    if is_package(path) or (path.is_file() and path.suffix == ".py"):
        return [import_path(path)]
    if path.is_dir() and ((found := list(sources(path, excluded))) or not is_name):
        return [import_path(each) for each in found]
    if not is_name:
        fault = "is not a Python file" if path.exists() else "does not exist"
        raise AuditError(f"{target} {fault}. Give an import name, a .py file or a folder.")
    # The working copy comes before an installed one.
    for folder in (base, base / "src"):
        local = folder.joinpath(*target.split("."))
        if target not in sys.modules and (is_package(local) or local.with_suffix(".py").is_file()):
            search_in(folder)
            if "." not in target or is_package(folder / target.partition(".")[0]):
                return [import_path(local if is_package(local) else local.with_suffix(".py"))]
    return [import_name(target)]


def _declared_by(roots: list[ModuleType], excluded: Excluded) -> Scope:
    prefixes = tuple(f"{root.__name__}." for root in roots)
    members = {name: module for name, module in sys.modules.copy().items() if name.startswith(prefixes)}
    modules = {name: module for name, module in members.items() if not _is_left_out(module, excluded)}
    modules |= {root.__name__: root for root in roots}
    scope = Scope(modules=list(modules.values()), entries=entries_of(modules), models=_models(modules.values()))
    for name, declared in registry.modules().items():
        if name in modules:
            scope.nodes += declared.nodes
            scope.rules += declared.rules
            scope.dependencies += declared.dependencies
            scope.problems += [*declared.problems, *declared.unapplied.values()]
    return scope


def _is_left_out(module: object, excluded: Excluded) -> bool:
    file = getattr(module, "__file__", None)
    return not isinstance(module, ModuleType) or bool(file and any(map(excluded, [Path(file), *Path(file).parents])))


def _models(modules: Iterable[ModuleType]) -> list["Model"]:
    if (engine := sys.modules.get("mprules.engine.model.model")) is None:
        return []
    return [value for module in modules for value in vars(module).values() if issubclass(type(value), engine.Model)]
