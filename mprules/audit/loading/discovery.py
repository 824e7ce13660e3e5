"""Which Python files a folder holds, and the names under which they are imported."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

Excluded = Callable[[Path], bool]

_NEVER = (".*", "__pycache__", "__main__.py", "conftest.py", "test_*.py", "*_test.py", "tests")
_BESIDE_THE_SOURCE = ("build", "dist", "docs", "node_modules", "site-packages", "noxfile.py", "setup.py")


def is_package(path: Path) -> bool:
    return (path / "__init__.py").is_file()


def _entries(folder: Path, skipped: tuple[str, ...], excluded: Excluded) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if any(fnmatch(path.name, pattern) for pattern in skipped) or excluded(path):
            continue
        if path.is_dir():
            is_loop = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            if not is_loop and not (path / "pyvenv.cfg").exists() and not (path / "conda-meta").exists():
                yield path
        elif path.suffix == ".py" and path.is_file():
            yield path


def submodules(folder: Path, excluded: Excluded) -> Iterator[tuple[str, ...]]:
    """The modules below a package's folder, each as the parts of its relative name. Tests are left out."""
    for path in _entries(folder, _NEVER, excluded):
        name = path.name.removesuffix(".py")
        if name == "__init__" or "." in name:
            continue
        if path.is_file() or is_package(path):
            yield (name,)
        if path.is_dir():
            yield from ((name, *rest) for rest in submodules(path, excluded))


def sources(folder: Path, excluded: Excluded) -> Iterator[Path]:
    """The packages and loose files below a plain folder that use this toolkit; other scripts are never run."""
    for path in _entries(folder, _NEVER + _BESIDE_THE_SOURCE, excluded):
        if path.is_dir() and not is_package(path):
            yield from sources(path, excluded)
        elif any(map(_uses_toolkit, path.rglob("*.py") if path.is_dir() else [path])):
            yield path


def _uses_toolkit(file: Path) -> bool:
    source = file.read_bytes()
    return b"mprules" in source or b"stdrules" in source


def import_root(path: Path) -> Path:
    """The folder from which a file or package is imported: a project's `src`, or the one above its packages."""
    for parent in path.parents:
        if parent.name == "src" and not is_package(parent) and (parent.parent / "pyproject.toml").is_file():
            return parent
    return next((parent for parent in path.parents if not is_package(parent)), path.parent)
