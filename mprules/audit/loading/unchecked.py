"""Declarations that stand in a target's source, but that loading it did not reach."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from mprules.audit.issues import Place, RuleIssue, issue
from mprules.audit.loading.discovery import DECORATOR, Excluded, declaring_files
from mprules.audit.source import SourceFile
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import NodeSpec

_CHECK = "unchecked-declaration"
_DECORATED = re.compile(rf"\s*@(?:\w+\.)*{DECORATOR}\b")


def in_files_passed_over(folders: Iterable[Path], modules: list[ModuleType], excluded: Excluded) -> Iterator[RuleIssue]:
    loaded = {Path(file).resolve() for module in modules if (file := getattr(module, "__file__", None))}
    files = (file for folder in folders for file in declaring_files(folder, excluded) if file.resolve() not in loaded)
    for file in files:
        source = SourceFile(str(file))
        if line := next((each for each in _decorator_lines(source) if _is_declaration(source, each)), None):
            message = "The search passes over this file, so nothing that it declares is checked."
            hint = "Name the file as a target too, or add it to `exclude` under [tool.mprules]."
            yield issue(_CHECK, Place(source.header(line).name, str(file), line), message, hint)


def never_run(modules: list[ModuleType]) -> Iterator[RuleIssue]:
    """Decorators in a branch that the import did not take, or in a function that it did not call."""
    declarations = registry.modules().values()
    ran = {(rule.file, rule.line) for module in declarations for rule in module.rules}
    ran |= {(spec.origin.file, spec.origin.line) for module in declarations for spec in module.nodes}
    ran |= {(problem.file, problem.line) for module in declarations for problem in module.problems}
    malformed = {id(node) for module in declarations for node in module.malformed_nodes}
    for module in modules:
        # A malformed node, which is reported, takes its rules with it.
        if not (file := getattr(module, "__file__", None)) or not malformed.isdisjoint(map(id, vars(module).values())):
            continue
        source = SourceFile(file)
        for line in [line for line in _decorator_lines(source) if (file, line) not in ran]:
            header = source.header(line)
            if not any((file, each) in ran for each in header.lines) and _is_declaration(source, line):
                message = "Importing the module does not run this declaration, so it is not checked."
                hint = "Move it to the top level, or call the function that holds it there."
                yield issue(_CHECK, Place(header.name, file, line), message, hint)


def _decorator_lines(source: SourceFile) -> list[int]:
    return [number for number, text in enumerate(source.lines, 1) if _DECORATED.match(text)]


def _is_declaration(source: SourceFile, line: int) -> bool:
    """False for a decorator in a docstring, whose header has no name, or in a test."""
    return bool(source.header(line).name) and not any(
        getattr(node, "name", "").lower().startswith("test") and node.lineno <= line <= (node.end_lineno or 0)
        for node in ast.parse("".join(source.lines)).body
    )


def left_behind(spec: NodeSpec) -> Iterator[RuleIssue]:
    """The rules that a node had before its declaration ran again, and has no longer."""
    for rule in registry.left_behind(spec):
        message = f"This rule belongs to an earlier declaration of {spec.name}, so it is neither used nor checked."
        yield issue(_CHECK, rule, message, "Run its cell again, or reload its module.")
