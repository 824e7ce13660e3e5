"""What files import, which tells a namespace package from a folder of scripts."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Import(NamedTuple):
    """`from ..a import b` has level 2 and the parts a and b."""

    level: int
    parts: tuple[str, ...]


def is_package(path: Path) -> bool:
    return (path / "__init__.py").is_file()


def python_files(path: Path) -> list[Path]:
    return [file for file in sorted(path.rglob("*.py")) if file.is_file()] if path.is_dir() else [path]


def imports_of(file: Path) -> Iterator[Import]:
    """Nothing for a file that does not parse; importing it will say why."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(0, tuple(alias.name.split("."))) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            yield from (Import(node.level, (*module, alias.name)) for alias in node.names)


def _holds(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() or (folder / f"{name}.py").is_file()


def _outermost_package(file: Path, imported: Import) -> Path | None:
    """The folder above `file` that the import takes for a package."""
    if imported.level:
        return file.parents[imported.level - 1] if imported.level < len(file.parents) else None
    top, *rest = imported.parts
    if not rest or _holds(file.parent, top):
        return None
    return next((folder for folder in file.parents if folder.name == top and _holds(folder, rest[0])), None)


def imported_paths(file: Path) -> Iterator[Path]:
    """The files and folders that a file's imports may stand for, where those lie beside or above it."""
    for imported in imports_of(file):
        package = _outermost_package(file, imported)
        place = file.parent if package is None else package if imported.level else package.parent
        for part in imported.parts:
            place /= part
            yield from (place, place.parent / f"{part}.py")


def imported_files(file: Path) -> set[Path]:
    """The files beside or above this one that its imports run, those of the packages on the way included."""
    files = (
        each for path in imported_paths(file) for each in (path, path / "__init__.py", path.parent / "__init__.py")
    )
    return {each for each in files if each.suffix == ".py" and each.is_file()}


def may_import_upwards(file: Path, top: Path) -> bool:
    """A quick look for a relative import that leaves `top`, or for one that names a folder above it."""
    dots = r"\." * len(file.relative_to(top.parent).parts)
    names = "|".join(re.escape(folder.name) for folder in top.parents if folder.name)
    return bool(re.search(os.fsencode(rf"from\s*{dots}|(?:from|import)\s+(?:{names})\b"), file.read_bytes()))


def namespace_packages(paths: Iterable[Path]) -> set[Path]:
    """The folders that these import from as packages: those without `__init__.py`, and any reached by dots."""
    files = [file for path in paths for file in python_files(path) if may_import_upwards(file, path)]
    found = {(_outermost_package(file, each), each.level) for file in files for each in imports_of(file)}
    return {folder for folder, level in found if folder and (level or not is_package(folder))}


def import_root(path: Path, namespaces: Iterable[Path] = ()) -> Path:
    """The folder from which a file or package is imported: a project's `src`, or the one above its packages."""
    for parent in path.parents:
        if parent.name == "src" and not is_package(parent) and (parent.parent / "pyproject.toml").is_file():
            return parent
    outermost = min((folder for folder in namespaces if folder in path.parents), default=path)
    return next((parent for parent in outermost.parents if not is_package(parent)), path.parent)
