"""From the targets that a user names to the declarations that an audit covers."""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from mprules.audit.clock import TIME_LIMIT, long_step_limit
from mprules.audit.errors import AuditError
from mprules.audit.issues import RuleIssue
from mprules.audit.loading import unchecked
from mprules.audit.loading.discovery import Excluded, sources, submodules
from mprules.audit.loading.importing import import_name, import_path, import_submodules
from mprules.audit.loading.namespaces import is_package, namespace_packages
from mprules.audit.static.operation_ties import Entry, entries_of
from mprules.distributions import Distribution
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
    families: list[type] = field(default_factory=list)
    """The subclasses of `Distribution` that the modules define."""
    models: list["Model"] = field(default_factory=list)
    modules: list[ModuleType] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """Those that were searched."""
    unreached: list[RuleIssue] = field(default_factory=list)
    """What the targets' source declares, and loading them did not."""

    @property
    def subjects(self) -> list[NodeSpec]:
        """The nodes declared here, then other packages' nodes that get rules here."""
        return list(dict.fromkeys([*self.nodes, *(rule.spec for rule in self.rules)]))

    @property
    def is_empty(self) -> bool:
        return not any(
            (self.nodes, self.rules, self.dependencies, self.problems, self.entries, self.families, self.models)
        )

    def include(self, other: "Scope") -> None:
        for name, items in vars(other).items():
            merged = {id(item): item for item in (*getattr(self, name), *items)}
            setattr(self, name, list(merged.values()))


def load_targets(
    targets: Iterable[object],
    *,
    base: Path | None = None,
    excluded: Excluded = lambda path: False,
    time_limit: float | None = None,
    may_be_empty: Collection[object] = (),
) -> Scope:
    """Import modules, import names, files and folders, or look up nodes; raise `AuditError` for one that is no use.

    Paths are relative to `base`. A search through a package or folder passes over what is `excluded`.
    """
    base = (base or Path.cwd()).resolve()
    scope = Scope()
    for target in targets:
        if isinstance(target, str | os.PathLike | ModuleType):
            found = _load_code(target, base, excluded, long_step_limit(time_limit or TIME_LIMIT))
            if found.is_empty and target not in may_be_empty:
                raise nothing_declared(
                    target.__name__ if isinstance(target, ModuleType) else target, _unreached(found, excluded)
                )
            scope.include(found)
        else:
            scope.include(_load_node(target))
    scope.unreached = _unreached(scope, excluded)
    return scope


def nothing_declared(target: object, unreached: Iterable[RuleIssue] = ()) -> AuditError:
    advice = (
        "Name the module or package in which the @define_... decorators stand; "
        "what a target merely imports is not covered."
    )
    return AuditError("\n  ".join([f"{target} declares no node or rule. {advice}", *map(str, unreached)]))


def _unreached(scope: Scope, excluded: Excluded) -> list[RuleIssue]:
    return [
        *unchecked.in_files_passed_over(scope.folders, scope.modules, excluded),
        *unchecked.never_run(scope.modules),
        *(each for spec in scope.nodes for each in unchecked.left_behind(spec)),
    ]


def _load_node(node: object) -> Scope:
    try:
        spec = nodespec(node)
    except UndeclaredNodeError as error:
        raise AuditError(f"A target is a module, an import name, a path or a node. {error}") from None
    return Scope([spec], registry.rules(spec.node), registry.dependencies(spec.node))


def _load_code(target: str | os.PathLike[str] | ModuleType, base: Path, excluded: Excluded, limit: float) -> Scope:
    before = registry.modules()
    try:
        with registry.collecting():
            modules = [target] if isinstance(target, ModuleType) else _import(os.fspath(target), base, excluded, limit)
            for module in modules:
                import_submodules(module, excluded, limit)
    except OSError as error:
        raise AuditError(f"{error.filename} cannot be read: {error.strerror}.") from None
    scope = _declared_by(modules, excluded)
    # A malformed declaration in any module that the target imports would stop the target's own import.
    imported = [each for name, each in registry.modules().items() if each is not before.get(name)]
    scope.include(Scope(problems=[problem for each in imported for problem in each.problems]))
    named = [] if isinstance(target, ModuleType) else [base / target]
    folders = [*named, *(Path(folder) for module in modules for folder in getattr(module, "__path__", ()))]
    scope.folders = list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
    return scope


def _import(target: str, base: Path, excluded: Excluded, limit: float) -> list[ModuleType]:
    path = Path(os.path.normpath(base / target))
    is_file_name = target.endswith(".py") or ("." in target and path.is_file())
    is_name = not is_file_name and all(part.isidentifier() for part in target.split("."))
    if not target.strip():
        raise AuditError("A target is empty. Give an import name, a file or a folder.")
    if is_package(path) or (path.is_file() and path.suffix == ".py"):
        return _import_paths([path], limit)
    if path.is_dir() and ((found := sources(path, excluded)) or not is_name):
        return _import_paths(found, limit)
    if not is_name:
        fault = "is not a Python file" if path.exists() else "does not exist"
        raise AuditError(f"{target} {fault}. Give an import name, a .py file or a folder.")
    # The working copy comes before an installed one.
    for folder in (base, base / "src"):
        local, top = folder.joinpath(*target.split(".")), folder / target.partition(".")[0]
        if target in sys.modules:
            break
        if is_package(local) or local.with_suffix(".py").is_file():
            return [import_path(local if is_package(local) else local.with_suffix(".py"), [top], limit)]
        if local.is_dir() and sources(local, excluded):  # A namespace package.
            for each in _members(local, excluded):
                import_path(each, [top], limit)
            break
    return [import_name(target, limit)]


def _members(folder: Path, excluded: Excluded) -> list[Path]:
    paths = (folder.joinpath(*parts) for parts in submodules(folder, excluded))
    return [path if is_package(path) else path.with_suffix(".py") for path in paths]


def _import_paths(paths: list[Path], limit: float) -> list[ModuleType]:
    namespaces = namespace_packages(paths)
    return [import_path(path, namespaces, limit) for path in paths]


def _declared_by(roots: list[ModuleType], excluded: Excluded) -> Scope:
    prefixes = tuple(f"{root.__name__}." for root in roots)
    members = {name: module for name, module in sys.modules.copy().items() if name.startswith(prefixes)}
    modules = {name: module for name, module in members.items() if not _is_left_out(module, excluded)}
    modules |= {root.__name__: root for root in roots}
    scope = Scope(modules=list(modules.values()), entries=entries_of(modules), models=_models(modules.values()))
    classes = (value for module in modules.values() for value in vars(module).values() if isinstance(value, type))
    scope.families = [cls for cls in classes if issubclass(cls, Distribution) and cls.__module__ in modules]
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
