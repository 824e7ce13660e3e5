"""Which Python files a folder holds, and which of them a search passes over."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from mprules.audit.loading.namespaces import (
    imported_files,
    imported_paths,
    is_package,
    may_import_upwards,
    python_files,
)

Excluded = Callable[[Path], bool]

DECORATOR = r"define_(?:factor_node|message_update_rule|marginal_update_rule|average_energy)"
_NEVER = (".*", "__pycache__", "conftest.py", "tests")
_TEST_NAMES = ("test_*.py", "*_test.py")
_COPIES = ("build", "dist", "node_modules", "site-packages")
_BESIDE_THE_SOURCE = ("docs", "noxfile.py", "setup.py")
_TOOLKIT = re.compile(f"mprules|stdrules|{DECORATOR}".encode())
_DECLARATION = re.compile(rf"^@(?:\w+\.)*{DECORATOR}".encode(), re.MULTILINE)
_TEST = re.compile(rb"^(?:(?:async )?def test|class Test|test\w* *=)|pytest|unittest", re.MULTILINE)


def _matches(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _is_test(file: Path) -> bool:
    """`t_test.py` may well declare a node, and hold no test."""
    if not _matches(file, _TEST_NAMES):
        return False
    source = file.read_bytes()
    return bool(_TEST.search(source)) or not _DECLARATION.search(source)


def _entries(folder: Path, skipped: tuple[str, ...], excluded: Excluded) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _matches(path, _NEVER + skipped) or excluded(path):
            continue
        if path.is_dir():
            is_loop = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            if not is_loop and not (path / "pyvenv.cfg").exists() and not (path / "conda-meta").exists():
                yield path
        elif path.suffix == ".py" and path.is_file() and not _is_test(path):
            yield path


def submodules(folder: Path, excluded: Excluded) -> Iterator[tuple[str, ...]]:
    """The modules below a package's folder, each as the parts of its relative name. Tests are left out."""
    for path in _entries(folder, ("__main__.py",), excluded):
        name = path.name.removesuffix(".py")
        if name == "__init__" or "." in name:
            continue
        if path.is_file() or is_package(path):
            yield (name,)
        if path.is_dir():
            yield from ((name, *rest) for rest in submodules(path, excluded))


def _candidates(folder: Path, excluded: Excluded) -> Iterator[Path]:
    for path in _entries(folder, ("__main__.py", *_COPIES, *_BESIDE_THE_SOURCE), excluded):
        yield from _candidates(path, excluded) if path.is_dir() and not is_package(path) else [path]


def _leads_to_toolkit(file: Path) -> bool:
    """Whether some chain of imports from this file ends in one that uses this toolkit."""
    seen, waiting = {file}, [file]
    while waiting:
        for each in imported_files(waiting.pop()) - seen:
            if _TOOLKIT.search(each.read_bytes()):
                return True
            seen.add(each)
            waiting.append(each)
    return False


def sources(folder: Path, excluded: Excluded) -> list[Path]:
    """The packages and loose files below a plain folder that use this toolkit, or import one that does.

    Other scripts are never run.
    """
    files = {path: python_files(path) for path in _candidates(folder, excluded)}
    users = {path for path in files if any(_TOOLKIT.search(file.read_bytes()) for file in files[path])}
    users |= {
        path
        for path in files.keys() - users
        if any(may_import_upwards(file, folder) and _leads_to_toolkit(file) for file in files[path])
    }
    others = files.keys() - users if users else ()
    imports = {path: {each for file in files[path] for each in imported_paths(file)} for path in others}
    while more := {path for path in imports.keys() - users if imports[path] & users}:
        users |= more
    return [path for path in files if path in users]


def declaring_files(folder: Path, excluded: Excluded) -> Iterator[Path]:
    """Each file below a folder that names one of the decorators, but for tests and copies."""
    for path in _entries(folder, _COPIES, excluded):
        if path.is_dir():
            yield from declaring_files(path, excluded)
        elif re.search(DECORATOR.encode(), path.read_bytes()):
            yield path


def nested_projects(folder: Path, excluded: Excluded) -> Iterator[Path]:
    """The folders below this one that have a pyproject.toml."""
    for path in _entries(folder, _COPIES + _BESIDE_THE_SOURCE, excluded):
        if path.is_dir() and not is_package(path):
            yield from [path] if (path / "pyproject.toml").is_file() else []
            yield from nested_projects(path, excluded)
